"""Cuts timed words into cues that are easy to read, and writes them as SubRip or WebVTT."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from operator import sub
from typing import NamedTuple

from wfst_asr.io.text import one_line, width
from wfst_asr.result import Result, Seconds, Word
from wfst_asr.writing import join_words, space_between

LINE_WIDTH = 42  # a wide character counts twice; a cue has two lines at most
LONGEST: Seconds = 7.0
SHORTEST: Seconds = 1.0  # a cue stays this long, and long enough to be read, if the next leaves room
READING_SPEED = 17  # characters a second
LINGER: Seconds = 0.5  # after its last word, which for a transducer ends where its last token starts
GAP: Seconds = 0.08  # two frames of film between cues, so that the eye sees the change
FLASH: Seconds = 0.7  # the least that a cue is shown, even if the next must wait
PAUSE: Seconds = 1.0  # ends a cue, unless that leaves one word by itself
LONG_PAUSE: Seconds = 2.0  # always ends one

HEADERS = {"srt": "", "vtt": "WEBVTT\n\n"}

_SENTENCE_ENDS, _CLAUSE_ENDS = tuple(".?!。？！…।؟۔။។።"), tuple(",;:、，—–،؛；：")
_CLOSERS = "\"'”’»)]"
_ABBREVIATION = re.compile(r"(?i:mrs?|ms|dr|prof|st|vs|etc|mme|mlle|sra?|hr|fr)\.|[A-HJ-Z]\.|(\w\.){2,}")
# An English line should not end in a word that leans on the next.
_LEANING = re.compile(
    r"an?|the|of|to|in|on|at|by|for|from|with|into|as|than|and|or|but|if|because|which|who|when|while"
    r"|my|your|his|our|their|its|i|he|she|we|they|(mrs?|ms|dr|prof)\.?",
    re.I,
)
_SRT_MARKUP = re.compile(r"(?<=[<{\\])(?=\S)|(?<=--)(?=>)")

_FASTEST = 25  # characters a second, beyond which a cue cannot be read at all
_PAUSE_GAIN, _ORPHAN_COST = 10, 12  # beside a cost of 1 for each cue


class Cue(NamedTuple):
    """Text and its time: one word, or one or two lines."""

    start: Seconds
    end: Seconds
    text: str
    speaker: str = ""


def written_words(result: Result) -> Sequence[Word]:
    """Return the words of a result's `text`. Those that a grammar has rewritten share the sentence's time evenly."""
    words, written = result.words, result.text.split()
    if not words or result.text == result.spoken or join_words(word.text for word in words) == result.text:
        return words
    if len(written) == len(words):
        return [word._replace(text=text) for word, text in zip(words, written, strict=True)]
    start, first = words[0].start or 0, words[0].start_frame
    step, frames = ((words[-1].end or 0) - start) / max(1, len(written)), words[-1].end_frame - first
    edges = [(start + i * step, first + i * frames // len(written)) for i in range(len(written) + bool(written))]
    return [Word(text, a[0], b[0], a[1], b[1]) for text, (a, b) in zip(written, pairwise(edges), strict=True)]


def ends_sentence(word: str) -> bool:
    """Tell whether a word has the mark of a sentence's end, and is no title or initial."""
    return (word := word.rstrip(_CLOSERS)).endswith(_SENTENCE_ENDS) and not _ABBREVIATION.fullmatch(word)


def cues_of(words: Sequence[Word], offset: Seconds, speaker: str = "") -> list[Cue]:
    """Return the cues of one speaker's words, whose times count from `offset` in their recording."""
    timed = [Cue(offset + (w.start or 0), offset + (w.end or 0), w.text, speaker) for w in words]
    return make_cues(timed)


def make_cues(words: Sequence[Cue]) -> list[Cue]:
    """Group one speaker's words, breaking where they pause and at punctuation."""
    words = [word._replace(text=text) for word in words if (text := " ".join(one_line(word.text).split()))]
    breaks = [i + 1 for i, (word, after) in enumerate(pairwise(words)) if after.start - word.end >= LONG_PAUSE]
    return [cue for first, last in pairwise([0, *breaks, len(words)]) if last for cue in _Run(words[first:last]).cues()]


class _Run:
    """Words with no long pause between them. A place is the number of words before it."""

    def __init__(self, words: Sequence[Cue]) -> None:
        self._words, self._width = words, LINE_WIDTH - len(_label(words[0]))
        spaces = [*(len(space_between(word.text, after.text)) for word, after in pairwise(words)), 1]
        self._edges = [0, *accumulate(width(word.text) + space for word, space in zip(words, spaces, strict=True))]
        self._ends = [0, *map(sub, self._edges[1:], spaces)]  # the same, short of the space after a word
        self._is_sentence_end = [True, *(ends_sentence(word.text) for word in words[:-1]), True]
        self._breaks = [0.0, *map(self._break_cost, range(1, len(words))), 0.0]

    def cues(self) -> list[Cue]:
        """Find the cheapest cues by dynamic programming: full ones are cheap, and so are breaks at good places."""
        words = self._words
        best = [(0.0, 0, 0)]  # for each place: the cost up to it, where its last cue starts, and where that one wraps
        for last in range(1, len(words) + 1):
            choices = []
            for first in range(last - 1, -1, -1):
                wrapping, wrap = self._wrap(first, last)
                if first < last - 1 and (wrapping == math.inf or words[last - 1].end - words[first].start > LONGEST):
                    break
                choices.append((best[first][0] + self._cue_cost(first, last) + wrapping, first, wrap))
            best.append(min(choices))
        cues, last = [], len(words)
        while last:
            _, first, wrap = best[last]
            lines = (join_words(word.text for word in line) for line in (words[first:wrap], words[wrap:last]) if line)
            cues.append(words[first]._replace(end=words[last - 1].end, text="\n".join(lines)))
            last = first
        return cues[::-1]

    def _break_cost(self, place: int) -> float:
        word, after = self._words[place - 1], self._words[place]
        pause = 4 * min(max(0.0, after.start - word.end), PAUSE / 2)
        if self._is_sentence_end[place]:
            return -3 - pause
        if word.text.rstrip(_CLOSERS).endswith(_CLAUSE_ENDS):
            return -1 - pause
        return 1 + 2 * bool(_LEANING.fullmatch(word.text)) - 0.8 * bool(_LEANING.fullmatch(after.text)) - pause

    def _cue_cost(self, first: int, last: int) -> float:
        words, length = self._words, self._edges[last] - self._edges[first]
        until = words[last].start if last < len(words) else math.inf
        room = max(0.0, until - words[first].start)
        haste = 4 * max(0.0, SHORTEST - room) + max(0.0, length / READING_SPEED - room) ** 2 / max(room, SHORTEST)
        emptiness = max(0.0, 1 - length / (2 * self._width))
        is_orphan = last - first == 1 and not (self._is_sentence_end[first] and self._is_sentence_end[last])
        ends_in_pause = until - words[last - 1].end >= PAUSE
        ending = self._breaks[last] - _PAUSE_GAIN * ends_in_pause
        return 1 + 2 * emptiness**2 + haste + _ORPHAN_COST * is_orphan + ending

    def _wrap(self, first: int, last: int) -> tuple[float, int]:
        """Return the cost of the best two lines, and where the second starts. One line costs nothing."""
        edges, ends = self._edges, self._ends
        if ends[last] - edges[first] <= self._width or last - first == 1:
            return 0.0, last
        lowest = bisect_left(edges, ends[last] - self._width, first + 1, last)
        highest = bisect_right(ends, edges[first] + self._width, first + 1, last)

        def cost(place: int) -> float:
            imbalance = abs(2 * edges[place] - edges[first] - edges[last]) / (edges[last] - edges[first])
            is_alone = place in (first + 1, last - 1)
            return 3 * imbalance**2 + 0.4 * (max(self._breaks[place], -1) + 1) + is_alone

        return min(((cost(place), place) for place in range(lowest, highest)), default=(math.inf, last))


def lingering(cues: Iterable[Cue], until: Seconds = math.inf) -> Iterator[Cue]:
    """Show each of a recording's cues for long enough to be read, and one at a time.

    A cue waits only if the one before would flash by, as when two people speak at once.
    """
    free = 0.0
    for cue, after in pairwise(chain(cues, [Cue(until, until, "")])):
        start, length = max(cue.start, free), width(cue.text)
        wanted = max(cue.end + LINGER, start + max(SHORTEST, length / READING_SPEED))
        least = max(FLASH, min(length / _FASTEST, cue.end - cue.start - GAP))
        end = min(max(start + least, min(wanted, after.start - GAP)), start + LONGEST)
        free = end + GAP if start == cue.start else end
        yield cue._replace(start=start, end=end)


def _label(cue: Cue) -> str:
    return cue.speaker and f"{cue.speaker}: "


def format_cue(format: str, number: int, cue: Cue) -> str:
    if format == "vtt":
        from html import escape

        voice = cue.speaker and f"<v {cue.speaker}>"
        return f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n{voice}{escape(cue.text, quote=False)}\n\n"
    # SubRip has no escapes. An invisible word joiner keeps a player from taking text for a tag or a time.
    text = _SRT_MARKUP.sub("\u2060", _label(cue) + cue.text)
    return f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{text}\n\n"


def _clock(time: Seconds, point: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds:03}"
