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
from wfst_asr.io.outputs import Documents, Lines
from wfst_asr.io.text import compose, read_text
from wfst_asr.io.transcripts import RepeatedIdError, read_transcripts

FORMATS = ("ctm", "textgrid", "jsonl")


@click.command("align")
@click.argument("graph")
@click.argument("transcripts")
@options.model
@click.option("-o", "--output", default="-", metavar="PATH", help="A file; for several TextGrids, a folder.")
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
    graph: str,
    transcripts: str,
    model: str | None,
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
    `decode`. GRAPH gives the topology and the lexicon; its vocabulary and grammar do not matter.
    """
    from wfst_asr.cli.tasks.align import AlignTask

    format, suffixes = outputs.choose_format(output, format, FORMATS)
    if format == "textgrid" and output != "-" and suffix_of(output) != ".textgrid":
        outputs.claim_folder(output, "TextGrid")
    else:
        outputs.claim(output, suffixes)
    task = AlignTask(
        corpus.absolute(graph),
        corpus.absolute(model),
        _read(transcripts, plain, inputs.encoding),
        transcripts,
        format,
        phones,
        aligner_options | {"words": read_words(words, inputs.encoding) if words else None},
    )
    target = Documents(output, "TextGrid") if format == "textgrid" else Lines(output)
    corpus.exit_if_any(runner.run(task, inputs, [target]))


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
