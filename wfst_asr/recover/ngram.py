"""The back-off n-gram that an FST holds, in OpenFst's `ngram` type or as Kaldi's arpa2fst writes it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr import ragged
from wfst_asr.errors import FormatError
from wfst_asr.fst.file import Fst, NGramFst
from wfst_asr.lm.arrays import Costs, Ids, as_ids
from wfst_asr.lm.ngram import MAX_ORDER, NGram, Rows
from wfst_asr.recover.folder import GraphFolder
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START

_START, _END = 0, 1  # in the model's words


class _Level(NamedTuple):
    """The states whose histories have one length."""

    states: Ids
    histories: Ids  # [states, length] of labels, in which 0 is <s>


def recover_ngram(folder: GraphFolder) -> NGram | None:
    """Return the n-gram that Gr.fst is, or None if it is some other graph of words."""
    fst = folder.language
    if isinstance(fst, Fst):
        return _from_arcs(fst, folder)
    levels = list(_levels_by_suffix(fst))
    if not (found := _from_levels(levels, fst.counts, fst.labels, fst.costs, fst.finals, fst.backoffs, folder)):
        raise FormatError(f"{folder.language_path}: its histories are not an n-gram's; copy the file again")
    return found[0]


def _levels_by_suffix(fst: NGramFst) -> Iterator[_Level]:
    """A state's history is a word, and then the history of the state that it backs off to."""
    level, end = _Level(as_ids([0]), np.empty((1, 0), np.int32)), 1
    while len(level.states) and level.histories.shape[1] < MAX_ORDER:
        yield level
        states = np.arange(end, end := int(fst.parents.searchsorted(end)), dtype=np.int32)
        shorter = level.histories[fst.parents[states] - level.states[0]]
        level = _Level(states, np.column_stack([fst.first_words[states], shorter]))


def _from_arcs(fst: Fst, folder: GraphFolder) -> NGram | None:
    n_states, arcs = len(fst.counts), fst.arcs
    sources, backs_off = np.arange(n_states).repeat(fst.counts), arcs["olabel"] == 0
    parents, backoffs = np.full(n_states, -1), np.zeros(n_states, np.float32)
    parents[sources[backs_off]], backoffs[sources[backs_off]] = arcs["target"][backs_off], arcs["weight"][backs_off]
    if np.count_nonzero(parents < 0) != 1 or np.count_nonzero(backs_off) != n_states - 1:
        return None
    counts, arcs, sources = fst.counts - (parents >= 0), arcs[~backs_off], sources[~backs_off]
    levels = list(_levels_by_prefix(int(parents.argmin()), fst.start, counts, arcs["olabel"], arcs["target"]))
    if not (found := _from_levels(levels, counts, arcs["olabel"], arcs["weight"], fst.finals, backoffs, folder)):
        return None

    # It is this n-gram only if every arc leads to the longest history that has a state.
    model, nodes, words = found
    states = np.full(len(model.word), -1)
    states[nodes] = np.arange(n_states)
    for order in range(1, model.order + 1):
        level = model.level(order)
        states[level] = np.where(states[level] < 0, states[model.suffix[level]], states[level])
    targets = states[model.child(nodes[sources], words)]
    is_same = (targets == arcs["target"]).all() and (states[model.suffix[nodes]] == parents)[parents >= 0].all()
    return model if is_same else None


def _levels_by_prefix(root: int, start: int, counts: Ids, labels: Ids, targets: Ids) -> Iterator[_Level]:
    """A state's history is the shortest string of words that leads to it from the state with none."""
    offsets, seen = ragged.offsets_from(counts), np.zeros(len(counts), bool)
    level = _Level(as_ids([root]), np.empty((1, 0), np.int32))
    while len(level.states) and level.histories.shape[1] < MAX_ORDER:
        yield level
        seen[level.states] = True
        arcs = ragged.take(np.arange(len(labels)), offsets, level.states)[0]
        histories = np.column_stack([level.histories.repeat(counts[level.states], axis=0), labels[arcs]])
        reached = targets[arcs]
        if not level.histories.shape[1]:
            histories, reached = np.r_[[[0]], histories], np.r_[start, reached]
        states, first = np.unique(reached, return_index=True)
        level = _Level(states[~seen[states]], histories[first[~seen[states]]])


def _from_levels(
    levels: list[_Level], counts: Ids, labels: Ids, costs: Costs, finals: Costs, backoffs: Costs, folder: GraphFolder
) -> tuple[NGram, Ids, Ids] | None:
    """Return the model, each state's node in it and each arc's word; or None if the states are not its histories.

    State s has the next `counts[s]` of the `labels` and `costs`.
    """
    offsets, (root,) = ragged.offsets_from(counts), levels[0].states
    unigrams = slice(*offsets[root : root + 2])
    known = np.r_[0, labels[unigrams]]  # the labels of <s> and of each word that follows </s>
    if missing := set(known[1:].tolist()) - folder.symbols.keys():
        raise folder.unnamed(min(missing))
    words = [SENTENCE_START, SENTENCE_END, *(folder.symbols[label] for label in known[1:].tolist())]
    by_label = np.argsort(known)

    def ids_of(wanted: Ids) -> Ids:
        found = by_label[known.searchsorted(wanted, sorter=by_label).clip(max=len(known) - 1)]
        return as_ids(np.where(known[found] == wanted, found + (found > _START), len(words)))

    if len(set(words)) < len(words) or sum(len(level.states) for level in levels) < len(counts):
        return None
    model = NGram.from_unigrams(words, np.r_[np.inf, finals[root], costs[unigrams]], np.zeros(len(words), np.float32))
    ids, nodes = ids_of(labels), np.zeros(len(counts), np.int32)
    for states, labelled in levels[1:]:
        histories = ids_of(labelled)
        nodes[states] = model.find(histories)
        model.backoff[nodes[states]] = backoffs[states]
        arcs, ending = ragged.take(np.arange(len(ids)), offsets, states)[0], np.flatnonzero(finals[states] < np.inf)
        rows = np.r_[np.arange(len(states)).repeat(counts[states]), ending]
        ngrams = np.column_stack([histories[rows], np.r_[ids[arcs], np.full(len(ending), _END, np.int32)]])
        paid = np.r_[costs[arcs], finals[states[ending]]]
        model, orphans = model.with_next_order([Rows(ngrams, paid, np.zeros_like(paid))])
        if orphans or nodes.min() < 0 or model.counts[-1] < len(ngrams):
            return None
    return model, nodes, ids
