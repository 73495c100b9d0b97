"""The compiled graph: all that compiling hands to searching."""

from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr import stored
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.graph import file
from wfst_asr.graph.build import Packed
from wfst_asr.graph.cells import ARC, CALL, EPSILON, ArcList, find_states
from wfst_asr.graph.options import Options
from wfst_asr.graph.sounds import Sounds, Spelled, sounds_from_parts, sounds_parts
from wfst_asr.graph.successors import with_all_successors
from wfst_asr.graph.topology import Ctc, Hmm, Topology
from wfst_asr.io.files import StrPath
from wfst_asr.io.lists import Entry, as_entries
from wfst_asr.lexicon import WordTable
from wfst_asr.lm.automaton import Automaton
from wfst_asr.symbols import UNKNOWN

MAX_WORDS = 1 << 24
OPEN = ""  # the subgraph of an n-gram graph in which new words are found

_TOPOLOGIES: dict[str, type[Topology]] = {"ctc": Ctc, "hmm": Hmm, "imported": Topology}


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """H∘L∘G, with its symbols and the sources that new words need. It is read-only, so threads may share it."""

    packed: Packed
    topology: Topology
    words: WordTable
    defaults: Options
    frame_shift: float | None = None
    model_id: int | None = None  # the fingerprint of the HMM model that it is for
    sounds: Sounds | None = None  # None if it was imported
    calls: tuple[str, ...] = ()  # the names of its subgraphs by number: OPEN, slots and the wildcard
    outputs: dict[str, str] = field(default_factory=dict)  # the words that the lexicon prints otherwise
    given: tuple[Entry, ...] = ()  # what users said of words when it was compiled
    added: tuple[Entry, ...] = ()  # and since

    word_costs: NDArray[np.float32] | None = None  # an n-gram's cost of each word, out of context
    lm: Automaton | None = None  # the n-gram, unless all of it is in the cells
    composed_order: int = 1  # of the n-gram that is in the cells: with `lm`, as look-ahead
    spelling: Automaton | None = None

    grammar: ArcList | None = None  # G
    meaning: dict[str, NDArray[Any]] = field(default_factory=dict)  # the grammar's Interpreter
    spotting: bool = False

    path: str = "the graph"

    def __repr__(self) -> str:
        return f"<Graph of {len(self.words):,} words in {len(self.packed.cells):,} states and arcs>"

    @property
    def is_ctc(self) -> bool:
        return isinstance(self.topology, Ctc)

    @cached_property
    def unknown_word(self) -> int:
        return self.words.find(UNKNOWN)

    @cached_property
    def unknown_cost(self) -> float:
        """What the side n-gram charges for <unk> out of context."""
        return float(self.lm.advance(0, self.unknown_word)[0]) if self.lm else 0.0

    def require_sounds(self, feature: str) -> Sounds:
        if self.sounds is None:
            raise UnsupportedError(
                f"{self.path}: an imported graph has no lexicon or word boundaries, which {feature} need; "
                "build it with `wfst-asr compile`"
            )
        return self.sounds

    def with_defaults(self, **options: Any) -> "Graph":
        return replace(self, defaults=self.defaults.but(**options))

    def save(self, path: StrPath) -> None:
        topology, topology_arrays = self.topology.parts()
        sounds, groups = sounds_parts(self.sounds) if self.sounds else (None, {})
        settings = {
            "kind": next(name for name, kind in _TOPOLOGIES.items() if type(self.topology) is kind),
            "topology": topology,
            "sounds": sounds,
            "start": self.packed.start,
            "defaults": asdict(self.defaults),
            "grammar": self.grammar and self.grammar[:2],
            "given": [entry[:4] for entry in self.given],
            "added": [entry[:4] for entry in self.added],
            "composed_order": self.composed_order,
            **{name: getattr(self, name) for name in ("frame_shift", "model_id", "calls", "outputs", "spotting")},
        }
        groups |= {
            "graph": {"cells": self.packed.cells, "returns": self.packed.returns},
            "topology": topology_arrays,
            "words": self.words.to_arrays(),
            "word_costs": {} if self.word_costs is None else {"costs": self.word_costs},
            "lm": self.lm.to_arrays() if self.lm else {},
            "spelling": self.spelling.to_arrays() if self.spelling else {},
            "grammar": {"sources": self.grammar.sources, "arcs": self.grammar.arcs} if self.grammar else {},
            "meaning": self.meaning,
        }
        file.write(path, settings, groups)

    @classmethod
    def load(cls, path: StrPath) -> "Graph":
        """Map a graph file, and refuse it unless it is whole and safe to search."""
        version, settings, groups = file.read(path)
        try:
            graph = cls._from_parts(settings, defaultdict(dict, groups), str(path))
            graph._check()
        except FormatError as error:
            raise file.damaged(path, str(error).removeprefix(f"{path}: ").partition(";")[0]) from error
        except (AttributeError, IndexError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise file.damaged(path, "a part is missing or wrong") from error
        return graph._from_format_1() if version == 1 else graph

    def _from_format_1(self) -> "Graph":
        """It has no successors, and its options prune word ends before any look-ahead is added to their costs."""
        if not isinstance(self.topology, Hmm):
            return self.with_defaults(look_ahead=0)
        graph = replace(self, topology=with_all_successors(self.topology))
        is_tight = self.defaults.look_ahead and self.defaults.word_share < 0.85
        return graph.with_defaults(look_ahead=16, word_share=0.85) if is_tight else graph

    @classmethod
    def _from_parts(cls, settings: dict[str, Any], groups: file.Groups, path: str) -> "Graph":
        words, grammar = WordTable.from_arrays(groups["words"]), None
        if settings["grammar"]:
            n_states, start = settings["grammar"]
            arcs = stored.vector(groups["grammar"], "arcs", ARC)
            sources = stored.indices(groups["grammar"], "sources", np.int32, n_states, len(arcs))
            grammar = ArcList(n_states, start, sources, arcs)
        costs, frame_shift = groups["word_costs"], settings["frame_shift"]
        return cls(
            Packed(stored.vector(groups["graph"], "cells", ARC), settings["start"], groups["graph"]["returns"]),
            _TOPOLOGIES[settings["kind"]].from_parts(settings["topology"], groups["topology"]),
            words,
            Options(**settings["defaults"]),
            frame_shift=None if frame_shift is None else float(frame_shift),
            model_id=settings["model_id"],
            sounds=None if settings["sounds"] is None else sounds_from_parts(settings["sounds"], groups),
            calls=tuple(map(str, settings["calls"])),
            outputs=dict(settings["outputs"]),
            given=_entries(settings["given"], path),
            added=_entries(settings["added"], path),
            word_costs=stored.vector(costs, "costs", np.float32, len(words)) if costs else None,
            lm=Automaton.from_arrays(groups["lm"], path) if groups["lm"] else None,
            composed_order=int(settings.get("composed_order", 1)),  # format 1 has none
            spelling=Automaton.from_arrays(groups["spelling"], path) if groups["spelling"] else None,
            grammar=grammar,
            meaning=dict(groups["meaning"]),
            spotting=bool(settings["spotting"]),
            path=path,
        )

    def _check(self) -> None:
        (cells, start, returns), topology = self.packed, self.topology
        stored.check(returns.dtype == np.int32 and returns.shape[1:] == (topology.n_contexts,), "returns")
        is_state = find_states(
            cells,
            labels=topology.n_labels if self.is_ctc else topology.n_columns,
            columns=topology.n_columns,
            words=min(len(self.words), MAX_WORDS),
            units=len(topology.is_silence),
            sites=len(returns),
            contexts=topology.n_contexts,
        )
        stored.check(
            is_state is not None and start >= 0 and is_state[np.r_[start, returns[returns >= 0]]].all(), "cells"
        )
        if self.sounds:
            n_labels = len(
                self.sounds.tokens.alphabet if isinstance(self.sounds, Spelled) else self.sounds.unit_names()
            )
            stored.check(n_labels == topology.n_labels, "topology")
            stored.check(getattr(self.sounds, "separator", -1) in range(-1, n_labels), "sounds")
        stored.check(type(start) is int and (self.frame_shift is None or 0 < self.frame_shift < np.inf), "settings")
        stored.check(all(isinstance(text, str) for text in self.outputs.values()), "outputs")
        stored.check(self.grammar or not self.spotting, "grammar")
        if self.sounds and not self.grammar:
            costs = self.word_costs
            stored.check(OPEN in self.calls and costs is not None and -np.inf < costs.min() < np.inf, "word_costs")
        stored.check(not self.spelling or (self.is_ctc and isinstance(self.sounds, Spelled)), "spelling")
        if self.grammar:
            n_states, start, sources, arcs = self.grammar
            stored.check(not self.spotting or EPSILON not in arcs["label"][sources == start], "grammar")
            stored.check(type(n_states) is type(start) is int and (arcs["cost"] > -np.inf).all(), "grammar")
            stored.check((arcs["olabel"][arcs["label"] == CALL].astype(np.uint32) < len(self.calls)).all(), "grammar")
            stored.check(0 <= start < n_states <= len(arcs) + 1 and (arcs["label"] < len(self.words)).all(), "grammar")
            stored.check(((arcs["target"].astype(np.uint32) < n_states) & (arcs["label"] >= CALL)).all(), "grammar")


def _entries(rows: list[list[Any]], path: str) -> tuple[Entry, ...]:
    entries = as_entries([(text, weight) for text, weight, _, _ in rows], path)
    stored.check(all(isinstance(detail, str | None) for row in rows for detail in row[2:]), "words")
    return tuple(entry._replace(sounds=row[2], like=row[3]) for entry, row in zip(entries, rows, strict=True))
