"""The decoder that users call."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from wfst_asr.context import Context
from wfst_asr.decoder.reading import read
from wfst_asr.decoder.stream import Stream
from wfst_asr.decoder.transcriber import Transcriber
from wfst_asr.errors import FormatError
from wfst_asr.graph import Graph
from wfst_asr.graph.frame_shift import check_frame_shift
from wfst_asr.io.files import StrPath
from wfst_asr.result import Result, Seconds
from wfst_asr.search.search import Network, Search

if TYPE_CHECKING:
    from wfst_asr.acoustic.base import AcousticModel
    from wfst_asr.acoustic.model import ModelLike
    from wfst_asr.acoustic.pipeline import Speaker
    from wfst_asr.io.utterance import Utterance


class Decoder:
    """Searches one graph. Threads may share it, and no request affects another.

    `options` are the fields of `Options`, and replace the graph's defaults. With a `model`, inputs are features or
    audio; without one, they are scores. `bias`, `words` and `slots` serve every request that gives none of its own.
    """

    def __init__(
        self,
        graph: Graph | StrPath,
        *,
        model: "ModelLike | None" = None,
        frame_shift: Seconds | None = None,
        bias: Any = None,
        words: Any = None,
        slots: Any = None,
        **options: Any,
    ) -> None:
        self.graph = graph if isinstance(graph, Graph) else Graph.load(graph)
        defaults = self.graph.defaults
        for name in options.keys() - vars(defaults).keys():
            raise TypeError(f"Decoder has no option {name!r}; it has {', '.join(vars(defaults))}")
        if options.get("closed_vocabulary") and self.graph.spelling and not self.graph.grammar:
            defaults = defaults.for_closed_vocabulary()
        self.options = defaults.but(**options)
        self.model: AcousticModel | None = None
        if model is not None:
            from wfst_asr.decoder.models import matching_model

            self.model = matching_model(self.graph, model)
        check_frame_shift(frame_shift)
        self.frame_shift = frame_shift or self.graph.frame_shift or (self.model.frame_shift if self.model else None)
        self._network = Network(self.graph, self.options)
        self._transcriber = Transcriber(self._network, self.frame_shift)
        self._idle: list[Search] = []  # kept for their warm buffers
        self._custom = Context.of(self.graph).but(self.options, bias, words, slots)

    def prepare(self, *, bias: Any = None, words: Any = None, slots: Any = None) -> Context:
        """Make lists ready once, to pass to many requests in the place of the lists themselves."""
        if bias is None and words is None and slots is None:
            return self._custom
        return self._custom.but(self.options, bias, words, slots)

    def decode(
        self, source: Any, *, bias: Any = None, words: Any = None, slots: Any = None, speaker: "Speaker | None" = None
    ) -> Result:
        """Decode one utterance: a [frames, columns] matrix or, with a model, also audio or its file."""
        return self._decode(source, self.prepare(bias=bias, words=words, slots=slots), speaker)

    def decode_batch(
        self,
        sources: Sequence[Any],
        lengths: Iterable[int] | None = None,
        *,
        bias: Any = None,
        words: Any = None,
        slots: Any = None,
    ) -> list[Result]:
        """Decode several utterances. If they are padded, `lengths` gives the frames or samples of each."""
        custom = self.prepare(bias=bias, words=words, slots=slots)
        return [self._decode(source, custom, None) for source in unpadded(sources, lengths)]

    def decode_all(
        self, utterances: Iterable["Utterance"], *, bias: Any = None, words: Any = None, slots: Any = None
    ) -> Iterator[tuple[str, Result]]:
        """Yield the id and result of each utterance of `read_inputs`, normalising features by speaker if it has one."""
        from wfst_asr.acoustic.speakers import with_speakers

        if isinstance(utterances, str | os.PathLike):
            raise FormatError(f"{utterances}: this is a path, not utterances; give read_inputs({str(utterances)!r})")
        custom = self.prepare(bias=bias, words=words, slots=slots)
        pairs = with_speakers(self.model, utterances) if self.model else ((each, None) for each in utterances)
        return ((utterance.id, self._decode(utterance.load(), custom, speaker)) for utterance, speaker in pairs)

    def stream(
        self,
        *,
        bias: Any = None,
        words: Any = None,
        slots: Any = None,
        endpoint: Seconds | None = None,
        speaker: "Speaker | None" = None,
        sample_rate: int | None = None,
    ) -> Stream:
        """Begin input that arrives in chunks. With `endpoint`, that many seconds of silence end each utterance."""
        custom = self.prepare(bias=bias, words=words, slots=slots)
        scorer = self.model.stream(speaker, sample_rate) if self.model else None
        return Stream(self._new_search(custom), self._transcriber, custom, scorer, endpoint)

    def _decode(self, source: Any, custom: Context, speaker: "Speaker | None") -> Result:
        if self.model is None and isinstance(source, str | os.PathLike):
            raise FormatError(
                f"{source}: this is a name, not scores; for audio give Decoder a model, "
                "and for a file of scores call decode_all(read_inputs(...))"
            )
        usual = custom.graph is self.graph
        try:
            search = self._idle.pop() if usual else self._new_search(custom)
        except IndexError:
            search = self._new_search(custom)
        search.begin(custom.request.struct)
        if self.model is None:
            search.advance(search.checked(source))
        else:
            for block in self.model.blocks(source, speaker):
                search.advance(search.checked(block))
        result = read(self._transcriber, custom.names, search.finish())
        if usual:
            self._idle.append(search)
        return result

    def _new_search(self, custom: Context) -> Search:
        return Search(self._network if custom.graph is self.graph else Network(custom.graph, self.options))


def unpadded(sources: Sequence[Any], lengths: Iterable[int] | None) -> Sequence[Any]:
    if lengths is None:
        return sources
    sizes = list(map(int, lengths))
    if len(sizes) != len(sources) or not all(0 <= n <= len(s) for n, s in zip(sizes, sources, strict=True)):
        raise FormatError(f"the lengths do not fit the {len(sources)} utterances; give each one's own frames")
    return [source[:size] for source, size in zip(sources, sizes, strict=True)]
