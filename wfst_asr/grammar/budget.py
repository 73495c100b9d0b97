"""Runs a step that may never end, such as determinization, in a child process with a budget.

OpenFst cannot be interrupted, aborts when memory runs out and writes its complaints straight to standard error.
In a child, none of that reaches the caller, and Ctrl-C works.
"""

import gc
import logging
import os
import signal
import traceback
import warnings
from collections.abc import Callable
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar

from wfst_asr.errors import WfstAsrError

T = TypeVar("T")


class OverBudget(WfstAsrError):
    """The step ran out of time or memory, or crashed."""


def within_budget(work: Callable[[], T], *, seconds: float, megabytes: float | None = None) -> T:
    """Return `work()`, passing on its errors, warnings and progress; the result must pickle, as an FST does.

    It may use `seconds` of processor time and `megabytes` of new memory, by default two thirds of the machine's.
    Where processes cannot fork (Windows), it runs here with no budget.
    """
    if not hasattr(os, "fork"):
        return work()
    megabytes = megabytes or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1.5e6
    inbox, outbox = Pipe(duplex=False)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the child needs no other thread
        child = os.fork()
    if child == 0:
        try:
            gc.disable()  # it would only go over the parent's objects, again and again
            inbox.close()
            _limit(seconds, megabytes)
            _serve(work, outbox)
        finally:
            os._exit(0)
    outbox.close()
    try:
        kind, content = _await_outcome(inbox)
    finally:
        inbox.close()
        os.kill(child, signal.SIGKILL)
        _, status = os.waitpid(child, 0)
    if kind == "result":
        return content
    if kind == "error" and not isinstance(content, MemoryError):
        raise content
    if os.waitstatus_to_exitcode(status) == -signal.SIGPROF:
        raise OverBudget(f"it did not end within {seconds:,.0f} s")
    raise OverBudget(f"it needed more than {megabytes:,.0f} MB of memory, or OpenFst crashed")


def _await_outcome(inbox: Connection) -> tuple[str, Any]:
    while True:
        try:
            kind, content = inbox.recv()
        except (EOFError, OSError):
            return "death", None
        if kind == "warning":
            warnings.warn(content, stacklevel=3)
        elif kind == "progress":
            logging.getLogger(content.name).handle(content)
        else:
            return kind, content


def _limit(seconds: float, megabytes: float) -> None:
    import faulthandler
    import resource

    faulthandler.disable()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    if (usage := Path("/proc/self/statm")).exists():
        wanted = int(usage.read_text().split()[0]) * resource.getpagesize() + int(megabytes * 1e6)
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or wanted < soft:
            resource.setrlimit(resource.RLIMIT_AS, (wanted, hard))


def _serve(work: Callable[[], Any], outbox: Connection) -> None:
    log = logging.getLogger("wfst_asr")
    progress: Any = SimpleNamespace(put_nowait=lambda record: outbox.send(("progress", record)))
    log.handlers, log.propagate = [QueueHandler(progress)], False
    try:
        with warnings.catch_warnings(action="always"):
            warnings.showwarning = lambda message, *_, **__: outbox.send(("warning", message))
            outbox.send(("result", work()))
    except Exception as error:
        if not isinstance(error, WfstAsrError | OSError | MemoryError):
            error.add_note(traceback.format_exc())
        error.__cause__ = error.__context__ = None  # once Dask is imported tracebacks are pickled too, and may be deep
        outbox.send(("error", error.with_traceback(None)))
