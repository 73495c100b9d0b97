"""Names the words of the search's lattice, and gives back the records of any path through it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.timing import frame_shift_of
from wfst_asr.decoder.transcriber import Names, Transcriber
from wfst_asr.graph.cells import NO_OLABEL
from wfst_asr.lattice import Lattice
from wfst_asr.lattice.arcs import Arcs, arcs_of, join_words, steps_of
from wfst_asr.lattice.confidence import Calibration
from wfst_asr.search.path import RECORD, Records

MAX_WAYS, MAX_SPELLED_WAYS = 1000, 32  # into one node; the second holds where words may be spelled out


class Trace(NamedTuple):
    """What the search left of an utterance, copied out of it."""

    records: bytes
    calls: bytes
    calibration: Calibration | None  # None if it kept no alternatives


class Alternatives(NamedTuple):
    lattice: Lattice
    entries: list[Heard]  # what each of its words is
    steps: Records
    judge: Lattice  # gives confidences: the same lattice, unless that has been cut down to a few sentences
    lm_costs: NDArray[np.float64] | None = None  # by arc, once it has been rescored

    @classmethod
    def of(
        cls, transcriber: Transcriber, names: Names, trace: Trace, floor: float, frames: int, first_frame: int
    ) -> "Alternatives":
        options = transcriber.network.options
        ways = MAX_SPELLED_WAYS if transcriber.graph.spelling and not options.closed_vocabulary else MAX_WAYS
        joined = join_words(transcriber.network, trace.records, trace.calls, options.lattice_beam, ways)
        arcs, steps = arcs_of(joined), steps_of(joined)
        entries = _name_words(transcriber, names, arcs, steps)
        lattice = Lattice(
            arcs,
            words=[*(entry.text for entry in entries), ""],
            slots={word: entry.slot for word, entry in enumerate(entries) if entry.slot},
            floor=floor,
            frames=frames,
            lm_weight=options.lm_weight,
            calibration=trace.calibration,
            frame_shift=frame_shift_of(transcriber),
            first_frame=first_frame,
        )
        return cls(lattice, entries, steps, lattice)

    def records(self, path: Arcs) -> Records:
        """Return a path as the search would have, had it been the best."""
        sizes = path["last_step"] - path["first_step"]
        steps = np.arange(sizes.sum()) + np.repeat(path["last_step"] - np.cumsum(sizes), sizes)
        records = self.steps.take(np.r_[0, steps])
        records["cost"] = np.cumsum(records["cost"])
        return records


def _name_words(transcriber: Transcriber, names: Names, arcs: Arcs, steps: Records) -> list[Heard]:
    """Renumber the arcs' words from 0, and return what each is."""
    spoken = np.flatnonzero(arcs["word"] >= 0)
    keys = np.where(arcs["spelled"], ~arcs["letters"], arcs["word"])[spoken]
    keys, examples, numbers = np.unique(keys, return_index=True, return_inverse=True)
    entries = []
    for word, first, last in arcs[["word", "first_unit", "last_unit"]].take(spoken[examples[keys < 0]]).tolist():
        path = steps.take([first, *range(first, last), last, last])
        path["olabel"][path["olabel"] >= NO_OLABEL], path["olabel"][-2] = NO_OLABEL, word
        entries += transcriber.entries(path, names)
    path = np.zeros(2 + len(keys) - len(entries), RECORD)
    path["olabel"][1:-1] = keys[len(entries) :]
    arcs["word"][spoken] = numbers
    return entries + transcriber.entries(path, names)
