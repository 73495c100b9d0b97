import math
import unicodedata

import numpy as np
import pytest
from lm.lm_oracle import count_ngrams, entries, history_sums, interpolated, random_arpa, random_sentences

from wfst_asr.errors import FormatError, InputWarning, UnsupportedError
from wfst_asr.lm import arrays
from wfst_asr.lm import estimate as estimating
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.estimate import Estimate, estimate
from wfst_asr.lm.load import load
from wfst_asr.lm.score import perplexity
from wfst_asr.lm.smoothing import METHODS, Linear

LINES = random_sentences(0, 300)
TEXTS = {"one word": ["a"], "one line again and again": ["a b a"] * 9, "ten lines": LINES[:10], "longer": LINES}


def probabilities(model):
    return {ngram: math.exp(-cost) for ngram, (cost, _) in entries(model).items() if ngram[-1] not in ("<s>", "<unk>")}


@pytest.mark.parametrize("order", [1, 2, 4])
@pytest.mark.parametrize("method", ["kneser-ney", "witten-bell", (0.6, 0.5, 0.2)])
def test_interpolated_methods_follow_their_formulae(train, method, order):
    lines = random_sentences(0, 500, n_words=400)
    model = train(lines, order, method if isinstance(method, str) else Linear(method))
    assert probabilities(model) == pytest.approx(interpolated(lines, order, method), rel=1e-5)


def test_maximum_likelihood_gives_frequencies_and_nothing_to_the_unseen(train, text):
    model, counts = train(LINES, 3, "maximum-likelihood"), count_ngrams(LINES, 3)
    counts[()] = sum(count for ngram, count in counts.items() if len(ngram) == 1) - len(LINES)
    expected = {ngram: counts[ngram] / counts[ngram[:-1]] for ngram in counts if ngram not in ((), ("<s>",))}
    assert probabilities(model) == pytest.approx(expected, rel=1e-5)
    assert perplexity(model, Corpus.read(text(random_sentences(1, 50)))).perplexity == math.inf


def test_katz_leaves_the_unseen_the_share_of_those_seen_once(train):
    lines = random_sentences(0, 3000, n_words=300)
    found, counts = probabilities(train(lines, 2, "katz")), count_ngrams(lines, 2)
    bigrams = [ngram for ngram in counts if len(ngram) == 2]
    given_up = sum(counts[ngram] - found[ngram] * counts[ngram[:1]] for ngram in bigrams)
    assert given_up == pytest.approx(sum(counts[ngram] == 1 for ngram in bigrams), rel=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", TEXTS)
@pytest.mark.parametrize(("order", "min_counts"), [(1, ()), (3, ()), (5, ()), (4, (1, 2, 3)), (3, (3,))])
def test_every_history_sums_to_one(train, method, name, order, min_counts):
    model = train(TEXTS[name], order, method, min_counts)
    assert np.allclose(history_sums(model), 1, atol=2e-5)
    if method != "maximum-likelihood":
        assert np.isfinite(model.backoff).all()
        assert np.isinf(model.cost).sum() == 1


def test_minimum_counts_choose_the_ngrams(train):
    expected = {ngram for ngram, count in count_ngrams(LINES, 4).items() if count >= (4, 4, 5, 5)[len(ngram) - 1]}
    assert entries(train(LINES, 4, min_counts=(4, 4, 5))).keys() == expected | {("<unk>",)}


@pytest.mark.parametrize("method", ["kneser-ney", "katz"])
def test_the_model_is_the_same_however_the_work_is_divided(train, monkeypatch, method):
    whole = train(LINES, 4, method, (1, 1, 2))
    monkeypatch.setattr(estimating, "PART_TOKENS", 40)
    monkeypatch.setattr(arrays, "BATCH", 37)
    divided = train(LINES, 4, method, (1, 1, 2))
    assert entries(divided).keys() == entries(whole).keys()
    assert np.allclose([divided.cost, divided.backoff], [whole.cost, whole.backoff], atol=1e-5)


def test_too_little_memory_is_refused_with_the_option_to_raise(train):
    with pytest.raises(UnsupportedError, match="--memory"):
        train(LINES, memory=1 << 20)


@pytest.mark.parametrize("method", METHODS)
def test_integer_sequences_keep_their_ids(method):
    model = estimate([2, 0, 0, 2, 2], [3, 0, 2], list("abc"), 3, smoothing=method)
    assert model.words == ["a", "b", "c", "<s>", "</s>"]
    assert entries(model).keys() == {("b",), *count_ngrams(["c a a", "", "c c"], 3)}
    assert np.allclose(history_sums(model), 1, atol=2e-5)


@pytest.mark.parametrize(("ids", "lengths"), [([0, 1], [3]), ([0, 2], [2]), ([-1], [1]), ([], []), ([0], [-1, 2])])
def test_sequences_that_do_not_fit_are_refused(ids, lengths):
    with pytest.raises(ValueError, match="lengths"):
        estimate(ids, lengths, ["a", "b"])


def test_text_as_people_save_it_trains_the_same_model(train):
    clean = ["un café noir", "café <unk>", "un thé"]
    messy = ["\ufeff un\tcafé  noir \r", "", unicodedata.normalize("NFD", "<s> café <UNK> </s> <s> un thé </s>"), " "]
    assert entries(train(messy)) == entries(train(clean))


def test_a_no_break_space_joins_words_of_verbatim_text_with_a_warning(write):
    with pytest.warns(InputWarning, match="unusual space"):
        assert Corpus.read(write("text", "new\u00a0york"), prose=None).words[3:] == ["new\u00a0york"]


def test_text_with_no_words_is_refused(text):
    with pytest.raises(FormatError, match="no words"):
        load(text(["", " "]))


def test_words_beyond_the_limit_become_unknown_but_slots_stay(train, text):
    corpus = Corpus.read(text(["a a b c", "a b $name d"]))
    assert entries(Estimate(corpus.limited(2)).load()) == entries(train(["a a b <unk>", "a b $name <unk>"]))
    assert corpus.limited(allowed=["d", "new"]).words == ["<s>", "</s>", "<unk>", "$name", "d", "new"]
    assert Estimate(corpus, min_counts=[3]).words == ["<s>", "</s>", "<unk>", "a", "$name"]


def test_the_longest_listed_phrase_becomes_its_class(train, text):
    classes = {"$city": ["New York", "new york city", "York"], "$name": ["Ann"]}
    corpus = Corpus.read(text(["ann in NEW YORK CITY hall", "new york york new", "york ann"]), classes=classes)
    expected = train(["$name in $city hall", "$city $city new", "$city $name"])
    assert probabilities(Estimate(corpus).load()) == pytest.approx(probabilities(expected))


@pytest.mark.filterwarnings("ignore::wfst_asr.errors.InputWarning")
def test_loading_tells_arpa_from_text_by_content(train, read, text):
    arpa = random_arpa(0, 2)
    assert entries(load(text(LINES))) == entries(train(LINES))
    assert entries(load(text(["a preamble", arpa]))) == entries(read(arpa))
    with pytest.raises(FormatError, match="no line says"):
        load(text(arpa.splitlines()[1:]))
