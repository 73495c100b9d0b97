"""The corpus on disk, in pieces of a few minutes. A thread holds one piece at a time, so memory stays flat."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.pipeline import FeaturePipeline, Speaker
from wfst_asr.acoustic.sparse_scorer import Frames
from wfst_asr.train.graphs import Triphones

SHARD_FRAMES = 32_000

T = TypeVar("T")
R = TypeVar("R")


def in_parallel(work: Callable[[T], R], items: Iterable[T], jobs: int) -> Iterator[R]:
    """Yield the results in order, so that sums do not depend on `jobs`, and never run far ahead of the caller."""
    if jobs == 1:
        yield from map(work, items)
        return
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(jobs) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@dataclass(eq=False)
class TrainingShard:
    """Utterance i is the frames from `frames[i]` up to `frames[i + 1]` of each array that is stored by frame."""

    prefix: Path
    ids: list[str]
    speakers: list[Speaker]
    frames: NDArray[np.int64]
    left_out: dict[str, str] = field(default_factory=dict)  # for good, and why
    unaligned: list[str] = field(default_factory=list)  # in the latest alignment

    def load(self, name: str) -> NDArray[Any]:
        return np.load(f"{self.prefix}-{name}.npy")

    def save(self, name: str, array: NDArray[Any]) -> None:
        np.save(f"{self.prefix}-{name}.npy", array)

    def load_graph(self) -> Triphones:
        return Triphones(*map(self.load, Triphones._fields))

    def save_graph(self, graph: Triphones) -> None:
        for name, array in graph._asdict().items():
            self.save(name, array)

    def features(self, pipeline: FeaturePipeline) -> Frames:
        utterances = np.split(self.load("raw"), self.frames[1:-1])
        return np.concatenate(list(map(pipeline.apply, utterances, self.speakers)))

    @property
    def turns(self) -> list[slice]:
        """The frames of each speaker."""
        changes = [i for i, speaker in enumerate(self.speakers) if not i or speaker is not self.speakers[i - 1]]
        edges = self.frames[[*changes, -1]].tolist()
        return list(map(slice, edges, edges[1:]))


@dataclass(frozen=True)
class TrainingSet:
    shards: Sequence[TrainingShard]
    jobs: int

    @property
    def n_frames(self) -> int:
        return sum(int(shard.frames[-1]) for shard in self.shards)

    def sample(self, n_shards: int) -> "TrainingSet":
        """Return at most so many shards, evenly spread."""
        chosen = np.unique(np.linspace(0, len(self.shards) - 1, n_shards).round().astype(int))
        return TrainingSet([self.shards[i] for i in chosen], self.jobs)

    def map(self, work: Callable[[TrainingShard], R]) -> Iterator[R]:
        return in_parallel(work, self.shards, self.jobs)

    def each(self, work: Callable[[TrainingShard], object]) -> None:
        deque(self.map(work), 0)

    def sum(self, work: Callable[[TrainingShard], Sequence[Any]]) -> list[Any]:
        """Add up, in double precision, each of the numbers or arrays that `work` returns."""
        totals: list[Any] = []
        for parts in self.map(work):
            totals = totals or [np.zeros(np.shape(part)) for part in parts]
            for total, part in zip(totals, parts, strict=True):
                total += part
        return totals

    def leave_out(self, reasons: dict[str, str]) -> None:
        for shard in self.shards:
            shard.left_out |= {id: reasons[id] for id in shard.ids if id in reasons}

    def left_out(self) -> dict[str, str]:
        return {id: why for shard in self.shards for id, why in shard.left_out.items()}

    def unaligned(self) -> list[str]:
        return [id for shard in self.shards for id in shard.unaligned]

    def set_features(self, pipeline: FeaturePipeline) -> None:
        self.each(lambda shard: shard.save("features", shard.features(pipeline)))
