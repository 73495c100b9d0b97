"""What decoding gives back."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Protocol

Seconds = float


@dataclass(frozen=True, slots=True)
class Phone:
    """A phone of an HMM model, or a token of a CTC model."""

    text: str
    start: Seconds | None
    end: Seconds | None
    start_frame: int
    end_frame: int


@dataclass(frozen=True, slots=True)
class Word:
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
    phones: tuple[Phone, ...] = ()


class Details(Protocol):
    """The parts of a result that are worked out only when they are asked for."""

    def words(self) -> tuple[Word, ...]: ...

    def confidence(self, result: "Result") -> float | None: ...

    def nbest(self, count: int) -> list["Result"]: ...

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

    def __init__(self, text: str, cost: float, frames: int, complete: bool, details: Details, **others: Any) -> None:
        self.text = self.spoken = self.nearest = text
        self.cost, self.frames, self.complete, self._details = cost, frames, complete, details
        self.tags, self.slots = {}, {}
        if others:
            vars(self).update(others)

    @property
    def written(self) -> str:
        return self.text

    @cached_property
    def words(self) -> tuple[Word, ...]:
        """The words as they were spoken."""
        return self._details.words() if self.matched else ()

    @cached_property
    def confidence(self) -> float | None:
        """From 0 to 1; None if the search kept no alternatives to judge by."""
        return self._details.confidence(self)

    def nbest(self, count: int) -> list["Result"]:
        """Return up to `count` different sentences, this one first."""
        return self._details.nbest(count)

    @cached_property
    def lattice(self) -> Any:
        return self._details.lattice()

    def to_dict(self, phones: bool = False) -> dict[str, Any]:
        """Return the fields, fit for JSON."""
        names = ["text", "matched", "complete", "confidence", "cost", "frames"]
        names += ["spoken", "written", "nearest", "rule", "mismatch", "tags", "slots"]
        words = [{k: v for k, v in asdict(word).items() if phones or k != "phones"} for word in self.words]
        return {name: getattr(self, name) for name in names} | {"words": words}

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Result({self.text!r})" if self.matched else f"Result(matched=False, nearest={self.nearest!r})"
