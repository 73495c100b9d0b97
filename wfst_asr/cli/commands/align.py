"""`wfst-asr align`"""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click

from wfst_asr.cli import corpus, decoding
from wfst_asr.cli.options import sparing_inputs
from wfst_asr.errors import FormatError

FORMATS = ("ctm", "textgrid", "jsonl")


@click.command("align")
@click.argument("graph")
@click.argument("transcripts")
@decoding.model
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
@decoding.frame_shift
@corpus.options
@sparing_inputs()
def command(graph: str, transcripts: str, model: str | None, output: str, **given: Any) -> None:
    """Find when each word and phone of a transcript is said.

    TRANSCRIPTS has `ID WORD WORD` lines or JSON Lines, or is a folder of ID.txt or ID.lab files. INPUT is as for
    `decode`. GRAPH gives the topology and the lexicon; its vocabulary and grammar do not matter.
    """
    from wfst_asr.batch import Files, Lines, Output
    from wfst_asr.batch.aligning import AlignTask
    from wfst_asr.io.lists import read_words

    suffix = Path(output.lower().removesuffix(".gz")).suffix[1:]
    format = given["format"] or (suffix if suffix in FORMATS else "ctm")
    options = {name: given[name] for name in ("frame_shift", "beam", "strict", "keep_punctuation")}
    task = AlignTask(
        os.path.abspath(graph),
        os.path.abspath(model) if model and os.path.exists(model) else model,
        _read(transcripts, given["plain"], given["encoding"]),
        transcripts,
        format,
        given["phones"],
        options | {"words": read_words(given["words"], given["encoding"]) if given["words"] else None},
    )
    target: Output = Lines(output)
    if format == "textgrid":
        target = _OneFile(output) if output == "-" or suffix == "textgrid" else Files(output)
    corpus.run(task, [target], given)


def _read(path: str, plain: bool, encoding: str) -> Mapping[str, Sequence[str]] | str:
    from wfst_asr.io.text import compose, read_text
    from wfst_asr.io.transcripts import read_transcripts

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
    except FormatError as error:
        if "is also on line" not in str(error):
            raise
        raise FormatError(f"{error}, or give --plain if the file has words and no ids") from None


class _OneFile(NamedTuple):
    """Takes the one entry that would have gone into a folder."""

    path: str

    @contextmanager
    def open(self) -> Iterator[Callable[[str], object]]:
        from wfst_asr.batch import Lines

        entries: list[str] = []

        def write(text: str) -> None:
            entries.extend(text.splitlines())
            if len(entries) > 1:
                raise FormatError(f"{self.path}: a TextGrid holds one utterance; for more, give -o a folder")

        yield write
        for entry in entries:
            with Lines(self.path).open() as write_file:
                write_file(json.loads(entry)[1])
