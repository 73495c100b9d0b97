"""A made-up speaker for each kind of model. Phones are letters, so that one text serves them all."""

import string

import numpy as np
import pytest

from wfst_asr import Decoder, compile_graph

LETTERS = list(string.ascii_lowercase)
VOCABULARY = """a am anna are at buy by call cheek fine goodbye hello how i kitchen lights me milk moon noon nose off on
play please remind some stop teeth the thanks to turn up upon very well yes you"""
PIECES = ["▁", *LETTERS, *(f"▁{letter}" for letter in LETTERS), "th", "ee", "▁th", "ll", "▁you"]
MARGIN = 14


class Voice:
    """Says texts as scores in which each frame's right column is MARGIN above the others, give or take one."""

    def __init__(self, kind, folder):
        self.kind, self.folder, self.rng = kind, folder, np.random.default_rng(0)
        lexicon = {word: " ".join(word) for word in VOCABULARY.split()}
        self.sources = {
            "characters": {"tokens": ["<blank>", "|", *LETTERS]},
            "pieces": {"tokens": ["<blank>", *PIECES]},
            "lexicon": {"tokens": ["<blank>", "|", *LETTERS], "lexicon": lexicon},
            "hmm": {"tokens": ["sil", *LETTERS], "lexicon": lexicon, "topology": "hmm:3"},
        }[kind]

    def graph(self, grammar, suffix="txt", **options):
        (path := self.folder / f"grammar.{suffix}").write_text(grammar, "utf-8")
        return compile_graph(grammar=path, frame_shift=0.02, **self.sources, **options)

    def decoder(self, grammar, suffix="txt", spot=False, **options):
        return Decoder(self.graph(grammar, suffix, spot=spot), **options)

    def say(self, text, silence=12):
        """Say `text`, and then nothing for a while."""
        columns = [column for word in text.split() for column in self._columns(word)]
        columns += [i * 3 // silence if self.kind == "hmm" else 0 for i in range(silence)]
        width = len(self.sources["tokens"]) * (3 if self.kind == "hmm" else 1)
        scores = self.rng.uniform(-MARGIN - 1, -MARGIN + 1, (len(columns), width)).astype(np.float32)
        scores[np.arange(len(columns)), np.array(columns, int)] = 0
        return scores

    def _columns(self, word):
        tokens = self.sources["tokens"]
        if self.kind == "hmm":
            return [3 * tokens.index(letter) + state for letter in word for state in (0, 0, 1, 1, 2, 2)]
        rest, columns = f"▁{word}" if self.kind == "pieces" else f"{word}|", []
        while rest:
            token = max(filter(rest.startswith, tokens), key=len)
            columns, rest = [*columns, tokens.index(token), 0], rest[len(token) :]
        return columns


@pytest.fixture(params=["characters", "pieces", "lexicon", "hmm"])
def voice(request, tmp_path):
    return Voice(request.param, tmp_path)
