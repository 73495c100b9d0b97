"""Cuts the results of a recording's channels into the turns of its speakers, in order of time."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from string import ascii_uppercase
from typing import NamedTuple

from wfst_asr.io.subtitles import PAUSE, ends_sentence, written_words
from wfst_asr.result import Result, Seconds, Word
from wfst_asr.writing import join_words

BREATH: Seconds = 0.4  # a pause at which a turn ends, if another speaker has begun since it did


class Turn(NamedTuple):
    channel: int
    result: Result  # that of the whole channel
    words: Sequence[Word]  # as they are written
    is_whole: bool

    @property
    def speaker(self) -> str:
        return speaker_of(self.channel)

    @property
    def text(self) -> str:
        return self.result.text if self.is_whole else join_words(word.text for word in self.words)


def speaker_of(channel: int) -> str:
    """Return A for channel 0, B for 1, and so on."""
    return ascii_uppercase[channel] if channel < len(ascii_uppercase) else str(channel)


def turns_of(results: Sequence[Result]) -> list[Turn]:
    """Take a result for each channel. A grammar's sentence has one meaning, and so stays one turn."""
    words = [written_words(result) for result in results]
    turns = []
    for channel, (result, own) in enumerate(zip(results, words, strict=True)):
        if result.rule or result.matches:
            turns += [Turn(channel, result, own, True)] * bool(own)
        elif own:
            others = sorted(word.start or 0 for each in words if each is not own for word in each)
            turns += [Turn(channel, result, own[first:last], False) for first, last in pairwise(_breaks(own, others))]
    return sorted(turns, key=lambda turn: (turn.words[0].start, turn.channel))


def _breaks(words: Sequence[Word], others: list[Seconds]) -> list[int]:
    """Return where each turn starts, and then the end. `others` are the times at which other speakers start words."""
    breaks = [0]
    for i, (word, after) in enumerate(pairwise(words), 1):
        pause = (after.start or 0) - (word.end or 0)
        answered = bisect_left(others, words[breaks[-1]].start or 0) < bisect_left(others, after.start or 0)
        if pause >= PAUSE or (answered and (pause >= BREATH or ends_sentence(word.text))):
            breaks.append(i)
    return [*breaks, len(words)]
