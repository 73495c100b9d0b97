"""Features for training, from audio or as given."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from wfst_asr.acoustic.dense_scorer import checked_features
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.sparse_scorer import Frames
from wfst_asr.acoustic.speakers import readable
from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio
from wfst_asr.io.utterance import Source, Utterance

MAX_FEATURE = 1e5

_HIGHEST_RATE = 16_000


def default_front_end(utterances: Sequence[Utterance]) -> FrontEnd | None:
    """Return MFCCs at the usual rate of a sample of the recordings, or None if the sample holds no audio."""
    sample = readable(utterances[:: len(utterances) // 20 + 1])
    rates = Counter(min(source.rate, _HIGHEST_RATE) for source in sample if isinstance(source, Audio))
    if not rates:
        return None
    return FrontEnd("mfcc", {"use-energy": False, "sample-frequency": rates.most_common(1)[0][0]})


def raw_features(source: Source, front_end: FrontEnd | None) -> Frames:
    if isinstance(source, Audio):
        if front_end is None:
            raise FormatError("it is audio, but the model is one of ready-made features; give it those")
        return front_end.features(source)
    matrix = checked_features(source, source.shape[1])
    if np.abs(matrix).max(initial=0) > MAX_FEATURE:
        raise FormatError(f"a feature is beyond ±{MAX_FEATURE:g}; compute the features again")
    return matrix
