"""`wfst-asr compile`"""

import logging
import signal
from pathlib import Path
from typing import Any

import click

from wfst_asr.cli import options, outputs


@click.command("compile")
@click.option("--tokens", metavar="FILE", help="What the score columns are: CTC tokens, or phones with --topology.")
@options.model
@click.option("--lexicon", metavar="FILE", help="Pronunciations. Without it, words are spelled in the tokens.")
@click.option("--topology", metavar="H", help="ctc (the default), or as in hmm:3,loop=0.5,skip=0.1.")
@click.option("--lm", metavar="FILE", help="An ARPA n-gram, or text to train one on.")
@click.option("--grammar", metavar="FILE", help="Thrax, a FAR, JSGF, SRGS or a list of sentences.")
@click.option("--rule", metavar="NAME", help="The grammar's rule to use.")
@click.option("--invert", is_flag=True, help="The grammar runs from written to spoken.")
@click.option("--spot", is_flag=True, help="Find the grammar's phrases inside longer speech.")
@click.option("--static", is_flag=True, help="Compose all of the n-gram into the graph.")
@click.option("--words", type=Path, metavar="FILE", help="New words, and how words sound.")
@options.frame_shift
@click.option("--blank", metavar="TOKEN", help="The CTC blank, or its column.")
@click.option("--boundary", metavar="MARK", help="The token that ends words or the mark that starts them; '' for none.")
@click.option("--case", type=click.Choice(["upper", "lower", "exact"]), help="The case in which to spell words.")
@click.option("--silence", metavar="PHONE", help="The phone that may come between words; '' for none.")
@options.encoding
@outputs.graph()
def command(output: str, **sources: Any) -> None:
    """Compile a topology, a lexicon and an n-gram or grammar into a graph."""
    from wfst_asr.compile import compile_graph

    # pynini does not look for signals, and there is nothing to clean up yet, so Ctrl-C may end the process outright.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        graph = compile_graph(**sources)
    finally:
        signal.signal(signal.SIGINT, handler)
    graph.save(output)
    logging.getLogger(__name__).info("Wrote %s, with %s words", output, f"{len(graph.words):,}")
