import math
from collections import Counter

import numpy as np
import pytest
from lm.lm_oracle import count_ngrams, entries, history_sums, random_arpa, random_sentences, sentence_cost, word_cost

from wfst_asr.lm.backoff import normalize
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.mix import learn_weights, mix
from wfst_asr.lm.prune import prune, prune_by_count
from wfst_asr.lm.sample import sample
from wfst_asr.lm.score import perplexity
from wfst_asr.lm.smoothing import METHODS
from wfst_asr.lm.usage import Usage, fit, reached

LINES = random_sentences(0, 300)
ORDERS = ["w1 tea please", "tea w0 w1", "one tea please", "one w2"]


def test_perplexity_leaves_out_unknown_words(train, text):
    model, lines = train(LINES), random_sentences(1, 20, n_words=30)
    table, words = entries(model), sum(len(line.split()) for line in lines) + 2
    total = sum(sentence_cost(table, 3, line.split()) for line in lines)
    total += word_cost(table, ("<s>", "<unk>", "w1")) + word_cost(table, ("<unk>", "w1", "</s>"))
    result = perplexity(model, Corpus.read(text([*lines, "new w1"])))
    assert result == pytest.approx((math.exp(total / (words - 1 + 21)), 21, words, 1, 0))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [33, 60, 400])
def test_pruning_meets_the_size_and_every_history_sums_to_one(train, text, method, size):
    model = train(LINES, 4, method)
    for pruned in (prune(model, size=size), prune_by_count(model, Corpus.read(text(LINES)), size=size)):
        assert sum(pruned.counts) == size
        assert np.allclose(history_sums(pruned), 1, atol=2e-5)
        table = entries(pruned)
        assert all(ngram[1:] in table for ngram in table if len(ngram) > 1)


def test_pruning_by_count_keeps_what_training_would(train, text):
    pruned = prune_by_count(train(LINES), Corpus.read(text(LINES)), min_counts=(1, 2, 4))
    assert entries(pruned).keys() == entries(train(LINES, min_counts=(1, 2, 4))).keys()


def test_the_threshold_is_the_rise_in_perplexity_from_dropping_one_ngram(train):
    model = train(LINES[:40], 2, "witten-bell")
    share = reached(model, Usage.of(model).history, np.exp(-model.backoff))
    words = np.arange(len(model.words), dtype=np.int32)
    words, rises = words[words != model.start_word], {}
    for node, ngram in list(enumerate(entries(model), 1))[len(model.words) :]:
        without = normalize(model.select(np.arange(len(model.word)) != node))
        before, after = (m.step(np.full_like(words, model.context[node]), words)[1] for m in (model, without))
        rises[ngram] = math.expm1(share[model.context[node]] * np.exp(-before) @ (after - before))
    kept = {ngram for ngram in entries(prune(model, threshold=1e-3)) if len(ngram) == 2}
    assert 0 < len(kept) < len(rises)
    assert kept == {ngram for ngram, rise in rises.items() if rise >= 1e-3}


def test_a_model_is_its_own_best_fit(train):
    model = train(LINES, 4)
    assert np.allclose(fit(model, Usage.of(model)).cost, model.cost, atol=1e-3)


def test_refitting_predicts_better_than_dropping_an_order(train, text):
    model = train(LINES, 3)
    own_text = Corpus.read(text(" ".join(words) for words in sample(model, 3000, seed=0)))
    full, refitted, cut = (perplexity(m, own_text)[0] for m in (model, prune(model, order=2), model.truncate(2)))
    assert full < refitted < 0.98 * cut


def test_histories_are_as_likely_as_in_the_models_own_text(train):
    model = train(LINES)
    counts = count_ngrams([" ".join(words) for words in sample(model, 6000, seed=0)], 2)
    tokens = sum(count for ngram, count in counts.items() if len(ngram) == 2)
    bigrams = {node: ngram for node, ngram in enumerate(entries(model), 1) if len(ngram) == 2 and ngram[1] != "</s>"}
    share = reached(model, Usage.of(model).history, np.exp(-model.backoff))
    expected = [counts[ngram] / tokens for ngram in bigrams.values()]
    assert np.allclose(share[list(bigrams)], expected, rtol=0.1, atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_mix_lists_every_ngram_at_the_weighted_mean(train, method):
    models = [train(LINES, 3, method), train(ORDERS, 4, method), train(["tea"], 1, method)]
    mixed, tables = mix(models, [5, 3, 2]), [entries(model) for model in models]
    assert entries(mixed).keys() == set().union(*tables)
    for ngram, (cost, _) in entries(mixed).items():
        mean = np.exp([-word_cost(table, ngram) for table in tables]) @ [0.5, 0.3, 0.2]
        assert math.exp(-cost) == pytest.approx(mean, rel=1e-4)
    assert np.allclose(history_sums(mixed), 1, atol=2e-5)


def test_other_models_and_text_are_read_in_the_case_of_the_first_model(train, text):
    upper, lower = train(["TEA FOR $name", "TWO"]), ["tea for two", "latte for $name"]
    mixed = mix([upper, train(lower)], [1, 1])
    assert entries(mixed) == entries(mix([upper, train(["TEA FOR TWO", "LATTE FOR $name"])], [1, 1]))
    assert perplexity(mixed, Corpus.read(text(lower))).unknown == 0
    assert perplexity(train(["Tea for two"]), Corpus.read(text(["tea for two"]))).unknown == 1
    assert mix([upper, train(["Will will will"])], [1, 1]).words[-2:] == ["Will", "WILL"]


def test_learnt_weights_are_as_good_as_the_best_on_a_grid(train, text):
    models, dev = [train(LINES), train(ORDERS)], Corpus.read(text([*random_sentences(1, 20), *ORDERS * 3, "other"]))
    grid = [perplexity(mix(models, [w, 1 - w]), dev).perplexity for w in np.arange(0.05, 1, 0.05)]
    assert perplexity(mix(models, learn_weights(models, dev)), dev).perplexity < 1.001 * min(grid) < max(grid)


@pytest.mark.parametrize("method", ["kneser-ney", "katz", "maximum-likelihood"])
def test_sentences_are_drawn_as_often_as_the_model_says(train, method):
    model = train(["a b", "a", "b a", "b", "a b"], 3, method)
    drawn = Counter(map(tuple, sample(model, 20000, seed=0)))
    for words in [(), ("a",), ("b",), ("a", "b"), ("b", "b"), ("b", "a", "b")]:
        expected = 20000 * math.exp(-sentence_cost(entries(model), 3, words))
        assert abs(drawn[words] - expected) <= 4 * math.sqrt(expected)


@pytest.mark.filterwarnings("ignore::wfst_asr.errors.InputWarning")
@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_does_not_sum_to_one_can_be_sampled_and_pruned(read, seed):
    model = read(random_arpa(seed, 5, "ab"))
    first = Counter(words[0] if words else "</s>" for words in sample(model, 5000, seed=0, max_length=5))
    odds = np.exp([-word_cost(entries(model), ("<s>", word)) for word in ("a", "b", "</s>")])
    assert np.allclose([first[word] / 5000 for word in ("a", "b", "</s>")], odds / odds.sum(), atol=0.03)
    assert np.allclose(history_sums(prune(model, size=12)), 1, atol=1e-3)  # huge back-off weights magnify rounding
