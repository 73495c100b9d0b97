"""The options of the subcommands that read utterances."""

import os
import re
from typing import overload

import click

from wfst_asr.batch import Inputs, Runner
from wfst_asr.cli.options import bundle, encoding


def _shard(ctx: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} is not a shard; write K/N, with K from 1 to N")
    return int(match[1]), int(match[2])


_READING = {
    "names": click.argument("names", metavar="INPUT...", nargs=-1, required=True),
    "utt2spk": click.option(
        "--utt2spk", metavar="FILE", help="`UTTERANCE SPEAKER` lines: normalise features per speaker."
    ),
    "sample_rate": click.option(
        "--sample-rate", type=int, metavar="HZ", help="Read -, .raw and .pcm as 16-bit mono at this rate."
    ),
    "allow_commands": click.option(
        "--allow-commands", is_flag=True, help="Run the `COMMAND |` entries of scp files and specifiers."
    ),
    "encoding": encoding,
}

inputs = bundle("inputs", Inputs, **_READING)
sharded_inputs = bundle(
    "inputs",
    Inputs,
    **_READING,
    shard=click.option(
        "--shard", metavar="K/N", default="1/1", callback=_shard, help="Take only the Kth of N parts, counted from 1."
    ),
)
runner = bundle(
    "runner",
    Runner,
    jobs=click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all cores]"),
    scheduler=click.option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster that has this scheduler."),
)


def share_cores(runner: Runner, inputs: Inputs | None) -> None:
    """Settle how many threads a network takes, which must be known before it is loaded. No `inputs` means a stream."""
    click.get_current_context().with_resource(runner.sharing_cores(inputs))


def exit_if_any(n_failed: int) -> None:
    if n_failed:
        raise click.exceptions.Exit(1)


@overload
def absolute(name: str) -> str: ...
@overload
def absolute(name: None) -> None: ...
def absolute(name: str | None) -> str | None:
    """Return a path as a worker elsewhere needs it. What does not exist is a hub name, or will be refused as typed."""
    return os.path.abspath(name) if name and os.path.exists(name) else name
