"""Removes the cycles of arcs that use no frame, round which a search would spin."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from wfst_asr.errors import FormatError
from wfst_asr.graph.packed import EPSILON, FINAL, WORD, ArcList, make_arcs

MAX_CYCLE_STATES = 500  # that can all reach each other without a frame
MAX_SHORTCUTS = 10_000_000


def without_epsilon_cycles(graph: ArcList, place: str) -> ArcList:
    """Return a graph with the same best cost for every input and output.

    A state on a cycle becomes two: one to arrive at and one to leave from. Shortcuts lead from the first to the second
    of every state in its cycles.
    """
    labels = graph.arcs["label"]
    silent = np.flatnonzero((labels < 0) & (labels != FINAL))
    sources, targets = graph.sources[silent], graph.arcs["target"][silent]
    links = csr_array((np.ones(len(silent), bool), (sources, targets)), shape=(graph.n_states,) * 2)
    _, group_of = csgraph.connected_components(links, connection="strong")
    cyclic = silent[group_of[sources] == group_of[targets]]
    if not len(cyclic):
        return graph

    def refusal(state: int, cause: str, fix: str) -> FormatError:
        return FormatError(f"{place}: state {state} is on an epsilon cycle {cause}; {fix}")

    for arc in cyclic[labels[cyclic] == WORD][:1]:
        raise refusal(graph.sources[arc], "that writes words without end", "give each word a pronunciation")
    cyclic = cyclic[np.argsort(group_of[graph.sources[cyclic]], kind="stable")]
    groups = np.split(cyclic, np.flatnonzero(np.diff(group_of[graph.sources[cyclic]])) + 1)
    leaves_from = np.arange(graph.n_states, dtype=np.int32)
    n_states, n_shortcuts, starts, shortcuts = graph.n_states, 0, [], []
    for group in groups:
        _, _, sources, arcs = graph.only(group)
        states = np.unique(sources)
        if (size := len(states)) > MAX_CYCLE_STATES or (n_shortcuts := n_shortcuts + size**2) > MAX_SHORTCUTS:
            raise refusal(states[0], "among too many to remove", "run fstrmepsilon on the FST")
        costs = np.where(np.eye(size), 0, np.inf)
        np.minimum.at(costs, (states.searchsorted(sources), states.searchsorted(arcs["target"])), arcs["cost"])
        for via in range(size):
            costs = np.minimum(costs, costs[:, via, None] + costs[via])
            if costs.diagonal().min() < 0:
                raise refusal(states[0], "whose cost is negative", "correct the weights")
        leaves_from[states] = np.arange(n_states, n_states + size)
        n_states += size
        starts.append(states.repeat(size))
        shortcuts.append(make_arcs(size**2, EPSILON, costs.ravel(), np.tile(leaves_from[states], size)))
    kept = np.ones(len(labels), bool)
    kept[cyclic] = False
    graph = graph.only(kept)
    return graph._replace(sources=leaves_from[graph.sources]).plus(
        np.concatenate(starts), np.concatenate(shortcuts), n_states
    )
