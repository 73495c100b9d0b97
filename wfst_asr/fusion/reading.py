"""Makes a `Result` of a model's tokens."""

import math
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

from wfst_asr.context.parts import FIRST_SLOT
from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.meaning import slot_fields
from wfst_asr.decoder.mismatch import match_confidence
from wfst_asr.errors import UnsupportedError
from wfst_asr.fusion.hypotheses import Hypothesis, Step
from wfst_asr.fusion.letters import parts_of, spelling_of
from wfst_asr.fusion.scorer import Scorer
from wfst_asr.grammar.meaning import Interpreter
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.result import Result, Word, times_of
from wfst_asr.symbols import WILDCARD

_NOT_SPACE = re.compile(r"\S")
TOLERANCE = 0.8  # the cost above the model's favourite tokens, in nats a letter, at which the mismatch is 1
SHORTEST_JUDGED = 10  # letters: a model's doubt about a short command's form is no larger than about a long one's


class _Piece(NamedTuple):
    """The characters `start` to `end` of the model's text, as they are to be printed."""

    start: int
    end: int
    heard: Heard


class _Details(NamedTuple):
    """Worked out at once, so that a result holds no scorer and can be pickled."""

    timed: list[Word]
    ranked: list[Result]

    def words(self) -> list[Word]:
        return self.timed

    def confidence(self, result: Result) -> float:
        return sum(word.confidence or 0 for word in self.timed) / max(1, len(self.timed))

    def nbest(self, count: int) -> list[Result]:
        return self.ranked[:count]

    def lattice(self) -> Any:
        raise UnsupportedError("a model that emits tokens gives no lattice; ask for the N best instead")


def read(
    hypotheses: list[Hypothesis], scorer: Scorer, interpreter: Interpreter | None, frame_shift: float, frames: int
) -> Result:
    """Return the first hypothesis's result, with the others as its alternatives."""
    ranked: list[Result] = []
    distinct: dict[bytes, Result] = {}
    for hypothesis in hypotheses:
        reading = _Reading(scorer, hypothesis)
        fields, details = reading.fields(interpreter), _Details(reading.words(frame_shift), ranked)
        result = Result(fields.pop("text"), hypothesis.cost, frames, hypothesis.complete, details, **fields)
        distinct.setdefault(spelling_of(result.nearest), result)
    ranked += distinct.values()
    return ranked[0]


class _Reading:
    def __init__(self, scorer: Scorer, hypothesis: Hypothesis) -> None:
        self._scorer, self._hypothesis = scorer, hypothesis
        texts = scorer.vocabulary.pieces(hypothesis.tokens)
        self._text, self._steps = "".join(texts), [index for index, text in enumerate(texts) for _ in text]
        self._parts = parts_of(self._text)

    def fields(self, interpreter: Interpreter | None) -> dict[str, Any]:
        spoken, heard = " ".join(piece.heard.text for piece in self._printed), [piece.heard for piece in self._path]
        if not interpreter:
            return {"text": spoken, "slots": slot_fields(heard)}
        pairs = [(item.symbol, item.text) for item in heard]
        meaning = interpreter.interpret(pairs) if heard and self._hypothesis.complete else None
        letters = max(SHORTEST_JUDGED, sum(len(part) for part, _, _ in self._parts))
        mismatch = self._hypothesis.excess / (TOLERANCE * letters) if meaning else math.inf
        nearest = (meaning and meaning.written) or spoken
        judged = {"spoken": spoken, "nearest": nearest, "mismatch": mismatch, "confidence": match_confidence(mismatch)}
        if not meaning or mismatch > self._scorer.options.reject_threshold:
            return judged | {"text": "", "matched": False}
        return judged | {"text": nearest, "rule": meaning.rule, "tags": meaning.tags, "slots": slot_fields(heard)}

    def words(self, frame_shift: float) -> list[Word]:
        words = []
        for start, end, heard in self._printed:
            steps = self._steps_of(start, end)
            times = times_of(steps[0].start, max(steps[-1].end, steps[0].start + 1), frame_shift)
            confidence = math.exp(sum(step.log_prob for step in steps) / len(steps))
            words.append(Word(heard.text, *times, confidence, slot=heard.slot))
        return words

    @cached_property
    def _path(self) -> list[_Piece]:
        """A grammar's words, or the entries that fill an n-gram's slots."""
        graph, custom, pieces = self._scorer.graph, self._scorer.custom, []
        if not self._scorer.walker or not (graph.grammar or max(custom.names, default=0) >= FIRST_SLOT):
            return []
        path = self._scorer.walker.words([part for part, _, _ in self._parts])
        for is_free, run in groupby(path, lambda item: item[0] < 0):
            items = list(run)
            for word, first, last in [(-1, items[0][1], items[-1][2])] if is_free else items:
                start, end, (role, index) = self._parts[first][1], self._parts[last - 1][2], divmod(word, MAX_WORDS)
                if role >= FIRST_SLOT:
                    slot = graph.calls[role - FIRST_SLOT]
                    pieces.append(_Piece(start, end, Heard(slot, custom.names[role][index], [], slot=slot[1:])))
                elif graph.grammar and is_free:
                    pieces.append(_Piece(start, end, Heard(WILDCARD, " ".join(self._text[start:end].split()), [])))
                elif graph.grammar:
                    pieces.append(_Piece(start, end, Heard(graph.words[word], graph.words[word], [])))
        return pieces

    @cached_property
    def _printed(self) -> list[_Piece]:
        """The words of the result. Without a grammar they are the model's, but that entries are as their user wrote."""
        if self._scorer.graph.grammar:
            return self._path
        changes, printed = {piece.start: piece for piece in (*self._listed(), *self._path)}, []
        position = 0
        while match := _NOT_SPACE.search(self._text, position):
            start = position = match.start()
            text, slot = "", None
            while position < len(self._text) and not self._text[position].isspace():
                change = changes.get(position)
                text += change.heard.text if change else self._text[position]
                slot, position = (change.heard.slot, change.end) if change else (slot, position + 1)
            printed.append(_Piece(start, position, Heard(text, text, [], slot=slot)))
        return printed

    def _listed(self) -> Iterator[_Piece]:
        """Find the bias phrases and the new words that the model wrote otherwise than their user."""
        for first, last, written in (
            self._scorer.bias.find([part for part, _, _ in self._parts]) if self._scorer.bias else ()
        ):
            start, end = self._parts[first][1], self._parts[last - 1][2]
            # A list in lower case says nothing of capitals, and "Will" does not claim a "will" that is surely heard.
            unaided = all(step.log_prob > math.log(0.5) for step in self._steps_of(start, end))
            if written.lower() == self._text[start:end].lower() and (
                written.islower() or (written.istitle() and unaided)
            ):
                continue
            parts = parts_of(written) or [("", 0, len(written))]
            head, tail = written[: parts[0][1]], written[parts[-1][2] :]
            start -= len(head) * self._text.endswith(head, 0, start)
            end += len(tail) * self._text.startswith(tail, end)
            yield _Piece(start, end, Heard(written, written, []))

    def _steps_of(self, start: int, end: int) -> tuple[Step, ...]:
        """Return the steps that wrote these characters, but for the punctuation around them."""
        parts = parts_of(self._text[start:end]) or [("", 0, end - start)]
        return self._hypothesis.steps[self._steps[start + parts[0][1]] : self._steps[start + parts[-1][2] - 1] + 1]
