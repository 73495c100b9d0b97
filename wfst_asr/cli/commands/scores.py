"""`wfst-asr scores`"""

import click

from wfst_asr.batch import Inputs, Runner
from wfst_asr.cli import corpus, outputs
from wfst_asr.io.outputs import Matrices


@click.command("scores")
@click.option("--model", required=True, metavar="DIR_OR_NAME", help="A GMM folder or Hugging Face CTC model.")
@outputs.archive
@corpus.sharded_inputs
@corpus.runner
def command(model: str, output: str, inputs: Inputs, runner: Runner) -> None:
    """Write a model's scores for audio or features, to decode later without the model."""
    from wfst_asr.cli.tasks.matrices import ScoresTask

    corpus.exit_if_any(runner.run(ScoresTask(corpus.absolute(model)), inputs, [Matrices(output)]))
