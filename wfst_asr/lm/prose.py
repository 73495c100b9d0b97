"""Turns prose into sentences of spoken words. Each distinct token is read once, and the rest is done on ids."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from wfst_asr import ragged
from wfst_asr.lm.arrays import Ids, as_ids
from wfst_asr.lm.vocabulary import Block, WordIds
from wfst_asr.text.prose import End, Prose
from wfst_asr.writing import has_unspaced, segmented

END = 1  # the id of </s> in a corpus read from text; only <s> and LINE_END are lower

_SLOT = re.compile(r"(?<!\S)\$\w+")
_NO_BREAK_SPACE = re.compile(r"[\xa0\u202f](?!(?<=\d.)\d)")  # between digits, it groups them
_MARKERS = "<[$"  # how <unk>, [noise] and $slot begin
_OPENING_VOTE = 1e-6  # a capital that only ever opens a sentence is taken for the sentence's


def prepared(block: Block, prose: Prose) -> Block:
    """Tie the words that are read together, and part those of scripts with no spaces."""
    has_digits = len(block.text.translate(None, b"0123456789")) < len(block.text)
    if not has_digits and block.text.isascii():
        return block
    text = _NO_BREAK_SPACE.sub(" ", block.text[: block.size].decode())
    if has_unspaced(text):
        slots, text = set(_SLOT.findall(text)), segmented(text)
        for slot in sorted(filter(has_unspaced, slots), key=len, reverse=True):
            text = text.replace(segmented(slot), f"{slot} ")
    return Block.of(prose.normalizer.tied(text) if has_digits else text, block.first_line)


class SpokenIds:
    """Rewrites the ids of a text's tokens as those of its words, which join the same vocabulary.

    A word takes the case that it has most often inside sentences, so that `The` and `the` share their counts.
    """

    def __init__(self, vocabulary: WordIds, prose: Prose, text: Iterable[Ids], counts: NDArray[np.int64]) -> None:
        tokens = vocabulary.words()
        rows, ends = zip(*map(prose.read, tokens), strict=True)
        self._ends = np.array(ends, np.int8)
        self._is_lower = np.array([token[0].islower() for token in tokens])
        openings = np.zeros(len(tokens), np.int64)
        for ids in text:
            before = np.r_[END, ids[:-1]]
            openings += np.bincount(ids[(before == END) | (self._ends[before] > 0)], minlength=len(tokens))
        is_upper = "".join(token for token in tokens if token[0] not in _MARKERS).isupper()
        usual = _usual_forms(tokens, rows, counts.tolist(), openings.tolist(), is_upper)
        lines = "".join(" ".join([usual.get(word.lower(), word) for word in row]) + "\n" for row in rows)
        ids = vocabulary.tokenize(Block.of(lines))
        breaks = np.flatnonzero(ids < 0)
        self._words, self._offsets = ids[ids >= 0], as_ids(np.r_[0, breaks - np.arange(len(breaks))])

    def __call__(self, tokens: Ids) -> Ids:
        """Take tokens with END after each line, and return words with END after each sentence, perhaps twice."""
        ends, at_break = self._ends[tokens], np.r_[tokens[1:] == END, False]
        if np.count_nonzero(ends[at_break]) < min(np.count_nonzero(ends[~at_break]), at_break.sum() / 2):
            tokens = tokens[np.r_[tokens[:-1] != END, True]]  # the lines are wrapped, and their ends mean nothing
            ends = self._ends[tokens]
        goes_on = np.r_[self._is_lower[tokens[1:]], False]
        stops = np.flatnonzero((ends == End.YES) | ((ends == End.UNLESS_LOWER_CASE) & ~goes_on))
        return ragged.take(self._words, self._offsets, np.insert(tokens, stops + 1, END))[0]


def _usual_forms(
    tokens: list[str], rows: Iterable[list[str]], counts: list[int], openings: list[int], is_upper: bool
) -> dict[str, str]:
    """Return, by its lower case, the form of each word that has the most uses."""
    votes: dict[str, float] = defaultdict(float)
    for token, row, count, opens in zip(tokens, rows, counts, openings, strict=True):
        for place, word in enumerate(row):
            if word[0] in _MARKERS:
                continue
            if is_upper:  # a number's words too
                votes[word.upper()] += count
            elif not place and word[0].isupper() and word[1:] == word[1:].lower() and word.partition("'")[0] != "I":
                votes[word] += (count - opens) * token[0].isalpha()  # after a quotation mark, too, it opens one
                votes[word.lower()] += _OPENING_VOTE
            else:
                votes[word] += count
    return {word.lower(): word for word in sorted(votes, key=votes.__getitem__)}
