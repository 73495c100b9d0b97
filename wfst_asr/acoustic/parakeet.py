"""NVIDIA's Parakeet transducers, RNN-T and TDT, from transformers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wfst_asr.acoustic.hub import HubModel
from wfst_asr.io.audio import Samples

_MIN_FRAMES = 2  # the features are normalised over the window


class Parakeet(HubModel):
    """It is a `Transducer`, whose states are the prediction network's output and the two halves of its LSTM's state."""

    topology, architectures = "transducer", ("ParakeetForRNNT", "ParakeetForTDT")
    window = 30.0  # the most seconds that it takes at once

    def __init__(self, name: str, device: str | None = None) -> None:
        super().__init__(name, device)
        self.blank, self.durations = self.units.blank, self.config.get("durations", ())

    def encode(self, samples: Samples) -> Any:
        if len(samples) < _MIN_FRAMES * self.hop or not np.any(samples):
            return []
        encoded = self.network.get_audio_features(**self.features(samples))
        return encoded.pooler_output[0, : encoded.attention_mask.sum()]

    def start(self) -> Any:
        lstm = self.network.decoder.lstm
        zeros = lstm.weight_hh_l0.new_zeros(lstm.num_layers, lstm.hidden_size)
        return self.predict([(None, zeros, zeros)], [self.blank])[0]

    def predict(self, states: Sequence[Any], tokens: Sequence[int]) -> list[Any]:
        import torch

        decoder = self.network.decoder
        memory = tuple(torch.stack([state[half] for state in states], 1) for half in (1, 2))
        outputs, (hidden, cells) = decoder.lstm(decoder.embedding.weight[list(tokens)][:, None], memory)
        return list(zip(decoder.decoder_projector(outputs[:, 0]), hidden.unbind(1), cells.unbind(1), strict=True))

    def join(self, frame: Any, states: Sequence[Any]) -> Any:
        import torch

        predicted = torch.stack([state[0] for state in states])
        return self.network.joint(decoder_hidden_states=predicted, encoder_hidden_states=frame)
