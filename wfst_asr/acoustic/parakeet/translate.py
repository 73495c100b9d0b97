"""Writes a Parakeet checkpoint as encoder.onnx and, for a transducer, predictor.onnx and joiner.onnx."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from wfst_asr.acoustic.hub import blaming_json
from wfst_asr.acoustic.onnx_builder import OnnxBuilder
from wfst_asr.acoustic.parakeet.checkpoint import Checkpoint
from wfst_asr.acoustic.parakeet.conformer import ACTIVATIONS, Conformer, ConformerConfig
from wfst_asr.acoustic.runtime import prepack
from wfst_asr.errors import UnsupportedError

_REPORT_SECONDS = 3.0

log = logging.getLogger(__name__)


def translate(
    name: str, config: Mapping[str, Any], files: Sequence[Path], folder: Path, max_frames: int, quantize: bool
) -> None:
    weights = Checkpoint(name, files, _reporter(name))
    with blaming_json(name):
        names = {field.name for field in fields(ConformerConfig)}
        sizes = ConformerConfig(**{key: value for key, value in config["encoder_config"].items() if key in names})
        for activation in (sizes.hidden_act, sizes.subsampler_hidden_act, config.get("hidden_act", "relu")):
            if activation not in ACTIVATIONS:
                raise UnsupportedError(f"{name}: its activation is {activation!r}; use one of {', '.join(ACTIVATIONS)}")
        net = OnnxBuilder(folder / "encoder.onnx", quantize)
        x = Conformer(net, weights, sizes, max_frames).encode(net.input("features", ["frames", sizes.num_mel_bins]))
        if config["architectures"][0].endswith("CTC"):
            x = net.linear(x, *weights.layer("ctc_head", config["vocab_size"], sizes.hidden_size), scaling="none")
            x = net.op("LogSoftmax", x)
        else:
            size = config["decoder_hidden_size"]
            x = net.linear(x, *weights.layer("encoder_projector", size, sizes.hidden_size), scaling="none")
            _predictor(OnnxBuilder(folder / "predictor.onnx", quantize), weights, config)
            _joiner(OnnxBuilder(folder / "joiner.onnx", quantize), weights, config)
        net.output("frames", x)
        net.save()
    if quantize:
        prepack(folder / "encoder.onnx")
        (folder / "encoder.weights").unlink(missing_ok=True)


def _predictor(net: OnnxBuilder, weights: Checkpoint, config: Mapping[str, Any]) -> None:
    """One step of the LSTM, for a batch of states: the output, and then each layer's hidden state and cell."""
    size, n_layers = config["decoder_hidden_size"], config["num_decoder_layers"]
    states, x = net.input("states", ["batch", size * (1 + 2 * n_layers)]), net.input("tokens", ["batch"], "int64")
    _, *before = net.ops("Split", 1 + 2 * n_layers, states, axis=1, num_outputs=1 + 2 * n_layers)
    after = []
    for layer, (hidden, cell) in enumerate(zip(before[::2], before[1::2], strict=True)):
        from_input, from_hidden = (weights.tensor(f"decoder.lstm.weight_{k}h_l{layer}", 4 * size, size) for k in "ih")
        bias = np.add(*(weights.tensor(f"decoder.lstm.bias_{k}h_l{layer}", 4 * size) for k in "ih"))
        if layer:
            x = net.linear(x, from_input, np.zeros(4 * size))
        else:
            x = net.op(
                "Gather", weights.tensor("decoder.embedding.weight", config["vocab_size"], size) @ from_input.T, x
            )
        gates = net.op("Add", x, net.linear(hidden, from_hidden, bias))
        enter, keep, new, leave = net.ops("Split", 4, gates, axis=1, num_outputs=4)
        entering = net.op("Mul", net.op("Sigmoid", enter), net.op("Tanh", new))
        cell = net.op("Add", net.op("Mul", net.op("Sigmoid", keep), cell), entering)
        x = net.op("Mul", net.op("Sigmoid", leave), net.op("Tanh", cell))
        after += [x, cell]
    output = net.linear(x, *weights.layer("decoder.decoder_projector", size, size))
    net.output("next_states", net.op("Concat", output, *after, axis=1))
    net.save()


def _joiner(net: OnnxBuilder, weights: Checkpoint, config: Mapping[str, Any]) -> None:
    size, n_logits = config["decoder_hidden_size"], config["vocab_size"] + len(config.get("durations", ()))
    predicted = net.op("Slice", net.input("states", ["batch", "state"]), [0], [size], [1])
    activation = ACTIVATIONS[config.get("hidden_act", "relu")]
    x = activation(net, net.op("Add", predicted, net.input("frame", [size])))
    net.output("logits", net.linear(x, *weights.layer("joint.head", n_logits, size), activation.floor))
    net.save()


def _reporter(name: str) -> Callable[[float], None]:
    due = time.monotonic() + _REPORT_SECONDS / 3

    def report(share: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            log.info("Translating %s to ONNX, which is done once: %.0f%%", name, 100 * share)
            due = time.monotonic() + _REPORT_SECONDS

    return report
