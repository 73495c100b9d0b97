"""Where a run's texts go. No file is replaced before the run has ended well."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol
from urllib.parse import quote

from wfst_asr.errors import FormatError
from wfst_asr.io.files import writing

Write = Callable[[str], object]


class Output(Protocol):
    @property
    def path(self) -> str: ...

    def open(self) -> AbstractContextManager[Write]:
        """Yield the function that takes the texts, in order, of one or more whole utterances."""


class Lines(NamedTuple):
    """One file, or `-` for standard output."""

    path: str

    @contextmanager
    def open(self) -> Iterator[Write]:
        with writing(self.path) as stream:

            def write(text: str) -> None:
                stream.write(text.encode("utf-8", "replace"))
                if self.path == "-":
                    sys.stdout.buffer.flush()

            yield write


class Files(NamedTuple):
    """A folder that gets a file for each `entry`."""

    path: str
    is_folder: bool = True

    @staticmethod
    def entry(name: str, content: str) -> str:
        return json.dumps([name, content]) + "\n"

    @contextmanager
    def open(self) -> Iterator[Write]:
        written: set[str] = set()

        def write(text: str) -> None:
            for name, content in map(json.loads, text.splitlines()):
                if name in written:
                    raise FormatError(f"{self.path}: two utterances would be {name}; give each its own id")
                written.add(name)
                with Lines(file_in(self.path, name)).open() as write_file:
                    write_file(content)

        yield write


def is_folder(output: Output) -> bool:
    return getattr(output, "is_folder", False)


def file_in(folder: str, name: str) -> str:
    """Return the path of a file named after an id. Percent signs stand for what could lead out of the folder."""
    Path(folder).mkdir(exist_ok=True)
    return os.path.join(folder, "".join(quote(c, "") if c in '%/\\:*?"<>|' or c < " " else c for c in name))
