"""Scores that say little or nothing: they add no word, and their cost is bounded."""

import itertools
import string

import numpy as np
import pytest
from search_support import CHARACTERS, ngram, speak
from transducer_support import PIECES, echo_model, frames_of

from wfst_asr import Decoder, compile_graph

FLAT = {
    "zeros": np.zeros,
    "uniform": lambda shape: np.full(shape, -np.log(shape[1])),
    "nearly uniform": lambda shape: np.random.default_rng(0).normal(-50, 0.03, shape),
    "some columns masked": lambda shape: np.where(np.arange(shape[1]) % 7 == 3, -np.inf, np.zeros(shape)),
}


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    (path := tmp_path_factory.mktemp("vague") / "orders.txt").write_text("[you] call (the cat | london) [today]\n")
    return path


@pytest.fixture(scope="module", params=["n-gram", "grammar", "spotting"])
def decoder(request, voice, books, orders):
    if request.param == "n-gram":
        return Decoder(books, word_bonus=3)
    return Decoder(voice.compile(grammar=orders, spot=request.param == "spotting"))


def flat(kind, frames, decoder):
    return FLAT[kind]((frames, decoder.graph.topology.n_columns)).astype(np.float32)


@pytest.mark.parametrize("kind", FLAT)
def test_flat_scores_give_no_word_and_no_match(decoder, kind):
    for frames in (1, 30, 200):
        result = decoder.decode(flat(kind, frames, decoder))
        assert (result.text, result.frames) == ("", frames)
        assert result.mismatch is None or not result.matched


@pytest.mark.parametrize("kind", FLAT)
def test_padding_changes_no_word_and_only_shifts_their_times(voice, decoder, kind):
    scores, padding = voice("call the cat"), flat(kind, 50, decoder)
    plain, padded = decoder.decode(scores), decoder.decode(np.concatenate([padding, scores, padding]))
    assert padded.text == plain.text == "call the cat"
    assert [(w.start_frame - 50, w.end_frame - 50) for w in padded.words] == [
        (w.start_frame, w.end_frame) for w in plain.words
    ]


def test_padding_does_not_finish_a_sentence(voice, orders):
    decoder = Decoder(voice.compile(grammar=orders))
    assert not decoder.decode(np.concatenate([voice("you call"), flat("zeros", 100, decoder)])).matched


def test_flat_frames_are_silence_to_a_stream(voice, books):
    decoder = Decoder(books, frame_shift=0.02)
    stream, gap = decoder.stream(endpoint=1), flat("zeros", 150, decoder)
    ended = [stream.accept(scores) for scores in (voice("the cat"), gap, voice("a city"), gap)]
    assert [result.text for results in ended for result in results] == ["the cat", "a city"]


@pytest.mark.parametrize("language", ["none", "n-gram", "grammar"])
def test_a_transducer_hears_nothing_in_flat_rows(orders, language):
    sources = {"none": {}, "n-gram": {"lm": ngram()}, "grammar": {"grammar": orders}}[language]
    decoder = Decoder(compile_graph(model=echo_model(), **sources), model=echo_model(), word_bonus=3)
    padding = np.ones((50, len(PIECES)), np.float32)
    assert decoder.decode(padding).text == ""
    assert decoder.decode(np.concatenate([frames_of("call the cat"), padding])).text == "call the cat"


def test_a_tie_between_a_few_columns_is_still_speech():
    decoder = Decoder(compile_graph(tokens=["<blank>", "|", "a", "b"], lm=ngram(["a"])), word_bonus=5)
    assert decoder.decode(np.log([[0.28, 0.2, 0.32, 0.2]])).text == "a"


@pytest.fixture(scope="module")
def many_pieces():
    pairs = ["".join(pair) for pair in itertools.product(string.ascii_lowercase, repeat=2)]
    parts = [*string.ascii_lowercase, *pairs]
    return compile_graph(tokens=["<blank>", "▁", *parts, *(f"▁{part}" for part in parts)], lm=ngram())


@pytest.mark.parametrize("ties", [False, True])
def test_noise_over_many_pieces_leaves_a_lattice_of_bounded_size(many_pieces, ties):
    scores = np.random.default_rng(0).normal(size=(300, many_pieces.topology.n_columns))
    result = Decoder(many_pieces, max_active=500).decode(np.where(scores > 0.5, 0, -30.0) if ties else scores)
    assert len(result.lattice.arcs) < 200 * len(scores)
    ranked = result.nbest(10)
    assert len({each.text for each in ranked}) == 10
    assert ranked[1].cost >= result.cost - 1e-2
    assert result.confidence < 0.5


def test_speech_after_noise_is_heard_as_it_is_alone():
    decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=ngram()), max_active=500)
    noise = np.random.default_rng(0).normal(size=(300, len(CHARACTERS)))
    result = decoder.decode(np.concatenate([noise, speak(" the cat sat on the mat")]))
    assert result.text.endswith(" the cat sat on the mat")
    assert min(word.confidence for word in result.words[-5:]) > 0.9


def test_a_long_utterance_keeps_the_alternatives_of_each_sentence():
    decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=ngram()))
    scores = speak("the cat sat on the mat", doubt={4: {"M": 1}, 19: {"C": 1}})
    sizes = [len(decoder.decode(np.tile(scores, (repeats, 1))).lattice.arcs) for repeats in (10, 20, 1010)]
    assert sizes[2] - sizes[0] == 100 * (sizes[1] - sizes[0]) > 100 * 60
