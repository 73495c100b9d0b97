"""Cuts timed words into cues that are easy to read, and writes them as SubRip or WebVTT."""

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from wfst_asr.io.text import one_line, width
from wfst_asr.result import Result, Seconds, Word

LINE_WIDTH = 42  # a wide character counts twice; a cue has two lines at most
LONGEST: Seconds = 7.0
SHORTEST: Seconds = 1.0  # a cue stays this long, and long enough to be read, if the next leaves room
READING_SPEED = 17  # characters a second
LINGER: Seconds = 0.3  # after its last word
PAUSE: Seconds = 1.0  # always ends a cue

HEADERS = {"srt": "", "vtt": "WEBVTT\n\n"}

_SENTENCE_ENDS, _CLAUSE_ENDS = tuple(".?!。？！…"), tuple(",;:、，")
_CLOSERS = "\"'”’»)]"
_ABBREVIATION = re.compile(r"(?i:mrs?|ms|dr|prof|st|vs|mme|mlle|sra?|hr|fr)\.|[A-HJ-Z]\.|(\w\.){2,}")
# An English line should not end in a word that leans on the next.
_LEANING = re.compile(r"an?|the|of|to|in|on|at|by|for|from|with|and|or|but|my|your|his|our|their|its|i|[md]rs?", re.I)
_SRT_MARKUP = re.compile(r"(?<=[<{\\])(?=\S)|(?<=--)(?=>)")


class Cue(NamedTuple):
    """Text and its time: one word, or one or two lines."""

    start: Seconds
    end: Seconds
    text: str
    speaker: str = ""


def written_words(result: Result) -> Sequence[Word]:
    """Return the words of a result's `text`. Those that a grammar has rewritten share the sentence's time evenly."""
    words, written = result.words, result.text.split()
    if not words or result.text == result.spoken or " ".join(word.text for word in words) == result.text:
        return words
    if len(written) == len(words):
        return [word._replace(text=text) for word, text in zip(words, written, strict=True)]
    start, first = words[0].start or 0, words[0].start_frame
    step, frames = ((words[-1].end or 0) - start) / max(1, len(written)), words[-1].end_frame - first
    edges = [(start + i * step, first + i * frames // len(written)) for i in range(len(written) + bool(written))]
    return [Word(text, a[0], b[0], a[1], b[1]) for text, (a, b) in zip(written, pairwise(edges), strict=True)]


def ends_sentence(word: str, after: str) -> bool:
    """Tell whether a sentence ends between two words. One does not at a title or an initial, or before lower case."""
    word = word.rstrip(_CLOSERS)
    if word.endswith(".") and (_ABBREVIATION.fullmatch(word) or after[:1].islower()):
        return False
    return word.endswith(_SENTENCE_ENDS)


def cues_of(words: Sequence[Word], offset: Seconds, speaker: str = "") -> list[Cue]:
    """Return the cues of one speaker's words, whose times count from `offset` in their recording."""
    timed = [Cue(offset + (w.start or 0), offset + (w.end or 0), w.text, speaker) for w in words]
    return make_cues(timed)


def make_cues(words: Sequence[Cue]) -> list[Cue]:
    """Group one speaker's words, breaking where they pause and at punctuation."""
    words = [word._replace(text=text) for word in words if (text := " ".join(one_line(word.text).split()))]
    breaks = [i + 1 for i, (word, after) in enumerate(pairwise(words)) if after.start - word.end >= PAUSE]
    return [cue for first, last in pairwise([0, *breaks, len(words)]) for cue in _cut(words[first:last])]


def _cut(words: Sequence[Cue]) -> list[Cue]:
    """Find the cheapest cues by dynamic programming: full ones are cheap, and so are breaks at good places."""
    edges = [0, *accumulate(width(word.text) + 1 for word in words)]
    ending = [*(_break_cost(word, after) for word, after in pairwise(words)), 0.0]
    best, firsts = [0.0], [0]
    for last in range(1, len(words) + 1):
        cost, chosen, second_line = math.inf, last - 1, last - 1
        for first in range(last - 1, -1, -1):
            if edges[last] - edges[first] - 1 <= LINE_WIDTH:
                second_line = first
            overflows = edges[second_line] - edges[first] - 1 > LINE_WIDTH
            if first < last - 1 and (overflows or words[last - 1].end - words[first].start > LONGEST):
                break
            emptiness = max(0.0, 1 - (edges[last] - edges[first]) / (2 * LINE_WIDTH))
            haste = max(0.0, SHORTEST - (words[last - 1].end - words[first].start))
            if (total := best[first] + 1 + 2 * emptiness**2 + 4 * haste) < cost:
                cost, chosen = total, first
        best.append(cost + ending[last - 1])
        firsts.append(chosen)
    cues, last = [], len(words)
    while last:
        first = firsts[last]
        cues.append(Cue(words[first].start, words[last - 1].end, _wrap(words[first:last])))
        last = first
    return cues[::-1]


def _break_cost(word: Cue, after: Cue) -> float:
    punctuation = 3 if word.text.endswith(_SENTENCE_ENDS) else 1 if word.text.endswith(_CLAUSE_ENDS) else 0
    leaning = bool(_LEANING.fullmatch(word.text)) - 0.3 * bool(_LEANING.fullmatch(after.text))
    return 1 + leaning - punctuation - 4 * max(0.0, after.start - word.end)


def _wrap(words: Sequence[Cue]) -> str:
    """Return one line if that fits, or else two of like length."""
    texts = [word.text for word in words]
    edges = list(accumulate(width(text) + 1 for text in texts))
    if edges[-1] - 1 <= LINE_WIDTH or len(words) == 1:
        return " ".join(texts)

    def cost(i: int) -> tuple[int, float]:
        widest = max(edges[i - 1], edges[-1] - edges[i - 1]) - 1
        return max(widest, LINE_WIDTH), widest + 6 * _break_cost(words[i - 1], words[i])

    split = min(range(1, len(words)), key=cost)
    return f"{' '.join(texts[:split])}\n{' '.join(texts[split:])}"


def lingering(cues: Iterable[Cue]) -> Iterator[Cue]:
    """Keep each of a recording's cues on show for long enough to be read, but never into the next."""
    for cue, after in pairwise(chain(cues, [Cue(math.inf, math.inf, "")])):
        wanted = max(cue.end + LINGER, cue.start + max(SHORTEST, width(cue.text) / READING_SPEED))
        yield cue._replace(end=max(cue.end, min(wanted, after.start, cue.start + LONGEST)))


def format_cue(format: str, number: int, cue: Cue) -> str:
    if format == "vtt":
        return f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n{html.escape(cue.text, quote=False)}\n\n"
    # SubRip has no escapes. An invisible word joiner keeps a player from taking text for a tag or a time.
    text = _SRT_MARKUP.sub("\u2060", cue.text)
    return f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n{text}\n\n"


def _clock(time: Seconds, point: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds:03}"
