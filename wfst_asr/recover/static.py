"""HCLG.fst as it is, with what our own graphs have besides: phone starts, word ends, and a way in for listed words."""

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
)
from wfst_asr.graph.topology import Hmm
from wfst_asr.lexicon import WordTable
from wfst_asr.ragged import Ints
from wfst_asr.recover.folder import GraphFolder
from wfst_asr.recover.paths import Paths, WordPaths

_UNIGRAM_SHARE = 0.9  # of the phones that start words, a unigram state has at least this many


def static_graph(folder: GraphFolder, hmm: Hmm) -> tuple[PackedFst, Language]:
    """Return HCLG.fst, packed. It takes new words if it is a back-off n-gram over HMMs with one state and no delay."""
    paths, found = folder.paths, folder.word_paths
    labels, words = np.unique(found.ends["word"], return_inverse=True)
    if len(labels) >= MAX_WORDS or (hmm.delay and found.ends["late"].any()):
        raise UnsupportedError(f"{folder.path}: its words cannot be timed; use `wfst-asr import`")
    table, steps = WordTable.of([folder.names[label] for label in labels.tolist()]), _steps(paths, found)
    is_simple = not hmm.delay and not paths.model.state.max()
    unigrams, agreement = _unigram_states(steps, found.between_words & is_simple, hmm)
    graph = _with_word_ends(steps, found.ends["step"], words, found.ends["late"].astype(bool) | bool(hmm.delay))
    finals = paths.fst.finals[found.nodes[:, 0]]
    ends = np.flatnonzero((finals < np.inf) & found.between_words)
    if not len(ends):
        raise FormatError(f"{folder.path}: no path leads to a final state; check the steps that made the FST")
    graph = graph.plus(ends, make_arcs(len(ends), FINAL, finals[ends]))
    graph = graph.only(graph.arcs["cost"] < np.inf)
    if not len(unigrams):
        cells, (start,) = pack(graph, [0], hmm=True)
        return PackedFst(cells, int(start), np.empty((0, hmm.n_contexts), np.int32)), Language(words=table)
    contexts = hmm.boundaries[agreement[:, hmm.boundaries].argmax(axis=1)]
    graph = graph.plus(unigrams, make_arcs(len(unigrams), CALL - lib.KINDS * contexts, 0, olabel=0))
    graph, returns = _with_returns(graph, unigrams[agreement.argmax(axis=0)], hmm)
    cells, places = pack(graph, np.r_[0, returns], hmm=True)
    costs = _word_costs(paths, int(found.nodes[unigrams[0], 0]), labels)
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


def _unigram_states(graph: ArcList, between_words: NDArray[np.bool_], hmm: Hmm) -> tuple[Ints, NDArray[np.intp]]:
    """Return those of a back-off n-gram, and by state and context, how many of their arcs read what that context would.

    Such a state is between words, is backed off to, backs off no further, and starts nearly any word.
    """
    sources, phones, silent = graph.sources, FIRST_UNIT - graph.arcs["olabel"], graph.arcs["label"] == EPSILON
    starts = between_words[sources] & (phones > 0) & (phones != hmm.silence)
    n_starts = np.bincount(sources[starts], minlength=graph.n_states)
    is_unigram = n_starts >= max(1, _UNIGRAM_SHARE * len(np.unique(phones[starts])))
    is_unigram &= np.bincount(graph.arcs["target"][silent], minlength=graph.n_states) > 0
    is_unigram[sources[silent]] = False
    starts &= is_unigram[sources]
    unigrams, owners = np.unique(sources[starts], return_inverse=True)
    agreement = np.zeros((len(unigrams), hmm.n_contexts), np.intp)
    for context, entries in enumerate(hmm.entries):
        same = hmm.states["column"][entries[phones[starts]]] == graph.arcs["label"][starts]
        agreement[:, context] = np.bincount(owners[same], minlength=len(unigrams))
    return unigrams, agreement


def _with_returns(graph: ArcList, unigrams: Ints, hmm: Hmm) -> tuple[ArcList, Ints]:
    """Add a state for each context, which leads to its unigram state at once or after a silence."""
    n = hmm.n_contexts
    returns, pauses = graph.n_states + np.arange(2 * n, dtype=np.int32).reshape(2, n)
    graph = graph.plus(returns, make_arcs(n, EPSILON, 0, unigrams), graph.n_states + 2 * n)
    if hmm.silence < 0:
        return graph, returns
    states, after = hmm.states[hmm.entries[:, hmm.silence]], unigrams[hmm.contexts[:, hmm.silence]]
    arcs = (
        make_arcs(n, states["column"], hmm.silence_cost, pauses, FIRST_UNIT - hmm.silence),
        make_arcs(n, states["loop_column"], states["loop"], pauses),
        make_arcs(n, EPSILON, hmm.moves["cost"][states["first_move"]], after),
    )
    return graph.plus(np.r_[returns, pauses, pauses], np.r_[arcs]), returns


def _word_costs(paths: Paths, unigram: int, labels: Ints) -> NDArray[np.float32]:
    """Return the cost of each word's shortest path from a unigram state, where the walk meets it first."""
    ends = paths.words(unigram).ends
    met, first = np.unique(ends["word"], return_index=True)
    costs = np.full(len(labels), np.inf)
    costs[labels.searchsorted(met)] = ends["cost"][first]
    return (costs + np.logaddexp.reduce(-costs)).astype(np.float32)
