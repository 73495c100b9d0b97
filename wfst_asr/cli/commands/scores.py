from typing import Any

import click

from wfst_asr.cli import inputs
from wfst_asr.cli.options import sparing_inputs


@click.command("scores")
@inputs.options
@click.option("--model", "name", required=True, metavar="DIR_OR_NAME", help="A GMM folder or Hugging Face CTC model.")
@inputs.archive
@sparing_inputs()
def command(name: str, output: str, **reading: Any) -> None:
    """Write a model's scores for audio or features, to decode later without the model."""
    from wfst_asr.acoustic.model import load_model
    from wfst_asr.acoustic.speakers import with_speakers
    from wfst_asr.io.inputs import read_inputs

    model = load_model(name)
    utterances = read_inputs(prefer_audio=model.needs_audio, **reading)
    inputs.write_each(output, with_speakers(model, utterances), model.scores)
