"""Opens users' files, plain or compressed, and replaces outputs only when they are whole."""

import bz2
import gzip
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from wfst_asr.errors import FormatError

StrPath = str | os.PathLike[str]

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def reading(path: StrPath) -> Iterator[IO[bytes]]:
    """Open `path` for its bytes, decompressed as its suffix says; `-` is standard input."""
    if path == "-":
        yield sys.stdin.buffer
        return
    suffix = Path(path).suffix
    with _OPENERS.get(suffix, open)(path, "rb") as stream:
        try:
            yield stream
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            if suffix not in _OPENERS or getattr(error, "errno", None):
                raise
            raise FormatError(f"{path}: not a whole {suffix} file ({error}); copy or compress it again") from error


@contextmanager
def writing(path: StrPath) -> Iterator[IO[bytes]]:
    """Open `path` for bytes, compressed as its suffix says; `-` is standard output.

    What was there stays untouched unless the block ends without an error.
    """
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(path) as draft, _OPENERS.get(Path(path).suffix, open)(draft, "wb") as stream:
        yield stream


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` if the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        yield Path(path)
        return
    check_folder(path)
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.part")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_folder(path: StrPath) -> None:
    """Refuse an output whose folder is missing, before any long work is done for it."""
    if not (folder := Path(path).resolve().parent).is_dir():
        raise FormatError(f"{path}: the folder {folder} does not exist; create it or choose another path")
