"""What decoding gives back."""

import math
from collections.abc import Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple, Protocol

from wfst_asr.errors import FormatError, UnsupportedError

Seconds = float


class Phone(NamedTuple):
    """A phone of an HMM model, or a token of a CTC model."""

    text: str
    start: Seconds | None
    end: Seconds | None
    start_frame: int
    end_frame: int


class Word(NamedTuple):
    """Times are None where the frame shift is not known. A word ends just before `end_frame`."""

    text: str
    start: Seconds | None
    end: Seconds | None
    start_frame: int
    end_frame: int
    confidence: float | None = None
    unknown: bool = False  # spelled out, because the graph lacks it
    slot: str | None = None
    final: bool = True  # in a partial result, whether later speech can no longer change it
    phones: Sequence[Phone] = ()


def times_of(start: int, end: int, frame_shift: Seconds | None) -> tuple[Seconds | None, Seconds | None, int, int]:
    """Return the four times of a `Word`. Seconds come from whole frames, so no error builds up in a stream."""
    if not frame_shift:
        return None, None, start, end
    microseconds = frame_shift * 1e6
    return (start * microseconds + 0.5) // 1 / 1e6, (end * microseconds + 0.5) // 1 / 1e6, start, end


class Details(Protocol):
    """The parts of a result that are worked out only when they are asked for."""

    def words(self) -> Sequence[Word]: ...

    def confidence(self, result: "Result") -> float | None: ...

    def nbest(self, count: int) -> list["Result"]:
        """Return the sentences in order. The result puts itself in the place of the first."""

    def lattice(self) -> Any: ...


class Result:
    """One utterance's best sentence."""

    text: str  # as it is written; empty if it was not matched
    cost: float  # in nats: acoustic + lm_weight × graph − bonuses
    frames: int
    complete: bool  # false if no whole sentence survived, so that this is the best beginning of one
    matched: bool = True  # false if the speech is not in the grammar

    # Only a grammar, or for `slots` an n-gram with classes, sets these.
    rule: str | None = None
    mismatch: float | None = None  # what `reject_threshold` is compared with
    spoken: str
    nearest: str  # the text, even if it was not matched
    tags: dict[str, Any]
    slots: dict[str, Any]  # the entry that filled each slot; a list if it was filled twice
    matches: Sequence[Any] = ()  # the phrases that were spotted

    def __init__(self, text: str, cost: float, frames: int, complete: bool, details: Details, **others: Any) -> None:
        self.text = self.spoken = self.nearest = text
        self.cost, self.frames, self.complete, self.details = cost, frames, complete, details
        self.tags, self.slots = {}, {}
        if others:
            vars(self).update(others)

    @property
    def written(self) -> str:
        return self.text

    @cached_property
    def words(self) -> Sequence[Word]:
        """The words as they were spoken."""
        return self.details.words() if self.matched else ()

    @cached_property
    def confidence(self) -> float | None:
        """From 0 to 1; None if the search kept no alternatives to judge by."""
        return self.details.confidence(self)

    def nbest(self, count: int) -> list["Result"]:
        """Return up to `count` different sentences, this one first."""
        if not isinstance(count, Integral) or count < 1:
            raise FormatError(f"an N-best list cannot have {count!r} sentences; ask for 1 or more")
        return [self, *self.details.nbest(count)[1:]] if count > 1 else [self]

    @cached_property
    def lattice(self) -> Any:
        """A `wfst_asr.lattice.Lattice`."""
        if (lattice := self.details.lattice()) is None:
            raise UnsupportedError("a partial result has no lattice; use the one that finish() returns")
        return lattice

    def to_dict(self, phones: bool = False, nbest: int = 0) -> dict[str, Any]:
        """Return the fields, fit for JSON."""
        words: list[dict[str, Any]] = [
            {
                "text": text,
                "start": start,
                "end": end,
                "start_frame": start_frame,
                "end_frame": end_frame,
                "confidence": confidence,
                "unknown": unknown,
                "slot": slot,
                "final": final,
            }
            for text, start, end, start_frame, end_frame, confidence, unknown, slot, final, _ in self.words
        ]
        if phones:
            for entry, word in zip(words, self.words, strict=True):
                entry["phones"] = [phone._asdict() for phone in word.phones]
        fields = {name: getattr(self, name) for name in _FIELDS}
        fields["words"] = words
        for name in ("cost", "mismatch"):
            if not math.isfinite(fields[name] or 0):
                fields[name] = None
        if self.matches:
            fields["matches"] = [match._asdict() for match in self.matches]
        if nbest:
            fields["nbest"] = [result.to_dict(phones) for result in self.nbest(nbest)]
        return fields

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Result({self.text!r})" if self.matched else f"Result(matched=False, nearest={self.nearest!r})"


_FIELDS = ["text", "matched", "complete", "confidence", "cost", "frames"]
_FIELDS += ["spoken", "written", "nearest", "rule", "mismatch", "tags", "slots"]
