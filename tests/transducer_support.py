"""Small transducers: random ones, and one that says what its frames tell it to."""

import string

import numpy as np

from wfst_asr.acoustic.transducer import TransducerModel

PIECES = ["▁", "▁the", "▁cat", "at", "▁The", *string.ascii_letters, *string.digits, *",.?%-'", "<blk>"]


class Random:
    """Its predictor is recurrent or, with a `context_size`, stateless. As in NeMo, the blank follows the tokens."""

    def __init__(self, seed, n_tokens, durations=(), context_size=None, max_symbols=2):
        rng = np.random.default_rng(seed)
        self.blank, self.durations, self.context_size, self.max_symbols = n_tokens, durations, context_size, max_symbols
        self.embedding, self.recurrent = rng.normal(size=(n_tokens, 4)), rng.normal(size=(4, 4))
        self.output, self.frames = rng.normal(size=(4, n_tokens + 1 + len(durations))), rng.normal(size=(3, 4))

    def start(self):
        return ()

    def predict(self, states, tokens):
        return [(*state, token)[-(self.context_size or 1000) :] for state, token in zip(states, tokens, strict=True)]

    def join(self, frame, states):
        return np.tanh(frame + np.array([self._hidden(state) for state in states])) @ self.output

    def _hidden(self, tokens):
        hidden = np.full(4, 0.1)
        for token in tokens:
            hidden = np.tanh(hidden @ self.recurrent + self.embedding[token])
        return hidden


class Echo:
    """Each frame is its logits, but it is loath to emit twice in a frame."""

    blank, durations, context_size, max_symbols = len(PIECES) - 1, (), 2, 1

    def start(self):
        return None

    def predict(self, states, tokens):
        return [None] * len(tokens)

    def join(self, frame, states):
        return np.tile(frame, (len(states), 1))


def echo_model():
    return TransducerModel(Echo(), PIECES, frame_shift=0.04)


def frames_of(text, margin=14.0, pause=2):
    """Return frames in which `text` is written in the longest pieces, with a blank after each."""
    rest, columns = "▁" + text.replace(" ", "▁"), [Echo.blank] * pause
    while rest:
        piece = max((piece for piece in PIECES if rest.startswith(piece)), key=len)
        columns, rest = [*columns, PIECES.index(piece), Echo.blank], rest[len(piece) :]
    return margin * np.eye(len(PIECES), dtype=np.float32)[columns + [Echo.blank] * pause]
