"""The task of `wfst-asr decode`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wfst_asr.batch.reporter import watched
from wfst_asr.decoder import Decoder
from wfst_asr.errors import FormatError, UnsupportedError, warn
from wfst_asr.io.audio import Audio
from wfst_asr.io.lists import Entry, UtteranceLists
from wfst_asr.io.outputs import Output, Write
from wfst_asr.io.results import ctm_lines, json_line, recording_of, text_line
from wfst_asr.io.subtitles import HEADERS, Cue, cues_of
from wfst_asr.io.text import one_field
from wfst_asr.io.utterance import Source, Utterance
from wfst_asr.result import Result

if TYPE_CHECKING:
    from wfst_asr.acoustic.pipeline import Speaker
    from wfst_asr.lexicon import WordTable


@dataclass(frozen=True)
class DecodeTask:
    """Paths are absolute, and lists are held whole, so that another machine decodes alike."""

    graph: str | None
    model: str | None = None
    frame_shift: float | None = None
    options: dict[str, Any] = field(default_factory=dict)
    bias: list[Entry] | UtteranceLists | None = None
    words: list[Entry] | None = None
    slots: dict[str, list[Entry]] | None = None
    format: str = "text"
    nbest: int = 0
    phones: bool = False
    lattices: bool = False
    stream: bool = False
    fusion: dict[str, Any] = field(default_factory=dict)  # `FusionDecoder`'s own options
    rescoring: dict[str, Any] = field(default_factory=dict)  # `Rescorer`'s

    @property
    def files(self) -> list[str]:
        return list(filter(None, (self.graph, self.model, self.rescoring.get("lm"), self.fusion.get("source"))))

    def start(self) -> "Decoding":
        return Decoding(self)


class Decoding:
    def __init__(self, task: DecodeTask) -> None:
        self.task = task
        options = dict(task.options)
        if task.nbest > 1 or task.lattices or task.rescoring:
            if options.get("lattice_beam") == 0:
                raise FormatError("--lattice-beam 0 keeps nothing for --nbest, --lattices or --rescore; leave it out")
        elif task.format == "text" or task.format in HEADERS or (task.format == "ctm" and task.phones):
            options["lattice_beam"] = 0  # these show no confidence
        self.decoder = _decoder(task, options)
        self.decoder.check_slots()
        self.model = self.decoder.model
        if task.format not in ("text", "jsonl") and not self.decoder.frame_shift:
            raise UnsupportedError(
                f"{task.graph}: the seconds between frames are not known, which --format {task.format} needs; "
                "give --frame-shift, such as 0.02 for wav2vec 2.0 or 0.01 for Kaldi's features"
            )
        if task.format not in ("text", "jsonl") or task.phones:
            self.decoder.graph.require_lexicon("times")
        self._rescorer, self.is_neural = None, False
        if task.rescoring:
            from wfst_asr.acoustic.hub import is_hub_model
            from wfst_asr.fusion.rescore import Rescorer

            self._rescorer = Rescorer(**task.rescoring)
            self.is_neural = is_hub_model(task.rescoring["lm"])

    def __call__(self, utterance: Utterance, speaker: "Speaker | None") -> list[Any]:
        result = self.decoder.decode(self.load(utterance), bias=self.decoder.request(utterance), speaker=speaker)
        return self.values(utterance, self.checked(utterance, result))

    def load(self, utterance: Utterance) -> Source:
        if not isinstance(source := utterance.load(), Audio):
            return source
        if not self.model:
            raise FormatError("this is audio, not scores; give the acoustic model with --model")
        return source if self.task.stream else watched(source, utterance.id)

    def checked(self, utterance: Utterance, result: Result) -> Result:
        """Flag a result that is unfinished, and rescore it if that was asked for."""
        if not result.complete and result.frames and result.matched:  # a grammar says so by not matching
            if self.model and self.model.emits_tokens:
                warn(f"{utterance.place}: the text may lack some of the speech; decode it in shorter segments")
            else:
                warn(f"{utterance.place}: no path reached the end of a sentence; if one was said, widen --beam")
        return self._rescorer.rescore(result) if self._rescorer else result

    def values(self, utterance: Utterance, result: Result) -> list[Any]:
        """Return what each output takes."""
        values = [self._format(utterance, result)]
        if self.task.lattices:
            from wfst_asr.lattice.kaldi import lattice_text

            values.append(lattice_text(one_field(utterance.id), result.lattice, self.decoder.graph.words))
        return values

    def _format(self, utterance: Utterance, result: Result) -> str | tuple[str, list[Cue]]:
        task = self.task
        if task.format == "text":
            if not task.nbest:
                return text_line(utterance.id, result.text)
            ranked = enumerate(result.nbest(task.nbest), 1)
            return "".join(text_line(f"{utterance.id}-{rank}", each.text) for rank, each in ranked)
        if task.format == "jsonl":
            fields = result.to_dict(task.phones, task.nbest)
            return json_line(utterance, {"partial": False} | fields if task.stream else fields)
        if task.format == "ctm":
            return ctm_lines(utterance, [p for w in result.words for p in w.phones] if task.phones else result.words)
        recording, offset = recording_of(utterance)
        return recording, cues_of(result, offset)


def _decoder(task: DecodeTask, options: dict[str, Any]) -> Decoder:
    kind: type[Decoder] = Decoder
    if task.fusion.keys() - {"language"}:
        from wfst_asr.fusion.decoder import FusionDecoder

        kind = FusionDecoder
    lists: dict[str, Any] = {"bias": task.bias, "words": task.words, "slots": task.slots}
    decoder = kind(task.graph, model=task.model, frame_shift=task.frame_shift, **task.fusion, **lists, **options)
    if decoder.model and decoder.model.emits_tokens and (task.stream or task.lattices or task.phones):
        raise UnsupportedError(
            f"{task.model}: this model writes whole tokens by its own clock; "
            "leave out --stream, --lattices and --phones, or use a CTC or GMM model"
        )
    return decoder


@dataclass(frozen=True)
class Lattices(Output):
    """Kaldi's text lattices, and their word table."""

    table: str
    words: "WordTable"

    @contextmanager
    def open(self) -> Iterator[Write]:
        from wfst_asr.lattice.kaldi import writing_lattices

        with writing_lattices(self.path, self.words, self.table) as write:
            yield lambda texts: write("".join(texts))
