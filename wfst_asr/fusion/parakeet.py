"""NVIDIA's Parakeet transducers, RNN-T and TDT, from transformers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from wfst_asr.acoustic.hub import PURPOSE, load_network
from wfst_asr.errors import require
from wfst_asr.fusion.hypotheses import Hypothesis, ended
from wfst_asr.fusion.models import TokenModel
from wfst_asr.fusion.scorer import Scorer, State
from wfst_asr.fusion.transducer import beam_search
from wfst_asr.fusion.vocabulary import Vocabulary
from wfst_asr.io.audio import Samples

torch = require("torch", PURPOSE, "neural")

ILM_SHARE = 0.4  # of the n-gram's weight, by default

_MIN_FRAMES = 2  # the features are normalised over the window


class Parakeet(TokenModel):
    """It is a `Transducer`, whose states are the prediction network's output and the two halves of its LSTM's state."""

    defaults: ClassVar[dict[str, Any]] = {"lm_weight": 0.5}

    def __init__(self, name: str, kind: str, ilm_weight: float | None = None, device: str | None = None) -> None:
        helpers = ("AutoFeatureExtractor", "AutoTokenizer")
        self.network, self.extractor, tokenizer = load_network(name, kind, *helpers, device=device)
        config, self.ilm_weight = self.network.config, ilm_weight
        self.vocabulary, self.sample_rate = Vocabulary(tokenizer), self.extractor.sampling_rate
        self.frame_shift = config.encoder_config.subsampling_factor * self.extractor.hop_length / self.sample_rate
        self.blank, self.durations = config.blank_token_id, getattr(config, "durations", ())

    @torch.inference_mode()
    def encode(self, samples: Samples) -> Any:
        inputs = self.extractor(samples, sampling_rate=self.sample_rate, return_tensors="pt").to(self.network.device)
        heard = self.network.get_audio_features(**inputs)
        return heard.pooler_output[0, : heard.attention_mask.sum()]

    def search(self, samples: Samples, scorer: Scorer, state: State, last: bool) -> list[Hypothesis]:
        if len(samples) < _MIN_FRAMES * self.frame_shift * self.sample_rate or not np.any(samples):
            return [ended(scorer, Hypothesis(0.0, state), last)]
        usual = ILM_SHARE * scorer.options.lm_weight * bool(scorer.graph.lm)
        weight = usual if self.ilm_weight is None else self.ilm_weight
        return beam_search(self, self.encode(samples), scorer, ilm_weight=weight, state=state, last=last)

    def start(self) -> Any:
        lstm = self.network.decoder.lstm
        zeros = torch.zeros(lstm.num_layers, lstm.hidden_size, device=self.network.device)
        return self.predict([(None, zeros, zeros)], [self.blank])[0]

    @torch.inference_mode()
    def predict(self, states: Sequence[Any], tokens: Sequence[int]) -> list[Any]:
        decoder = self.network.decoder
        memory = tuple(torch.stack([state[half] for state in states], 1) for half in (1, 2))
        outputs, (hidden, cells) = decoder.lstm(decoder.embedding.weight[list(tokens)][:, None], memory)
        return list(zip(decoder.decoder_projector(outputs[:, 0]), hidden.unbind(1), cells.unbind(1), strict=True))

    @torch.inference_mode()
    def join(self, frame: Any, states: Sequence[Any]) -> Any:
        predicted = torch.stack([state[0] for state in states])
        return self.network.joint(decoder_hidden_states=predicted, encoder_hidden_states=frame)
