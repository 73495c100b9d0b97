"""Keeps what is slow to make, such as a translated network or a compiled graph, by the content of its sources.

Any of it may be deleted at any time that no command is running.
"""

import atexit
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import platformdirs
import xxhash

from wfst_asr import __version__

T = TypeVar("T")

_IMPORTS = ".imports.json"
_MANIFEST = ".digests.json"
_BLOCK = 1 << 20


def cache_folder() -> Path:
    return Path(os.environ.get("WFST_ASR_CACHE") or platformdirs.user_cache_dir("wfst-asr", False)).absolute()


def cached(
    kind: str, sources: Iterable[str | os.PathLike[str]], settings: object, build: Callable[[Path], object]
) -> Path:
    """Return a folder that `build` has filled, now or earlier, for the same source files, settings and release.

    `settings` is anything that JSON holds. Processes that want the same entry wait for one of them to build it. A
    damaged entry is built again. Where the cache cannot be written, the entry lasts as long as this process.
    """
    key = json.dumps([__version__, settings, [_digest(Path(source)) for source in sources]], sort_keys=True)
    name = Path(kind, xxhash.xxh3_128_hexdigest(key.encode()))
    if _is_whole(entry := cache_folder() / name):
        return entry
    if not _is_writable(entry.parent):
        entry = _scratch() / name

    from filelock import FileLock

    draft = entry.with_suffix(".part")
    entry.parent.mkdir(exist_ok=True)
    with FileLock(entry.with_suffix(".lock")):
        if _is_whole(entry):
            return entry
        for remains in (entry, draft):
            shutil.rmtree(remains, ignore_errors=True)
        try:
            draft.mkdir()
            build(draft)
            (draft / _MANIFEST).write_text(json.dumps(_digests(draft)))
            return draft.rename(entry)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def cached_with_imports(
    kind: str,
    sources: Sequence[str | os.PathLike[str]],
    settings: object,
    make: Callable[[], tuple[T, set[str]]],
    save: Callable[[T, Path], object],
) -> Path:
    """Do as `cached` does, where only making a thing shows which files it imports. `make` also returns those.

    An entry that needed files outside its key lists them in place of the thing, and so leads to the entry whose key has
    them too.
    """
    made = cache(make)
    imports: list[str] = []

    def build(folder: Path) -> None:
        thing, read = made()
        if not (unknown := sorted(read - set(map(os.path.abspath, [*sources, *imports])))):
            save(thing, folder)
        (folder / _IMPORTS).write_text(json.dumps(unknown))

    while True:
        files = list(filter(os.path.isfile, [*sources, *imports]))
        entry = cached(kind, files, [settings, [(path, os.path.isfile(path)) for path in imports], _IMPORTS], build)
        if not (unknown := json.loads((entry / _IMPORTS).read_bytes())):
            return entry
        imports += unknown


def _is_whole(entry: Path) -> bool:
    try:
        return json.loads((entry / _MANIFEST).read_bytes()) == _digests(entry)
    except (OSError, ValueError):
        return False


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return folder.is_dir() and os.access(folder, os.W_OK)


@cache
def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="wfst-asr-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def _digests(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != _MANIFEST)
    return {path.relative_to(folder).as_posix(): _digest(path) for path in files}


def _digest(path: Path) -> str:
    """Hash a file's content. A large file's hash is remembered for as long as its size and times stay the same."""
    with open(path, "rb") as file:
        stat = os.fstat(file.fileno())
        if stat.st_size <= _BLOCK:
            return xxhash.xxh3_128_hexdigest(file.read())
        note = cache_folder() / "digests" / f"{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
        digest = xxhash.xxh3_128()
        with suppress(OSError, ValueError):
            if len(known := note.read_text()) == 2 * digest.digest_size:
                return known
        while block := file.read(_BLOCK):
            digest.update(block)
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(digest.hexdigest())
    return digest.hexdigest()
