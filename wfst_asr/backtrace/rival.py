"""A sentence's rival: what the model hears in the same frames with no grammar.

Cost alone cannot tell a near miss from a word in noise. Leaving out the `house` of `house coffee` costs a transducer no
more than writing `mocha` where it would rather write `mocker`. But only the first changes how the sentence sounds.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

from wfst_asr.backtrace.best_path import BestPath
from wfst_asr.graph.pronunciation import GraphemeLexicon
from wfst_asr.text import normalizer_for
from wfst_asr.text.normalizer import NUMERIC, Readings, joined

SLACK = 2  # letters that are added to a difference's length, so that a stray `a` or `uh` counts for little
REPLACED = 0.85  # a word that is heard as another tells less than one that the sentence leaves out
EXCUSED, EXCUSED_A_LETTER = 1.0, 0.25  # nats: what a rival's extra words may cost, and still be clear speech


class Transcript(NamedTuple):
    """A path's words in the letters that it emitted, so that a word with a sound-alike is compared as that."""

    words: list[str]
    costs: list[float]  # the acoustic cost before each word, and that of the whole path
    locale: str | None

    @classmethod
    def of(cls, path: BestPath) -> "Transcript":
        graph, spans = path.search_graph.graph, path.spans()
        assert isinstance(graph.lexicon, GraphemeLexicon)
        words = [graph.lexicon.tokens.write(path.labels(span.first, span.last)) for span in spans]
        ends = [0, *(span.last for span in spans[:-1]), -1]
        return cls(words, path.acoustic_costs()[ends].tolist(), graph.locale)

    def readings(self, part: range) -> Readings:
        """Return the ways to say some of the words, with no spaces: a model may write a number either way."""
        words, normalizer = self.words[part.start : part.stop], normalizer_for(self.locale)
        ways = ([word, *normalizer.readings(word)] if NUMERIC.search(word) else [word] for word in words)
        return [way.replace(" ", "").replace("-", "") for way in joined(*ways)]

    def around(self, part: range) -> tuple[float, int]:
        """Return the cost and the letters of some words and their two neighbours, which pay for a part of them."""
        first, last = max(0, part.start - 1), part.stop + 1
        return self.costs[min(last, len(self.costs) - 1)] - self.costs[first], sum(map(len, self.words[first:last]))


def shared_cost(sentence: Transcript, rival: Transcript) -> float:
    """Return the part of a sentence's cost that is only the model's doubt: the rival's, as far as the two agree."""
    return rival.costs[-1] * Levenshtein.normalized_similarity("".join(sentence.words), "".join(rival.words))


def lead(sentence: Transcript, rival: Transcript) -> float:
    """Return the rival's greatest log-likelihood ratio where the two differ, times how unlike they sound there."""
    most = 0.0
    for ours, theirs in _differences(sentence.words, rival.words):
        (cost, letters), (rival_cost, rival_letters) = sentence.around(ours), rival.around(theirs)
        # Each token costs something, so a transducer may pass over a long stretch for less than it takes to write it.
        # So the rival is excused its extra letters, but not the high cost of those that it makes of chatter.
        extra = max(0, rival_letters - letters)
        excused = min(rival_cost * extra / max(1, rival_letters), EXCUSED + EXCUSED_A_LETTER * extra)
        ratio = (cost - rival_cost + excused) * (REPLACED if ours else 1)
        if ratio > most:
            pairs = product(sentence.readings(ours), rival.readings(theirs))
            most = max(most, ratio * min(_unlikeness(*pair) for pair in pairs))
    return most


def _differences(ours: list[str], theirs: list[str]) -> Iterator[tuple[range, range]]:
    i = j = 0
    for same in Indel.opcodes(ours, theirs).as_matching_blocks():  # the last is empty
        if same.a > i or same.b > j:
            yield range(i, same.a), range(j, same.b)
        i, j = same.a + same.size, same.b + same.size


def _unlikeness(one: str, other: str) -> float:
    """Return a number from 0 to 1. A misheard word keeps its length, so the letters that one lacks count double."""
    distance = (Levenshtein.distance(one, other) + abs(len(one) - len(other))) / 2
    return distance / (max(len(one), len(other)) + SLACK)
