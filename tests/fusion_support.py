"""Small tokenizers, graphs and NumPy models for the tests of shallow fusion."""

import random
import string

import numpy as np

from wfst_asr import compile_graph
from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.fusion.vocabulary import Vocabulary
from wfst_asr.lexicon.tokens import byte_tokens
from wfst_asr.lm.estimate import estimate

PIECES = ["</s>", "<unk>", "▁", *string.ascii_letters, *string.digits, *".,-'"]
PIECES += [
    "▁the",
    "▁The",
    "▁cat",
    "▁Cat",
    "▁ca",
    "▁a",
    "▁sat",
    "at",
    "ts",
    "▁call",
    ".▁",
    "t,▁s",
    "▁Ann",
    "▁hat",
    "▁note",
]
PIECES += [*"我找张章伟。ไปหาสมชย", "สม"]
END = 0


def cut(text, seed=None):
    """Cut a text into pieces: at random, or with no seed into the longest."""
    rng, rest, tokens = random.Random(seed), ("▁" + text if text else "").replace(" ", "▁"), []
    while rest:
        fitting = [piece for piece in PIECES if rest.startswith(piece)]
        piece = max(fitting, key=len) if seed is None else rng.choice(fitting)
        tokens.append(PIECES.index(piece))
        rest = rest[len(piece) :]
    return tokens


def grammar_graph(folder, sentences):
    (folder / "sentences.txt").write_text("\n".join(sentences))
    return compile_graph(tokens=byte_tokens(), grammar=folder / "sentences.txt")


def ngram(sentences):
    rows = [sentence.split() for sentence in sentences]
    words = sorted({word for row in rows for word in row})
    ids = np.array([words.index(word) for row in rows for word in row])
    return estimate(ids, np.array([len(row) for row in rows]), words, 3, smoothing="witten-bell")


def ngram_cost(model, words, end=True):
    """Score with the model's trie, which fusion does not use."""
    node, total = np.array([1 + model.start_word]), 0.0
    for word in [*map(model.words.index, words), *[model.end_word] * end]:
        node, cost = model.step(node, np.array([word]))
        total += float(cost[0])
    return total


class Parrot:
    """A listener that believes in some texts, with these probabilities, and a little in any other token."""

    end_token, max_tokens, is_full = END, 60, False

    def __init__(self, beliefs):
        self.beliefs, self.rows = [([*cut(text), END], chance) for text, chance in beliefs.items()], [[]]

    def logits(self, tokens):
        chances = np.full(len(PIECES), 1e-9)
        for believed, chance in self.beliefs:
            if believed[: len(tokens)] == list(tokens) and len(believed) > len(tokens):
                chances[believed[len(tokens)]] += chance
        chances[END] += 1e-8
        return np.log(chances, dtype=np.float32)

    def first(self):
        return self.logits([])[None]

    def step(self, rows, tokens):
        self.rows = [[*self.rows[row], token] for row, token in zip(rows, tokens, strict=True)]
        return np.stack([self.logits(row) for row in self.rows])

    def is_speech(self, log_probs):
        return True

    def spans(self, rows):
        return [(10 * i, 10 * i + 10) for i in range(len(rows) - 1)]


class ParrotModel(AcousticModel):
    """Has the next of its beliefs about each window."""

    topology, units = "attention", TokenUnits(PIECES, END)
    vocabulary, sample_rate, frame_shift, window = Vocabulary(PIECES), 1000, 0.02, 10

    def __init__(self, *beliefs):
        self.beliefs, self.heard = beliefs, []

    def attend(self, samples):
        self.heard.append(samples)
        return Parrot(self.beliefs[(len(self.heard) - 1) % len(self.beliefs)])
