"""The few kinds of layer that the C runs, and the arithmetic that builds a network from them.

A `Value` is a sum of scaled slices of layers. Splicing, batch normalisation and the like only rewrite that sum, and an
affine layer takes its scales into its weights, so none of them costs anything when the network runs.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr._native import lib
from wfst_asr.errors import FormatError

MAX_DIM = 1 << 15
MAX_TERMS = 1024  # in one value
MAX_CONTEXT = 1000  # frames on either side

Floats = NDArray[np.float32]


class Term(NamedTuple):
    """`scale` times some columns of a layer at another time, which go to the columns from `target`."""

    source: "Layer"
    offset: int
    column: int
    target: int
    scale: Floats
    optional: bool = False  # it is zeros before the layer can be computed, as the state of an LSTM is

    @property
    def width(self) -> int:
        return len(self.scale)

    @property
    def is_whole(self) -> bool:
        return not (self.offset or self.column or self.optional) and self.width == self.source.dim


@dataclass(eq=False)
class Layer:
    """See NnetLayer in native/nnet.h."""

    operation: int
    dim: int
    inputs: Sequence[Term] = ()
    weights: Floats | None = None  # [outputs, inputs]
    bias: Floats | None = None
    block: int = 0
    heights: int = 1
    height_step: int = 0
    relu: bool = False
    gain: Floats | None = None
    shift: Floats | None = None
    addends: Sequence[Term] = ()

    def __post_init__(self) -> None:
        check_dim(self.dim)

    @property
    def terms(self) -> list[Term]:
        return [*self.inputs, *self.addends]

    @property
    def value(self) -> "Value":
        return Value([Term(self, 0, 0, 0, np.ones(self.dim, np.float32))], np.zeros(self.dim, np.float32))


@dataclass(frozen=True, eq=False)
class Value:
    terms: list[Term]
    bias: Floats

    def __post_init__(self) -> None:
        check_dim(self.dim)
        if len(self.terms) > MAX_TERMS:
            raise FormatError(f"an input has over {MAX_TERMS:,} parts; use a simpler network")

    @classmethod
    def constant(cls, number: float, dim: int) -> "Value":
        return cls([], np.full(check_dim(dim), number, np.float32))

    @property
    def dim(self) -> int:
        return len(self.bias)

    def at(self, offset: int) -> "Value":
        """Return the value `offset` frames later."""
        if any(abs(term.offset + offset) > MAX_CONTEXT for term in self.terms):
            raise FormatError(f"it reaches over {MAX_CONTEXT:,} frames; use a network with less context")
        return Value([term._replace(offset=term.offset + offset) for term in self.terms], self.bias)

    def scaled(self, scale: ArrayLike = 1, shift: ArrayLike = 0) -> "Value":
        """Return `self * scale + shift`. A vector that is shorter than the value is repeated."""
        scales, shifts = (self._repeated(np.asarray(each, np.float32).ravel()) for each in (scale, shift))
        terms = [term._replace(scale=term.scale * scales[term.target :][: term.width]) for term in self.terms]
        return Value(terms, self.bias * scales + shifts)

    def _repeated(self, vector: Floats) -> Floats:
        return np.tile(vector, blocks_in(self.dim, len(vector)))

    def columns(self, start: int, width: int) -> "Value":
        if not 0 <= start < start + width <= self.dim:
            raise FormatError(f"it takes {width} columns from {start}, of {self.dim}; copy the model again")
        terms = []
        for term in self.terms:
            low, high = max(0, start - term.target), min(term.width, start + width - term.target)
            if low < high:
                place = {"column": term.column + low, "target": term.target + low - start}
                terms.append(term._replace(scale=term.scale[low:high], **place))  # type: ignore[arg-type]
        return Value(terms, self.bias[start : start + width])

    def split(self, *widths: int) -> list["Value"]:
        require_dim(self, sum(widths))
        return [self.columns(sum(widths[:i]), width) for i, width in enumerate(widths)]

    def __add__(self, other: "Value") -> "Value":
        require_dim(other, self.dim)
        return Value(self.terms + other.terms, self.bias + other.bias)

    def __mul__(self, other: "Value") -> "Value":
        require_dim(other, self.dim)
        if not other.terms:
            return self.scaled(other.bias)
        return Layer(lib.NNET_PRODUCT, self.dim, [*self._plain_terms(), *other._plain_terms()]).value

    def layer(self) -> Layer:
        """Return a new layer that holds the value."""
        return Layer(lib.NNET_ZEROS, self.dim, shift=self.bias, addends=self.terms)

    def compact(self) -> "Value":
        """Add up the terms now if they overlap, so that a chain of residual layers does not gather ever more."""
        return self.layer().value if sum(term.width for term in self.terms) > self.dim else self

    def _plain_terms(self) -> list[Term]:
        """Return unscaled terms that, end to end, are the value."""
        starts = np.cumsum([0, *(term.width for term in self.terms)]).tolist()
        tiled = starts == [*(term.target for term in self.terms), self.dim]
        plain = tiled and not self.bias.any() and all((term.scale == 1).all() for term in self.terms)
        return self.terms if plain else self.layer().value.terms

    def through(self, operation: int, dim: int | None = None, block: int = 0) -> "Value":
        return Layer(operation, dim or self.dim, self._plain_terms(), block=block).value

    def relu(self) -> "Value":
        return Layer(lib.NNET_COPY, self.dim, self._plain_terms(), relu=True).value

    def affine(self, weights: Floats, bias: Floats | None = None) -> "Value":
        require_dim(self, weights.shape[1])
        offsets = weights @ self.bias + _bias(bias, len(weights))
        if not (terms := self.terms):
            return Value([], offsets)
        if sum(term.width for term in terms) > self.dim:
            return self.compact().affine(weights, bias)
        folded = np.hstack([weights[:, term.target : term.target + term.width] * term.scale for term in terms])
        return Layer(lib.NNET_AFFINE, len(weights), terms, folded, offsets).value

    def convolved(
        self, weights: Floats, bias: Floats, offsets: Sequence[tuple[int, int]], heights: int, stride: int
    ) -> "Value":
        """Convolve [height, filters] columns over the (time, height) `offsets`, with zeros above and below."""
        filters = blocks_in(weights.shape[1], len(offsets))
        check_dim(weights.shape[1])
        if not all(abs(step) <= blocks_in(self.dim, filters) for step in (stride, *(height for _, height in offsets))):
            raise FormatError("a convolution reaches far outside its input; copy the model again")
        image = self.layer().value.columns(0, filters)
        terms = [image.at(time).terms[0]._replace(column=height * filters) for time, height in offsets]
        shape = {"heights": heights, "height_step": stride * filters}
        return Layer(lib.NNET_AFFINE, heights * len(weights), terms, weights, _bias(bias, len(weights)), **shape).value  # type: ignore[arg-type]


def appended(values: Iterable[Value]) -> Value:
    terms: list[Term] = []
    biases, dim = [], 0
    for value in values:
        terms += [term._replace(target=dim + term.target) for term in value.terms]
        biases.append(value.bias)
        dim = check_dim(dim + value.dim)
        if len(terms) > MAX_TERMS:
            break  # and is refused below
    check_dim(dim)
    return Value(terms, np.concatenate(biases))


def check_dim(dim: int) -> int:
    if not 0 < dim <= MAX_DIM:
        raise FormatError(f"a layer has {dim:,} columns, and 1 to {MAX_DIM:,} are allowed; use a smaller network")
    return dim


def require_dim(value: Value, dim: int) -> None:
    if value.dim != dim:
        raise FormatError(f"it takes {dim} columns, and is given {value.dim}; copy the model again")


def blocks_in(dim: int, block: int) -> int:
    if block <= 0 or dim % block:
        raise FormatError(f"{dim} columns do not make blocks of {block}; copy the model again")
    return dim // block


def _bias(bias: Floats | None, dim: int) -> Floats:
    if bias is None or not len(bias):
        return np.zeros(dim, np.float32)
    if len(bias) != dim:
        raise FormatError(f"it has {len(bias)} biases for {dim} outputs; copy the model again")
    return bias
