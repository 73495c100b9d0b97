"""Tells the user how far a run has come, and what went wrong."""

import logging
import sys
import time
from collections.abc import Callable
from datetime import timedelta

from wfst_asr.batch.work import Done

QUIET_SECONDS = 1.0  # a shorter run shows no progress
TERMINAL_SECONDS, LOG_SECONDS = 0.25, 10.0  # between reports
LISTING_SECONDS = 20e-6  # about what it takes to count one utterance

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, count: Callable[[], int | None]) -> None:
        self.n_done = self.n_failed = 0
        self._count: Callable[[], int | None] | None = count
        self._total: int | None = None
        self._terminal, self._shown = sys.stderr.isatty(), ""
        self.start()

    def start(self) -> None:
        """Measure the rate from here on."""
        self._began, self._n_before = time.monotonic(), self.n_done
        self._due = self._began + QUIET_SECONDS

    def add(self, done: Done) -> None:
        self.n_done += done.n_utterances
        self.n_failed += len(done.errors)
        if done.errors or done.warnings:
            self.clear()
        for message in done.warnings:
            log.warning("Warning: %s", message)
        for message in done.errors:
            log.error("Error: %s", message)
        if (now := time.monotonic()) >= self._due and log.isEnabledFor(logging.INFO):
            self._show((self.n_done - self._n_before) / (now - self._began))
            self._due = now + (TERMINAL_SECONDS if self._terminal else LOG_SECONDS)

    def clear(self) -> None:
        if self._shown:
            print("\r" + " " * len(self._shown), end="\r", file=sys.stderr, flush=True)
            self._shown = ""

    def summarise(self) -> None:
        seconds = time.monotonic() - self._began
        if self.n_failed:
            log.warning("%s of %s utterances failed", f"{self.n_failed:,}", f"{self.n_done:,}")
        elif seconds >= QUIET_SECONDS:
            log.info("Finished %s utterances in %s", f"{self.n_done:,}", _clock(seconds))

    def _show(self, rate: float) -> None:
        if self._count and rate * LISTING_SECONDS < 0.02:  # else counting would be a large part of the job
            self._total, self._count = self._count(), None
        line = f"{self.n_done:,} utterances, {rate:,.1f} a second"
        if self._total:
            left = _clock(max(0, self._total - self.n_done) / rate)
            line = f"{self.n_done:,} of {self._total:,} utterances, {rate:,.1f} a second, {left} left"
        if self._terminal:
            print("\r" + line.ljust(len(self._shown)), end="", file=sys.stderr, flush=True)
            self._shown = line
        else:
            log.info(line)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
