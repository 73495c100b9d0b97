"""Opens users' files, plain or compressed, and replaces outputs only when they are whole."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from wfst_asr.errors import FormatError

StrPath = str | os.PathLike[str]

_CODECS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_CODE = (".py", ".so", ".pyd", ".lark")

_source_lists: list[IO[bytes]] = []


def compression_of(path: StrPath) -> str:
    """Return the suffix, such as `.gz`, that says how a file is compressed, or nothing."""
    suffix = os.path.splitext(path)[1].lower()
    return suffix if suffix in _CODECS else ""


def suffix_of(path: StrPath) -> str:
    """Return, in lower case, the suffix that says what a file holds: `.ark` for `x.ark.gz`."""
    return os.path.splitext(os.fspath(path).lower().removesuffix(compression_of(path)))[1]


def command_words(command: str) -> list[str]:
    """Return the words of a shell command, any of which may be a file that it reads."""
    return re.findall(r"[^\s|<'\":]+", command)


@contextmanager
def reading(path: StrPath) -> Iterator[IO[bytes]]:
    """Open `path` for its bytes, decompressed as its suffix says; `-` is standard input."""
    if path == "-":
        yield sys.stdin.buffer
        return
    note_source(path)
    suffix = compression_of(path)
    with _CODECS.get(suffix, io).open(path, "rb") as stream:
        try:
            yield stream
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if not suffix or getattr(error, "errno", None):
                raise
            raise FormatError(f"{path}: not a whole {suffix} file ({error}); copy or compress it again") from error


def note_source(path: StrPath) -> None:
    """Tell `listing_sources` that the work depends on this file, or on there being none."""
    for listing in _source_lists:
        listing.write(os.fsencode(os.path.abspath(path)) + b"\0")


@contextmanager
def listing_sources() -> Iterator[set[str]]:
    """Yield a set that gets, at the end of the block, the absolute paths that it read, even in a forked process."""
    import tempfile

    sources: set[str] = set()
    with tempfile.TemporaryFile(buffering=0) as listing:
        _source_lists.append(listing)
        try:
            yield sources
        finally:
            _source_lists.remove(listing)
        listing.seek(0)
        sources.update(map(os.fsdecode, listing.read().split(b"\0")[:-1]))


@contextmanager
def writing(path: StrPath) -> Iterator[IO[bytes]]:
    """Open `path` for bytes, compressed as its suffix says; `-` is standard output.

    What was there stays untouched unless the block ends without an error.
    """
    if path in ("-", "/dev/stdout"):  # which may lead to a file that is being appended to
        with blaming_writes("standard output"):
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        return
    with replacing(path) as draft, _CODECS.get(compression_of(path), io).open(draft, "wb") as stream:
        yield stream


@contextmanager
def appending(path: StrPath) -> Iterator[Callable[[bytes], None]]:
    """Yield a function that adds bytes to `path` at once, so that the file is whole however the process ends.

    What was there stays until the first call. Each call's bytes are compressed by themselves.
    """
    codec = _CODECS.get(compression_of(path))
    stream = sys.stdout.buffer if path == "-" else None

    def append(data: bytes) -> None:
        nonlocal stream
        stream = stream or stack.enter_context(open(path, "wb"))  # noqa: SIM115
        stream.write(codec.compress(data) if codec else data)
        stream.flush()

    with blaming_writes("standard output" if path == "-" else path), ExitStack() as stack:
        yield append


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        with blaming_writes(path):
            yield Path(path)
        return
    check_folder(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
    try:
        with blaming_writes(path, draft):
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def blaming_writes(path: StrPath, *drafts: StrPath) -> Iterator[None]:
    """Make an error of the system name `path`: that of a full disk names no file, and a draft's means nothing."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename) in map(str, drafts)):
            error.filename = os.fspath(path)
        raise


def check_folder(path: StrPath) -> None:
    """Refuse an output whose folder is missing, before any long work is done for it."""
    if not (folder := Path(path).resolve().parent).is_dir():
        raise FormatError(f"{path}: the folder {folder} does not exist; create it or choose another path")


def stamps(paths: Iterable[str]) -> tuple[tuple[str, int, int], ...]:
    """Return the size and time of change of each file that exists, by which to tell that none has changed."""
    found = []
    for path in paths:
        with suppress(OSError, ValueError):
            status = os.stat(path)
            found.append((path, status.st_size, status.st_mtime_ns))
    return tuple(found)


def code_stamps() -> tuple[tuple[str, int, int], ...]:
    """Return the `stamps` of this package's code."""
    package = os.walk(Path(__file__).parents[1])
    return stamps(sorted(os.path.join(at, name) for at, _, names in package for name in names if name.endswith(_CODE)))


def cannot_open(place: str, error: OSError) -> str:
    return f"{place}: cannot read {error.filename or 'it'} ({error.strerror or error}); check the path"
