"""The prediction and joint networks of exported transducers.

The search calls them on nearly every frame. A session runs a joiner in a quarter of the time that NumPy takes with the
same weights, so they stay sessions, and what can be remembered is.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.acoustic.exported.encoder import zeros
from wfst_asr.acoustic.runtime import Network
from wfst_asr.errors import FormatError

Floats = NDArray[np.float32]

_REMEMBERED = 1 << 14  # outputs of a stateless predictor: about 30 MB
_MAX_CONTEXT, _MAX_DURATIONS = 16, 16


class _Part:
    """A small network, whose inputs go by position. Each has its batch on one of `axes`, and so has each output."""

    def __init__(self, path: Path, axes: Sequence[int], output_axes: Sequence[int]) -> None:
        self.path, self.network, self._axes, self._output_axes = path, Network(path, small=True), axes, output_axes
        arguments = self.network.session.get_inputs()
        self.examples = [zeros(path, each) for each in arguments]
        if len(arguments) != len(axes) or any(x.ndim <= axis for x, axis in zip(self.examples, axes, strict=True)):
            raise FormatError(f"{path}: its inputs are not those of this part of a transducer; export it again")
        self._names = [each.name for each in arguments]
        self._is_batched = not any(isinstance(x.shape[axis], int) for x, axis in zip(arguments, axes, strict=True))

    def __call__(self, *inputs: NDArray[Any]) -> list[NDArray[Any]]:
        if self._is_batched or len(inputs[0]) == 1:
            return self.network.run(dict(zip(self._names, inputs, strict=True)))
        rows = [self(*map(np.take, inputs, [[row]] * len(inputs), self._axes)) for row in range(len(inputs[0]))]
        return list(map(np.concatenate, zip(*rows, strict=True), self._output_axes))


class _Context(NamedTuple):
    tokens: tuple[int, ...]
    output: Floats


class StatelessTransducer:
    """icefall's, whose prediction network sees only the last `context_size` tokens."""

    durations: Sequence[int] = ()
    max_symbols = 1

    def __init__(self, decoder: Path, joiner: Path, blank: int) -> None:
        self._decoder, self._joiner, self.blank = _Part(decoder, [0], [0]), _Part(joiner, [0, 0], [0]), blank
        size = self._decoder.network.session.get_modelmeta().custom_metadata_map.get("context_size", "")
        if size not in map(str, range(1, _MAX_CONTEXT + 1)):
            raise FormatError(f"{decoder}: its metadata has no context_size from 1 to {_MAX_CONTEXT}; export it again")
        self.context_size, self.width = int(size), self._joiner.examples[0].size
        self._known: dict[tuple[int, ...], _Context] = {}
        self.n_tokens = self.join(np.zeros(self.width, np.float32), [self.start()]).shape[1]

    def start(self) -> _Context:
        return self.predict([_Context((-1,) * self.context_size, np.zeros(0, np.float32))], [self.blank])[0]

    def predict(self, states: Sequence[_Context], tokens: Sequence[int]) -> list[_Context]:
        if len(known := self._known) > _REMEMBERED:
            known = self._known = {}  # not cleared, as another thread may be reading it
        contexts = [(*state.tokens[1:], token) for state, token in zip(states, tokens, strict=True)]
        for context in contexts:
            if context not in known:  # alone, since quantisation would make it depend on the rest of its batch
                known[context] = _Context(context, self._decoder(np.array([context], np.int64))[0][0])
        return [known[context] for context in contexts]

    def join(self, frame: Floats, states: Sequence[_Context]) -> Floats:
        return self._joiner(frame[None].repeat(len(states), 0), np.array([state.output for state in states]))[0]


class _Memory(NamedTuple):
    output: Floats
    hidden: Floats  # [layers, size]
    cell: Floats


class LstmTransducer:
    """NeMo's RNN-T and TDT. The logits that follow the blank's are those of the durations 0, 1, 2..."""

    context_size = None

    def __init__(self, decoder: Path, joiner: Path, blank: int, max_symbols: int) -> None:
        self._decoder, self._joiner = _Part(decoder, [0, 0, 1, 1], [0, 0, 1, 1]), _Part(joiner, [0, 0], [0])
        self.blank, self.max_symbols, self.width = blank, max_symbols, self._joiner.examples[0].size
        hidden, cell = (example[:, 0] for example in self._decoder.examples[2:])
        self._start = self.predict([_Memory(hidden, hidden, cell)], [blank])[0]
        n_logits = self.join(np.zeros(self.width, np.float32), [self._start]).shape[1]
        self.durations = tuple(range(n_logits - blank - 1)) if n_logits - blank <= _MAX_DURATIONS else ()
        self.n_tokens = n_logits - len(self.durations)

    def start(self) -> _Memory:
        return self._start

    def predict(self, states: Sequence[_Memory], tokens: Sequence[int]) -> list[_Memory]:
        targets, lengths = self._decoder.examples[:2]
        outputs, *_, hidden, cell = self._decoder(
            np.array(tokens, targets.dtype)[:, None],
            np.ones(len(tokens), lengths.dtype),
            np.stack([state.hidden for state in states], 1),
            np.stack([state.cell for state in states], 1),
        )
        return list(map(_Memory, outputs, hidden.swapaxes(0, 1), cell.swapaxes(0, 1)))

    def join(self, frame: Floats, states: Sequence[_Memory]) -> Floats:
        frames = frame[None, :, None].repeat(len(states), 0)
        return self._joiner(frames, np.array([state.output for state in states]))[0].reshape(len(states), -1)
