"""Each file of an nnet3 model's folder, read and then run, so that the C meets whatever gets through."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from fuzzing.readers import CUTS, NOTHING, sample
from fuzzing.runner import Target
from wfst_asr.acoustic.model import load_model

SAMPLES = Path(__file__).parents[2] / "tests/acoustic/nnet3_samples"
SPEECH = np.load(SAMPLES / "online/expected.npz")["samples1"]


def targets(folder: Path) -> Iterator[Target]:
    def target(name: str, network: str, file: str, notices: int, content: Path | None = None) -> Target:
        own = shutil.copytree(SAMPLES / "online", folder / f"nnet3-{name}")
        shutil.copy(SAMPLES / network / "final.mdl", own)
        (own / "tree").unlink()
        found = sample(own / file, partial(_scores, own), notices, content and content.read_bytes())
        return found._replace(name=f"nnet3/{name}")

    for network in ("tdnnf", "tdnn", "cnn", "fast_lstm", "lstm", "gru"):
        yield target(f"{network}.mdl", network, "final.mdl", CUTS)
        yield target(f"{network}.text", network, "final.mdl", CUTS, SAMPLES / network / "text.mdl")
    yield target("text.ie", "tdnnf", "ivector_extractor/final.ie", CUTS, SAMPLES / "online/text.ie")
    for part, notices in (("ivector_extractor", CUTS), ("conf", NOTHING)):
        for path in sorted((SAMPLES / "online" / part).iterdir()):
            yield target(path.name, "tdnnf", f"{part}/{path.name}", notices)


def _scores(folder: Path, _: Path) -> bytes:
    with tempfile.TemporaryDirectory(dir=folder) as cache, mock.patch.dict(os.environ, WFST_ASR_CACHE=cache):
        model = load_model(folder)
        return model.scores(SPEECH, model.speaker([SPEECH])).tobytes()
