"""Writes matrices to a Kaldi archive or an .npz file, one at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, suffix_of, writing
from wfst_asr.io.kaldi_writer import KaldiWriter

Write = Callable[[str, NDArray[Any]], None]


@contextmanager
def writing_archive(target: StrPath) -> Iterator[Write]:
    """Yield `write(id, matrix)` for a path, `-`, or a specifier such as `ark,t:-` or `ark,scp:x.ark,x.scp`."""
    target = os.fspath(target)
    seen: set[str] = set()

    def checked(key: str, matrix: NDArray[Any]) -> None:
        if key in seen or key.split() != [key]:
            raise FormatError(f"{target}: the id {key!r} is repeated, empty or has a space; give each its own name")
        seen.add(key)
        write(key, matrix)

    path, index, kind = parse_target(target)
    with _npz(path) if kind == "npz" else _ark(path, index, kind == "binary") as write:
        yield checked


def parse_target(target: str) -> tuple[str, str | None, Literal["binary", "text", "npz"]]:
    """Return the archive's path, its index's, and its kind."""
    prefix, colon, paths = target.partition(":")
    options = set(prefix.split(",")) if colon else set()
    if not options & {"ark", "scp"}:
        if suffix_of(target) == ".npz":
            return target, None, "npz"
        options, paths = {"ark"}, target
    ark, _, scp = paths.partition(",") if "scp" in options else (paths, "", None)
    if "ark" not in options or options - {"ark", "scp", "t", "b", "f", "nf"} or scp == "" or not ark:
        raise FormatError(f"{target}: cannot write this; give PATH, ark:PATH, ark,t:PATH or ark,scp:PATH,PATH")
    if ark.lstrip().startswith("|"):
        raise FormatError(f"{target}: an output cannot be a command; write to - and pipe that")
    if suffix_of(ark) in (".scp", ".npy", ".npz") or (scp and ark == "-"):
        raise FormatError(f"{target}: {ark} cannot hold this archive; name an .ark or .npz file")
    return ark, scp, "text" if "t" in options else "binary"


@contextmanager
def _ark(path: str, index_path: str | None, binary: bool) -> Iterator[Write]:
    with ExitStack() as files:
        index = files.enter_context(writing(index_path)) if index_path else None
        stream = files.enter_context(writing(path))
        writer = KaldiWriter(stream, binary)

        def write(key: str, matrix: NDArray[Any]) -> None:
            writer.token(key)
            if index:
                index.write(f"{key} {path}:{stream.tell()}\n".encode())
            writer.begin()
            writer.array(matrix)
            if path == "-":
                stream.flush()

        yield write


@contextmanager
def _npz(path: str) -> Iterator[Write]:
    import zipfile

    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:

        def write(key: str, matrix: NDArray[Any]) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, matrix, allow_pickle=False)

        yield write
