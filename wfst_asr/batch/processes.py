"""A pool of processes on this machine.

The standard library's pool and loky's hang for good if a worker is killed while it answers, as one that is short of
memory may be. Pebble's polls, which adds 0.13 s to each run and to each Ctrl-C. Here each worker has a pipe of its own,
and a thread that waits on it.
"""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from wfst_asr.batch import reporter
from wfst_asr.batch.work import ChunkFunction, Task, Work, gathering_warnings, is_neural, timed
from wfst_asr.batch.workers import CAN_FORK
from wfst_asr.errors import UnsupportedError, WfstAsrError
from wfst_asr.graph import file

START_METHOD = "fork" if CAN_FORK else "spawn"


class Processes:
    def __init__(self, task: Task, work: Work, size: int) -> None:
        # Nor can a child use the threads or the GPU of a neural network that its parent has loaded.
        method = "spawn" if "torch" in sys.modules and is_neural(work) else START_METHOD
        context: Any = multiprocessing.get_context(method)
        self.size = size
        self._processes = []
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        self._folder = None if method == "fork" else TemporaryDirectory(ignore_cleanup_errors=True)
        graphs = file.snapshot(Path(self._folder.name)) if self._folder else {}  # so that they all map one copy
        for _ in range(size):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, task, work if method == "fork" else None, graphs))
            process.daemon = True
            process.start()
            theirs.close()
            self._processes.append(process)
            self._idle.put(ours)
        self._threads = ThreadPoolExecutor(size)

    def submit(self, function: ChunkFunction, chunk: bytes) -> Callable[[], tuple[Any, float]]:
        future = self._threads.submit(self._ask, function, chunk)

        def wait() -> tuple[Any, float]:
            while True:
                try:
                    return future.result(0.2)  # on Windows, a wait with no end is deaf to Ctrl-C
                except TimeoutError:
                    if future.done():
                        return future.result()

        return wait

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes:
            process.join()
        if self._folder:
            self._folder.cleanup()

    def _ask(self, function: ChunkFunction, chunk: bytes) -> tuple[Any, float]:
        pipe = self._idle.get()
        try:
            pipe.send((function, chunk))
            answer = pipe.recv()
        except (EOFError, OSError) as error:
            raise UnsupportedError(
                "a worker process was killed, perhaps for lack of memory; run the command again with fewer --jobs"
            ) from error
        finally:
            self._idle.put(pipe)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _serve(pipe: Connection, task: Task, work: Work | None, graphs: dict[str, Path]) -> None:
    file.use_snapshot(graphs)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    threading.Thread(target=_end_with_parent, daemon=True).start()
    reporter.log.setLevel(reporter.log.getEffectiveLevel())  # only a worker knows how far it is in a long recording
    logging.getLogger("wfst_asr").setLevel(logging.WARNING)
    threadpool_limits(1)
    os.environ["OMP_NUM_THREADS"] = "1"  # for libraries that are yet to load
    try:
        while True:
            function, chunk = pipe.recv()
            answer: Any
            try:
                if work is None:
                    with gathering_warnings():  # the parent has shown them
                        work = task.start()
                answer = timed(function, work, pickle.loads(chunk))
            except WfstAsrError as error:
                answer = error
            except Exception:
                answer = RuntimeError(f"in a worker process:\n{traceback.format_exc()}")
            pipe.send(answer)
    except (EOFError, OSError):
        return


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
