"""What the subcommands that work through a corpus share."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click

from wfst_asr.cli import inputs

if TYPE_CHECKING:
    from wfst_asr.batch import Corpus, Output, Task, Work
    from wfst_asr.io.utterance import Utterance


def _shard(ctx: click.Context, parameter: click.Parameter, text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", "1/1" if text is None else text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} is not a shard; write K/N, with K from 1 to N")
    return int(match[1]), int(match[2])


_PARAMETERS = (
    inputs.options,
    click.option("-j", "--jobs", type=click.IntRange(1), metavar="N", help="Processes to use.  [default: all cores]"),
    click.option("--shard", metavar="K/N", callback=_shard, help="Take only the Kth of N parts, counted from 1."),
    click.option("--scheduler", metavar="ADDRESS", help="Work on the Dask cluster that has this scheduler."),
)


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    for parameter in reversed(_PARAMETERS):
        command = parameter(command)
    return command


def named_by(given: dict[str, Any], work: "Work") -> "Corpus":
    from wfst_asr.batch import Corpus, Shard

    reading = {name: given[name] for name in ("inputs", "utt2spk", "sample_rate", "allow_commands", "encoding")}
    return Corpus(**reading, prefer_audio=bool(work.model and work.model.needs_audio), shard=Shard(*given["shard"]))


def run(
    task: "Task",
    outputs: Sequence["Output"],
    given: dict[str, Any],
    work: "Work | None" = None,
    utterances: "Iterator[Utterance] | None" = None,
) -> None:
    """Run `task` as the `given` options say. Pass `work` or `utterances` if they have been started already."""
    from wfst_asr import batch

    work = work or task.start()
    if batch.run(task, work, named_by(given, work), outputs, given["jobs"], given["scheduler"], utterances):
        raise click.exceptions.Exit(1)
