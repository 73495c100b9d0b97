import pickle

import numpy as np
import pytest
from fusion_support import END, PIECES, Parrot, ParrotModel, cut, grammar_graph, ngram

from wfst_asr import FormatError, UnsupportedError, compile_graph
from wfst_asr.acoustic.whisper import token_spans
from wfst_asr.fusion import FusionDecoder, LogitsProcessor, Scorer
from wfst_asr.lexicon.tokens import byte_tokens

SOUND = np.random.default_rng(0).normal(0, 0.1, 5000).astype(np.float32)


def decode(beliefs, graph=None, **options):
    return FusionDecoder(graph, model=ParrotModel(beliefs), **options).decode(SOUND)


def test_with_no_graph_the_text_is_the_models_own_with_times_and_alternatives():
    result = decode({"The cat, sat.": 0.6, "the cat, sat.": 0.1, "The hat, sat.": 0.3})
    assert (result.text, result.complete, result.frames) == ("The cat, sat.", True, 250)
    assert result.cost == pytest.approx(-np.log(0.6), abs=1e-3)
    assert [(w.text, w.start, w.end) for w in result.words] == [("The", 0, 0.2), ("cat,", 0.2, 0.4), ("sat.", 0.6, 0.8)]
    assert result.words[1].confidence == pytest.approx(2 / 3, abs=1e-3)
    assert [each.text for each in result.nbest(2)] == ["The cat, sat.", "The hat, sat."]
    assert pickle.loads(pickle.dumps(result)).words == result.words


def test_a_bias_phrase_wins_a_close_call_but_not_a_clear_one():
    assert decode({"The cat sat": 0.7, "The hat sat": 0.3}, bias=["hat"]).text == "The hat sat"
    assert decode({"The cat sat": 0.999, "The hat sat": 0.001}, bias=["hat"]).text == "The cat sat"
    assert decode({"The cat sat": 0.9, "The hat sat": 0.1}, bias={"cat": -1}).text == "The hat sat"


def test_a_strong_phrase_is_not_repeated_for_its_bonus():
    beliefs = {"a cat sat": 0.99} | {f"a{' cat' * n} sat": 0.001 for n in range(2, 9)}
    assert decode(beliefs, bias={"cat": 3}).text == "a cat sat"
    assert decode({"a cat cat sat": 1}, bias={"cat": 3}).text == "a cat cat sat"


def test_a_text_does_not_end_early_to_save_its_cost():
    rest = {f"The cat {a} {b} {c}": 0.9 / 27 for a in "xyz" for b in "xyz" for c in "xyz"}
    assert len(decode({"The cat": 0.1} | rest).words) == 5


@pytest.mark.parametrize(
    ("said", "lists", "printed"),
    [
        ("The you two, sat.", {"words": {"U2": "you two"}}, "The U2, sat."),
        ("an iphone.", {"bias": ["iPhone"]}, "an iPhone."),
        ("call Ann", {"bias": ["ann"]}, "call Ann"),
        ("the cat sat", {"bias": ["Cat"]}, "the cat sat"),
        ("call jean luc", {"bias": ["call -> Jean-Luc"]}, "call Jean-Luc"),
        ("call mr. x", {"bias": ["MR."]}, "call MR. x"),
    ],
)
def test_entries_are_printed_as_their_user_wrote_them(said, lists, printed):
    result = decode({said: 1}, **lists)
    assert result.text == " ".join(word.text for word in result.words) == printed


def test_a_grammar_gives_its_meaning_and_refuses_other_speech(root):
    graph = compile_graph(tokens=byte_tokens(), grammar=root / "grammars" / "coffee.grm")
    result = decode({"Get me a large, dark-roast mocca.": 0.9, "Get me a large, dark-roast mocha.": 0.1}, graph)
    assert result.text == "get me a large dark roast mocha"
    assert result.tags == {"size": "large", "roast": "dark roast", "coffeeDrink": "mocha"}
    other = decode({"The cat sat.": 1}, graph)
    assert (other.text, other.matched, other.tags) == ("", False, {})


def test_slots_and_free_speech_are_read_back(tmp_path):
    graph = grammar_graph(tmp_path, ["call $who", "note $* done"])
    called = decode({"Call ann lee.": 1}, graph, slots={"who": ["Ann", "Ann Lee"]})
    assert (called.text, called.slots, called.words[1].slot) == ("call Ann Lee", {"who": "Ann Lee"}, "who")
    assert decode({"Note, The Cat sat. Done.": 1}, graph).text == "note The Cat sat done"


def test_an_ngram_changes_the_choice_and_keeps_the_writing():
    graph = compile_graph(tokens=byte_tokens(), lm=ngram(["the hat sat"] * 5 + ["cat", "call $who"]))
    assert decode({"The cat sat.": 0.6, "The hat sat.": 0.4}, graph, lm_weight=0.5).text == "The hat sat."
    result = decode({"Call ann lee.": 1}, graph, slots={"who": ["Ann Lee"]})
    assert (result.text, result.slots) == ("Call Ann Lee.", {"who": "Ann Lee"})


def test_lists_serve_one_request_and_may_be_prepared():
    decoder = FusionDecoder(None, model=ParrotModel({"a cat": 0.6, "a hat": 0.4}))
    prepared = decoder.prepare(bias=["hat"])
    assert [decoder.decode(SOUND, bias=bias).text for bias in (["hat"], None, prepared)] == ["a hat", "a cat", "a hat"]
    assert [result.frames for result in decoder.decode_batch([SOUND, SOUND], [1000, 0])] == [50, 0]


def test_a_long_recording_is_cut_in_its_pauses_and_a_sentence_may_span_them(tmp_path):
    sound = np.tile(SOUND, 4)
    sound[7000:7400] = sound[15000:15400] = 0
    model = ParrotModel({"The cat.": 1}, {"sat at": 1}, {"a hat.": 0.4, "a cat.": 0.6})
    result = FusionDecoder(grammar_graph(tmp_path, ["the cat sat at a hat"]), model=model).decode(sound)
    np.testing.assert_array_equal(np.concatenate(model.heard), sound)
    cuts = np.cumsum([len(samples) for samples in model.heard]) / 1000
    assert cuts == pytest.approx([7.2, 15.2, 20], abs=0.1)
    assert result.text == "the cat sat at a hat"
    assert [word.start for word in result.words][::2] == pytest.approx([0, cuts[0], cuts[1]])


def test_tokens_are_timed_by_attention_without_the_silence():
    attention, levels = np.zeros((3, 1, 30), np.float32), np.ones(30, np.float32)
    attention[0, 0, 5:12] = attention[1, 0, 12:20] = attention[2, 0, 20:] = 1
    levels[:5] = levels[12:14] = 0
    assert token_spans(attention, levels) == [(5, 12), (14, 20)]


def test_what_the_model_cannot_do_is_refused():
    decoder = FusionDecoder(None, model=ParrotModel({"a": 1}))
    with pytest.raises(FormatError, match="takes audio"):
        decoder.decode(np.zeros((5, 3)))
    with pytest.raises(UnsupportedError, match="cannot stream"):
        decoder.stream()
    assert FusionDecoder(None, model=decoder.model, language="de").graph.locale == "de"


def greedy(processor, listener, rows, prompt=(5, 6)):
    """Decode as `generate` does, padding the rows that have ended."""
    ids = np.tile(prompt, (rows, 1))
    while not (ids == END).any(1).all():
        logits = np.stack([listener.logits(row[len(prompt) :]) for row in ids])
        tokens = np.where((ids == END).any(1), END, processor(ids, logits).argmax(1))
        ids = np.c_[ids, tokens]
    return [ParrotModel.vocabulary.text(row[len(prompt) :]) for row in ids]


def test_the_logits_processor_gives_each_row_its_scorer_and_may_be_used_again(tmp_path):
    listener, free = Parrot({"a cat": 0.6, "a hat sat": 0.3, "a cat sat": 0.1}), Scorer(PIECES)
    held = Scorer(PIECES, grammar_graph(tmp_path, ["a cat sat"]))
    processor = LogitsProcessor([free, free.but(bias=["hat"]), held], END)
    for prompt in ((5, 6), (5, 6), (7,)):
        assert greedy(processor, listener, 3, prompt) == ["a cat", "a hat sat", "a cat sat"]
    with pytest.raises(FormatError, match="2 rows for 3 scorers"):
        greedy(processor, listener, 2)


def test_the_logits_processor_follows_beams_that_change_places():
    scorer = Scorer(PIECES, bias=["cat sat"])
    processor, zeros = LogitsProcessor(scorer, END), np.zeros((2, len(PIECES)), np.float32)
    cat, hat, sat = cut("cat hat sat")
    for ids in ([[9], [9]], [[9, cat], [9, hat]]):
        processor(np.array(ids), zeros)
    scores = processor(np.array([[9, hat, cat], [9, cat, sat]]), zeros)
    assert scores[0, sat] > 0 == scores[1, sat]
    assert scores[0, END] < 0 == scores[1, END]


def test_a_grammar_overrules_processors_that_leave_it_no_token(tmp_path):
    processor = LogitsProcessor(Scorer(PIECES, grammar_graph(tmp_path, ["cat"])), END)
    logits = np.where(np.arange(len(PIECES)) == END, 0, -np.inf)[None]
    assert processor(np.array([[9]]), logits)[0, PIECES.index("▁cat")] > -np.inf


def test_unspaced_scripts_have_words_and_take_bias_phrases():
    result = decode({"我找张伟。Ann": 0.6, "我找章伟。Ann": 0.4}, bias=["章伟"])
    assert (result.text, [word.text for word in result.words]) == ("我找章伟。Ann", ["我", "找", "章伟。", "Ann"])
    assert decode({"我找cat": 0.7, "我找hat": 0.3}, bias=["hat"]).text == "我找hat"
    assert decode({"ไปหาสมชยไป": 0.7, "ไปหาสมชายไป": 0.3}, bias=["สมชาย"]).text == "ไปหาสมชายไป"
    beliefs = {"我找章伟。": 0.99} | {f"我找{'章伟' * n}。": 0.001 for n in range(2, 9)}
    assert decode(beliefs, bias={"章伟": 3}).text == "我找章伟。"
