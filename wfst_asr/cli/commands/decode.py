"""`wfst-asr decode`"""

import os
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wfst_asr.cli import corpus, decoding, lists
from wfst_asr.cli.options import sparing_inputs
from wfst_asr.errors import warn
from wfst_asr.symbols import is_slot

if TYPE_CHECKING:
    from wfst_asr.batch import Output
    from wfst_asr.batch.decoding import DecodeTask

FORMATS = ("text", "jsonl", "ctm", "srt", "vtt")
ENDPOINT = 0.8

_OTHER_FORMATS = ("json", "csv", "tsv", "textgrid", "xml", "ass", "sbv", "ttml")  # that a name would falsely promise
_NEEDS = {"endpoint": "stream", "rescore_weight": "rescore", "rescore_nbest": "rescore", "source_weight": "source_lm"}


@click.command("decode")
@click.argument("graph")
@decoding.model
@click.option(
    "-o", "--output", default="-", metavar="PATH", help="A file; for several recordings' subtitles, a folder."
)
@click.option("--format", type=click.Choice(FORMATS), help="[default: the output's suffix, or text]")
@lists.options
@click.option("--nbest", type=click.IntRange(1), metavar="N", help="Give up to N sentences, as text or jsonl.")
@click.option("--phones", is_flag=True, help="Give the times of phones or tokens, as jsonl or ctm.")
@click.option("--lattices", metavar="FILE", help="Also write lattices, in Kaldi's text form.")
@click.option("--stream", is_flag=True, help="Decode one input as it arrives, and end an utterance at each pause.")
@click.option("--endpoint", type=float, metavar="S", help=f"The pause, for --stream.  [default: {ENDPOINT}]")
@click.option("--rescore", metavar="LM", help="Rescore with an n-gram, a text or a Hugging Face causal model.")
@click.option("--rescore-weight", type=float, metavar="X", help="The weight of that model.")
@click.option("--rescore-nbest", type=click.IntRange(1), metavar="N", help="How many sentences it judges.")
@click.option("--language", metavar="CODE", help="Whisper's language; it is detected by default.")
@click.option("--ilm-weight", type=float, metavar="X", help="How much of a transducer's internal LM to subtract.")
@click.option("--source-lm", metavar="GRAPH", help="An n-gram of the text that the model learnt from, to subtract.")
@click.option("--source-weight", type=float, metavar="X", help="How much of that to subtract.")
@decoding.frame_shift
@decoding.search_options
@corpus.options
@sparing_inputs()
def command(output: str, **given: Any) -> None:
    """Find the words in scores or, with --model, in features or audio.

    INPUT is a Kaldi ark, scp, specifier or data folder, an .npy, .npz or audio file, a folder of them, or - for
    standard input. If a run with -o is interrupted, the same command resumes it.

    The beam and the weights default to the graph's own, which `wfst-asr info GRAPH` shows.
    """
    from wfst_asr.batch import Lines

    given["format"] = given["format"] or _format_of(output)
    _check(given)
    task = _task(given)
    work = task.start()
    _warn_of_empty_slots(getattr(work.decoder, "graph", None), task.slots)
    source = corpus.named_by(given, work)
    outputs: list[Output] = [Lines(output)]
    if given["lattices"]:
        from wfst_asr.batch.lattices import Lattices

        outputs.append(Lattices(given["lattices"], work.decoder.graph.words))
    if given["stream"]:
        from wfst_asr.batch.live import run_live

        return run_live(work, source, outputs, ENDPOINT if given["endpoint"] is None else given["endpoint"])
    utterances = source.read()
    if task.format in ("srt", "vtt"):
        from wfst_asr.batch.subtitles import Subtitles

        outputs[0], utterances = Subtitles.fitting(output, task.format, utterances)
    corpus.run(task, outputs, given, work, utterances)


def _format_of(output: str) -> str:
    suffix = Path(output.lower().removesuffix(".gz")).suffix[1:]
    if suffix in _OTHER_FORMATS:
        raise click.UsageError(f"there is no {suffix} format; end the name in one of .txt, .{', .'.join(FORMATS[1:])}")
    return suffix if suffix in FORMATS else "text"


def _warn_of_empty_slots(graph: Any, slots: dict[str, Any] | None) -> None:
    """Some slots may be left empty on purpose, but with all of them so, the lists were forgotten."""
    empty = list(filter(is_slot, graph.calls)) if graph is not None and not any((slots or {}).values()) else []
    if empty:
        warn(f"no sentence with {' or '.join(empty)} can match; give the entries with --slot {empty[0][1:]}=FILE")


def _check(given: dict[str, Any]) -> None:
    for option, formats in (("nbest", ("text", "jsonl")), ("phones", ("jsonl", "ctm"))):
        if given[option] and given["format"] not in formats:
            raise click.UsageError(
                f"{given['format']} has no place for --{option}; give --format {' or '.join(formats)}"
            )
    for option, needed in _NEEDS.items():
        if given[option] is not None and not given[needed]:
            raise click.UsageError(f"--{option.replace('_', '-')} is for --{needed.replace('_', '-')}; give both")
    if given["stream"] and (given["scheduler"] or given["utt2spk"] or given["shard"] != (1, 1)):
        raise click.UsageError("--stream decodes one input here and now; leave out --scheduler, --shard and --utt2spk")


def _task(given: dict[str, Any]) -> "DecodeTask":
    from wfst_asr.batch.decoding import DecodeTask
    from wfst_asr.graph import Options

    return DecodeTask(
        None if given["graph"] == "none" else _whole_path(given["graph"]),
        _whole_path(given["model"]),
        given["frame_shift"],
        {option.name: given[option.name] for option in fields(Options)},
        **lists.read(given),
        format=given["format"],
        nbest=given["nbest"] or 0,
        phones=given["phones"],
        lattices=bool(given["lattices"]),
        stream=given["stream"],
        fusion=_present(
            language=given["language"],
            ilm_weight=given["ilm_weight"],
            source=_whole_path(given["source_lm"]),
            source_weight=given["source_weight"],
        ),
        rescoring=_present(
            lm=_whole_path(given["rescore"]),
            weight=given["rescore_weight"],
            nbest=given["rescore_nbest"],
            encoding=given["rescore"] and given["encoding"],
        ),
    )


def _whole_path(name: str | None) -> str | None:
    """Leave alone what does not exist: it is a Hugging Face name, or will be refused as it was typed."""
    return os.path.abspath(name) if name and os.path.exists(name) else name


def _present(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
