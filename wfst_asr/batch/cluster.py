"""A pool that is a Dask cluster. Its workers see the same files, at the same paths, as the command does."""

import hashlib
import logging
import os
import pickle
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import lru_cache
from typing import Any

import xxhash

from wfst_asr.batch.work import ChunkFunction, Task, Work, gathering_warnings, timed
from wfst_asr.errors import FormatError, UnsupportedError, require

CONNECT_SECONDS = 10

_loading = threading.Lock()


class Cluster:
    def __init__(self, task: Task, address: str) -> None:
        self._dask, self._address = require("distributed", "--scheduler", "cluster"), address
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # what matters is raised as well
        try:
            self._client = self._dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UnsupportedError(
                f"{address}: no Dask scheduler answers ({error}); give the address that `dask scheduler` prints"
            ) from error
        self._size, self._n_submitted = 1, 0
        # As a result and not as scattered data, it goes to each worker once, and is made again if its holder dies.
        # The random part keeps a worker from reusing what it loaded for another run.
        self._task = self._client.submit(bytes, pickle.dumps((task, _checksums(task), os.urandom(8))), pure=False)

    @property
    def size(self) -> int:
        return self._size

    def submit(self, function: ChunkFunction, chunk: bytes) -> Callable[[], tuple[Any, float]]:
        if self._n_submitted % (4 * self._size) == 0:  # workers come and go
            self._size = max(1, sum(self._reaching(self._client.nthreads).values()))
        self._n_submitted += 1
        future = self._reaching(lambda: self._client.submit(_serve, self._task, function, chunk, pure=False))
        return lambda: self._reaching(future.result)

    def close(self) -> None:
        self._client.close()

    def _reaching(self, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except self._dask.KilledWorker as error:
            raise UnsupportedError(
                f"{self._address}: the same utterances killed several workers; give each worker more memory"
            ) from error
        except (CancelledError, OSError, self._dask.client.ClosedClientError) as error:
            raise UnsupportedError(
                f"{self._address}: the cluster was lost; start it, and run the command again"
            ) from error


def _serve(task: bytes, function: ChunkFunction, chunk: bytes) -> tuple[Any, float]:
    with _loading:
        work = _started(task)
    return timed(function, work, pickle.loads(chunk))


@lru_cache(maxsize=4)  # runs may share a cluster
def _started(packed: bytes) -> Work:
    task, checksums, _ = pickle.loads(packed)
    theirs = _checksums(task)
    if wrong := [path for path in checksums if theirs.get(path) != checksums[path]]:
        raise FormatError(f"{wrong[0]}: a worker lacks this, or has another version; put it where all of them see it")
    with gathering_warnings():  # the command has shown them
        return task.start()


def _checksums(task: Task) -> dict[str, str]:
    """Return a checksum of each file of the task, and nothing for each folder."""
    sums = {path: "" for path in task.files if os.path.isdir(path)}
    for path in filter(os.path.isfile, task.files):
        with open(path, "rb") as stream:
            sums[path] = hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()
    return sums
