"""What the columns of a model's scores stand for: tokens, or the leaves of a phonetic tree."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.fst.symbols import read_symbols
from wfst_asr.hmm.topology import MAX_PHONE
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.io.text import compose

if TYPE_CHECKING:
    from wfst_asr.graph import Graph

T = TypeVar("T")


class Units(ABC):
    @property
    @abstractmethod
    def n_columns(self) -> int: ...

    @abstractmethod
    def difference(self, graph: "Graph") -> str | None:
        """Say how the graph was compiled for other units, if it was."""


@dataclass(frozen=True)
class TokenUnits(Units):
    tokens: list[str]
    blank: int
    boundary: str | None = None  # the token that parts words, if the model names one

    @property
    def n_columns(self) -> int:
        return max(len(self.tokens), self.blank + 1)

    def difference(self, graph: "Graph") -> str | None:
        names = graph.lexicon.unit_names() if graph.lexicon else ()
        for column, (ours, theirs) in enumerate(zip(self.tokens, names, strict=False)):
            if ours != theirs and column != self.blank and compose(ours).lower() != compose(theirs).lower():
                return f"its column {column} is {ours!r}, and the graph's is {theirs!r}"
        return None


class PhoneUnits(Units):
    """Kaldi's HMMs, whose states a tree ties into pdfs. `phones` names each phone id.

    An imported graph needs only the `transitions`, so a folder may lack the others.
    """

    def __init__(self, transitions: TransitionModel, tree: ContextTree | None, phones: Sequence[str] | None) -> None:
        self.transitions, self._tree, self._phones = transitions, tree, phones
        self.has_tree, self.has_phones = tree is not None, phones is not None
        if tree:
            self.check_pdfs("tree", tree.n_pdfs)
        for phone in transitions.topology.phones if phones is not None else ():
            if not any((phones or ())[phone : phone + 1]):
                raise FormatError(f"phones.txt does not name phone {phone}; keep the files of one model together")

    @classmethod
    def load(cls, folder: Path, transitions: TransitionModel) -> "PhoneUnits":
        tree = ContextTree.load(folder / "tree") if (folder / "tree").is_file() else None
        phones = read_phones(folder / "phones.txt") if (folder / "phones.txt").is_file() else None
        try:
            return cls(transitions, tree, phones)
        except FormatError as error:
            raise FormatError(f"{folder}: {error}") from error

    def save(self, folder: Path, binary: bool) -> None:
        """Write the tree and the phones. The transitions go into final.mdl, with whatever scores the frames."""
        self.tree.save(folder / "tree", binary)
        lines = (f"{name} {number}\n" for number, name in enumerate(self.phones) if name)
        (folder / "phones.txt").write_text("".join(lines), "utf-8")

    @property
    def n_columns(self) -> int:
        return self.transitions.n_pdfs

    @property
    def tree(self) -> ContextTree:
        return present(self._tree, "tree")

    @property
    def phones(self) -> list[str]:
        return list(present(self._phones, "phones.txt"))

    @property
    def is_chain(self) -> bool:
        """Whether every phone can be passed in one frame, as in both of Kaldi's topologies for chain models."""
        topology = self.transitions.topology
        return topology.is_chain or all(len(hmm) - 1 in dict(hmm[0].transitions) for hmm in topology.entries.values())

    @property
    def fingerprint(self) -> int | None:
        """A number that further training of the same tree leaves as it is. Graph files store it: it must not change."""
        if self._phones is None:
            return None
        tuples = np.unique(self.transitions.tuples, axis=0).astype("<i4")
        phones = " ".join(self._phones[phone] for phone in self.transitions.topology.phones)
        return zlib.crc32(phones.encode() + tuples.tobytes())

    def check_pdfs(self, name: str, n_pdfs: int) -> None:
        if n_pdfs != self.n_columns:
            raise FormatError(
                f"{n_pdfs} pdfs in the {name}, {self.n_columns} in the HMMs; keep the files of one model together"
            )

    def difference(self, graph: "Graph") -> str | None:
        if graph.topology.is_peaky or self.n_columns != graph.topology.n_columns:
            return f"it has {self.n_columns} pdfs, and the graph reads {graph.topology.n_columns} columns"
        if graph.model_id is not None and graph.model_id != present(self.fingerprint, "phones.txt"):
            return "it has other phones or another tree"
        return None


def present(part: T | None, name: str) -> T:
    if part is None:
        raise UnsupportedError(f"the model's folder has no {name}; copy it there from where the model was trained")
    return part


def read_phones(path: Path) -> list[str]:
    names = read_symbols(path, max_label=MAX_PHONE)
    return [names.get(number, "") for number in range(max(names, default=0) + 1)]
