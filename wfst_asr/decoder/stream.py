"""Decoding input as it arrives."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from wfst_asr.backtrace.details import result_of
from wfst_asr.backtrace.partial import PartialBacktrace
from wfst_asr.backtrace.words import Backtracer
from wfst_asr.context import Context
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.result import Result, Seconds
from wfst_asr.search.search import Search, checked_scores

if TYPE_CHECKING:
    from wfst_asr.acoustic.base import FrameStream

MAX_ENDPOINT = 1e5  # seconds


class Stream:
    """One recording, for one thread. Its results do not depend on where the chunks are cut."""

    def __init__(
        self,
        search: Search,
        backtracer: Backtracer,
        context: Context,
        scores: "FrameStream | None",
        endpoint: Seconds | None,
    ) -> None:
        self._search, self._backtracer, self._context, self._scores = search, backtracer, context, scores
        self._n_columns = backtracer.graph.topology.frame_width
        self._endpoint = 0 if endpoint is None else _frames_of(endpoint, backtracer)
        self._first_frame = 0
        self._last: Result | None = None
        self._deferred: FormatError | None = None
        self._begin()

    def accept(self, chunk: ArrayLike) -> list[Result]:
        """Take more input. With an endpoint, return the utterances that it ends, which the stream then forgets."""
        if self._last:
            raise UnsupportedError("the stream has finished; begin another with decoder.stream()")
        self._raise_deferred()
        scores, ended = checked_scores(self._scores.accept(chunk) if self._scores else chunk, self._n_columns), []
        try:
            while (taken := self._search.advance(scores, self._endpoint)) is not None:
                result, scores = self._end(), scores[taken:]
                if result.nearest:
                    ended.append(result)
                self._first_frame += result.frames
                self._begin()
        except FormatError as error:
            if not ended:
                raise
            self._deferred = error  # the utterances before the bad frame must not be lost with it
        return ended

    def partial(self) -> Result:
        """Return the best words so far. Those marked `final` will stay."""
        return self._last or self._partial.result(self._search)

    def finish(self) -> Result:
        """Return the last utterance; with no endpoint, the only one."""
        self._raise_deferred()
        if not self._last:
            if self._scores:
                self._search.advance(checked_scores(self._scores.finish(), self._n_columns))
            self._last = self._end()
        return self._last

    def _raise_deferred(self) -> None:
        error, self._deferred = self._deferred, None
        if error:
            raise error

    def _begin(self) -> None:
        self._search.begin(self._context.request, self._search.frames)
        self._partial = PartialBacktrace(self._backtracer, self._context.names, self._first_frame)

    def _end(self) -> Result:
        return result_of(self._backtracer, self._context.names, self._search.finish(), self._first_frame)


def _frames_of(endpoint: Seconds, backtracer: Backtracer) -> int:
    backtracer.graph.require_lexicon("endpoints")
    if not backtracer.frame_shift:
        raise UnsupportedError("an endpoint is in seconds, and the frame shift is not known; give --frame-shift")
    if not 0 < endpoint < MAX_ENDPOINT:
        raise FormatError(f"the endpoint cannot be {endpoint}; give the seconds of silence that end an utterance")
    return max(1, round(endpoint / backtracer.frame_shift))
