from pathlib import Path
from typing import Any

import click

from wfst_asr.cli import inputs
from wfst_asr.cli.options import sparing_inputs
from wfst_asr.errors import FormatError


@click.command("features")
@inputs.options
@click.option("--model", "folder", metavar="DIR", help="Use this GMM folder's front end.")
@click.option("--config", type=Path, metavar="FILE", help="Use Kaldi's options in this mfcc.conf or fbank.conf.")
@click.option("--processed", is_flag=True, help="Apply the model's CMVN, deltas and transform too, for other tools.")
@inputs.archive
@sparing_inputs()
def command(folder: str | None, config: Path | None, processed: bool, output: str, **reading: Any) -> None:
    """Write MFCC or filterbank features of audio. The default is 13 MFCCs at 16 kHz, as in Kaldi's recipes."""
    from wfst_asr.acoustic.frontend import FrontEnd
    from wfst_asr.acoustic.gmm_model import GmmModel
    from wfst_asr.acoustic.speakers import with_speakers
    from wfst_asr.io.audio import Audio
    from wfst_asr.io.inputs import read_inputs

    if folder and config:
        raise click.UsageError("give --model or --config, not both")
    if processed and not folder:
        raise click.UsageError("--processed needs --model")
    model = GmmModel.load(folder) if folder else None
    utterances = read_inputs(prefer_audio=not processed, **reading)
    if model and processed:
        work = with_speakers(model, utterances)
        inputs.write_each(
            output, work, lambda source, speaker: model.pipeline.apply(model.raw_features(source), speaker)
        )
        return
    front = model.hearing() if model else FrontEnd.load(config) if config else FrontEnd("mfcc", {"use-energy": False})

    def compute(source: Any, _: None) -> Any:
        if not isinstance(source, Audio):
            raise FormatError("this is a matrix already; give audio, or pass --processed to transform it")
        return front.features(source)

    inputs.write_each(output, ((utterance, None) for utterance in utterances), compute)
