"""`wfst-asr decode`"""

import os
from collections.abc import Iterator
from itertools import chain
from typing import Any

import click

from wfst_asr.batch import Inputs, Runner
from wfst_asr.cli import corpus, decoding, options, outputs
from wfst_asr.errors import FormatError
from wfst_asr.io.files import compression_of, suffix_of
from wfst_asr.io.outputs import Lines, Output, Subtitles
from wfst_asr.io.results import recording_of
from wfst_asr.io.subtitles import HEADERS
from wfst_asr.io.utterance import Utterance

FORMATS = ("text", "jsonl", "ctm", "srt", "vtt")
ENDPOINT = 0.8


def _rescoring(rescore: str | None, rescore_weight: float | None, rescore_nbest: int | None) -> dict[str, Any]:
    _needs("--rescore-weight", rescore_weight, "--rescore", rescore)
    _needs("--rescore-nbest", rescore_nbest, "--rescore", rescore)
    return options.present(lm=corpus.absolute(rescore), weight=rescore_weight, nbest=rescore_nbest)


def _fusion(source_lm: str | None, source_weight: float | None, **others: Any) -> dict[str, Any]:
    _needs("--source-weight", source_weight, "--source-lm", source_lm)
    return options.present(source=corpus.absolute(source_lm), source_weight=source_weight, **others)


@click.command("decode")
@click.argument("graph")
@options.model
@click.option(
    "-o", "--output", default="-", metavar="PATH", help="A file; for several recordings' subtitles, a folder."
)
@click.option("--format", type=click.Choice(FORMATS), help="[default: the output's suffix, or text]")
@decoding.lists
@click.option("--nbest", type=click.IntRange(1), metavar="N", help="Give up to N sentences, as text or jsonl.")
@click.option("--phones", is_flag=True, help="Give the times of phones or tokens, as jsonl or ctm.")
@click.option("--lattices", metavar="FILE", help="Also write lattices, in Kaldi's text form.")
@click.option("--stream", is_flag=True, help="Decode one input as it arrives, and end an utterance at each pause.")
@click.option("--endpoint", type=float, metavar="S", help=f"The pause, for --stream.  [default: {ENDPOINT}]")
@options.bundle(
    "rescoring",
    _rescoring,
    rescore=click.option(
        "--rescore", metavar="LM", help="Rescore with an n-gram, a text or a Hugging Face causal model."
    ),
    rescore_weight=click.option("--rescore-weight", type=float, metavar="X", help="The weight of that model."),
    rescore_nbest=click.option(
        "--rescore-nbest", type=click.IntRange(1), metavar="N", help="How many sentences it judges."
    ),
)
@options.bundle(
    "fusion",
    _fusion,
    language=click.option("--language", metavar="CODE", help="Whisper's language; it is detected by default."),
    source_lm=click.option(
        "--source-lm", metavar="GRAPH", help="An n-gram of the text that the model learnt from, to subtract."
    ),
    source_weight=click.option("--source-weight", type=float, metavar="X", help="How much of that to subtract."),
)
@options.frame_shift
@decoding.search
@corpus.sharded_inputs
@corpus.runner
def command(
    graph: str,
    model: str | None,
    output: str,
    format: str | None,
    lists: decoding.ListFiles,
    nbest: int | None,
    phones: bool,
    lattices: str | None,
    stream: bool,
    endpoint: float | None,
    rescoring: dict[str, Any],
    fusion: dict[str, Any],
    frame_shift: float | None,
    search: dict[str, Any],
    inputs: Inputs,
    runner: Runner,
) -> None:
    """Find the words in scores or, with --model, in features or audio.

    INPUT is a Kaldi ark, scp, specifier or data folder, an .npy, .npz or audio file, a folder of them, or - for
    standard input. If a run with -o is interrupted, the same command resumes it.

    The beam and the weights default to the graph's own, which `wfst-asr info GRAPH` shows.
    """
    from wfst_asr.cli.tasks.decode import DecodeTask, Lattices

    format, suffixes = outputs.choose_format(output, format, FORMATS)
    for option, value, formats in (("--nbest", nbest, ("text", "jsonl")), ("--phones", phones, ("jsonl", "ctm"))):
        if value and format not in formats:
            raise click.UsageError(f"{format} has no place for {option}; give --format {' or '.join(formats)}")
    _needs("--endpoint", endpoint, "--stream", stream)
    if stream and (runner.scheduler or inputs.utt2spk or inputs.shard != (1, 1)):
        raise click.UsageError("--stream decodes one input here and now; leave out --scheduler, --shard and --utt2spk")
    by_recording = format in HEADERS and not stream
    if by_recording and _names_folder(output):
        outputs.claim_folder(output, format)
    else:
        outputs.claim(output, suffixes)
    table = _claim_lattices(lattices) if lattices else ""

    task = DecodeTask(
        None if graph == "none" else corpus.absolute(graph),
        corpus.absolute(model),
        frame_shift,
        search,
        **lists.read(inputs.encoding),
        format=format,
        nbest=nbest or 0,
        phones=phones,
        lattices=bool(lattices),
        stream=stream,
        fusion=fusion,
        rescoring=rescoring and rescoring | {"encoding": inputs.encoding},
    )
    work = task.start()
    inputs = inputs.for_model(work.model)
    others = [Lattices(lattices, table, work.decoder.graph.words)] if lattices else []
    if stream:
        from wfst_asr.cli.live import run_live

        return run_live(work, inputs, output, others, ENDPOINT if endpoint is None else endpoint)
    utterances = inputs.read()
    target: Output = Lines(output)
    if by_recording:
        target, utterances = Subtitles(output, format), _make_room(output, format, utterances)
    corpus.exit_if_any(runner.run(task, inputs, [target, *others], work, utterances))


def _needs(option: str, value: object, needed: str, needed_value: object) -> None:
    if value is not None and not needed_value:
        raise click.UsageError(f"{option} is for {needed}; give both")


def _names_folder(output: str) -> bool:
    return os.path.isdir(output) or output.endswith(("/", os.sep))


def _claim_lattices(path: str) -> str:
    """Return the path of their word table."""
    if path == "-":
        raise FormatError("lattices on standard output have no place for their word table; write them to a file")
    outputs.claim(path, ["lat", "ark", "txt"], side=True)
    return outputs.claim_table(f"{path[: len(path) - len(compression_of(path))]}.words.txt")


def _make_room(output: str, format: str, utterances: Iterator[Utterance]) -> Iterator[Utterance]:
    """Look ahead, and make `output` a folder if there are several recordings. Return the utterances again."""
    seen: list[Utterance] = []
    for utterance in () if os.path.isdir(output) else utterances:
        seen.append(utterance)
        if recording_of(utterance)[0] != recording_of(seen[0])[0]:
            if output == "-" or suffix_of(output) in (f".{format}", ".txt") or os.path.exists(output):
                raise FormatError(
                    f"{utterance.place}: this is a second recording, and subtitles are for one; "
                    "give `-o FOLDER` to have a file for each"
                )
            outputs.claim_folder(output, format)
            break
    return chain(seen, utterances)
