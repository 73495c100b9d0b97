"""What each of Kaldi's components computes once training is over."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wfst_asr._native import lib
from wfst_asr.acoustic.nnet3.file import Component
from wfst_asr.acoustic.nnet3.layers import Value, appended, blocks_in, require_dim
from wfst_asr.errors import FormatError, UnsupportedError

_MIN_SCALE = 1e-4  # of a ScaleAndOffsetComponent


class Kind(NamedTuple):
    output_dim: Callable[[Component], int]  # which a recurrence needs before it can be computed
    apply: Callable[[Component, Value], Value]
    reads_input: bool = True


def _sigmoid(x: Value) -> Value:
    return x.through(lib.NNET_SIGMOID)


def _tanh(x: Value) -> Value:
    return x.through(lib.NNET_TANH)


def _block_dim(c: Component, dim: int) -> int:
    block = c.integer("BlockDim") if c.has("BlockDim") else dim
    blocks_in(dim, block)
    return block


def _dim(c: Component) -> int:
    return c.integer("Dim" if c.has("Dim") else "InputDim")


def _affine(c: Component, x: Value) -> Value:
    return x.affine(c.matrix("LinearParams"), c.vector("BiasParams"))


def _tdnn(c: Component, x: Value) -> Value:
    return _affine(c, appended(map(x.compact().at, c.integers("TimeOffsets"))))


def _convolution(c: Component, x: Value) -> Value:
    numbers = c.integers("Offsets")
    offsets = list(zip(numbers[::2], numbers[1::2], strict=False))
    if {time for time, _ in offsets} != set(c.integers("RequiredTimeOffsets")):
        raise UnsupportedError("a convolution that pads in time (required-time-offsets) is not supported")
    require_dim(x, c.integer("HeightIn") * c.integer("NumFiltersIn"))
    heights, stride = c.integer("HeightOut"), c.integer("HeightSubsampleOut")
    return x.convolved(c.matrix("LinearParams"), c.vector("BiasParams"), offsets, heights, stride)


def _batch_norm(c: Component, x: Value) -> Value:
    if c.real("Count") <= 0:
        raise FormatError("it has no statistics; use a network that has been trained")
    scale = c.real("TargetRms") / np.sqrt(np.maximum(c.vector("StatsVar"), 0) + c.real("Epsilon"))
    return x.scaled(shift=-c.vector("StatsMean")).scaled(scale)


def _normalize(c: Component, x: Value) -> Value:
    if c.flag("AddLogStddev"):
        raise UnsupportedError("add-log-stddev is not supported")
    target = c.real("TargetRms") if c.has("TargetRms") else 1
    return x.through(lib.NNET_NORMALIZE, block=_block_dim(c, x.dim)).scaled(target)


def _pnorm(c: Component, x: Value) -> Value:
    dim = c.integer("OutputDim")
    return x.through(lib.NNET_NORM, dim, blocks_in(x.dim, dim))


def _product(c: Component, x: Value) -> Value:
    dim = c.integer("OutputDim")
    product = x.columns(0, dim)
    for factor in range(1, blocks_in(x.dim, dim)):
        product *= x.columns(factor * dim, dim)
    return product


def _scale_and_offset(c: Component, x: Value) -> Value:
    scales = c.vector("Scales")
    return x.scaled(np.where(scales < 0, -1, 1) * np.maximum(abs(scales), _MIN_SCALE), c.vector("Offsets"))


def _permute(c: Component, x: Value) -> Value:
    columns = c.integers("ColumnMap")
    require_dim(x, len(columns))
    starts = [i for i, column in enumerate(columns) if not i or column != columns[i - 1] + 1]
    return appended(x.columns(columns[start], stop - start) for start, stop in pairwise([*starts, len(columns)]))


def _dropout_mask(c: Component, _: Value) -> Value:
    return Value.constant(1 if c.flag("Continuous") else 1 - c.real("DropoutProportion"), c.integer("OutputDim"))


def _lstm(c: Component, x: Value) -> Value:
    peepholes = c.matrix("Params")
    if len(peepholes) != 3:
        raise FormatError("an LSTM needs three peepholes; copy the model again")
    dim, masks = peepholes.shape[1], np.ones(3, np.float32)
    if c.flag("UseDropout"):
        x, mask = x.split(5 * dim, 3)
        if mask.terms:
            raise UnsupportedError("an LSTM's dropout mask must come from a DropoutMaskComponent")
        masks = mask.bias
    input_part, forget_part, cell_part, output_part, before = x.split(*[dim] * 5)
    kept = _sigmoid(forget_part + before.scaled(peepholes[1])) * before
    added = _sigmoid(input_part + before.scaled(peepholes[0])) * _tanh(cell_part)
    cell = (added.scaled(masks[0]) + kept.scaled(masks[1])).compact()
    output = _sigmoid(output_part + cell.scaled(peepholes[2])) * _tanh(cell)
    return appended([cell, output.scaled(masks[2])])


def _gru(c: Component, x: Value) -> Value:
    dim, recurrent = c.integer("CellDim"), c.integer("RecurrentDim")
    update, reset, part, *before = x.split(dim, recurrent, dim, dim, *[recurrent] * (recurrent != dim))
    return _gru_outputs(update, part + (before[-1] * reset).affine(c.matrix("w_h")), before[0])


def _output_gru(c: Component, x: Value) -> Value:
    update, part, before = x.split(*[c.integer("CellDim")] * 3)
    return _gru_outputs(update, part + before.scaled(c.vector("w_h")), before)


def _gru_outputs(update: Value, activation: Value, before: Value) -> Value:
    candidate = _tanh(activation)
    return appended([candidate, candidate + update * (before + candidate.scaled(-1))])


_AFFINE = Kind(lambda c: len(c.matrix("LinearParams")), _affine)
_IDENTITY = Kind(_dim, lambda c, x: x)
_PER_ELEMENT_SCALE = Kind(lambda c: len(c.vector("Params")), lambda c, x: x.scaled(c.vector("Params")))

KINDS = {
    "AffineComponent": _AFFINE,
    "FixedAffineComponent": _AFFINE,
    "NaturalGradientAffineComponent": _AFFINE,
    "LinearComponent": Kind(lambda c: len(c.matrix("Params")), lambda c, x: x.affine(c.matrix("Params"))),
    "TdnnComponent": _AFFINE._replace(apply=_tdnn),
    "TimeHeightConvolutionComponent": Kind(lambda c: c.integer("HeightOut") * c.integer("NumFiltersOut"), _convolution),
    "RectifiedLinearComponent": Kind(_dim, lambda c, x: x.relu()),
    "SigmoidComponent": Kind(_dim, lambda c, x: _sigmoid(x)),
    "TanhComponent": Kind(_dim, lambda c, x: _tanh(x)),
    "LogSoftmaxComponent": Kind(_dim, lambda c, x: x.through(lib.NNET_LOG_SOFTMAX)),
    "PnormComponent": Kind(lambda c: c.integer("OutputDim"), _pnorm),
    "ElementwiseProductComponent": Kind(lambda c: c.integer("OutputDim"), _product),
    "BatchNormComponent": Kind(_dim, _batch_norm),
    "NormalizeComponent": Kind(_dim, _normalize),
    "LstmNonlinearityComponent": Kind(lambda c: 2 * c.matrix("Params").shape[1], _lstm),
    "GruNonlinearityComponent": Kind(lambda c: 2 * c.integer("CellDim"), _gru),
    "OutputGruNonlinearityComponent": Kind(lambda c: 2 * c.integer("CellDim"), _output_gru),
    "PermuteComponent": Kind(lambda c: len(c.integers("ColumnMap")), _permute),
    "PerElementScaleComponent": _PER_ELEMENT_SCALE,
    "NaturalGradientPerElementScaleComponent": _PER_ELEMENT_SCALE,
    "PerElementOffsetComponent": Kind(
        lambda c: c.integer("Dim") if c.has("Dim") else len(c.vector("Offsets")),
        lambda c, x: x.scaled(shift=c.vector("Offsets")),
    ),
    "ScaleAndOffsetComponent": Kind(_dim, _scale_and_offset),
    "FixedScaleComponent": Kind(lambda c: len(c.vector("Scales")), lambda c, x: x.scaled(c.vector("Scales"))),
    "FixedBiasComponent": Kind(lambda c: len(c.vector("Bias")), lambda c, x: x.scaled(shift=c.vector("Bias"))),
    "BackpropTruncationComponent": Kind(_dim, lambda c, x: x.scaled(c.real("Scale") if c.has("Scale") else 1)),
    "DropoutComponent": Kind(_dim, lambda c, x: x.scaled(1 - c.real("DropoutProportion"))),
    "DropoutMaskComponent": Kind(lambda c: c.integer("OutputDim"), _dropout_mask, reads_input=False),
    "ClipGradientComponent": _IDENTITY,
    "GeneralDropoutComponent": _IDENTITY,
    "NoOpComponent": _IDENTITY,
    "SpecAugmentTimeMaskComponent": _IDENTITY,
}
