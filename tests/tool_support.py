"""Scores made up for known words at known frames."""

import numpy as np

TOKENS = ["<pad>", "|", "'", *"abcdefghijklmnopqrstuvwxyz"]
PHONES = ["SIL", *"abcdefghijklmnopqrstuvwxyz"]
HMM = {"tokens": PHONES, "topology": "hmm:2"}


def ctc_scores(words, gap=12.0, seed=0):
    """Return scores in which each letter has a frame and a blank, and the frames of each word."""
    columns, spans = [0, 0], []
    for word in words:
        spans.append((len(columns), len(columns) + 2 * len(word) - 1))
        columns += [*(column for letter in word for column in (TOKENS.index(letter), 0)), 1, 0]
    return peaked(columns, len(TOKENS), gap, seed), spans


def hmm_scores(words, gap=12.0, seed=0):
    """The same for `HMM`, where a word's phones are its letters, and every third word has a pause before it."""
    columns, spans = [], []
    for place, word in enumerate(words):
        columns += [0, 0, 1, 1] * (place % 3 == 0)
        spans.append((len(columns), len(columns) + 4 * len(word)))
        columns += [2 * PHONES.index(letter) + state for letter in word for state in (0, 0, 1, 1)]
    return peaked(columns, 2 * len(PHONES), gap, seed), spans


def peaked(columns, width, gap, seed):
    scores = np.random.default_rng(seed).uniform(-gap - 4, -gap, (len(columns), width)).astype(np.float32)
    scores[np.arange(len(columns)), columns] = -0.01
    return scores


def made_up_words(count, seed):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(PHONES[1:], rng.integers(3, 8))) for _ in range(count)]
