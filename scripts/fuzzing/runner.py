"""Runs a target's inputs in a child process, under caps, and starts another whenever one dies."""

import os
import resource
import signal
import traceback
import warnings
from collections.abc import Callable
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from typing import NamedTuple

from wfst_asr import InputWarning, WfstAsrError

SECONDS = 10  # of processor time for one input
MEGABYTES = 1000


class Target(NamedTuple):
    name: str
    sound: Callable[[], object]  # reads the undamaged sample
    damaged: Callable[[Random], object]  # spoils the sample and reads it


class Misread(Exception):
    """Damage that the format lets a reader see went unreported."""


def attempt(target: Target, seed: int) -> bool:
    """Tell whether an input is refused as the command line would refuse it. All else that is raised is a finding."""
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        warnings.simplefilter("error", RuntimeWarning)  # NumPy's complaints mean nothing to a user
        try:
            target.damaged(Random(seed))
        except (WfstAsrError, OSError):
            return True
    return False


def fuzz(target: Target, seeds: range) -> tuple[int, list[tuple[int, str]]]:
    """Return how many inputs were refused, and for each place that failed, the first seed and what happened."""
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        target.sound()
    context, findings = get_context("fork"), {}
    progress = context.RawArray("q", [seeds.start, 0])  # the seed in hand, and the refusals
    while progress[0] < seeds.stop:
        inbox, outbox = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(target, seeds.stop, progress, outbox))
        child.start()
        outbox.close()
        try:
            while True:
                place, *finding = inbox.recv()
                findings.setdefault(place, tuple(finding))
        except EOFError:
            child.join()
        if progress[0] < seeds.stop:
            slow = child.exitcode == -signal.SIGPROF
            findings[progress[0]] = progress[0], f"over {SECONDS} s" if slow else f"died with status {child.exitcode}"
            progress[0] += 1
    return progress[1], list(findings.values())


def _work(target: Target, stop: int, progress: list[int], outbox: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # OpenFst and the audio codecs complain there
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + MEGABYTES * 10**6, resource.getrlimit(resource.RLIMIT_AS)[1]))
    while (seed := progress[0]) < stop:
        signal.setitimer(signal.ITIMER_PROF, SECONDS)
        try:
            progress[1] += attempt(target, seed)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = next((frame for frame in reversed(frames) if "/wfst_asr/" in frame.filename), frames[-1])
            place = f"{type(error).__name__} at {ours.filename.rpartition('/wfst_asr/')[2]}:{ours.lineno}"
            outbox.send((place, seed, f"{place}: {str(error)!a:.120}"))
        progress[0] += 1
