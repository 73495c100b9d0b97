"""Names the words of the search's lattice, and gives back any path through it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.backtrace.best_path import BestPath
from wfst_asr.backtrace.words import Backtracer, WordHypothesis
from wfst_asr.context.lists import Names
from wfst_asr.graph.packed import NO_OLABEL
from wfst_asr.lattice import Lattice
from wfst_asr.lattice.arcs import WordArcs, arcs_of, join_words, steps_of
from wfst_asr.lattice.confidence import Calibration
from wfst_asr.ragged import Ints
from wfst_asr.search.search import BACKPOINTER, Backpointers

MAX_WAYS, MAX_SPELLED_WAYS = 1000, 32  # into one node; the second holds where words may be spelled out


class Steps(NamedTuple):
    """The backpointers along a lattice's arcs, which share them."""

    backpointers: Backpointers
    indices: Ints

    def take(self, steps: ArrayLike) -> Backpointers:
        """Return some steps, each with only its own cost."""
        chain = self.backpointers.take(self.indices.take(np.asarray(steps)))
        with np.errstate(invalid="ignore"):  # absurd scores may have overflowed
            chain["cost"] -= self.backpointers["cost"][chain["previous"]]
        return chain


class Alternatives(NamedTuple):
    lattice: Lattice
    entries: list[WordHypothesis]  # what each of its words is
    steps: Steps
    judge: Lattice  # gives confidences: the same lattice, unless that has been cut down to a few sentences
    lm_costs: NDArray[np.float64] | None = None  # by arc, once it has been rescored

    @classmethod
    def of(
        cls,
        backtracer: Backtracer,
        names: Names,
        best: BestPath,
        backpointers: Backpointers,
        margins: NDArray[Any],
        calibration: Calibration | None,
    ) -> "Alternatives":
        options = backtracer.options
        ways = MAX_SPELLED_WAYS if backtracer.graph.language.spelling and not options.closed_vocabulary else MAX_WAYS
        joined = join_words(backtracer.search_graph, backpointers, margins, options.lattice_beam, ways)
        arcs, steps = arcs_of(joined), Steps(backpointers, steps_of(joined))
        entries = _name_words(backtracer, names, arcs, steps)
        lattice = Lattice(
            arcs,
            words=[*(entry.text for entry in entries), ""],
            slots={word: entry.slot for word, entry in enumerate(entries) if entry.slot},
            floor=best.score_offset,
            frames=best.frames,
            lm_weight=options.lm_weight,
            calibration=calibration,
            frame_shift=backtracer.frame_shift,
            first_frame=best.first_frame,
        )
        return cls(lattice, entries, steps, lattice)

    def path(self, arcs: WordArcs, best: BestPath) -> BestPath:
        """Return some arcs as the search would have, had they been the `best`."""
        sizes = arcs["last_step"] - arcs["first_step"]
        steps = np.arange(sizes.sum()) + np.repeat(arcs["last_step"] - np.cumsum(sizes), sizes)  # each arc's range
        chain = self.steps.take(np.r_[0, steps])
        chain["cost"] = np.cumsum(chain["cost"])
        return BestPath(best.search_graph, chain, self.lattice.cost(arcs), best.frames, best.complete, best.first_frame)


def _name_words(backtracer: Backtracer, names: Names, arcs: WordArcs, steps: Steps) -> list[WordHypothesis]:
    """Renumber the arcs' words from 0, and return what each is."""
    spoken = np.flatnonzero(arcs["word"] >= 0)
    keys = np.where(arcs["spelled"], ~arcs["letters"], arcs["word"])[spoken]  # negative for a spelling
    keys, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
    entries = []
    for word, first, last in arcs[["word", "first_unit", "last_unit"]].take(spoken[examples[keys < 0]]).tolist():
        # A path of this word alone: a start, its units, its own label and an end.
        chain = steps.take([first, *range(first, last), last, last])
        chain["olabel"][chain["olabel"] >= NO_OLABEL] = NO_OLABEL
        chain["olabel"][-2] = word
        entries += backtracer.entries(BestPath(backtracer.search_graph, chain), names)
    chain = np.zeros(2 + len(keys) - len(entries), BACKPOINTER)  # and one of all the other words
    chain["olabel"][1:-1] = keys[len(entries) :]
    arcs["word"][spoken] = numbers
    entries += backtracer.entries(BestPath(backtracer.search_graph, chain), names)
    return [entry._replace(text=entry.bare or entry.text) for entry in entries]
