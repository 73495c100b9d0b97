import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from search_support import CHARACTERS, PIECES, frames, ngram, speak

from wfst_asr import Decoder, FormatError, compile_graph

BLANK, SPACE, A, L = (CHARACTERS.index(token) for token in ("<pad>", "|", "A", "L"))


@pytest.fixture(scope="module")
def graph():
    return compile_graph(tokens=CHARACTERS, lm=ngram(), frame_shift=0.02)


def test_a_sentence_is_heard(voice, books):
    result = Decoder(books).decode(voice("they went to new york"))
    assert (result.text, result.complete, result.matched) == ("they went to new york", True, True)


@pytest.mark.parametrize(
    ("columns", "text"),
    [([A, L, L], "al"), ([A, L, BLANK, L], "all"), ([A, L, *[BLANK] * 30, L, L], "all"), ([A, A, L, L, L], "al")],
)
def test_a_repeated_letter_needs_a_blank_between(columns, text):
    decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=ngram(["al", "all"])))
    assert decoder.decode(frames(columns, len(CHARACTERS))).text == text


def test_the_repeat_rule_holds_across_words():
    decoder = Decoder(compile_graph(tokens=["<blk>", "停", "止"], lm=ngram(["停 停 止", "止 停"])))
    assert decoder.decode(frames([1, 1, 2], 3)).text == "停 止"
    assert decoder.decode(frames([1, 0, 1, 2], 3)).text == "停 停 止"


def test_a_word_may_come_in_any_pieces():
    decoder = Decoder(compile_graph(tokens=PIECES, lm=ngram()), closed_vocabulary=True)
    for pieces in (["▁c", "at"], ["▁c", "a", "t"], ["▁", "c", "at"]):
        assert (
            decoder.decode(frames([PIECES.index(piece) for piece in ["▁the", *pieces]], len(PIECES))).text == "the cat"
        )


def test_an_unlisted_blank_is_the_last_column():
    decoder = Decoder(compile_graph(tokens=PIECES[:-1], lm=ngram()))
    assert decoder.decode(speak("the cat", PIECES)).text == "the cat"
    with pytest.raises(FormatError, match=f"{len(PIECES) - 1} columns and the graph expects {len(PIECES)}"):
        decoder.decode(speak("the cat", PIECES)[:, :-1])


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("tokens", [CHARACTERS, PIECES])
def test_an_unknown_word_is_spelled_out_and_flagged(tokens, static):
    graph, scores = compile_graph(tokens=tokens, lm=ngram(), static=static), speak("we went to zanzibar today", tokens)
    result = Decoder(graph).decode(scores)
    assert result.text == "we went to zanzibar today"
    assert [word.text for word in result.words if word.unknown] == ["zanzibar"]
    assert set(Decoder(graph, closed_vocabulary=True).decode(scores).text.split()) <= set(graph.words)


def test_punctuation_is_kept_and_special_tokens_are_passed_over():
    tokens = [*CHARACTERS, ",", "<unk>"]
    scores = np.r_[speak("the cat, sat", tokens), frames([len(tokens) - 1], len(tokens))]
    assert Decoder(compile_graph(tokens=tokens, lm=ngram())).decode(scores).text == "the cat, sat"


def test_logits_log_probabilities_and_every_array_type_agree(graph):
    logits = speak("the cat sat") + np.random.default_rng(0).normal(5, 3, (25, 1)).astype(np.float32)
    logs = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    forms = [logits, logs, logs.astype(np.float16), logs.astype(">f8"), np.asfortranarray(logs), logs.tolist()]
    assert {Decoder(graph).decode(form).text for form in forms} == {"the cat sat"}


def test_every_half_precision_number_is_read_exactly(graph):
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    scores = np.full((np.isfinite(halves).sum(), len(CHARACTERS)), -np.inf, np.float16)
    scores[:, BLANK] = halves[np.isfinite(halves)]
    scores = scores[np.argsort(np.abs(scores[:, BLANK]), kind="stable")]
    decoder = Decoder(graph)
    for part in (scores[::2][:1024], scores[1::2]):
        assert decoder.decode(part).cost == decoder.decode(part.astype(np.float32)).cost


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda s: np.exp(s) / np.exp(s).sum(axis=1, keepdims=True), "probabilities"),
        (lambda s: np.where(np.arange(len(s))[:, None] == 3, np.nan, s), "frame 3 .* NaN"),
        (lambda s: np.where(np.arange(len(s))[:, None] == 2, -np.inf, s).astype(np.float16), "frame 2"),
        (lambda s: np.where(s == 0, np.inf, s), "frame 0"),
        (lambda s: s.T, "transpose"),
        (lambda s: s[None], "decode_batch"),
        (lambda s: "speech.wav", "not scores"),
        (lambda s: [[1.0], [1.0, 2.0]], "not a matrix"),
    ],
)
def test_bad_scores_are_refused_and_spoil_nothing(graph, spoil, cause):
    decoder = Decoder(graph)
    with pytest.raises(FormatError, match=cause):
        decoder.decode(spoil(speak("the cat")))
    assert decoder.decode(speak("the cat")).text == "the cat"


def test_a_padded_batch_honours_its_lengths(graph):
    long = speak("the cat sat")
    results = Decoder(graph).decode_batch(np.stack([long, long, long]), [len(long), len(speak("the")), 0])
    assert [result.text for result in results] == ["the cat sat", "the", ""]
    with pytest.raises(FormatError, match="lengths"):
        Decoder(graph).decode_batch(np.stack([long]), [len(long) + 1])


def test_weights_change_without_a_rebuild(graph):
    scores = speak("the cat sat")
    scores[9:17] = np.minimum(scores[9:17], -0.3)
    scores[9:17, BLANK] = 0  # the model barely prefers to hear nothing of "cat"
    heard = lambda **options: Decoder(graph, beam=30, **options).decode(scores).text  # noqa: E731
    assert heard(word_bonus=-6) == "the sat"
    assert heard(word_bonus=-6, blank_penalty=4) == heard(word_bonus=3) == "the cat sat"
    doubtful = speak("the cat sat on the cat", doubt={19: {"M": 2}})
    assert Decoder(graph, lm_weight=0.01).decode(doubtful).text.endswith("the cat")
    assert Decoder(graph, lm_weight=3, beam=30).decode(doubtful).text.endswith("the mat")


@pytest.mark.parametrize("option", [{"beam": 0}, {"beam": math.nan}, {"lm_weight": -1}, {"max_active": "many"}])
def test_a_senseless_option_is_refused(graph, option):
    with pytest.raises(FormatError, match=f"{next(iter(option))} cannot be"):
        Decoder(graph, **option)


def test_zero_frames_give_an_empty_result(voice, books):
    result = Decoder(books).decode(voice("a")[:0])
    assert (result.text, result.words, result.frames) == ("", (), 0)


def test_with_no_final_state_the_best_partial_path_is_flagged(graph):
    scores = speak("we went to london", margin=math.inf)[:-8]
    result = Decoder(graph, closed_vocabulary=True).decode(scores)
    assert (result.text, result.complete) == ("we went to", False)


def test_final_costs_count(write):
    grammar = write("g.grm", 'export ROOT = ("cat" ("" <5>)) | "mat" | ("cat" " " "sat");')
    decoder = Decoder(compile_graph(tokens=CHARACTERS, grammar=grammar), lm_weight=1)
    assert decoder.decode(speak("cat", doubt={0: {"M": 2}})).text == "mat"


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_chunks_of_any_size_give_the_same_result(voice, books, size):
    scores = voice("you two went to the hall")
    scores += np.random.default_rng(size).normal(0, 2, scores.shape).astype(np.float32)
    decoder = Decoder(books)
    stream = decoder.stream()
    for start in range(0, len(scores), size):
        stream.accept(scores[start : start + size])
    assert stream.finish().to_dict() == decoder.decode(scores).to_dict()


def test_max_active_bounds_the_search_and_keeps_a_clear_path(voice, books):
    assert Decoder(books, beam=1e4, max_active=30).decode(voice("call the cat")).text == "call the cat"


def test_threads_share_a_decoder(voice, books):
    decoder, names = Decoder(books), ["quizjumbo", "foxvague", "jumbofox", "vaguequiz"] * 10
    words = lambda name: {name.title(): " ".join(name) if voice.kind == "triphones" else None}  # noqa: E731
    with ThreadPoolExecutor(4) as pool:
        texts = pool.map(lambda name: decoder.decode(voice(f"call {name}"), words=words(name)).text, names)
    assert list(texts) == [f"call {name.title()}" for name in names]
