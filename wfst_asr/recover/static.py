"""HCLG.fst as it is, with what our own graphs have besides: phone starts, word ends, and a way in for listed words."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged
from wfst_asr._native import lib
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.language import OPEN, Language, NGramLanguage
from wfst_asr.graph.packed import (
    CALL,
    EPSILON,
    FINAL,
    FIRST_UNIT,
    NO_OLABEL,
    WORD,
    ArcList,
    PackedFst,
    make_arcs,
    pack,
    select,
)
from wfst_asr.graph.topology import Hmm
from wfst_asr.lexicon import WordTable
from wfst_asr.ragged import Ints
from wfst_asr.recover.folder import GraphFolder
from wfst_asr.recover.paths import Paths, WordPaths

_UNIGRAM_SHARE = 0.9  # of the phones that start words, a unigram state has at least this many


class _Door(NamedTuple):
    """Where listed words join an n-gram: they start at its unigram states, and end as words with no history do."""

    unigrams: Ints
    contexts: Ints  # of those
    returns: Ints  # by context


def static_graph(folder: GraphFolder, hmm: Hmm) -> tuple[PackedFst, Language]:
    """Return HCLG.fst, packed. It takes new words if it is a back-off n-gram over HMMs with one state and no delay."""
    paths, found = folder.paths, folder.word_paths
    labels, words = np.unique(found.ends["word"], return_inverse=True)
    if len(labels) >= MAX_WORDS or (hmm.delay and found.ends["late"].any()):
        raise UnsupportedError(f"{folder.path}: its words cannot be timed; use `wfst-asr import`")
    table, steps = WordTable.of([folder.names[label] for label in labels.tolist()]), _steps(paths, found)
    door = None if hmm.delay or paths.model.state.max() else _find_door(steps, found, hmm)
    graph = _with_word_ends(steps, found.ends["step"], words, found.ends["late"].astype(bool) | bool(hmm.delay))
    finals = paths.fst.finals[found.nodes[:, 0]]
    ends = np.flatnonzero((finals < np.inf) & found.between_words)
    if not len(ends):
        raise FormatError(f"{folder.path}: no path leads to a final state; check the steps that made the FST")
    graph = graph.plus(ends, make_arcs(len(ends), FINAL, finals[ends]))
    graph = graph.only(graph.arcs["cost"] < np.inf)
    if not door:
        cells, (start,) = pack(graph, [0], hmm=True)
        return PackedFst(cells, int(start), np.empty((0, hmm.n_contexts), np.int32)), Language(words=table)
    calls = make_arcs(len(door.unigrams), CALL - lib.KINDS * door.contexts, 0, olabel=0)
    cells, places = pack(graph.plus(door.unigrams, calls), np.r_[0, door.returns], hmm=True)
    costs = _word_costs(paths, int(found.nodes[door.unigrams[0], 0]), labels)
    language = NGramLanguage(words=table, calls=(OPEN,), word_costs=costs)
    return PackedFst(cells, int(places[0]), places[None, 1:]), language


def _steps(paths: Paths, found: WordPaths) -> ArcList:
    """Return the walk as a graph that reads pdfs and names the phones that it starts."""
    states, model = found.nodes[:, 0], paths.model
    taken, offsets = ragged.take(np.arange(len(paths.fst.arcs), dtype=np.int32), paths.offsets, states)
    inputs = paths.fst.arcs["ilabel"][taken]
    columns, units = np.r_[EPSILON, model.pdf[1:]], np.where(paths.starts_phone, FIRST_UNIT - model.phone, NO_OLABEL)
    arcs = make_arcs(len(taken), columns[inputs], paths.fst.arcs["weight"][taken], found.targets, units[inputs])
    return ArcList(len(states), 0, np.arange(len(states), dtype=np.int32).repeat(np.diff(offsets)), arcs)


def _with_word_ends(graph: ArcList, steps: Ints, words: NDArray[np.intp], before: NDArray[np.bool_]) -> ArcList:
    """Put an arc that ends a word before or after each of the `steps`, which are changed where they lie."""
    middles = graph.n_states + np.arange(len(steps), dtype=np.int32)
    sources, targets = graph.sources[steps], graph.arcs["target"][steps]
    graph.sources[steps[before]], graph.arcs["target"][steps[~before]] = middles[before], middles[~before]
    ends = make_arcs(len(steps), WORD, 0, np.where(before, middles, targets), words)
    return graph.plus(np.where(before, sources, middles), ends, graph.n_states + len(steps))


def _find_door(graph: ArcList, found: WordPaths, hmm: Hmm) -> _Door | None:
    """A unigram state is between words, is backed off to, backs off no further, and starts nearly any word."""
    between, n = found.between_words, graph.n_states
    sources, phones, targets = graph.sources, FIRST_UNIT - graph.arcs["olabel"], graph.arcs["target"]
    silent = graph.arcs["label"] == EPSILON
    starts = between[sources] & (phones > 0) & (phones != hmm.silence)
    is_unigram = np.bincount(sources[starts], minlength=n) >= _UNIGRAM_SHARE * len(np.unique(phones[starts]))
    is_unigram &= np.bincount(targets[silent], minlength=n) > 0
    is_unigram[sources[silent]] = False
    ends = found.ends[found.ends["late"] == 0]
    if not is_unigram.any() or not len(ends):
        return None

    last_phones = np.zeros(n, np.int32)  # any one will do, since those that share a state have one future
    last_phones[targets[phones > 0]] = phones[phones > 0]
    silent_sources, silent_targets = sources[silent], targets[silent]
    while (news := (last_phones[silent_sources] > 0) & (last_phones[silent_targets] == 0)).any():
        last_phones[silent_targets[news]] = last_phones[silent_sources[news]]
    unigrams = np.flatnonzero(is_unigram).astype(np.int32)

    steps = select(graph.arcs, ends["step"])
    rows = np.c_[hmm.contexts[0, FIRST_UNIT - steps["olabel"]], steps["target"], ends["word"]]
    pairs, n_words = np.unique(np.unique(rows, axis=0)[:, :2], axis=0, return_counts=True)
    contexts, states = pairs[np.argsort(n_words, kind="stable")].T
    returns = np.full(hmm.n_contexts, states[-1], np.int32)
    returns[contexts] = states  # the last stays: the state in which the most words end
    return _Door(unigrams, hmm.contexts[0, last_phones[unigrams]], returns)


def _word_costs(paths: Paths, unigram: int, labels: Ints) -> NDArray[np.float32]:
    """Return the cost of each word's shortest path from a unigram state, where the walk meets it first."""
    ends = paths.words(unigram).ends
    met, first = np.unique(ends["word"], return_index=True)
    costs = np.full(len(labels), np.inf)
    costs[labels.searchsorted(met)] = ends["cost"][first]
    return (costs + np.logaddexp.reduce(-costs)).astype(np.float32)
