"""Spreads chunks of work over processes, and gives the results back in order."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np

from wfst_asr.batch.work import ChunkFunction, Task, Work, timed

# A forked worker starts in a millisecond with all that its parent has loaded. Only on Linux is that safe.
CAN_FORK = sys.platform == "linux"

CHUNK_SECONDS = 0.05  # of work: long enough to pay for its journey, short enough to share out evenly
CLUSTER_CHUNK_SECONDS = 0.5
MAX_CHUNK = 1000  # utterances
PATIENCE = 0.1  # seconds of work after which a job is no longer small


class Pool(Protocol):
    @property
    def size(self) -> int: ...

    def submit(self, function: ChunkFunction, chunk: bytes) -> Callable[[], tuple[Any, float]]:
        """Begin `timed(function, ...)` on a pickled chunk, and return the function that waits for it."""

    def close(self) -> None:
        """Stop at once, whatever is under way."""


class Workers:
    """This process at first, and a pool once the job has shown that it needs one."""

    def __init__(self, task: Task, work: Work, jobs: int, scheduler: str | None) -> None:
        self._task, self._work, self._jobs = task, work, jobs
        self._pool: Pool | None = None
        # With a model, one utterance may take minutes, so this process does not try one first.
        self._patience = 0.0 if work.model else PATIENCE
        self._chunk_seconds = CHUNK_SECONDS
        self._stack = ExitStack()
        # Once it has freed a block this large, glibc keeps twice as much for reuse. Otherwise it hands each utterance's
        # arrays back to the system, and faulting them in again is a third of the time of `features`.
        np.empty(16 << 20, np.uint8)
        if work.model:
            from threadpoolctl import threadpool_limits

            # As in the workers, since sums that are split among threads may round otherwise.
            self._stack.enter_context(threadpool_limits(1, "blas"))
        if scheduler:
            from wfst_asr.batch.cluster import Cluster

            self._pool, self._chunk_seconds = Cluster(task, scheduler), CLUSTER_CHUNK_SECONDS

    def close(self) -> None:
        with self._stack:
            if self._pool:
                self._pool.close()

    def map(
        self,
        function: ChunkFunction,
        items: Iterable[Any],
        label: Callable[[list[Any]], Any] = len,
        stalled: Callable[[], bool] | None = None,
    ) -> Iterator[tuple[Any, Any]]:
        """Yield, for each chunk of `items`, its `label` and what `function` makes of it. Few are held at once.

        While the input is `stalled`, all that has come is answered, as its sender may be waiting for that.
        """
        items, size = iter(items), 1
        ahead: list[Any] = []
        pending: deque[tuple[Any, int, Callable[[], tuple[Any, float]]]] = deque()
        while True:
            may_start = not self._pool and self._jobs > 1 and self._patience <= 0
            for _ in range(size + may_start * (self._jobs - 1) - len(ahead)):
                if (stalled and (ahead or pending) and stalled()) or (item := next(items, None)) is None:
                    break
                ahead.append(item)
            chunk, ahead = ahead[:size], ahead[size:]
            if may_start and ahead:
                from wfst_asr.batch.processes import Processes

                self._pool = Processes(self._task, self._work, self._jobs)
            if chunk and self._pool:
                pending.append((label(chunk), len(chunk), self._pool.submit(function, pickle.dumps(chunk))))
                if len(pending) < 4 * self._pool.size:
                    continue
            if pending:
                name, length, wait = pending.popleft()
                result, seconds = wait()
            elif chunk:
                name, length = label(chunk), len(chunk)
                result, seconds = timed(function, self._work, chunk)
                self._patience -= seconds
            else:
                return
            size = max(1, min(int(self._chunk_seconds * length / (seconds + 1e-9)), 4 * length, MAX_CHUNK))
            yield name, result
