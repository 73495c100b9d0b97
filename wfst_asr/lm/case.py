"""Lets text and models in another letter case meet a model whose words are all in one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wfst_asr.io.text import compose
from wfst_asr.lm.ngram import NGram

_MARKS = ("<", "[", "$")  # how <unk>, [noise] and $slot begin, which are not spelled like words


def case_of(model: NGram) -> Callable[[str], str]:
    """Return what puts a word in the model's case, and changes nothing if the model has both."""
    letters = "".join(word for word in model.words if not word.startswith(_MARKS))
    if not (letters.isupper() or letters.islower()):
        return str
    convert = str.upper if letters.isupper() else str.lower
    return lambda word: word if word.startswith(_MARKS) else compose(convert(word))


def respelled(model: NGram, convert: Callable[[str], str]) -> NGram:
    """Convert the model's words. Of several that would become one, only the likeliest does."""
    words, taken = model.words.copy(), set(model.words)
    for i in np.argsort(model.cost[model.level(1)], kind="stable").tolist():
        if (word := convert(words[i])) not in taken:
            words[i] = word
            taken.add(word)
    return model if words == model.words else replace(model, words=words)
