"""A CTC model's own writing, with a language model and with none."""

import subprocess
import sys

import numpy as np
import pytest
from fusion_support import ngram

from wfst_asr import Decoder, compile_graph

TOKENS = ["<blk>", "▁", "▁take", "▁mg", "▁2", *"takeimgcdoxry025.%-", "<0xC3>", "<0xA9>"]


def scores_of(*tokens):
    return 12 * np.eye(len(TOKENS), dtype="f4")[[column for t in tokens for column in (0, TOKENS.index(t), 0)]]


@pytest.mark.parametrize("sentences", [None, ["take it", "take mg"], ["take x-ray", "mr. cat"]], ids=str)
def test_marks_stay_where_the_model_wrote_them(sentences):
    decoder = Decoder(compile_graph(tokens=TOKENS, lm=sentences and ngram(sentences)))
    assert decoder.decode(scores_of("▁take", "▁2", *".5", "▁mg", *"▁50%.")).text == "take 2.5 mg 50%."
    assert decoder.decode(scores_of(*"▁cat-dog▁x-ray")).text == "cat-dog x-ray"
    assert decoder.decode(scores_of(*"▁cat", "<0xC3>", "<0xA9>")).text == "caté"


def test_a_word_before_a_full_stop_is_still_the_ngrams():
    result = Decoder(compile_graph(tokens=TOKENS, lm=ngram(["mr. cat", "take it"]))).decode(scores_of(*"▁mr.▁cat."))
    assert [(word.text, word.unknown) for word in result.words] == [("mr.", False), ("cat.", False)]


def test_with_no_language_model_the_words_are_the_greedy_ones():
    tokens, rng = ["<blk>", "|", *"abc"], np.random.default_rng(0)
    decoder = Decoder(compile_graph(tokens=tokens))
    for scores in rng.normal(0, 3, (20, 50, len(tokens))):
        best = scores.argmax(axis=1)
        letters = "".join(tokens[column] for column in best[(np.diff(best, prepend=0) != 0) & (best > 0)])
        assert decoder.decode(scores).text.split() == letters.replace("|", " ").split()


def test_that_needs_no_pynini():
    program = (
        "import sys, numpy; sys.modules['pynini'] = None; from wfst_asr import Decoder, compile_graph;"
        "print(Decoder(compile_graph(tokens=['<blk>', '|', 'a'])).decode(9 * numpy.eye(3)[[2, 1]], bias=['A']))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "A\n"
