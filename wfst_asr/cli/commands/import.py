"""`wfst-asr import`"""

import logging
from typing import Any

import click

from wfst_asr.cli import decoding
from wfst_asr.cli.options import encoding, sparing_inputs
from wfst_asr.graph import Options
from wfst_asr.io.files import check_folder


@click.command("import")
@click.argument("fst")
@click.option("--words", metavar="FILE", help="`WORD ID` lines; not needed if the FST holds its table.")
@decoding.model
@click.option(
    "--labels",
    type=click.Choice(["transition-ids", "columns"]),
    help="What the input labels are. By default transition-ids with a Kaldi model, else columns from 1.",
)
@click.option("--columns", type=click.IntRange(1), metavar="N", help="How wide the scores are, if the FST reads fewer.")
@decoding.frame_shift
@decoding.search_options
@encoding
@decoding.graph_output
@sparing_inputs()
def command(fst: str, output: str, **given: Any) -> None:
    """Make a graph of an OpenFst file, such as Kaldi's HCLG.fst or TLG.fst.

    The search options that are given become the graph's defaults.
    """
    from wfst_asr.openfst import import_fst

    check_folder(output)
    defaults = {name: given.pop(name) for name in vars(Options())}
    Options().but(**defaults)  # refuses a bad one before the work
    graph = import_fst(fst, **given).with_defaults(**defaults)
    graph.save(output)
    logging.getLogger(__name__).info(
        "Wrote %s, with %s words, for scores of %s columns", output, f"{len(graph.words):,}", graph.topology.n_columns
    )
