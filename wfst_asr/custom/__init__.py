"""New words, slots and bias phrases, made ready at run time and without pynini."""

from wfst_asr.custom.custom import Custom
from wfst_asr.custom.words import add_words

__all__ = ["Custom", "add_words"]
