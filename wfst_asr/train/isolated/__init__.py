"""Recognises single words, with one left-to-right HMM for each."""

from wfst_asr.train.isolated.clips import Clips, read_clips
from wfst_asr.train.isolated.recogniser import WordRecogniser
from wfst_asr.train.isolated.training import sharpen, train_words

__all__ = ["Clips", "WordRecogniser", "read_clips", "sharpen", "train_words"]
