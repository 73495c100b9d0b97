"""`wfst-asr align`"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from wfst_asr.batch import Inputs, Runner
from wfst_asr.cli import corpus, options, outputs
from wfst_asr.errors import FormatError
from wfst_asr.io.files import suffix_of
from wfst_asr.io.lists import read_words
from wfst_asr.io.outputs import Documents, Lines, Output, Subtitles
from wfst_asr.io.subtitles import HEADERS
from wfst_asr.io.text import compose, read_text
from wfst_asr.io.transcripts import RepeatedIdError, read_transcripts

FORMATS = ("ctm", "textgrid", "jsonl", "srt", "vtt")


@click.command("align")
@options.graph
@click.argument("transcripts")
@options.model
@options.language
@click.option(
    "-o", "--output", default="-", metavar="PATH", help="A file; for several TextGrids or subtitles, a folder."
)
@click.option(
    "--format", type=click.Choice(FORMATS, case_sensitive=False), help="[default: the output's suffix, or ctm]"
)
@click.option("--phones", is_flag=True, help="Write phones or tokens in the CTM, in place of words.")
@click.option("--plain", is_flag=True, help="TRANSCRIPTS has no ids: all of it is the text of one recording.")
@click.option("--words", metavar="FILE", help="How words sound, such as numbers and names.")
@click.option("--keep-punctuation", is_flag=True, help="Write words with the punctuation around them.")
@click.option("--strict", is_flag=True, help="Place every word, however poorly it fits, or fail.")
@click.option("--beam", type=float, metavar="X", help="Of the first try, in nats; a second has four times as much.")
@options.frame_shift
@corpus.sharded_inputs
@corpus.runner
def command(
    graph: str | None,
    transcripts: str,
    model: str | None,
    language: str | None,
    output: str,
    format: str | None,
    phones: bool,
    plain: bool,
    words: str | None,
    inputs: Inputs,
    runner: Runner,
    **aligner_options: Any,
) -> None:
    """Find when each word and phone of a transcript is said.

    TRANSCRIPTS has `ID WORD WORD` lines or JSON Lines, or is a folder of ID.txt or ID.lab files. INPUT is as for
    `decode`. GRAPH gives the topology and the lexicon; its vocabulary and grammar do not matter. It may be none, with
    --model. Subtitles keep the transcript's capitals and punctuation.
    """
    from wfst_asr.cli.tasks.align import AlignTask

    format, suffixes = outputs.choose_format(output, format, FORMATS)
    if format == "textgrid" and output != "-" and suffix_of(output) != ".textgrid":
        outputs.claim_folder(output, "TextGrid")
    elif format in HEADERS:
        outputs.claim_subtitles(output, format, suffixes)
    else:
        outputs.claim(output, suffixes)
    if format in HEADERS:
        if phones:
            raise click.UsageError(f"{format} has no place for --phones; give --format ctm")
        aligner_options["keep_punctuation"] = True
    task = AlignTask(
        corpus.absolute(graph),
        corpus.absolute(model),
        _read(transcripts, plain, inputs.encoding),
        transcripts,
        format,
        phones,
        aligner_options | {"words": read_words(words, inputs.encoding) if words else None},
        language,
    )
    if model:
        corpus.share_cores(runner, inputs)
    work = task.start()
    utterances = inputs.for_model(work.model).read()
    target: Output = Documents(output, "TextGrid") if format == "textgrid" else Lines(output)
    if format in HEADERS:
        target, utterances = Subtitles(output, format), outputs.making_room(output, format, utterances)
    corpus.exit_if_any(runner.run(task, inputs, [target], work, utterances))


def _read(path: str, plain: bool, encoding: str) -> Mapping[str, Sequence[str]] | str:
    if os.path.isdir(path):
        files: dict[str, Path] = {}
        for file in sorted(Path(path).rglob("*")):
            if file.suffix.lower() in (".txt", ".lab") and files.setdefault(compose(file.stem), file) != file:
                raise FormatError(f"{file}: {files[compose(file.stem)]} has the same name; keep one of the two")
        return {key: [read_text(file, encoding)] for key, file in files.items()}
    if plain:
        return read_text(path, encoding)
    try:
        return read_transcripts(path, encoding)
    except RepeatedIdError as error:
        raise FormatError(f"{error}, or give --plain if the file has words and no ids") from None
