"""Compiles a context-dependent rewrite over a small alphabet.

The work grows with the alphabet, most of which a rule only copies. So one label stands in for all those that the
contexts cannot tell apart, and the others get their arcs back afterwards.
"""

from collections import defaultdict

import numpy as np
import pynini

from wfst_asr.fst.arrays import Arcs
from wfst_asr.grammar.optimize import optimize


def cdrewrite(change: pynini.Fst, acceptors: list[pynini.Fst], direction: str, mode: str) -> pynini.Fst:
    """`acceptors` are the left context, the right context and the closure of the alphabet."""
    tables = [Arcs.of(optimize(acceptor)) for acceptor in acceptors]
    twins = _twins(change, tables)
    spare = [label for others in twins.values() for label in others]
    small = [table.where(~np.isin(table.arcs["ilabel"], spare)).to_fst() for table in tables]
    start, finals, sources, arcs = Arcs.of(pynini.cdrewrite(change, *small, direction, mode))
    all_sources, all_arcs = [sources], [arcs]
    for label, others in twins.items():
        copying = arcs["ilabel"] == label
        if (copying != (arcs["olabel"] == label)).any():  # OpenFst moved an output away from its input
            return pynini.cdrewrite(change, *acceptors, direction, mode)
        all_sources.append(sources[copying].repeat(len(others)))
        all_arcs.append(arcs[copying].repeat(len(others)))
        all_arcs[-1]["ilabel"] = all_arcs[-1]["olabel"] = np.tile(others, copying.sum())
    return Arcs(start, finals, np.concatenate(all_sources), np.concatenate(all_arcs)).to_fst().arcsort()


def _twins(change: pynini.Fst, tables: list[Arcs]) -> dict[int, list[int]]:
    """Map the highest of each group of like labels to the rest: OpenFst numbers its markers on from the highest."""
    changed = Arcs.of(change).arcs
    fixed = {*changed["ilabel"].tolist(), *changed["olabel"].tolist(), *pynini.accep("[BOS][EOS]").paths().ilabels()}
    moves = defaultdict(list)
    for i, (_, _, sources, arcs) in enumerate(tables):
        for source, label, target in zip(
            sources.tolist(), arcs["ilabel"].tolist(), arcs["target"].tolist(), strict=True
        ):
            moves[label].append((i, source, target))
    groups = defaultdict(list)
    for label in sorted(moves.keys() - fixed):
        groups[tuple(moves[label])].append(label)
    return {labels[-1]: labels[:-1] for labels in groups.values() if len(labels) > 1}
