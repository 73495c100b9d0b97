"""Grows the decision tree that ties the states of triphones, by the likelihood of one Gaussian a leaf."""

import heapq
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.tree import MAX_DEPTH, PDF_CLASS, ContextTree, Node, Split, Table
from wfst_asr.train.alignment import frames_of
from wfst_asr.train.gmms import moments, variance_floor
from wfst_asr.train.graphs import Ints, pdfs_of
from wfst_asr.train.phones import MOST_STATES, Inventory
from wfst_asr.train.shards import TrainingSet, TrainingShard

LEAST_LEAF_FRAMES = 50


def sums_by(classes: Ints, rows: Ints, values: NDArray[np.floating], n_classes: int) -> NDArray[np.floating]:
    """Return for each class the sum of `values[rows[i]]` over the i that belong to it."""
    return csr_array((np.ones(len(rows), values.dtype), (classes, rows)), (n_classes, len(values))) @ values


@dataclass(frozen=True)
class Events:
    """Each state of a triphone that was seen, with its [count, sums, sums of squares]."""

    contexts: Ints
    states: Ints
    statistics: NDArray[np.float32]

    @classmethod
    def gather(cls, corpus: TrainingSet, features: str, n_phones: int) -> "Events":
        shape = (n_phones, n_phones, n_phones, MOST_STATES)

        def gather(shard: TrainingShard) -> tuple[Ints, NDArray[np.floating]]:
            runs, x = shard.load("runs"), shard.load(features)
            keys, event = np.unique(
                np.ravel_multi_index((*runs["context"].T, runs["state"]), shape), return_inverse=True
            )
            powers = np.column_stack([np.ones(len(x), np.float32), x, x * x])
            return keys, sums_by(np.repeat(event, runs["length"]), frames_of(runs), powers, len(keys))

        rows: dict[int, int] = {}
        totals = np.zeros((0, 0), np.float32)
        for keys, statistics in corpus.map(gather):
            places = [rows.setdefault(key, len(rows)) for key in keys.tolist()]
            totals.resize((len(rows), statistics.shape[1]), refcheck=False)
            totals[places] += statistics
        *contexts, states = np.unravel_index(np.fromiter(rows, np.int64), shape)
        return cls(np.column_stack(contexts), states, totals)

    def by(self, classes: Ints, n_classes: int) -> Floats:
        return sums_by(classes, np.arange(len(classes)), self.statistics, n_classes).astype(np.float64)

    def by_pdf(self, tree: ContextTree) -> Floats:
        return self.by(pdfs_of(tree, self.contexts, self.states), tree.n_pdfs)


def monophone_tree(inventory: Inventory) -> ContextTree:
    pdfs = count()
    roots = [[next(pdfs) for _ in range(inventory.n_states(family[0]))] for family in inventory.families.values()]
    return ContextTree(1, 0, _by_family(inventory, 0, [tuple(root) for root in roots]))


def triphone_tree(events: Events, inventory: Inventory, n_leaves: int) -> ContextTree:
    """Split, best first, a root for each state of each family. Silence and noise stay whole."""
    monophones = monophone_tree(inventory)
    root_of = pdfs_of(monophones, events.contexts, events.states)
    overall = events.by(root_of, monophones.n_pdfs)
    grower = _Grower(events, inventory, overall)
    roots = [_Branch(np.flatnonzero(root_of == root)) for root in range(monophones.n_pdfs)]
    for root in roots:
        if len(root.events) and events.contexts[root.events[0], 1] not in inventory.quiet:
            grower.consider(root)
    grower.split(n_leaves - len(roots))
    pdfs = count()
    nodes = (root.node(pdfs) for root in roots)
    tables = [tuple(next(nodes) for _ in range(inventory.n_states(f[0]))) for f in inventory.families.values()]
    return ContextTree(3, 1, _by_family(inventory, 1, tables))


def _by_family(inventory: Inventory, key: int, tables: list[tuple[Node, ...]]) -> Node:
    """Return a balanced tree of questions that leads to each family's table of states."""

    def choose(families: list[list[int]], own: list[tuple[Node, ...]]) -> Node:
        if len(own) == 1:
            return Table(PDF_CLASS, own[0])
        half = len(own) // 2
        first = frozenset(phone for family in families[:half] for phone in family)
        return Split(key, first, choose(families[:half], own[:half]), choose(families[half:], own[half:]))

    return choose(list(inventory.families.values()), tables)


@dataclass
class _Branch:
    events: Ints
    depth: int = 0
    split: "tuple[int, frozenset[int], _Branch, _Branch] | None" = None

    def node(self, pdfs: "count[int]") -> Node:
        if self.split is None:
            return next(pdfs)
        key, phones, yes, no = self.split
        return Split(key, phones, yes.node(pdfs), no.node(pdfs))


class _Grower:
    def __init__(self, events: Events, inventory: Inventory, by_root: Floats) -> None:
        self._events, self._floor = events, variance_floor(by_root)
        self._heap: list[tuple[float, int, int, _Branch]] = []
        self._order = count()
        self._places: list[tuple[int, NDArray[np.bool_]]] = []
        anything = [*inventory.traits, *self._clusters(inventory)]
        for place, sets in enumerate((anything, inventory.traits, anything)):
            answers = np.array([np.isin(np.arange(len(inventory.phones.names)), phones) for phones in sets])
            answers[:, 0] = answers[:, inventory.silence]  # the utterance's edge is asked about as silence is
            self._places.append((place, np.unique(answers, axis=0)))
        self._questions = [(place, row) for place, answers in self._places for row in answers]

    def _likelihood(self, statistics: NDArray[np.floating]) -> NDArray[np.floating]:
        variances = moments(statistics)[1] + self._floor.astype(statistics.dtype)
        return -0.5 * statistics[..., 0] * np.log(variances).sum(-1)

    def _clusters(self, inventory: Inventory) -> list[list[int]]:
        """Return every group that forms as families are merged, likest first, by how they begin, go on or end."""
        events, families = self._events, list(inventory.families.values())
        family_of = np.zeros(len(inventory.phones.names), np.int64)
        for number, family in enumerate(families):
            family_of[family] = number
        phones = events.contexts[:, 1]
        last = np.array([0, *(inventory.n_states(phone) - 1 for phone in inventory.topology.phones)])[phones]
        part = (events.states > 0).astype(int) + (events.states == last)
        by_part = events.by(3 * family_of[phones] + part, 3 * len(families)).reshape(len(families), 3, -1)
        by_part = by_part / np.maximum(by_part[..., :1], 1) * np.sqrt(by_part[..., :1])
        found = list(families)
        for statistics in (by_part[:, [0]], by_part[:, [1]], by_part[:, [2]], by_part):
            groups = list(families)
            while len(groups) > 2:
                alone = self._likelihood(statistics).sum(-1)
                loss = alone[:, None] + alone - self._likelihood(statistics[:, None] + statistics).sum(-1)
                np.fill_diagonal(loss, np.inf)
                a, b = sorted(np.unravel_index(loss.argmin(), loss.shape))
                groups[a] = groups[a] + groups.pop(b)
                merged = statistics[a] + statistics[b]
                statistics = np.delete(statistics, b, axis=0)
                statistics[a] = merged
                found.append(groups[a])
        return found

    def consider(self, branch: _Branch) -> None:
        """Queue the branch under its best question, if it has one."""
        contexts, statistics = self._events.contexts[branch.events], self._events.statistics[branch.events]
        total = statistics.sum(0)
        if total[0] < 2 * LEAST_LEAF_FRAMES or branch.depth >= MAX_DEPTH - 20:
            return
        answers = np.vstack([answers[:, contexts[:, place]] for place, answers in self._places])
        yes = answers.astype(np.float32) @ statistics
        useful = np.flatnonzero((yes[:, 0] >= LEAST_LEAF_FRAMES) & (yes[:, 0] <= total[0] - LEAST_LEAF_FRAMES))
        if len(useful):
            gains = self._likelihood(yes[useful]) + self._likelihood(total - yes[useful]) - self._likelihood(total)
            heapq.heappush(self._heap, (-float(gains.max()), next(self._order), useful[gains.argmax()], branch))

    def split(self, n_splits: int) -> None:
        for _ in range(n_splits):
            if not self._heap:
                return
            _, _, question, branch = heapq.heappop(self._heap)
            key, phones = self._questions[question]
            answers = phones[self._events.contexts[branch.events, key]]
            yes, no = (_Branch(branch.events[answers == answer], branch.depth + 1) for answer in (True, False))
            branch.split = key, frozenset(np.flatnonzero(phones).tolist()), yes, no
            self.consider(yes)
            self.consider(no)
