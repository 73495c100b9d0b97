"""Tells the user how far a run has come, and what went wrong."""

import logging
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING

from wfst_asr.batch.work import Done
from wfst_asr.io.audio import Audio, Samples
from wfst_asr.io.text import one_line
from wfst_asr.io.utterance import Source

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 1.0  # a shorter run shows no progress
TERMINAL_SECONDS, LOG_SECONDS = 0.25, 10.0  # between reports
LISTING_SECONDS = 20e-6  # about what it takes to count one utterance

_MAIN_PROCESS = os.getpid()

log = logging.getLogger(__name__)


class Reporter:
    has_bar = False  # a terminal has room for one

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
            Reporter.has_bar = False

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
        self._bar, Reporter.has_bar = self._bar or _bar(), True
        _draw(self._bar, line, self.n_done, self._total)


def _draw(bar: "Progress", line: str, done: float, total: float | None) -> None:
    bar.update(bar.task_ids[0], description=line, completed=done, total=total)
    bar.start()
    bar.console.show_cursor()  # or a kill would leave it hidden
    bar.refresh()


def _bar() -> "Progress":
    """Return a bar with no thread of its own, since workers may yet be forked."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns, console = (BarColumn(20), TextColumn("{task.description}", markup=False)), Console(stderr=True)
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    return bar


@contextmanager
def watching(source: Source, name: str) -> Iterator[Source]:
    """Yield the same source. If it is audio, say now and then how much of it a slow model has taken."""
    if not isinstance(source, Audio) or source.live or not log.isEnabledFor(logging.INFO):
        yield source
        return
    bar: Progress | None = None

    def read() -> Iterator[Samples]:
        nonlocal bar
        has_bar = sys.stderr.isatty() and os.getpid() == _MAIN_PROCESS and not Reporter.has_bar
        began, n_samples = time.monotonic(), 0
        due = began + (2 * QUIET_SECONDS if has_bar else LOG_SECONDS)
        for block in source.read():
            if (now := time.monotonic()) >= due and (done := n_samples / source.rate):
                due, total = now + (TERMINAL_SECONDS if has_bar else LOG_SECONDS), source.claimed_seconds
                line = f"{name}: at {_clock(done)} of the recording"
                if total > done:
                    left = _clock((now - began) * (total / done - 1))
                    line = f"{name}: at {_clock(done)} of {_clock(total)}, {left} left"
                if has_bar:
                    _draw(bar := bar or _bar(), one_line(line), done, total if total > done else None)
                else:
                    log.info("%s", line)
            n_samples += len(block)
            yield block

    try:
        yield replace(source, read=read)
    finally:
        if bar:
            bar.stop()


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
