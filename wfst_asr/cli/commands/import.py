"""`wfst-asr import`"""

import logging
from typing import Any

import click

from wfst_asr.cli import decoding, options, outputs
from wfst_asr.graph import Options


@click.command("import")
@click.argument("fst")
@click.option("--words", metavar="FILE", help="`WORD ID` lines; not needed if the FST holds its table.")
@options.model
@click.option(
    "--labels",
    type=click.Choice(["transition-ids", "columns"]),
    help="What the input labels are. By default transition-ids with a Kaldi model, else columns from 1.",
)
@click.option("--columns", type=click.IntRange(1), metavar="N", help="How wide the scores are, if the FST reads fewer.")
@options.frame_shift
@decoding.search
@options.encoding
@outputs.graph()
def command(fst: str, output: str, search: dict[str, Any], **sources: Any) -> None:
    """Make a graph of an OpenFst file, such as Kaldi's HCLG.fst or TLG.fst.

    The search options that are given become the graph's defaults.
    """
    from wfst_asr.openfst import import_fst

    Options().replace(**search)  # refuses a bad one before the work
    graph = import_fst(fst, **sources).with_defaults(**search)
    graph.save(output)
    logging.getLogger(__name__).info(
        "Wrote %s, with %s words, for scores of %s columns", output, f"{len(graph.words):,}", graph.topology.n_columns
    )
