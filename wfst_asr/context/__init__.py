"""Contextual biasing: new words, slots and bias phrases, made ready at run time and without pynini."""

from wfst_asr.context.context import Context
from wfst_asr.context.words import add_words

__all__ = ["Context", "add_words"]
