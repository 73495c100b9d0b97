"""Labelled clips of one word each, and their features."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.pipeline import FeaturePipeline
from wfst_asr.errors import FormatError, warn
from wfst_asr.hmm.network import Floats
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import StrPath
from wfst_asr.io.inputs import Utterance, read_inputs
from wfst_asr.io.text import compose
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.io.utterance import Source
from wfst_asr.train.data_folder import default_front_end, raw_features

_DELTAS = FeaturePipeline(norm_means=False, deltas=(2, 2))
_QUIET = 45.0  # below the peak of the first cepstrum: about 40 dB
_MARGIN = 3  # frames


class Clips(NamedTuple):
    words: list[str]
    features: list[Floats]
    front_end: FrontEnd | None


def clip_features(source: Source, front_end: FrontEnd | None) -> Floats:
    """Return features with their deltas. Audio loses its loudness, and the quiet at each end."""
    raw = raw_features(source, front_end)
    if not len(raw):
        raise FormatError("it is empty")
    if isinstance(source, Audio):
        raw[:, 0] -= raw[:, 0].max()
        loud = np.flatnonzero(raw[:, 0] > -_QUIET)
        raw = raw[max(0, loud[0] - _MARGIN) : loud[-1] + 1 + _MARGIN]
    return _DELTAS.apply(raw).astype(np.float64)


def read_clips(inputs: Iterable[StrPath], text: StrPath | None = None, encoding: str = "utf-8") -> Clips:
    """Read clips, and warn of those that cannot be used.

    The words are those in `text` or a folder's own `text`. Failing that, they are the names of the clips' folders if
    there are several, and otherwise what comes before the first `_` or `-` in each file's name.
    """
    inputs = list(inputs)
    utterances = list(read_inputs(inputs, prefer_audio=True, encoding=encoding))
    tables = [text] if text else [path for name in inputs if (path := Path(name, "text")).is_file()]
    said = {id: " ".join(words) for table in tables for id, words in read_transcripts(table, encoding).items()}
    words = [said.get(utterance.id, "") for utterance in utterances] if tables else _words_from_names(utterances)
    clips = Clips([], [], default_front_end(utterances))
    for utterance, word in zip(utterances, words, strict=True):
        try:
            features = clip_features(utterance.load(), clips.front_end)
            if not word:
                raise FormatError("it has no word")
            if clips.features and features.shape[1] != clips.features[0].shape[1]:
                raise FormatError("its features are not of the same size as the first clip's")
        except FormatError as error:
            warn(f"skipped {utterance.id}: {error}")
        else:
            clips.words.append(word)
            clips.features.append(features)
    return clips


def _words_from_names(utterances: Sequence[Utterance]) -> list[str]:
    paths = [Path(utterance.place).absolute() for utterance in utterances]
    by_folder = len({path.parent.name for path in paths}) > 1 and all(path.is_file() for path in paths)
    logging.getLogger(__name__).info("Taking each clip's word from its %s", "folder" if by_folder else "name")
    if by_folder:
        return [compose(path.parent.name) for path in paths]
    names = [path.stem if path.is_file() else each.id for path, each in zip(paths, utterances, strict=True)]
    return [re.split("[_-]", compose(name))[0] for name in names]
