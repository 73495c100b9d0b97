"""The trained word models, and their file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.errors import FormatError
from wfst_asr.hmm import HMM, Discrete, MarkovChain, Mixtures
from wfst_asr.hmm.network import Floats
from wfst_asr.hmm.probabilities import finite
from wfst_asr.hmm.quantise import quantise
from wfst_asr.io.files import StrPath
from wfst_asr.io.safetensors_files import loading_arrays, save_arrays
from wfst_asr.io.utterance import Source
from wfst_asr.train.isolated.clips import clip_features

VERSION = 1

_KIND = "word model"


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns a clip's features into observations: scaled, stretched to fit the HMM, and quantised if it is discrete."""

    scale: Floats
    n_states: int
    codebook: Floats | None = None

    def __call__(self, features: Floats) -> NDArray[Any]:
        if features.shape[1] != len(self.scale):
            raise FormatError("its features are not of the size that the model was trained on; compute them alike")
        frames = np.repeat(features * self.scale, -(-self.n_states // len(features)), axis=0)
        return frames if self.codebook is None else quantise(self.codebook, frames)


@dataclass(frozen=True, eq=False)
class WordRecogniser:
    models: dict[str, HMM]
    encoder: Encoder
    front_end: FrontEnd | None

    def recognise(self, source: Source) -> str:
        """Return the likeliest word for audio, or for raw features."""
        return list(self.models)[self.log_likelihoods([clip_features(source, self.front_end)]).argmax()]

    def log_likelihoods(self, clips: Sequence[Floats]) -> Floats:
        """Return the log-likelihood of each clip's features under each word."""
        models = list(self.models.values())
        batches = models[0].batches(map(self.encoder, clips))
        return np.column_stack([model.log_likelihoods(batches) for model in models])

    def save(self, path: StrPath) -> None:
        arrays = {"scale": self.encoder.scale}
        if self.encoder.codebook is not None:
            arrays["codebook"] = self.encoder.codebook
        for number, model in enumerate(self.models.values()):
            arrays |= {f"{number}.{name}": array for name, array in _parameters(model).items()}
        options = self.front_end and self.front_end.options
        save_arrays(path, _KIND, VERSION, arrays, words=list(self.models), mfcc=options)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        with loading_arrays(path, _KIND, VERSION) as (arrays, header):
            models = {str(word): _model(arrays, f"{number}.") for number, word in enumerate(header["words"])}
            [n_states] = {model.chain.n_states for model in models.values()}
            scale = finite("scale", arrays["scale"], (None,))
            codebook = finite("codebook", arrays["codebook"], (None, len(scale))) if "codebook" in arrays else None
            front_end = None if header["mfcc"] is None else FrontEnd("mfcc", header["mfcc"])
            return cls(models, Encoder(scale, n_states, codebook), front_end)


def _parameters(model: HMM) -> dict[str, Any]:
    chain, own = model.chain, model.emissions
    arrays = {"start": chain.start, "transitions": chain.transitions, "end": chain.end}
    if isinstance(own, Discrete):
        return arrays | {"probabilities": own.probabilities}
    assert isinstance(own, Mixtures)
    gaussians = {name: getattr(own.gaussians, name) for name in ("means", "variances", "floor")}
    return arrays | gaussians | {"weights": own.weights, "sizes": own.sizes}


def _model(arrays: dict[str, Any], prefix: str) -> HMM:
    def get(names: str) -> list[Any]:
        return [arrays[prefix + name] for name in names.split()]

    chain = MarkovChain(*get("start transitions end"))
    if "codebook" in arrays:
        return HMM(chain, Discrete(*get("probabilities")))
    if arrays[prefix + "sizes"].astype(float).sum() != len(arrays[prefix + "weights"]):
        raise ValueError("the mixtures' sizes do not add up")
    return HMM(chain, Mixtures(*get("weights means variances floor sizes")))
