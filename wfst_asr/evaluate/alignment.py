"""Forced alignment: when each word of a transcript is said. docs/alignment.md describes the passes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from wfst_asr.acoustic.model import ModelLike
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.context.words import pronunciations
from wfst_asr.decoder import Decoder
from wfst_asr.errors import FormatError
from wfst_asr.evaluate.passes import Passes, Setting
from wfst_asr.evaluate.tracing import Scores, Step
from wfst_asr.evaluate.written import Token, tokens_of
from wfst_asr.graph import Graph
from wfst_asr.io.files import StrPath
from wfst_asr.io.lists import word_entries
from wfst_asr.result import Phone, Seconds, Word
from wfst_asr.search.search import Network, Search

NOT_SAID, NOT_WRITTEN, POOR_FIT, NO_PRONUNCIATION = "not said", "not written", "poor fit", "no pronunciation"


class Problem(NamedTuple):
    """A stretch in which transcript and speech disagree. Words that were not said stand at a single frame."""

    kind: str
    text: str
    start: Seconds | None
    end: Seconds | None
    start_frame: int
    end_frame: int


@dataclass(frozen=True)
class Alignment:
    words: tuple[Word, ...]
    problems: tuple[Problem, ...]
    frames: int
    duration: Seconds | None

    @property
    def phones(self) -> list[Phone]:
        return [phone for word in self.words for phone in word.phones]


class Aligner:
    """Aligns with a graph's topology and lexicon; its n-gram or grammar plays no part. Threads may share it.

    `words` says how words sound, as for `Decoder`. If `strict`, every word is placed, however poorly it fits.
    """

    def __init__(
        self,
        graph: Graph | StrPath,
        *,
        model: ModelLike | None = None,
        frame_shift: Seconds | None = None,
        words: Any = None,
        beam: float | None = None,
        strict: bool = False,
        keep_punctuation: bool = False,
    ) -> None:
        decoder = Decoder(graph, model=model, frame_shift=frame_shift)
        self.graph, self.model, self.frame_shift = decoder.graph, decoder.model, decoder.frame_shift
        self.strict, self.keep_punctuation = strict, keep_punctuation
        self._setting = Setting(self.graph, pronunciations(self.graph, word_entries(words)), beam)
        self._names = self._setting.sounds.unit_names()
        self._checker = Search(Network(self.graph, self._setting.options))

    def align(self, source: Any, transcript: str | Sequence[str], *, speaker: Speaker | None = None) -> Alignment:
        """Align one utterance, given as to `Decoder.decode`."""
        tokens = tokens_of(transcript, self.graph, self._setting.given)
        scores = Scores(self._checker, source, self.model, speaker)
        passes = Passes(self._setting, [token.said for token in tokens], scores)
        found = passes.strict() if self.strict else passes.lenient()
        words = tuple(self._word(step, tokens, passes) for step in found.steps if step.word < len(tokens))
        if tokens and not (found.complete and words):
            fix = "check that they belong together" + (", or widen --beam" if self.strict else "")
            raise FormatError(f"the transcript's {len(tokens):,} words do not fit the {found.frames:,} frames; {fix}")
        problems = sorted(self._problems(found.steps, tokens, passes), key=lambda problem: problem[-2:])
        return Alignment(words, tuple(problems), found.frames, self._times(0, found.frames)[1])

    def _word(self, step: Step, tokens: Sequence[Token], passes: Passes) -> Word:
        token, unknown, times = tokens[step.word], passes.is_filler[step.word], self._times
        phones = () if unknown else tuple([Phone(self._names[unit], *times(a, b)) for unit, a, b in step.units])
        text = token.written if self.keep_punctuation else token.text
        return Word(text, *times(step.start, step.end), unknown=unknown, phones=phones)

    def _problems(self, steps: list[Step], tokens: Sequence[Token], passes: Passes) -> Iterator[Problem]:
        def problem(kind: str, first: int, last: int, start: int, end: int) -> Problem:
            return Problem(kind, " ".join(token.text for token in tokens[first:last]), *self._times(start, end))

        expected = frame = 0
        for step in steps:
            if step.word == len(tokens):
                yield problem(NOT_WRITTEN, 0, 0, step.start, step.end)
                continue
            if step.word > expected:
                yield problem(NOT_SAID, expected, step.word, frame, frame)
            if passes.is_filler[step.word] and tokens[step.word].said:
                yield problem(NO_PRONUNCIATION, step.word, step.word + 1, step.start, step.end)
            expected, frame = step.word + 1, step.end
        if expected < len(tokens):
            yield problem(NOT_SAID, expected, len(tokens), frame, frame)
        for first, last in passes.misfits([step for step in steps if step.word < len(tokens)]):
            yield problem(POOR_FIT, first.word, last.word + 1, first.start, last.end)

    def _times(self, start: int, end: int) -> tuple[Seconds | None, Seconds | None, int, int]:
        shift = self.frame_shift
        return (round(start * shift, 6), round(end * shift, 6), start, end) if shift else (None, None, start, end)
