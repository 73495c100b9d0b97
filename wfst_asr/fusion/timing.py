"""Finds pauses in audio, and the frames of tokens from where a model attended."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from wfst_asr.fusion.hypotheses import Floats
from wfst_asr.io.audio import Audio, Samples

PAUSE_SECONDS = 0.3
QUIET = 0.03  # of the level of a window's loud frames


def loudness(samples: Samples, hop: int) -> Floats:
    """Return the root mean square of each frame, the last of which may be short."""
    return np.sqrt(np.square(np.pad(samples, (0, -len(samples) % hop)).reshape(-1, hop)).mean(1))


def windows(audio: Audio, rate: int, hop: int, seconds: float) -> Iterator[tuple[Samples, bool]]:
    """Cut audio into whole frames, at the quietest place in each window's second half. Tell which piece is the last."""
    size, pause = round(seconds * rate), np.hanning(round(PAUSE_SECONDS * rate / hop) + 2)
    held = np.zeros(0, np.float32)
    for block in audio.blocks(rate):
        held = np.concatenate((held, block))
        while len(held) > size:
            first = size // 2 // hop
            levels = np.convolve(loudness(held[first * hop : size], hop), pause, "valid")
            cut = (first + len(levels) - 1 - int(levels[::-1].argmin()) + len(pause) // 2) * hop
            yield held[:cut], False
            held = held[cut:]
    yield held, True


def token_spans(attention: Floats, levels: Floats) -> list[tuple[int, int]]:
    """Align [tokens and the end, heads, frames] of attention in order, and leave out the quiet edges of each token."""
    fit = ((attention - attention.mean(0)) / (attention.std(0) + 1e-9)).mean(1)
    sums = np.pad(fit.cumsum(1), ((0, 0), (1, 0)))
    # gains[i][t] is the best fit if token i starts at frame t, less that token's fit of the frames before t.
    gains = [np.where(np.arange(sums.shape[1]), -np.inf, 0.0)]
    for before, row in pairwise(sums):
        gains.append(np.maximum.accumulate(gains[-1]) + before - row)
    starts = [len(levels) - 1]
    for gain in reversed(gains):
        starts.insert(0, int(gain[: starts[0] + 1].argmax()))

    loud, spans = levels > QUIET * np.quantile(levels, 0.95), []
    for start, end in pairwise(starts[:-1]):
        heard = start + np.flatnonzero(loud[start:end])
        spans.append((int(heard[0]), int(heard[-1]) + 1) if len(heard) else (start, start))
    return spans
