"""The FastConformer encoder as ONNX operators, for one utterance. Every tensor between its modules is [frames, size].

So there are no masks, and 1×1 convolutions are linear layers. Whatever is linear and constant is folded into weights.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wfst_asr.acoustic.onnx_builder import OnnxBuilder, Value
from wfst_asr.acoustic.parakeet.checkpoint import Checkpoint, Floats

_EPSILON = 1e-5  # of torch's layer and batch normalisation
_CHANNEL_GROUP = 32


@dataclass(frozen=True)
class ConformerConfig:
    """The names and defaults of transformers' ParakeetEncoderConfig."""

    hidden_size: int = 1024
    num_hidden_layers: int = 24
    num_attention_heads: int = 8
    intermediate_size: int = 4096
    hidden_act: str = "silu"
    attention_bias: bool = True  # of the feed-forward modules too
    convolution_bias: bool = True
    conv_kernel_size: int = 9
    num_mel_bins: int = 80
    scale_input: bool = True
    subsampler_hidden_act: str = "relu"
    subsampling_factor: int = 8
    subsampling_conv_channels: int = 256
    subsampling_conv_kernel_size: int = 3
    subsampling_conv_stride: int = 2


class Activation(NamedTuple):
    operator: str
    attributes: dict[str, float]
    floor: float | None  # of its output

    def __call__(self, net: OnnxBuilder, x: Value) -> Value:
        return net.op(self.operator, x, **self.attributes)


ACTIVATIONS = {
    "relu": Activation("Relu", {}, 0.0),
    "gelu": Activation("Gelu", {}, -0.17),
    "sigmoid": Activation("Sigmoid", {}, 0.0),
    "tanh": Activation("Tanh", {}, None),
} | dict.fromkeys(("silu", "swish"), Activation("com.microsoft.QuickGelu", {"alpha": 1.0}, -0.2785))


class Conformer:
    """Adds the encoder to `net`, for at most `max_frames` of output."""

    def __init__(self, net: OnnxBuilder, weights: Checkpoint, config: ConformerConfig, max_frames: int) -> None:
        self._net, self._weights, self._config, self._max_frames = net, weights, config, max_frames
        self._size, self._n_heads = config.hidden_size, config.num_attention_heads
        self._activation = ACTIVATIONS[config.hidden_act]

    def encode(self, features: Value) -> Value:
        net, x = self._net, self._subsample(features)
        self._frames = net.op("Shape", x, end=1)
        for number in range(self._config.num_hidden_layers):
            layer = f"encoder.layers.{number}"
            for module, name, norm in (
                (self._feed_forward, "feed_forward1", "feed_forward1"),
                (self._attention, "self_attn", "self_att"),
                (self._convolution, "conv", "conv"),
                (self._feed_forward, "feed_forward2", "feed_forward2"),
            ):
                x = net.op("Add", x, module(f"{layer}.{name}", f"{layer}.norm_{norm}", x))
            x = self._norm(f"{layer}.norm_out", x)
        return x

    @cached_property
    def _positions(self) -> Floats:
        """The sinusoids of each distance from a key to a query, from the greatest down."""
        distances = np.arange(self._max_frames - 1, -self._max_frames - 1, -1)
        angles = np.outer(distances, 1e4 ** -(np.arange(0, self._size, 2) / self._size))
        return np.stack((np.sin(angles), np.cos(angles)), -1).reshape(-1, self._size).astype(np.float32)

    def _norm(self, key: str, x: Value) -> Value:
        return self._net.op("LayerNormalization", x, *self._weights.layer(key, self._size), epsilon=_EPSILON)

    def _subsample(self, features: Value) -> Value:
        net, config, layer = self._net, self._config, self._weights.layer
        channels, kernel = config.subsampling_conv_channels, config.subsampling_conv_kernel_size
        n_steps, stride = int(math.log2(config.subsampling_factor)), config.subsampling_conv_stride
        key, strided = "encoder.subsampling.layers", {"strides": [stride] * 2, "pads": [(kernel - 1) // 2] * 4}
        activation, image = ACTIVATIONS[config.subsampler_hidden_act], net.op("Unsqueeze", features, [0, 1])

        def depthwise(x: Value, weight: Floats, bias: Floats) -> Value:
            return net.op("Conv", x, weight, bias, group=len(weight), **strided)

        def kernels(number: int) -> tuple[Floats, Floats]:
            return layer(f"{key}.{number}", channels, 1, kernel, kernel)

        # The first convolution's output is 3 MB a second. In groups of channels, it stays in the processor's cache.
        parts = [activation(net, net.op("Conv", image, *group, **strided)) for group in _groups(*kernels(0))]
        if n_steps > 1:
            parts = [depthwise(part, *group) for part, group in zip(parts, _groups(*kernels(2)), strict=True)]
        x = net.op("Concat", *parts, axis=1)
        for step in range(1, n_steps):
            x = depthwise(x, *kernels(3 * step - 1)) if step > 1 else x
            x = activation(net, net.op("Conv", x, *layer(f"{key}.{3 * step}", channels, channels, 1, 1)))
        bins = config.num_mel_bins // stride**n_steps
        weight, bias = layer("encoder.subsampling.linear", self._size, channels * bins)
        weight = weight.reshape(-1, channels, bins).swapaxes(1, 2).reshape(self._size, -1)
        x = net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 3, 1]), [-1, bins * channels])
        scale = math.sqrt(self._size) if config.scale_input else 1.0
        return net.linear(x, scale * weight, scale * bias, activation.floor)

    def _feed_forward(self, key: str, norm: str, x: Value) -> Value:
        net, inner, biased = self._net, self._config.intermediate_size, self._config.attention_bias
        gain, shift = self._weights.layer(norm, self._size)
        weight, bias = self._weights.layer(f"{key}.linear1", inner, self._size, biased=biased)
        # Here the outliers come from the norm's shift and gain. With the shift and half the gain in the weights, as in
        # SmoothQuant, one scale serves all frames, which spares a pass over the widest tensor.
        half = np.sqrt(np.abs(gain)).clip(_EPSILON)
        x = net.op("LayerNormalization", x, half, epsilon=_EPSILON)
        x = net.linear(x, weight * (gain / half), bias + weight @ shift, scaling="tensor")
        weight, bias = self._weights.layer(f"{key}.linear2", self._size, inner, biased=biased)
        return net.linear(self._activation(net, x), weight / 2, bias / 2, self._activation.floor)

    def _attention(self, key: str, norm: str, x: Value) -> Value:
        net, size, n_heads = self._net, self._size, self._n_heads
        query, keys, values, output = (
            self._weights.layer(f"{key}.{name}_proj", size, size, biased=self._config.attention_bias) for name in "qkvo"
        )
        u, v = (self._weights.tensor(f"{key}.bias_{name}", n_heads, size // n_heads) for name in "uv")
        scale = (size // n_heads) ** -0.5
        weight = np.concatenate((scale * query[0], keys[0], values[0]))
        heads = net.op("Reshape", net.linear(self._norm(norm, x), weight, np.zeros(3 * size)), [0, 3 * n_heads, -1])
        q, k, values_ = net.ops("Split", 3, net.op("Transpose", heads, perm=[1, 0, 2]), axis=0, num_outputs=3)
        by_content, by_position = (
            net.op("Add", q, scale * (query[1].reshape(u.shape) + each)[:, None]) for each in (u, v)
        )
        scores = net.op("com.microsoft.FusedMatMul", by_content, k, transB=1)
        scores = net.op("Add", scores, self._relative_scores(key, by_position))
        x = net.op("Transpose", net.op("MatMul", net.op("Softmax", scores), values_), perm=[1, 0, 2])
        # The softmax cancels the keys' bias, and passes that of the values on as it is.
        return net.linear(net.op("Reshape", x, [0, -1]), output[0], output[1] + output[0] @ values[1])

    def _relative_scores(self, key: str, queries: Value) -> Value:
        """Return Transformer-XL's [heads, frames, frames] scores of each query for the distance to each key."""
        net, frames, most = self._net, self._frames, [self._max_frames]
        weight = self._weights.tensor(f"{key}.relative_k_proj.weight", self._size, self._size)
        table: Floats = (self._positions @ weight.T).reshape(len(self._positions), self._n_heads, -1).swapaxes(0, 1)
        near = net.op("Slice", table, net.op("Sub", most, frames), net.op("Add", most, frames), [1])
        # Each row has 2 × frames distances. Read as rows that are one shorter, each starts a distance earlier.
        scores = net.op("Reshape", net.op("com.microsoft.FusedMatMul", queries, near, transB=1), [0, -1])
        scores = net.op("Slice", scores, net.op("Sub", frames, [1]), [-1], [1])
        scores = net.op("Reshape", scores, net.op("Concat", [0], frames, [-1], axis=0))
        return net.op("Slice", scores, [0], frames, [2])

    def _convolution(self, key: str, norm: str, x: Value) -> Value:
        net, size, width = self._net, self._size, self._config.conv_kernel_size
        layer, biased = self._weights.layer, self._config.convolution_bias
        x = net.linear(self._norm(norm, x), *layer(f"{key}.pointwise_conv1", 2 * size, size, biased=biased))
        x, gate = net.ops("Split", 2, x, axis=1, num_outputs=2)
        x = net.op("Mul", x, net.op("Sigmoid", gate))

        kernel, bias = layer(f"{key}.depthwise_conv", size, 1, 1, width, biased=biased)
        gain, shift = layer(f"{key}.norm", size)
        mean, variance = (self._weights.tensor(f"{key}.norm.running_{name}", size) for name in ("mean", "var"))
        gain = gain / np.sqrt(variance + _EPSILON)
        # The runtime has fast depthwise kernels for images alone, and merges these transposes into its own reordering.
        x = net.op("Transpose", net.op("Reshape", x, [1, 1, -1, size]), perm=[0, 3, 1, 2])
        kernel, bias = kernel * gain[:, None, None, None], (bias - mean) * gain + shift
        x = net.op("Conv", x, kernel, bias, group=size, pads=[0, (width - 1) // 2] * 2)
        x = net.op("Reshape", net.op("Transpose", x, perm=[0, 2, 3, 1]), [-1, size])
        weight, bias = layer(f"{key}.pointwise_conv2", size, size, biased=biased)
        return net.linear(self._activation(net, x), weight, bias, self._activation.floor)


def _groups(weight: Floats, bias: Floats) -> list[tuple[Floats, Floats]]:
    return [(weight[n : n + _CHANNEL_GROUP], bias[n : n + _CHANNEL_GROUP]) for n in range(0, len(bias), _CHANNEL_GROUP)]
