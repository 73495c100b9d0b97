"""`wfst-asr isolated`"""

import logging
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from wfst_asr.batch import Inputs, Runner
from wfst_asr.cli import corpus, options, outputs
from wfst_asr.io.outputs import Lines
from wfst_asr.io.results import text_line
from wfst_asr.io.utterance import Utterance

if TYPE_CHECKING:
    from wfst_asr.train.isolated import WordRecogniser

_COUNT = click.IntRange(1, 4096)


@click.group("isolated")
def command() -> None:
    """Train and run a recogniser of single words."""


@command.command()
@click.argument("clips", nargs=-1, required=True)
@outputs.option("model", "safetensors", compressed=False, required=True, help="Where to write the model.")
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
@options.encoding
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

    read = read_clips(clips, text, encoding)
    recogniser = train_words(read, **{name: value for name, value in sizes.items() if value})
    for step, outcome in enumerate(islice(sharpen(recogniser, read, criterion), iterations + 1 if criterion else 0)):
        recogniser, objective = outcome
        logging.getLogger(__name__).info("%s step %d: objective %.5f", criterion.upper(), step, objective)
    recogniser.save(output)


@command.command()
@click.argument("model")
@corpus.inputs
def recognise(model: str, inputs: Inputs) -> None:
    """Print `ID WORD` for each clip of INPUT..."""
    from wfst_asr.train.isolated import WordRecogniser

    task = _Recognising(WordRecogniser.load(model))
    inputs = replace(inputs, prefer_audio=task.recogniser.front_end is not None)
    corpus.exit_if_any(Runner(jobs=1).run(task, inputs, [Lines("-")]))


class _Recognising(NamedTuple):
    """A task that is its own work, since it stays in this process."""

    recogniser: "WordRecogniser"
    model: None = None
    files: tuple[str, ...] = ()

    def start(self) -> "_Recognising":
        return self

    def __call__(self, utterance: Utterance, speaker: object) -> list[str]:
        return [text_line(utterance.id, self.recogniser.recognise(utterance.load()))]
