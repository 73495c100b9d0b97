import itertools
import math

import numpy as np
import pytest
from fusion_support import PIECES, cut, grammar_graph, ngram, ngram_cost
from hypothesis import given
from hypothesis import strategies as st

from wfst_asr import FormatError, Graph, UnsupportedError, add_words, compile_graph
from wfst_asr.fusion import Scorer
from wfst_asr.fusion.bias import PER_LETTER, SUPPRESSION
from wfst_asr.fusion.graph_scorer import UNKNOWN_LETTER, UNKNOWN_WORD
from wfst_asr.fusion.vocabulary import Vocabulary
from wfst_asr.lexicon.tokens import byte_tokens

VOCABULARY = Vocabulary(PIECES)
BYTES = Vocabulary(byte_tokens())
SENTENCES = ["the cat sat", "the cats sat", "a cat", "call $who", "note $* done"]
WORDS = ["the", "cat", "cats", "sat", "a", "at"]


@pytest.fixture(scope="module")
def grammar(tmp_path_factory):
    return grammar_graph(tmp_path_factory.mktemp("grammar"), SENTENCES)


@pytest.fixture(scope="module")
def lm():
    model = ngram(["the cat sat", "a cat sat at the cats", "the cats sat", "at a cat", "call $who"])
    return model, compile_graph(tokens=byte_tokens(), lm=model)


@pytest.fixture(scope="module")
def scorers(grammar, lm):
    lists = {"bias": ["cat sat", "cats", ("the", -1), "a -> tas"], "slots": {"who": ["Ann", "Ann Lee"]}}
    return [
        Scorer(VOCABULARY, grammar, **lists),
        Scorer(VOCABULARY, lm[1], words={"C3": "sea three"}, **lists),
        Scorer(VOCABULARY, lm[1], closed_vocabulary=True, source=lm[1]),
        Scorer(VOCABULARY, bias=lists["bias"]),
        Scorer(VOCABULARY),
    ]


def total(scorer, text, seed=0):
    return scorer.score(list(text.encode()) if scorer.vocabulary is BYTES else cut(text, seed))


@given(
    st.lists(st.integers(0, len(PIECES)), max_size=5), st.sampled_from(["", "the cat", "call Ann", "note a", "a ca"])
)
def test_the_costs_of_all_tokens_are_those_of_advancing_by_each(scorers, tokens, opening):
    for scorer in scorers:
        state = scorer.start()
        for token in [*cut(opening), *tokens]:
            each = [scorer.advance(state, other)[0] for other in range(len(PIECES))]
            np.testing.assert_allclose(scorer.costs(state), each, atol=1e-4)
            state = scorer.advance(state, token)[1]


@given(st.lists(st.sampled_from(WORDS), max_size=6), st.integers(0, 99), st.sampled_from([" ", ", ", "-", ". "]))
def test_a_text_costs_what_the_ngram_says_however_it_is_cut_and_written(lm, words, seed, gap):
    scorer = Scorer(VOCABULARY, lm[1], lm_weight=0.7, word_bonus=0.3)
    text = gap.join(word.capitalize() if (seed + i) % 3 else word for i, word in enumerate(words)) + "." * (seed % 2)
    assert total(scorer, text, seed) == pytest.approx(0.7 * ngram_cost(lm[0], words) - 0.3 * len(words), abs=1e-3)


def test_a_word_that_the_ngram_lacks_is_paid_by_the_letter_or_forbidden(lm):
    scorer = Scorer(VOCABULARY, lm[1], lm_weight=1, word_bonus=0)
    assert total(scorer, "the catzz sat") == pytest.approx(total(scorer, "the zz sat") + 3 * UNKNOWN_LETTER)
    assert total(scorer, "the ca sat") == pytest.approx(total(scorer, "the zz sat"))
    assert UNKNOWN_WORD < total(scorer, "zz") - 2 * UNKNOWN_LETTER < 2 * UNKNOWN_WORD
    assert total(Scorer(VOCABULARY, lm[1], closed_vocabulary=True), "the catzz") == math.inf


def test_the_ngram_judges_a_word_in_context_at_its_last_token(lm):
    scorer = Scorer(VOCABULARY, lm[1], lm_weight=1, word_bonus=0)
    cost, _ = scorer.advance(scorer.start(), PIECES.index("▁the"))
    assert cost == pytest.approx(ngram_cost(lm[0], ["the"], end=False), abs=1e-4)


def test_the_density_ratio_subtracts_the_source(lm):
    other = ngram(["cat cat cat", "sat the a at cats"])
    source = compile_graph(tokens=byte_tokens(), lm=other)
    scorer = Scorer(VOCABULARY, lm[1], lm_weight=0.5, word_bonus=0, source=source, source_weight=0.2)
    words = ["the", "cat", "sat"]
    expected = 0.5 * ngram_cost(lm[0], words) - 0.2 * ngram_cost(other, words)
    assert total(scorer, "The cat sat.") == pytest.approx(expected, abs=1e-3)


def test_a_grammar_allows_its_sentences_and_no_other(grammar):
    scorer = Scorer(VOCABULARY, grammar, lm_weight=1, word_bonus=0)
    texts = [" ".join(words) for n in range(4) for words in itertools.product([*WORDS, "ca", "call"], repeat=n)]
    allowed = {text: cost for text in texts if (cost := total(scorer, text)) < math.inf}
    assert allowed == pytest.approx(dict.fromkeys(SENTENCES[:3], math.log(len(SENTENCES))), abs=1e-2)
    assert total(scorer, "The Cat, sat.") < math.inf == total(scorer, "thecat sat")


def test_a_grammar_takes_only_a_few_marks_in_a_row(grammar):
    scorer = Scorer(VOCABULARY, grammar)
    assert total(scorer, "a... cat") < math.inf == total(scorer, "a........ cat")


def test_slots_are_filled_for_one_request_alone(grammar):
    empty = Scorer(VOCABULARY, grammar, lm_weight=1)
    filled = empty.but(slots={"who": {"Ann Lee": 3, "Bo": 1}})
    assert total(filled, "call Bo") - total(filled, "call Ann-Lee") == pytest.approx(math.log(3), abs=0.51)
    assert total(filled, "call Ann") == total(empty, "call Bo") == math.inf
    assert total(empty.but(slots=filled), "call Bo") == total(filled, "call Bo") < math.inf


def test_the_wildcard_takes_any_words(grammar):
    scorer = Scorer(VOCABULARY, grammar)
    assert total(scorer, "note zip, the done cat done") < math.inf == total(scorer, "note zip")


def test_a_new_word_may_be_written_as_it_is_or_as_it_sounds(lm, grammar):
    plain, new = Scorer(VOCABULARY, lm[1]), Scorer(VOCABULARY, add_words(lm[1], {"U2": "you two"}))
    assert all(total(new, text) < total(plain, text) - 1 for text in ("the U2", "the you two"))
    variant = Scorer(VOCABULARY, grammar, words={"cat": "kat"})
    assert total(variant, "a kat") == total(variant, "a cat") < math.inf


@given(st.lists(st.sampled_from([*WORDS, "ca", "zz"]), max_size=7), st.integers(0, 99))
def test_each_whole_phrase_earns_its_bonus_and_a_part_earns_nothing(words, seed):
    phrases = {"the cat sat": 1, "cat sat": 2, "cats": 0.5, "at a": 1}
    earned = sum(
        weight * PER_LETTER * len(phrase.replace(" ", ""))
        for (phrase, weight), start in itertools.product(phrases.items(), range(len(words)))
        if words[start : start + len(phrase.split())] == phrase.split()
    )
    assert total(Scorer(VOCABULARY, bias=phrases), " ".join(words), seed) == pytest.approx(-earned, abs=1e-3)


def test_a_bonus_is_promised_letter_by_letter():
    scorer, costs = Scorer(BYTES, bias=["zebra"]), []
    state = scorer.start()
    for byte in b"Zebu":
        cost, state = scorer.advance(state, byte)
        costs.append(cost)
    assert costs == pytest.approx([-PER_LETTER] * 3 + [3 * PER_LETTER])


def test_a_carrier_earns_nothing_and_a_negative_weight_suppresses():
    scorer = Scorer(VOCABULARY, bias=["call -> Ann", ("cat", -1)])
    expected = {"call Ann": -3 * PER_LETTER, "Ann": 0, "call": 0, "a Cat.": SUPPRESSION, "cats": 0}
    assert {text: total(scorer, text) for text in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ("O’Brien", "Mr. O'Brien,"),
        ("Jean-Luc", "jean luc"),
        ("José", "¿josé?"),
        ("東京", "私は東京に"),
        ("мир", "о мир"),
    ],
)
def test_phrases_match_across_typography_and_scripts(entry, text):
    names = [f"<0x{byte:02X}>" for byte in range(256)] + ["▁", "▁x", "¿"]
    tokens = [names.index("¿") if c == "¿" else byte for c in text for byte in (c.encode() if c != "¿" else b" ")]
    assert Scorer(names, bias=[entry]).score(tokens) < -2 * PER_LETTER + 1e-3


@pytest.mark.parametrize(
    ("names", "tokens"),
    [
        (["<unk>", "▁Мир", "▁ca", "t", "."], [1, 2, 3, 4]),
        (["[UNK]", "Мир", "ca", "##t", "##."], [1, 2, 3, 4]),
        (["<|end|>", "ĠÐľÐ¸ÑĢ", "Ġca", "t", "."], [1, 2, 3, 4]),
        (["<pad>", "|", "М", "и", "р", "c", "a", "t", "."], [2, 3, 4, 1, 5, 6, 7, 8]),
    ],
)
def test_each_kind_of_tokenizer_is_read(names, tokens):
    scorer = Scorer(names, bias=["мир cat"])
    assert scorer.vocabulary.text(tokens) == "Мир cat."
    assert scorer.score(tokens) == pytest.approx(-6 * PER_LETTER, abs=1e-3)


def test_a_graph_of_phones_serves_as_well_once_saved(tmp_path):
    (tmp_path / "g.txt").write_text("the cat\n")
    lexicon = {"the": "DH AH", "cat": "K AE T"}
    graph = compile_graph(
        tokens=["DH", "AH", "K", "AE", "T"], topology="hmm:1", lexicon=lexicon, grammar=tmp_path / "g.txt"
    )
    graph.save(tmp_path / "g.wfst")
    for source in (tmp_path / "g.wfst", Graph.load(tmp_path / "g.wfst")):
        assert total(Scorer(VOCABULARY, source), "The cat.") < math.inf == total(Scorer(VOCABULARY, source), "cat")


def test_ids_past_the_vocabulary_are_special_tokens(scorers):
    scorer = scorers[3]
    state = scorer.advance(scorer.start(), PIECES.index("▁cat"))[1]
    costs = scorer.costs(state, len(PIECES) + 5)
    assert len(costs) == len(PIECES) + 5
    assert costs[-1] == costs[PIECES.index("<unk>")] == pytest.approx(scorer.advance(state, len(PIECES) + 4)[0])


def test_what_cannot_be_served_is_refused_by_name(lm, grammar):
    with pytest.raises(UnsupportedError, match="--static"):
        Scorer(VOCABULARY, compile_graph(tokens=byte_tokens(), lm=lm[0], static=True))
    with pytest.raises(FormatError, match="slots need a graph"):
        Scorer(VOCABULARY, slots={"who": ["Ann"]})
    with pytest.raises(FormatError, match=r"'\?!' has no letters"):
        Scorer(VOCABULARY, bias=["?!"])
    with pytest.raises(FormatError, match="the source is no n-gram"):
        Scorer(VOCABULARY, source=grammar)


@given(st.lists(st.text(max_size=6), min_size=1, max_size=8), st.lists(st.text(min_size=1, max_size=8), max_size=4))
def test_any_tokens_and_phrases_are_scored_or_refused(names, phrases):
    try:
        scorer = Scorer(names, bias=phrases)
    except FormatError:
        return
    assert np.isfinite(scorer.costs(scorer.start())).all()
    assert math.isfinite(scorer.score(range(len(names))))
