"""How well a model predicts text."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wfst_asr.io.text import compose
from wfst_asr.lm.arrays import Ids, Mask, as_ids
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.ngram import NGram
from wfst_asr.symbols import SENTENCE_END, UNKNOWN

_MARKS = ("<", "[", "$")  # how <unk>, [noise] and $slot begin, which are not spelled like words


class Perplexity(NamedTuple):
    perplexity: float  # over the known words and each sentence's end
    sentences: int
    words: int
    unknown: int  # words outside the vocabulary, which are left out
    impossible: int  # known words or ends of probability zero, which make the perplexity infinite


def perplexity(model: NGram, corpus: Corpus) -> Perplexity:
    total, scored, impossible = 0.0, 0, 0
    for rows, known in model_windows(model, corpus):
        costs = model.score(rows[known])
        total += costs.sum(dtype=float)
        scored += len(costs)
        impossible += int(np.isinf(costs).sum())
    tokens, sentences = int(corpus.counts.sum()), int(corpus.counts[corpus.words.index(SENTENCE_END)])
    value = math.exp(total / scored) if total / scored < 700 else math.inf
    return Perplexity(value, sentences, tokens - sentences, tokens - scored, impossible)


def model_windows(model: NGram, corpus: Corpus) -> Iterator[tuple[Ids, Mask]]:
    """Yield the corpus's windows in the model's case and word ids, and whether the model knows each one's last word."""
    unknown = model.words.index(UNKNOWN) if UNKNOWN in model.words else -1
    ids = word_ids(model, map(case_of(model), corpus.words), unknown)
    for rows in map(ids.take, corpus.windows(model.order)):
        yield rows, rows[:, -1] != unknown


def word_ids(model: NGram, words: Iterable[str], missing: int = -1) -> Ids:
    index = {word: i for i, word in enumerate(model.words)}
    return as_ids([index.get(word, missing) for word in words])


def case_of(model: NGram) -> Callable[[str], str]:
    """Return what puts a word in the model's case, and changes nothing if the model has both."""
    letters = "".join(word for word in model.words if not word.startswith(_MARKS))
    if not (letters.isupper() or letters.islower()):
        return str
    convert = str.upper if letters.isupper() else str.lower
    return lambda word: word if word.startswith(_MARKS) else compose(convert(word))
