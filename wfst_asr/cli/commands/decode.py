"""`wfst-asr decode`"""

from typing import Any

import click

from wfst_asr.cli import corpus, options, recognition


@click.command("decode")
@options.graph
@options.model
@options.language
@recognition.options
def command(graph: str | None, model: str | None, language: str | None, **settings: Any) -> None:
    """Find the words in scores or, with --model, in features or audio.

    INPUT is a Kaldi ark, scp, specifier or data folder, an .npy, .npz or audio file, a folder of them, - for standard
    input, or mic: for the microphone. If a run with -o is interrupted, the same command resumes it.

    GRAPH may be none, with --model. The beam and the weights default to the graph's own, which `wfst-asr info GRAPH`
    shows.
    """
    recognition.run(corpus.absolute(graph), model, language, **settings)
