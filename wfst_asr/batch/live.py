"""Decodes input as it arrives, and writes each utterance as soon as a pause ends it."""

import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count

from wfst_asr.batch.corpus import Corpus
from wfst_asr.batch.decoding import Decoding, cues_of
from wfst_asr.batch.outputs import Output, Write
from wfst_asr.batch.runner import check_paths
from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio
from wfst_asr.io.results import json_line, recording_of
from wfst_asr.io.subtitles import HEADERS, format_cue, lingering
from wfst_asr.io.utterance import Utterance
from wfst_asr.result import Result, Seconds

STEP: Seconds = 0.2  # of input, at most, between partial results


def run_live(work: Decoding, corpus: Corpus, outputs: Sequence[Output], endpoint: Seconds) -> None:
    """Ctrl-C is how a live recording ends, so the outputs are kept, with the words that were under way."""
    check_paths(outputs, work.task, corpus)
    utterances = replace(corpus, sample_rate=corpus.sample_rate or (work.model and work.model.sample_rate)).read()
    recording = next(utterances)
    if second := next(utterances, None):
        raise FormatError(f"{second.place}: --stream takes one recording, and this is a second; give - or one file")
    with ExitStack() as stack:
        writers = [stack.enter_context(output.open()) for output in outputs]
        try:
            interrupted = _Listener(work, recording, writers).listen(endpoint)
        except FormatError as error:
            raise FormatError(recording.explain(error)) from error
    if interrupted:
        raise KeyboardInterrupt


class _Listener:
    def __init__(self, work: Decoding, recording: Utterance, writers: list[Write]) -> None:
        self._work, self._format, self._writers = work, work.task.format, writers
        self._recording = recording._replace(segment=recording_of(recording))
        self._n_ended, self._cue_numbers = 0, count(1)
        self._partial: list[tuple[str, bool]] = []
        self._shown = ""
        self._busy = self._interrupted = False

    def listen(self, endpoint: Seconds) -> bool:
        """Return whether Ctrl-C ended the input."""
        work, source = self._work, self._work.load(self._recording)
        rate = source.rate if isinstance(source, Audio) else None
        stream = work.decoder.stream(bias=work.bias(self._recording), endpoint=endpoint, sample_rate=rate)
        step = max(1, round(STEP * (rate or 1 / (work.decoder.frame_shift or STEP))))
        blocks = source.blocks() if isinstance(source, Audio) else [source]
        self._writers[0](HEADERS.get(self._format, ""))
        usual = {number: signal.signal(number, self._interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            for chunk in (block[start : start + step] for block in blocks for start in range(0, len(block), step)):
                self._busy = True
                for result in stream.accept(chunk):
                    self._end(result)
                if self._format == "jsonl" or sys.stderr.isatty():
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
        if (last := stream.finish()).nearest or last.text:
            self._end(last)
        self._show("")
        return self._interrupted

    def _interrupt(self, *_: object) -> None:
        """Let the chunk that is being searched finish, unless this is the second Ctrl-C."""
        again, self._interrupted = self._interrupted, True
        if again or not self._busy:
            raise KeyboardInterrupt

    def _utterance(self) -> Utterance:
        return self._recording._replace(id=f"{self._recording.id}-{self._n_ended + 1:05}")

    def _end(self, result: Result) -> None:
        self._show("")
        result = self._work.checked(self._utterance(), result)
        texts = list(self._work.texts(self._utterance(), result))
        if self._format in HEADERS:
            # The next utterance is not known yet; the endpoint's silence is the room that there is.
            cues = list(lingering(heard := cues_of(result, recording_of(self._recording)[1])))
            cues[-1:] = [cue._replace(end=heard[-1].end) for cue in cues[-1:]]
            texts[0] = "".join(format_cue(self._format, next(self._cue_numbers), cue) for cue in cues)
        for write, text in zip(self._writers, texts, strict=True):
            write(text)
        self._n_ended, self._partial = self._n_ended + 1, []

    def _update(self, result: Result) -> None:
        if (words := [(word.text, word.final) for word in result.words]) == self._partial:
            return
        self._partial = words
        if self._format == "jsonl":
            fields = result.to_dict(self._work.task.phones)
            self._writers[0](
                json_line(self._utterance(), {"partial": True, "text": result.text, "words": fields["words"]})
            )
        else:
            self._show(result.text[1 - shutil.get_terminal_size().columns :])

    def _show(self, text: str) -> None:
        if text or self._shown:
            print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)
            self._shown = text
