"""Keeps a command from writing over a file that it reads.

What a run reads is not known when it starts: a grammar imports files, an scp points to others, and a model's folder
has many. So outputs are claimed first, and Python's audit hook then refuses to open one of them for reading, whichever
library asks, here or in a forked process. No output is replaced before the inputs have been read.
"""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from wfst_asr.errors import WfstAsrError
from wfst_asr.io.files import StrPath

Identity = tuple[int, int]  # device and inode, which all of a file's links share

_existing: dict[Identity, StrPath] = {}
_new: set[str] = set()


class OverwriteError(WfstAsrError):
    """Ends the whole run, and not just the utterance that met it."""


@contextmanager
def guarding() -> Iterator[None]:
    """Forget, at the end of the block, the outputs that were claimed in it."""
    try:
        yield
    finally:
        _existing.clear()
        _new.clear()


@contextmanager
def suspended() -> Iterator[None]:
    """Let the block look at what the outputs would replace."""
    claimed = _existing.copy()
    _existing.clear()
    try:
        yield
    finally:
        _existing.update(claimed)


def claim(output: StrPath) -> None:
    """Note that the run will write this file, so that it may be neither read nor claimed again."""
    identity, real = _identity(output), os.path.realpath(output)
    if identity in _existing or real in _new:
        raise OverwriteError(f"{output}: this is another output too; give each output a path of its own")
    if identity:
        _existing[identity] = output
        _watch_opening()
    elif not os.path.exists(output):
        _new.add(real)


def allow_replacing(path: StrPath) -> None:
    """Let an output be this one input, which the command edits."""
    if identity := _identity(path):
        _existing.pop(identity, None)


def refuse_outputs(*inputs: StrPath | int) -> None:
    """Check paths or descriptors that this process may never open, since a worker or a shell command reads them."""
    for identity in map(_identity, inputs) if _existing else ():
        if identity and identity in _existing:
            raise OverwriteError(f"{_existing[identity]}: this is an input; give the output a path of its own")


def _identity(file: StrPath | int) -> Identity | None:
    try:
        status = os.stat(file)
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@cache  # a hook cannot be taken away again
def _watch_opening() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            refuse_outputs(arguments[0])

    sys.addaudithook(hook)
