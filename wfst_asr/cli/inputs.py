"""What the subcommands that read utterances share. Their arguments are those of `read_inputs`."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import click

from wfst_asr.cli.options import encoding
from wfst_asr.errors import FormatError

_PARAMETERS = (
    click.argument("inputs", metavar="INPUT...", nargs=-1, required=True),
    click.option("--utt2spk", metavar="FILE", help="`UTTERANCE SPEAKER` lines: normalise features per speaker."),
    click.option("--sample-rate", type=int, metavar="HZ", help="Read -, .raw and .pcm as 16-bit mono at this rate."),
    click.option("--allow-commands", is_flag=True, help="Run the `COMMAND |` entries of scp files and specifiers."),
    encoding,
)


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    for parameter in reversed(_PARAMETERS):
        command = parameter(command)
    return command


archive = click.option(
    "-o", "--output", required=True, metavar="ARCHIVE", help="An .ark or .npz file, -, or a Kaldi specifier."
)


def write_each(output: str, work: Iterable[tuple[Any, Any]], compute: Callable[[Any, Any], Any]) -> None:
    """Archive `compute(source, speaker)` for each utterance. Bad ones are reported, and make the exit status 1."""
    from wfst_asr.io.archives import writing_archive

    written = failed = 0
    with writing_archive(output) as write:
        for utterance, speaker in work:
            try:
                write(utterance.id, compute(utterance.load(), speaker))
                written += 1
            except FormatError as error:
                click.echo(f"Error: {utterance.explain(error)}", err=True)
                failed += 1
        if failed and not written:
            raise click.exceptions.Exit(1)  # from within the block, so that an earlier output stays
    logging.getLogger(__name__).info("Wrote %d of %d utterances to %s", written, written + failed, output)
    if failed:
        raise click.exceptions.Exit(1)
