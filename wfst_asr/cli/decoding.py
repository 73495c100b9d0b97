"""The options of the subcommands that search a graph."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click

from wfst_asr.graph.options import Options


def search_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add an option for each field of `Options`. One that is not given is None, so that the graph's default holds."""
    for option in reversed(fields(Options)):
        kind: dict[str, Any] = {"is_flag": True} if option.type is bool else {"type": option.type}
        flag = f"--{option.name.replace('_', '-')}"
        command = click.option(flag, default=None, help=option.metadata["help"], **kind)(command)
    return command


model = click.option(
    "--model", metavar="DIR_OR_NAME", help="A GMM folder, or a Hugging Face CTC, Whisper or transducer model."
)
frame_shift = click.option("--frame-shift", type=float, metavar="S", help="Seconds between frames, for times.")
graph_output = click.option("-o", "--output", required=True, metavar="GRAPH", help="The graph file to write.")
