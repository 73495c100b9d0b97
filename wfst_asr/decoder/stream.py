"""Decoding input as it arrives."""

from typing import TYPE_CHECKING, Any

from wfst_asr.context import Context
from wfst_asr.decoder.partial import Progress
from wfst_asr.decoder.reading import read
from wfst_asr.decoder.transcriber import Transcriber
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.result import Result, Seconds
from wfst_asr.search.search import Search

if TYPE_CHECKING:
    from wfst_asr.acoustic.base import Stream as Scorer


class Stream:
    """One recording, for one thread. Its results do not depend on where the chunks are cut."""

    def __init__(
        self,
        search: Search,
        transcriber: Transcriber,
        custom: Context,
        scorer: "Scorer | None",
        endpoint: Seconds | None,
    ) -> None:
        self._search, self._transcriber, self._custom, self._scorer = search, transcriber, custom, scorer
        self._pause = 0 if endpoint is None else _frames_of(endpoint, transcriber)
        self._first_frame, self._finished = 0, False
        self._begin()

    def accept(self, chunk: Any) -> list[Result]:
        """Take more input. With an endpoint, return the utterances that it ends, which the stream then forgets."""
        if self._finished:
            raise UnsupportedError("the stream has finished; begin another with decoder.stream()")
        scores, ended = self._search.checked(self._scorer.accept(chunk) if self._scorer else chunk), []
        while (taken := self._search.advance(scores, self._pause)) is not None:
            result, scores = self._read(outcome := self._search.finish()), scores[taken:]
            if result.nearest or result.text:
                ended.append(result)
            self._first_frame += outcome.frames
            self._begin()
        return ended

    def partial(self) -> Result:
        """Return the best words so far. Those marked `final` will stay."""
        if self._finished:
            return self._result
        return self._progress.partial(self._search)

    def finish(self) -> Result:
        """Return the last utterance; with no endpoint, the only one."""
        if not self._finished:
            if self._scorer:
                self._search.advance(self._search.checked(self._scorer.finish()))
            self._result, self._finished = self._read(self._search.finish()), True
        return self._result

    def _begin(self) -> None:
        self._search.begin(self._custom.request.struct)
        self._progress = Progress(self._transcriber, self._custom.names, self._first_frame)

    def _read(self, outcome: Any) -> Result:
        return read(self._transcriber, self._custom.names, outcome, self._first_frame)


def _frames_of(endpoint: Seconds, transcriber: Transcriber) -> int:
    transcriber.graph.require_sounds("endpoints")
    if not transcriber.frame_shift:
        raise UnsupportedError("an endpoint is in seconds, and the frame shift is not known; give --frame-shift")
    if not 0 < endpoint < 1e5:
        raise FormatError(f"the endpoint cannot be {endpoint}; give the seconds of silence that end an utterance")
    return max(1, round(endpoint / transcriber.frame_shift))
