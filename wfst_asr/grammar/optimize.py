"""Makes FSTs smaller without changing what they mean."""

from contextlib import suppress

import numpy as np
import pynini

from wfst_asr.fst.arrays import Arcs, has
from wfst_asr.grammar.budget import OverBudget, within_budget

DELTA = 1e-6  # weights this close are equal; OpenFst's default, 1/1024, would round them visibly
_MERGING_DELTA = 2**-14  # wide enough for the errors that pushing leaves in float32


def optimize(fst: pynini.Fst) -> pynini.Fst:
    """Thrax's Optimize. Each pair of labels counts as one, and in a cyclic FST its weight too, so this always ends."""
    fst = fst.copy() if has(fst, pynini.NO_EPSILONS) else pynini.rmepsilon(fst, delta=DELTA)
    encoder = pynini.EncodeMapper("standard", encode_labels=True, encode_weights=has(fst, pynini.CYCLIC))
    if not has(fst.encode(encoder), pynini.I_DETERMINISTIC):
        fst = pynini.determinize(fst, delta=DELTA)
    if has(fst.connect(), pynini.WEIGHTED):
        fst.push(delta=DELTA)
    return pynini.arcmap(minimize(fst).decode(encoder), map_type="arc_sum")


def try_to_optimize(acceptor: pynini.Fst) -> pynini.Fst:
    """Determinize and minimize an epsilon-free acceptor or, past the budget, merge at least paths of equal weights."""
    if (result := _try_to_determinize(acceptor)) is not None:
        return minimize(result).arcsort()
    encoder = pynini.EncodeMapper("standard", encode_labels=True, encode_weights=True)
    result = _try_to_determinize(acceptor.copy().encode(encoder))
    return (acceptor if result is None else minimize(result).decode(encoder)).arcsort()


def minimize(acceptor: pynini.Fst) -> pynini.Fst:
    """Merge the states of a deterministic acceptor that have the same future, leaving weights where they are."""
    if has(acceptor, pynini.UNWEIGHTED):
        return pynini.minimize(acceptor)
    table = Arcs.of(acceptor)
    for weights in (table.finals, table.arcs["weight"]):  # OpenFst's quantizing would move even a weight with no twin
        steps = np.round(weights / np.float64(_MERGING_DELTA))
        _, first, like = np.unique(steps, return_index=True, return_inverse=True)
        weights[:] = weights[first][like]
    encoder = pynini.EncodeMapper("standard", encode_labels=True, encode_weights=True)
    return table.to_fst().encode(encoder).minimize().decode(encoder)


def _try_to_determinize(acceptor: pynini.Fst) -> pynini.Fst | None:
    def attempt() -> pynini.Fst | None:
        result = pynini.determinize(acceptor, delta=DELTA)
        return result if _size(result) <= 100_000 + 20 * size else None

    if has(acceptor, pynini.I_DETERMINISTIC):
        return acceptor
    size = _size(acceptor)
    with suppress(OverBudget):
        return within_budget(attempt, seconds=0.3 + size / 100_000, megabytes=500 + size / 200)
    return None


def _size(fst: pynini.Fst) -> int:
    return fst.num_states() + len(Arcs.of(fst).arcs)
