"""Graphs small enough that every sentence can be listed, and scores that say a given text."""

import itertools
import string
from functools import cache

import numpy as np
import pytest

from wfst_asr import compile_graph
from wfst_asr.lm.estimate import estimate

WIDE = {"beam": 60, "lattice_beam": 60, "max_active": 10**6}
TINY = {"characters": ["<pad>", "|", "a", "b"], "pieces": ["<pad>", "▁a", "▁b", "a", "ab"]}
TINY_TEXT = ("a b ab", "ab ba", "b b a ab", "ba a", "aa b ab a")
LETTERS = ["<pad>", "|", *string.ascii_lowercase]
TEXT = ("the cat sat on the mat", "the cat ate", "a bat sat on a hat", "the hat sat", "call the cat")
PHONES, LEXICON = ["SIL", "x", "y", "z"], {"a": "x", "b": "y", "ab": "x z", "ba": "y x", "aa": "z z x"}


@cache
def ngram(sentences, order=2):
    rows = [sentence.split() for sentence in sentences]
    words = sorted({word for row in rows for word in row})
    ids = np.array([words.index(word) for row in rows for word in row])
    return estimate(ids, np.array([len(row) for row in rows]), words, order, smoothing="witten-bell")


def compiled(**sources):
    pytest.importorskip("pynini")
    return compile_graph(frame_shift=0.02, **sources)


@cache
def tiny_graph(kind, order=2):
    return compiled(**sounds(kind), lm=ngram(TINY_TEXT, order))


@cache
def letter_graph(sentences=TEXT, order=2):
    return compiled(tokens=LETTERS, lm=ngram(sentences, order))


def sounds(kind):
    return {"tokens": TINY[kind]} if kind in TINY else {"tokens": PHONES, "topology": "hmm:1", "lexicon": LEXICON}


def sentence_cost(model, words):
    """Score with the model's trie, which the search does not use."""
    node, total = np.array([1 + model.start_word]), 0.0
    for word in [*map(model.words.index, words), model.end_word]:
        node, cost = model.step(node, np.array([word]))
        total += float(cost[0])
    return total


def noise(seed, frames, columns):
    scores = np.random.default_rng(seed).normal(0, 2, (frames, columns))
    return (scores - np.logaddexp.reduce(scores, 1, keepdims=True)).astype(np.float32)


@cache
def _spellings(kind, frames):
    """Return every sequence of columns, and the sentence that each spells."""
    tokens = TINY[kind]
    rows = list(itertools.product(range(len(tokens)), repeat=frames))
    texts = ("".join(tokens[column] for column, _ in itertools.groupby(row) if column) for row in rows)
    return np.array(rows), [" ".join(text.replace("▁", " ").replace("|", " ").split()) for text in texts]


def acoustic_costs(kind, scores):
    """Return the cost of the best alignment of everything that CTC can spell, by trying them all."""
    rows, texts = _spellings(kind, len(scores))
    costs = -scores[np.arange(len(scores)), rows].sum(1, dtype=float)
    return {texts[i]: costs[i] for i in np.argsort(-costs).tolist()}


def said(text, seed=None, doubts=None):
    """Return scores over LETTERS with two frames for each character, in which `_` is silence.

    `doubts` gives, by character's position, a rival letter and how many nats worse it is.
    """
    scores = np.full((2 * len(text), len(LETTERS)), -14, np.float32)
    if seed is not None:
        scores += np.random.default_rng(seed).normal(0, 2.5, scores.shape).astype(np.float32)
    scores[1::2, 0] = 0
    for place, character in enumerate(text):
        scores[2 * place, LETTERS.index({" ": "|", "_": "<pad>"}.get(character, character))] = 0
    for place, (letter, cost) in (doubts or {}).items():
        scores[2 * place, LETTERS.index(letter)] = -cost
    return scores
