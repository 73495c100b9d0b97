"""`wfst-asr tune`"""

import logging
from typing import Any

import click

from wfst_asr.cli import decoding, inputs, lists
from wfst_asr.cli.options import sparing_inputs
from wfst_asr.graph import Options
from wfst_asr.io.files import check_folder


@click.command("tune")
@click.argument("graph")
@click.argument("reference")
@decoding.model
@click.option("-o", "--output", metavar="GRAPH", help="Save the graph with its new defaults; may be GRAPH itself.")
@click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Threads to use.  [default: all cores]")
@lists.options
@decoding.search_options
@inputs.options
@sparing_inputs("graph")
def command(graph: str, reference: str, model: str | None, output: str | None, jobs: int | None, **given: Any) -> None:
    """Find the best weights, and the narrowest beam that adds no errors, on a development set.

    REFERENCE has `ID WORD WORD` lines for the utterances of INPUT. A search option that is given is not tuned.
    """
    from wfst_asr.acoustic.model import load_model
    from wfst_asr.evaluate.tuning import tune
    from wfst_asr.io.inputs import read_inputs
    from wfst_asr.io.transcripts import read_transcripts

    if output:
        check_folder(output)
    reading = {name: given[name] for name in ("inputs", "utt2spk", "sample_rate", "allow_commands", "encoding")}
    utterances = read_inputs(**reading, prefer_audio=bool(model and load_model(model).needs_audio))
    references = read_transcripts(reference, given["encoding"])
    fixed = {name: given[name] for name in vars(Options())}
    tuning = tune(graph, utterances, references, model=model, jobs=jobs, **lists.read(given), **fixed)

    click.echo(f"WER {tuning.wer_before:.2f} -> {tuning.wer_after:.2f} on {tuning.words:,} words")
    for name, (old, new) in tuning.changes.items():
        click.echo(f"--{name.replace('_', '-')} {old:g} -> {new:g}")
    if output:
        tuning.graph.save(output)
    logging.getLogger(__name__).info(f"Wrote {output}" if output else "Nothing was saved; give -o for that")
