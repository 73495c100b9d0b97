"""Decoding: scores, features or audio in, results out."""

from wfst_asr.decoder.decoder import Decoder
from wfst_asr.decoder.stream import Stream

__all__ = ["Decoder", "Stream"]
