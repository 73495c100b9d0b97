"""What is done to each utterance, in whichever process gets it."""

import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from wfst_asr.errors import InputWarning, UnsupportedError, WfstAsrError
from wfst_asr.io.utterance import Utterance

if TYPE_CHECKING:
    from wfst_asr.acoustic.base import AcousticModel
    from wfst_asr.acoustic.pipeline import Speaker

Item = tuple[Utterance, "Speaker | None"]


class Work(Protocol):
    """A loaded graph and model, which threads may share."""

    @property
    def model(self) -> "AcousticModel | None": ...

    def __call__(self, utterance: Utterance, speaker: "Speaker | None") -> Sequence[str]:
        """Return a text for each output."""


class Task(Protocol):
    """All that decides the output, in a form that can be sent to another process."""

    @property
    def files(self) -> Sequence[str]:
        """The absolute paths of the files and folders that `start` reads."""

    def start(self) -> Work: ...


class Done(NamedTuple):
    """What came of some consecutive utterances."""

    texts: list[str]  # one for each output; none if every utterance failed
    n_utterances: int
    errors: list[str]  # one for each that failed
    warnings: list[str]


Step = Callable[[Work, list[Any]], Any]

_thread = threading.local()


def is_neural(work: Work) -> bool:
    """Whether it runs a network, which takes all cores or the GPU by itself. A work may say so with `is_neural`."""
    return getattr(work, "is_neural", False) or bool(work.model and work.model.needs_audio)


def work_through(work: Work, items: list[Item]) -> Done:
    rows, errors = [], []
    with gathering_warnings() as warned:
        for utterance, speaker in items:
            try:
                rows.append(work(utterance, speaker))
            except WfstAsrError as error:
                if isinstance(error, UnsupportedError) and is_neural(work):
                    raise  # the network is loaded at its first use, and would fail for every utterance
                errors.append(utterance.explain(error))
            except MemoryError:
                errors.append(f"{utterance.place}: there is not enough memory for it; split it, or narrow the beam")
    return Done(["".join(texts) for texts in zip(*rows, strict=True)], len(items), errors, warned)


def measure_speakers(work: Work, groups: list[list[Utterance]]) -> list["Speaker | None"]:
    from wfst_asr.acoustic.speakers import readable

    assert work.model
    with gathering_warnings():  # each is given again when its utterance is decoded
        return [work.model.speaker(readable(group)) for group in groups]


def timed(step: Step, work: Work, items: list[Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return step(work, items), time.perf_counter() - began


@contextmanager
def gathering_warnings() -> Iterator[list[str]]:
    """Collect this thread's warnings about input. `warnings.catch_warnings` would take those of other threads too."""
    if not isinstance(warnings.showwarning, _Gatherer):
        warnings.showwarning = _Gatherer(warnings.showwarning)
        warnings.simplefilter("always", InputWarning)
    warned: list[str] = []
    _thread.warned = warned
    try:
        yield warned
    finally:
        _thread.warned = None


@dataclass
class _Gatherer:
    show: Callable[..., None]

    def __call__(self, *details: Any, **more: Any) -> None:
        message, category = details[:2]
        if category is InputWarning and getattr(_thread, "warned", None) is not None:
            _thread.warned.append(str(message))
        else:
            self.show(*details, **more)
