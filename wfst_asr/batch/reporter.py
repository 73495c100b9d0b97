"""Tells the user how far a run has come, and what went wrong."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from wfst_asr.batch.work import Done
from wfst_asr.io.audio import Audio, Samples

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0  # a shorter run shows no progress
TERMINAL_SECONDS, LOG_SECONDS = 0.25, 10.0  # between reports
LISTING_SECONDS = 20e-6  # about what it takes to count one utterance

log = logging.getLogger(__name__)


class Reporter:
    def __init__(self, count: Callable[[], int | None]) -> None:
        self.n_done = self.n_failed = 0
        self._count: Callable[[], int | None] | None = count
        self._total: int | None = None
        self._terminal = sys.stderr.isatty()
        self._bar: Progress | None = None
        self.start()

    def start(self) -> None:
        """Measure the rate from the next result on, which leaves out loading."""
        self._began = time.monotonic()
        self._first: tuple[float, int] | None = None

    def add(self, done: Done) -> None:
        self.n_done += done.n_utterances
        self.n_failed += len(done.errors)
        for message in done.warnings:
            log.warning("Warning: %s", message)
        for message in done.errors:
            log.error("Error: %s", message)
        now = time.monotonic()
        if not self._first:
            self._first, self._due = (now, self.n_done), now + QUIET_SECONDS
        elif now >= self._due and log.isEnabledFor(logging.INFO):
            self._show((self.n_done - self._first[1]) / (now - self._first[0]))
            self._due = now + (TERMINAL_SECONDS if self._terminal else LOG_SECONDS)

    def clear(self) -> None:
        if self._bar:
            self._bar.stop()

    def summarise(self) -> None:
        seconds = time.monotonic() - self._began
        if self.n_done < 2:
            return
        if self.n_failed:
            log.warning("%s of %s utterances failed", f"{self.n_failed:,}", f"{self.n_done:,}")
        elif seconds >= QUIET_SECONDS:
            log.info("Finished %s utterances in %s", f"{self.n_done:,}", _clock(seconds))

    def _show(self, rate: float) -> None:
        if self._count and rate * LISTING_SECONDS < 0.02:  # else counting would be a large part of the job
            self._total, self._count = self._count(), None
        if self.n_done == self._total:
            return
        line = f"{self.n_done:,} utterances, {rate:,.1f} a second"
        if self._total:
            left = _clock(max(0, self._total - self.n_done) / rate)
            line = f"{self.n_done:,} of {self._total:,} utterances, {rate:,.1f} a second, {left} left"
        if not self._terminal:
            return log.info(line)
        self._bar = self._bar or _bar()
        self._bar.update(self._bar.task_ids[0], description=line, completed=self.n_done, total=self._total)
        self._bar.start()
        self._bar.console.show_cursor()  # or a kill would leave it hidden
        self._bar.refresh()


def _bar() -> "Progress":
    """Return a bar with no thread of its own, since workers may yet be forked."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    columns, console = (BarColumn(20), "{task.description}"), Console(stderr=True)
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    return bar


def watched(audio: Audio, name: str) -> Audio:
    """Return the same audio, which says now and then how much of it a slow model has taken."""

    def read() -> Iterator[Samples]:
        n_samples, due = 0, time.monotonic() + LOG_SECONDS
        for block in audio.read():
            if time.monotonic() >= due:
                log.info(f"{name}: at {_clock(n_samples / audio.rate)} of the recording")
                due = time.monotonic() + LOG_SECONDS
            n_samples += len(block)
            yield block

    return replace(audio, read=read)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
