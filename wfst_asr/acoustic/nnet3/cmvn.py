"""Mean and variance normalisation of a network's input. native/cmvn.c does the arithmetic."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wfst_asr._native import ffi, lib
from wfst_asr.acoustic.nnet3.folder import CmvnConfig
from wfst_asr.acoustic.nnet3.network import owned
from wfst_asr.acoustic.options import read_options, typed
from wfst_asr.errors import FormatError
from wfst_asr.io.kaldi_objects import read_matrix
from wfst_asr.native import pointer

MAX_WINDOW = 10_000  # frames

Stats = NDArray[np.float64]

_DEFAULTS = {"norm-means": True, "norm-vars": False, "cmn-window": 600, "speaker-frames": 600, "global-frames": 200}


class Cmvn:
    """Kaldi's online CMVN, which begins from the statistics of the speaker and of the training data.

    Without the latter it `is_offline`: a speaker's statistics are used alone, and a stream with none uses its past.
    """

    def __init__(self, config: CmvnConfig, dim: int) -> None:
        conf: Path | None = config.options
        options = typed(read_options(conf) if conf else {}, _DEFAULTS, conf)
        self.norm_means, norm_vars, window, speaker_frames, global_frames = options.values()
        if not 0 <= global_frames <= speaker_frames <= window <= MAX_WINDOW:
            raise FormatError(
                f"{conf}: the windows are out of order; make 0 <= global-frames <= speaker-frames <= cmn-window <= "
                f"{MAX_WINDOW}"
            )
        if not window or norm_vars > self.norm_means:
            raise FormatError(f"{conf}: there is no mean to normalise by; set --norm-means and a positive --cmn-window")
        self.dim, self.is_offline = dim, config.global_stats is None
        if config.global_stats:
            stats = checked_stats(read_matrix(config.global_stats), dim, config.global_stats)
        else:
            stats, global_frames = np.ones((2, dim + 1)), 0
        self._global = pointer(stats)
        fields = dim, self.norm_means, norm_vars, self.is_offline, window, speaker_frames, global_frames, self._global
        self.struct = ffi.new("Cmvn *", fields)

    def stream(self, speaker: Stats | None) -> Any:
        """Return a C stream."""
        stats = self.speaker_pointer(speaker)
        return owned(lib.cmvn_new(self.struct, stats), lib.cmvn_free, self, stats)

    def speaker_pointer(self, speaker: Stats | None) -> Any:
        return ffi.NULL if speaker is None else pointer(checked_stats(speaker, self.dim, "the speaker"))


def checked_stats(stats: NDArray[Any], dim: int, place: object) -> Stats:
    if stats.shape != (2, dim + 1) or not (abs(stats) < 1e30).all() or stats[0, dim] < 1e-10:
        raise FormatError(f"{place}: these are not CMVN statistics of {dim} features; use those of this model")
    return np.array(stats, np.float64, order="C")
