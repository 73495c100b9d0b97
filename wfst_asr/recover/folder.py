"""The files of a graph's folder: HCLG.fst, or the look-ahead pair HCLr.fst and Gr.fst; and their tables."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from wfst_asr.acoustic.units import PhoneUnits, read_phones
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.fst.file import Fst, NGramFst, read_any_fst
from wfst_asr.fst.symbols import read_symbols
from wfst_asr.io.text import fields, read_lines
from wfst_asr.lexicon import PhoneSet
from wfst_asr.lexicon.tokens import is_disambiguation
from wfst_asr.recover.paths import Paths, WordPaths
from wfst_asr.symbols import UNKNOWN

_MARKS = {"nonword": "", "begin": "_B", "internal": "_I", "end": "_E", "singleton": "_S"}
_BOUNDARY_FILES = ("phones/word_boundary.int", "word_boundary.int")
_TABLES = ("words.txt", "phones.txt", *_BOUNDARY_FILES)


class GraphFolder:
    """Reads each file when it is first needed. Like Vosk, it takes HCLG.fst where both kinds of graph are there."""

    def __init__(self, folder: Path, units: PhoneUnits) -> None:
        self.folder, self.units = folder, units
        self.is_static = (folder / "HCLG.fst").is_file()
        self.path = folder / ("HCLG.fst" if self.is_static else "HCLr.fst")
        self.language_path = self.path if self.is_static else folder / "Gr.fst"
        if not self.language_path.is_file():
            raise FormatError(f"{folder}: there is HCLr.fst but no Gr.fst; unpack the whole model")

    @property
    def files(self) -> list[Path]:
        """All that may be read."""
        return list(filter(Path.is_file, [self.path, self.language_path, *map(self.folder.joinpath, _TABLES)]))

    @cached_property
    def language(self) -> Fst | NGramFst:
        """The FST that has the language model."""
        return read_any_fst(self.language_path)

    @cached_property
    def symbols(self) -> dict[int, str]:
        """The names of the language model's output labels."""
        if self.language.outputs:
            symbols = self.language.outputs.by_label
        elif (path := self.folder / "words.txt").is_file():
            symbols = read_symbols(path)
        else:
            raise FormatError(f"{self.language_path}: it has no table of its words; put its words.txt beside it")
        return {label: UNKNOWN if name.lower() == UNKNOWN else name for label, name in symbols.items()}

    @cached_property
    def names(self) -> dict[int, str]:
        """The names of the output labels of `path`. Where it leaves the language model out, they are renumbered."""
        if self.is_static or isinstance(self.language, NGramFst):
            return self.symbols
        arcs = self.language.arcs
        inputs, first = np.unique(arcs["ilabel"], return_index=True)
        outputs = arcs["olabel"][first].tolist()
        if missing := set(outputs) - {0} - self.symbols.keys():
            raise self.unnamed(min(missing))
        return {label: self.symbols[o] if o else "#0" for label, o in zip(inputs.tolist(), outputs, strict=True)}

    def unnamed(self, label: int) -> FormatError:
        return FormatError(f"{self.language_path}: no word has its label {label}; keep the files of one model together")

    @cached_property
    def phones(self) -> list[str]:
        """The phones' names by id. Where the folder does not have them, they are made up: p1, p2, ..."""
        names = self.units.phones if self.units.has_phones else self._phones_beside_graph()
        if not PhoneSet(names).positional:
            raise UnsupportedError(
                f"{self.path}: its phones have no word positions, so its words cannot be told apart; "
                "compile the model with its tree and --lexicon, or use `wfst-asr import` on an HCLG.fst"
            )
        return names[: self.units.transitions.topology.phones[-1] + 1]

    def _phones_beside_graph(self) -> list[str]:
        """Vosk never reads phones.txt, and so some of its models come with another model's."""
        named = read_phones(self.folder / "phones.txt") if (self.folder / "phones.txt").is_file() else []
        path = next(filter(Path.is_file, map(self.folder.joinpath, _BOUNDARY_FILES)), None)
        names = ["<eps>", *_made_up_names(path)] if path else named
        if not all(any(names[phone : phone + 1]) for phone in self.units.transitions.topology.phones):
            raise FormatError(f"{self.folder}: no word_boundary.int lists the model's phones; copy it from data/lang")
        marks = [[name[-2:] if name[-2:] in _MARKS.values() else "" for name in each] for each in (names, named)]
        return named if marks[0] == marks[1][: len(names)] and all(named[1 : len(names)]) else names

    @cached_property
    def paths(self) -> Paths:
        """Those of `path`, without its disambiguation symbols."""
        fst, model = self.language if self.is_static else read_any_fst(self.path), self.units.transitions
        if isinstance(fst, NGramFst):
            raise FormatError(f"{self.path}: this is a language model alone; keep the files of one model together")
        inputs, outputs = fst.arcs["ilabel"], fst.arcs["olabel"]
        if not self.is_static:  # make-h-transducer numbers them on from the transition-ids
            inputs[inputs > model.n_ids] = 0
        loops = inputs[(fst.arcs["target"] == np.arange(len(fst.counts)).repeat(fst.counts)) & (inputs > 0)]
        if inputs.max(initial=0) > model.n_ids or 2 * model.is_loop[loops].sum() <= len(loops):
            raise FormatError(f"{self.path}: its labels are not the model's; keep the files of one model together")
        outputs[np.isin(outputs, [label for label, name in self.names.items() if is_disambiguation(name)])] = 0
        return Paths(fst, model, self.phones, str(self.path))

    @cached_property
    def word_paths(self) -> WordPaths:
        return self.paths.words(self.paths.fst.start)


def _made_up_names(path: Path) -> Iterator[str]:
    """Name the phones of word_boundary.int. Kaldi numbers the positions of one phone in a row."""
    base, seen = 0, set(_MARKS)
    for phone, (number, row) in enumerate(((n, fields(line)) for n, line in read_lines(path) if line.strip()), 1):
        if len(row) != 2 or row[0] != str(phone) or row[1] not in _MARKS:
            raise FormatError(f"{path}:{number}: this is not phone {phone} and its word position; copy the file again")
        if row[1] in seen or row[1] == "nonword":
            base, seen = base + 1, set()
        seen.add(row[1])
        yield f"p{base}{_MARKS[row[1]]}"
