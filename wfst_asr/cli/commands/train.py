"""`wfst-asr train`"""

from pathlib import Path
from typing import Any

import click

from wfst_asr.cli.options import encoding
from wfst_asr.io import guard

_WRITTEN = ("final.*", "tree", "*_opts", "*.conf", "phones.txt", "skipped.txt")  # over those of an earlier run
_COUNT = click.IntRange(min=1)


@click.command("train")
@click.argument("data", metavar="DATADIR", type=click.Path(exists=True, file_okay=False))
@click.option("--lexicon", required=True, metavar="FILE", help="`WORD PHONE...` lines.")
@click.option("-o", "--output", required=True, metavar="MODELDIR", help="Where to write the model.")
@click.option("--stages", default="mono,tri,lda,sat,mmi", show_default=True, help="Mono, and any of the rest.")
@click.option("--pdfs", type=_COUNT, help="Leaves of the tree.  [default: by the amount of data]")
@click.option("--gaussians", type=_COUNT, help="Gaussians in all.  [default: by the amount of data]")
@click.option("--front-end", metavar="FILE", help="A Kaldi mfcc.conf or fbank.conf that makes, or made, the features.")
@click.option("-j", "--jobs", type=_COUNT, help="Threads.  [default: one a core]")
@click.option("--allow-commands", is_flag=True, help="Run the `COMMAND |` entries of scp files.")
@encoding
def command(stages: str, **options: Any) -> None:
    """Train an HMM acoustic model.

    DATADIR holds `text`, `utt2spk`, and feats.scp, feats.ark, wav.scp or audio files. After an interruption, run the
    same command again to go on.
    """
    from wfst_asr.train.recipe import train

    for path in (path for name in _WRITTEN for path in Path(options["output"]).glob(name)):
        guard.claim(path)
    train(stages=stages.replace(",", " ").split(), **options)
