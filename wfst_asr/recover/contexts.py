"""The phonetic tree that a graph was made with, as a table of the contexts that the graph shows.

A context that it does not show takes the pdfs of one that differs in a single phone, the most alike first. Two phones
are alike at a place in the context if they mostly lead to the same pdfs where the graph shows both.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import UnsupportedError
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import PDF_CLASS, ContextTree, Node, Table
from wfst_asr.ragged import Ints

LEAST_SHOWN = 0.75  # of a triphone model's pdfs
MAX_CONTEXTS = 1 << 27  # times the states of an HMM

_UNKNOWN = -1
_LEFT, _CENTER, _RIGHT = 1, 2, 3  # the table's axes, after that of the HMM's states
_NEIGHBOURS = 16
_PRIOR_COUNT = 2  # two positions of one phone are taken to have agreed this often already

_FIX = "copy the model's tree file beside its final.mdl"


def recover_tree(shown: Ints, model: TransitionModel, phones: Sequence[str], place: str) -> ContextTree:
    """Return a tree that agrees with every row of left phone, tuple and right phone, and covers all other contexts."""
    pdf_pairs, pair_of = np.unique(model.tuples[:, 2:], axis=0, return_inverse=True)
    table = _table(shown, model, pair_of.astype(np.int32), place)
    allowed = np.zeros((*table.shape[:2], len(pdf_pairs) + 1), bool)  # by state, phone and pair; never _UNKNOWN
    allowed[model.tuples[:, 1], model.tuples[:, 0], pair_of] = True
    _fill(table, allowed, np.unique([name.rsplit("_", 1)[0] for name in phones], return_inverse=True)[1])

    known: dict[Node, Node] = {}  # phones with the same subtrees are one class
    by_phone: list[Node] = [None] * table.shape[_CENTER]
    for phone in model.topology.phones:
        by_class: dict[int, Node] = {}
        for number, state in enumerate(model.topology[phone][:-1]):
            pdfs = pdf_pairs[table[number, :, phone]]
            by_class[state.pdf_class] = _subtree(pdfs[..., 0], known)
            by_class[state.loop_class] = _subtree(pdfs[..., 1], known)
        by_phone[phone] = Table(PDF_CLASS, tuple(map(by_class.get, range(max(by_class) + 1))))
    return ContextTree(2 if table.shape[_RIGHT] == 1 else 3, 1, Table(1, tuple(by_phone)))


def _table(shown: Ints, model: TransitionModel, pair_of: Ints, place: str) -> Ints:
    """Return the pair of pdfs by HMM state, left phone, phone and, unless it never matters, right phone."""
    lefts, tuples, rights = shown.T
    n, n_states = model.topology.phones[-1] + 1, int(model.tuples[:, 1].max()) + 1
    for width in (1, n):
        if n_states * n * n * width > MAX_CONTEXTS:
            raise UnsupportedError(f"{place}: the contexts of {n - 1:,} phones are too many to recover; {_FIX}")
        table = np.full((n_states, n, n, width), _UNKNOWN, np.int32)
        cells = (model.tuples[tuples, 1], lefts, model.tuples[tuples, 0], rights % width)
        table[cells] = pair_of[tuples]
        if (table[cells] == pair_of[tuples]).all():
            break
    else:
        raise UnsupportedError(f"{place}: its model's tree sees more than one phone on a side; use `wfst-asr import`")
    share = len(np.unique(model.tuples[tuples, 2:])) / model.n_pdfs
    if width > 1 and share < LEAST_SHOWN:
        raise UnsupportedError(
            f"{place}: it shows only {share:.0%} of its triphone tree, too little to recover; {_FIX}"
        )
    return table


def _fill(table: Ints, allowed: NDArray[np.bool_], bases: NDArray[np.intp]) -> None:
    """Guess the unknown cells. `bases` numbers each phone without its position."""
    axes = [axis for axis in (_LEFT, _CENTER, _RIGHT) if table.shape[axis] > 1]
    copies = sorted(copy for axis in axes for copy in _likenesses(table, axis, bases))
    states, phones = np.ogrid[: table.shape[0], : table.shape[_CENTER]]
    n_unknown = table.size + 1
    while n_unknown > (n_unknown := int(np.count_nonzero(table == _UNKNOWN))):
        for _, axis, phone, other in copies:
            ours, theirs = (table.swapaxes(0, axis)[each] for each in (phone, other))
            wanted = ours == _UNKNOWN
            if axis == _CENTER:
                wanted &= allowed[states, phone, theirs]
            np.copyto(ours, theirs, where=wanted)
    np.copyto(table, allowed.argmax(axis=2)[states, phones][:, None, :, None], where=table == _UNKNOWN)


def _likenesses(table: Ints, axis: int, bases: NDArray[np.intp]) -> list[tuple[float, int, int, int]]:
    """List each phone's nearest others at one place, as (share of disagreement, axis, phone, other)."""
    rows, found = np.ascontiguousarray(table.swapaxes(0, axis)).reshape(len(bases), -1), []
    for phone, row in enumerate(rows):
        shown = np.flatnonzero(row != _UNKNOWN)
        others = rows.take(shown, axis=1)
        agreed = np.count_nonzero(others == row[shown], axis=1) + (_PRIOR_COUNT - 0.1) * (bases == bases[phone])
        likeness = agreed / (np.count_nonzero(others != _UNKNOWN, axis=1) + _PRIOR_COUNT)
        likeness[phone] = 0
        nearest = np.argsort(-likeness, kind="stable")[:_NEIGHBOURS]
        found += [(1 - likeness[other], axis, phone, other) for other in nearest.tolist() if likeness[other] > 0]
    return found


def _subtree(pdfs: NDArray[Any], known: dict[Node, Node], key: int = 0) -> Node:
    """Return the questions that give pdfs[left, right], or pdfs[right] for the key 2."""
    if pdfs.min() == pdfs.max():
        return int(pdfs.min())
    children = pdfs.ravel().tolist() if pdfs.size == len(pdfs) else (_subtree(row, known, 2) for row in pdfs)
    node = Table(key, tuple(children))
    return known.setdefault(node, node)
