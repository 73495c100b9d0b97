"""Writes matrices to a Kaldi archive or an .npz file, one at a time."""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError
from wfst_asr.io.files import StrPath, writing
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

    with _npz(target) if target.endswith(".npz") else _ark(*_parse(target)) as write:
        yield checked


def _parse(target: str) -> tuple[str, str | None, bool]:
    """Return the archive's path, its index's, and whether it is binary."""
    prefix, colon, paths = target.partition(":")
    options = set(prefix.split(",")) if colon else set()
    if not options & {"ark", "scp"}:
        options, paths = {"ark"}, target
    ark, _, scp = paths.partition(",") if "scp" in options else (paths, "", None)
    if "ark" not in options or options - {"ark", "scp", "t", "b", "f", "nf"} or scp == "" or not ark:
        raise FormatError(f"{target}: cannot write this; give PATH, ark:PATH, ark,t:PATH or ark,scp:PATH,PATH")
    if ark.lstrip().startswith("|"):
        raise FormatError(f"{target}: an output cannot be a command; write to - and pipe that")
    if ark.endswith((".scp", ".npy")) or (scp and ark == "-"):
        raise FormatError(f"{target}: {ark} cannot hold this archive; name an .ark or .npz file")
    return ark, scp, "t" not in options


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

        yield write


@contextmanager
def _npz(path: str) -> Iterator[Write]:
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:

        def write(key: str, matrix: NDArray[Any]) -> None:
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, matrix, allow_pickle=False)

        yield write
