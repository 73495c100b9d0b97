"""Decodes input as it arrives, and writes each utterance as soon as a pause ends it."""

import logging
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

from wfst_asr.batch import Inputs
from wfst_asr.cli.tasks.decode import Decoding
from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio
from wfst_asr.io.files import appending
from wfst_asr.io.outputs import Output, Write
from wfst_asr.io.results import json_line, recording_of
from wfst_asr.io.subtitles import HEADERS, format_cue, lingering
from wfst_asr.io.text import one_line
from wfst_asr.io.utterance import Utterance
from wfst_asr.result import Result, Seconds

if TYPE_CHECKING:
    from rich.live import Live

STEP: Seconds = 0.2  # of input, at most, between partial results

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def run_live(
    work: Decoding, inputs: Inputs, output: str, others: Sequence[Output], endpoint: Seconds, partial: bool
) -> None:
    """Append each utterance to `output`. Ctrl-C is how a live recording ends, so the words under way are kept."""
    rate = inputs.sample_rate or (work.model.sample_rate if work.model else None)
    utterances = replace(inputs, sample_rate=rate).read()
    recording = next(utterances)
    if second := next(utterances, None):
        raise FormatError(f"{second.place}: --stream takes one recording, and this is a second; give - or one file")
    if recording.is_unreadable:
        recording.load()  # which says why
    work.decoder.warm()
    with ExitStack() as stack:
        append = stack.enter_context(appending(output))
        listener = _Listener(work, recording, append, [stack.enter_context(other.open()) for other in others])
        stack.callback(listener.show, "")
        try:
            interrupted = listener.listen(endpoint, partial)
        except FormatError as error:
            if listener.n_ended:
                stack.close()  # as if all went well, so that the other outputs keep those utterances too
            raise FormatError(recording.explain(error)) from error
    if interrupted:
        raise KeyboardInterrupt


class _Listener:
    def __init__(
        self, work: Decoding, recording: Utterance, append: Callable[[bytes], None], others: list[Write]
    ) -> None:
        self._work, self._format, self._append, self._others = work, work.task.format, append, others
        self._recording = recording._replace(segment=recording_of(recording))
        self.n_ended, self._cue_numbers, self._header = 0, count(1), HEADERS.get(self._format, "")
        self._partial: list[tuple[str, bool]] = []
        self._endpoint = self._shown = 0.0  # the pause, and when the last cue goes
        self._line: Live | None = None
        self._busy = self._interrupted = False

    def listen(self, endpoint: Seconds, partial: bool) -> bool:
        """Return whether Ctrl-C ended the input."""
        if self._work.model:
            logging.getLogger(__name__).info("ready")
        self._endpoint = endpoint
        work, source = self._work, self._work.load(self._recording)
        rate = source.rate if isinstance(source, Audio) else None
        stream = work.decoder.stream(bias=work.decoder.request(self._recording), endpoint=endpoint, sample_rate=rate)
        step = max(1, round(STEP * (rate or 1 / (work.decoder.frame_shift or STEP))))
        blocks = source.blocks() if isinstance(source, Audio) else [source]
        usual = {
            number: signal.signal(number, self._interrupt)
            for number in _ENDING_SIGNALS
            if signal.getsignal(number) != signal.SIG_IGN
        }
        try:
            for chunk in (block[start : start + step] for block in blocks for start in range(0, len(block), step)):
                self._busy = True
                for result in stream.accept(chunk):
                    self._end(result)
                if partial:
                    self._update(stream.partial())
                self._busy = False
                if self._interrupted:
                    break
        except KeyboardInterrupt:
            if self._busy:
                return True
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
        if (last := stream.finish()).nearest:
            self._end(last)
        self._write("")  # a recording with no words leaves a file with none
        return self._interrupted

    def _interrupt(self, *_: object) -> None:
        """Let the chunk that is being searched finish, unless this is the second Ctrl-C."""
        again, self._interrupted = self._interrupted, True
        if again or not self._busy:
            raise KeyboardInterrupt

    def _utterance(self) -> Utterance:
        return self._recording._replace(id=f"{self._recording.id}-{self.n_ended + 1:05}")

    def _end(self, result: Result) -> None:
        self.show("")
        result = self._work.checked(self._utterance(), result)
        text, *others = self._work.values(self._utterance(), result)
        if self._format in HEADERS:
            # The next utterance is not known yet; the endpoint's silence is the room that there is.
            heard = [cue._replace(start=max(cue.start, self._shown)) for cue in text[1]]
            cues = list(lingering(heard, max((cue.end for cue in heard), default=0) + self._endpoint))
            self._shown = cues[-1].end if cues else self._shown
            text = "".join(format_cue(self._format, next(self._cue_numbers), cue) for cue in cues)
        self._write(text)
        for write, value in zip(self._others, others, strict=True):
            write([value])
        self.n_ended, self._partial = self.n_ended + 1, []

    def _update(self, result: Result) -> None:
        if (words := [(word.text, word.final) for word in result.words]) == self._partial:
            return
        self._partial = words
        if self._format == "jsonl":
            fields = result.to_dict(self._work.task.phones)
            self._write(json_line(self._utterance(), {"partial": True, "text": result.text, "words": fields["words"]}))
        else:
            self.show(result.text)

    def _write(self, text: str) -> None:
        self._append((self._header + text).encode("utf-8", "replace"))
        self._header = ""

    def show(self, text: str) -> None:
        """Put the words so far on the terminal, in place of those before."""
        if self._line and not text:
            with suppress(OSError):  # after SIGHUP the terminal is gone, and the last words must still be written
                self._line.stop()
            self._line = None
        elif text:
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, markup=False, highlight=False, emoji=False)
            self._line = self._line or Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
            self._line.start()
            console.show_cursor()  # or a kill would leave it hidden
            self._line.update(one_line(text), refresh=True)
