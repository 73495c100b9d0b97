"""Kaldi's HMMs and tree, whatever scores their states."""

import re
from contextlib import suppress
from pathlib import Path

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.errors import FormatError
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.hmm.tree import ContextTree
from wfst_asr.io.files import reading
from wfst_asr.io.text import read_text


class HmmModel(AcousticModel):
    """By itself this scores nothing: it is what a graph is compiled for when the scores come from elsewhere."""

    topology = "hmm"
    units: PhoneUnits

    def __init__(self, units: PhoneUnits, frame_shift: float | None = None) -> None:
        self.units, self.frame_shift = units, frame_shift
        self.kind = "hybrid" if units.is_chain else "cross-entropy"

    @property
    def transitions(self) -> TransitionModel:
        return self.units.transitions

    @property
    def tree(self) -> ContextTree:
        return self.units.tree

    @property
    def phones(self) -> list[str]:
        return self.units.phones


def has_gaussians(mdl: Path) -> bool:
    """Tell whether Gaussians follow the HMMs in a final.mdl, and not a network or nothing."""
    with reading(mdl) as stream:
        after = re.search(rb"</TransitionModel>\s*(<DIMENSION>)?", stream.read())
    return bool(after and after[1])


def read_number(path: Path) -> float | None:
    """Read a file such as `frame_shift`, if it is there."""
    if not path.is_file():
        return None
    text = read_text(path)
    with suppress(ValueError):
        if 0 < float(text) < 1000:
            return float(text)
    raise FormatError(f"{path}: {text.strip()[:40]!r} is not a positive number below 1000; correct or remove the file")
