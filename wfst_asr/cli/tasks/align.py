"""The task of `wfst-asr align`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.align.aligner import NO_PRONUNCIATION, NOT_SAID, NOT_WRITTEN, POOR_FIT, Aligner, Alignment, Problem
from wfst_asr.cli.options import load
from wfst_asr.errors import FormatError, UnsupportedError, warn
from wfst_asr.graph import Graph
from wfst_asr.graph.graph import open_graph
from wfst_asr.io.results import ctm_lines, json_line, recording_of
from wfst_asr.io.subtitles import HEADERS, Cue, cues_of
from wfst_asr.io.textgrid import Interval, textgrid
from wfst_asr.io.utterance import Utterance

_MESSAGES = {
    NOT_SAID: "{text} was not heard, and is left out",
    NOT_WRITTEN: "this speech is not in the transcript",
    POOR_FIT: "{text} fits the speech poorly",
    NO_PRONUNCIATION: "{text} has no pronunciation, and takes the time between its neighbours; give one with --words",
}
_SHOWN_PROBLEMS, _SHOWN_WORDS = 20, 8


@dataclass(frozen=True)
class AlignTask:
    """`transcripts` has each utterance's text, or is the one text of all."""

    graph: str | None
    model: str | None
    transcripts: Mapping[str, Sequence[str]] | str
    transcripts_path: str
    format: str = "ctm"
    phones: bool = False
    options: dict[str, Any] = field(default_factory=dict)  # those of `Aligner`
    language: str | None = None

    @property
    def files(self) -> list[str]:
        return [path for path in (self.graph, self.model) if path]

    def start(self) -> "Aligning":
        return Aligning(self)


class Aligning:
    def __init__(self, task: AlignTask) -> None:
        self.task, self.model = task, load(task.model, task.language)
        graph: Graph | str | None = task.graph
        if graph is None and self.model:  # the n-gram in the model's folder would play no part
            from wfst_asr.compile import compile_graph

            graph = compile_graph(model=self.model)
        graph = open_graph(graph).in_locale(task.language) if graph else None
        self.aligner = Aligner(graph, model=self.model, **task.options)
        if task.format != "jsonl" and not self.aligner.frame_shift:
            raise UnsupportedError(
                f"{task.graph}: the seconds between frames are not known; give --frame-shift, "
                "such as 0.02 for wav2vec 2.0 or 0.01 for Kaldi's features"
            )

    def __call__(self, utterance: Utterance, speaker: Speaker | None) -> list[Any]:
        task = self.task
        text = task.transcripts if isinstance(task.transcripts, str) else task.transcripts.get(utterance.id)
        if text is None:
            raise FormatError(
                f"{task.transcripts_path} has no transcript with the id {utterance.id!r}; "
                "add one, or give --plain if the file has words and no ids"
            )
        alignment = self.aligner.align(utterance.load(), text, speaker=speaker)
        for problem in alignment.problems[:_SHOWN_PROBLEMS]:
            warn(f"{utterance.place}: {_describe(problem)}")
        if (more := len(alignment.problems) - _SHOWN_PROBLEMS) > 0:
            warn(f"{utterance.place}: it has {more:,} more problems; --format jsonl and textgrid list them all")
        return [self._format(utterance, alignment)]

    def _format(self, utterance: Utterance, alignment: Alignment) -> str | tuple[str, str | list[Cue]]:
        if self.task.format == "ctm":
            return ctm_lines(utterance, alignment.phones if self.task.phones else alignment.words)
        recording, offset = recording_of(utterance)
        if self.task.format in HEADERS:
            return recording, cues_of(alignment.words, offset)
        if self.task.format == "jsonl":
            words = [
                _fields(word) | {"unknown": word.unknown, "phones": list(map(_fields, word.phones))}
                for word in alignment.words
            ]
            problems = [{"kind": problem.kind} | _fields(problem, offset) for problem in alignment.problems]
            return json_line(utterance, {"frames": alignment.frames, "words": words, "problems": problems})
        tiers = {"words": list(map(_interval, alignment.words)), "phones": list(map(_interval, alignment.phones))}
        if alignment.problems:
            tiers["problems"] = [
                (start, max(end, min(start + (self.aligner.frame_shift or 0), alignment.duration or 0)), text)
                for start, end, text in (_interval(p._replace(text=f"{p.kind}: {p.text}")) for p in alignment.problems)
            ]
        return utterance.id, textgrid(tiers, alignment.duration or 0, offset)


def _fields(unit: Any, offset: float = 0) -> dict[str, Any]:
    times = {name: None if unit.start is None else round(getattr(unit, name) + offset, 6) for name in ("start", "end")}
    return {"text": unit.text, **times, "start_frame": unit.start_frame, "end_frame": unit.end_frame}


def _interval(unit: Any) -> Interval:
    return unit.start, unit.end, unit.text


def _describe(problem: Problem) -> str:
    words, half = problem.text.split(), _SHOWN_WORDS // 2
    text = repr(problem.text)
    if len(words) > _SHOWN_WORDS:
        text = f"{' '.join([*words[:half], '...', *words[-half:]])!r} ({len(words):,} words)"
    first, last = (f"{t:.2f}" for t in problem[2:4]) if problem.start is not None else map(str, problem[4:])
    when = f"at {first}" if first == last else f"from {first} to {last}"
    return f"{when} {'frames' if problem.start is None else 's'}, {_MESSAGES[problem.kind].format(text=text)}"
