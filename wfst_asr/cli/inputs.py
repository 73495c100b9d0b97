"""The arguments of every subcommand that reads utterances. They are those of `read_inputs`."""

from collections.abc import Callable
from typing import Any

import click

from wfst_asr.cli.options import encoding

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
