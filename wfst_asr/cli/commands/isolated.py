import logging
from itertools import islice
from typing import Any

import click

from wfst_asr.cli import inputs as cli_inputs
from wfst_asr.cli.options import encoding, sparing_inputs
from wfst_asr.errors import FormatError
from wfst_asr.io.files import check_folder

_COUNT = click.IntRange(1, 4096)


@click.group("isolated")
def command() -> None:
    """Train and run a recogniser of single words."""


@command.command()
@click.argument("clips", nargs=-1, required=True)
@click.option("-o", "--output", required=True, metavar="FILE", help="Where to write the model.")
@click.option("--text", metavar="FILE", help="`CLIP WORD` lines, in place of the names.")
@click.option(
    "--kind",
    type=click.Choice(["mixtures", "lbg", "kmeans"]),
    default="mixtures",
    show_default=True,
    help="Gaussian mixtures, or discrete HMMs over a codebook made by LBG or k-means.",
)
@click.option("--states", type=click.IntRange(1, 100), help="States in each word's HMM.  [default: 8]")
@click.option("--gaussians", type=_COUNT, help="Most Gaussians a state.  [default: 4]")
@click.option("--codewords", type=_COUNT, help="Most codewords.  [default: 256]")
@click.option("--criterion", type=click.Choice(["mmi", "mce"]), help="Then train the words against one another.")
@click.option("--iterations", type=_COUNT, default=10, show_default=True, help="Steps of --criterion.")
@encoding
@sparing_inputs()
def train(
    clips: tuple[str, ...],
    output: str,
    text: str | None,
    criterion: Any,
    iterations: int,
    encoding: str,
    **sizes: Any,
) -> None:
    """Train on CLIPS: files or folders, named like WORD/x.wav or WORD_x.wav, or with a `text` file."""
    from wfst_asr.train.isolated import read_clips, sharpen, train_words

    check_folder(output)
    read = read_clips(clips, text, encoding)
    recogniser = train_words(read, **{name: value for name, value in sizes.items() if value})
    for step, outcome in enumerate(islice(sharpen(recogniser, read, criterion), iterations + 1 if criterion else 0)):
        recogniser, objective = outcome
        logging.getLogger(__name__).info("%s step %d: objective %.5f", criterion.upper(), step, objective)
    recogniser.save(output)


@command.command()
@click.argument("model")
@cli_inputs.options
def recognise(model: str, **inputs: Any) -> None:
    """Print `ID WORD` for each clip of INPUT..."""
    from wfst_asr.io.inputs import read_inputs
    from wfst_asr.train.isolated import WordRecogniser

    recogniser, failed = WordRecogniser.load(model), False
    for utterance in read_inputs(**inputs, prefer_audio=recogniser.front_end is not None):
        try:
            click.echo(f"{utterance.id} {recogniser.recognise(utterance.load())}")
        except FormatError as error:
            click.echo(f"Error: {utterance.id}: {error}", err=True)
            failed = True
    if failed:
        raise SystemExit(1)
