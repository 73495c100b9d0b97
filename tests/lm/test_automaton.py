import itertools

import numpy as np
import pytest
from lm.lm_oracle import automaton_cost, entries, parse, random_arpa, sentence_cost

from wfst_asr.errors import FormatError
from wfst_asr.lm.automaton import Automaton, BackoffArcs
from wfst_asr.lm.ngram import NGram, Rows

pytestmark = pytest.mark.filterwarnings("ignore::wfst_asr.errors.InputWarning")


@pytest.mark.parametrize(("order", "seed"), list(itertools.product(range(1, 6), range(4))))
def test_sentences_cost_what_the_back_off_formula_says(read, order, seed):
    text = random_arpa(seed, order)
    model, table, rng = read(text), parse(text), np.random.default_rng(seed)
    automaton = Automaton.from_arrays(Automaton.from_ngram(model).to_arrays())
    for length in rng.integers(9, size=30):
        words = rng.choice(list("abcd"), length).tolist()
        expected = sentence_cost(table, order, words)
        assert automaton_cost(automaton, model.words, words) == pytest.approx(expected, abs=1e-4)


def test_only_histories_with_continuations_are_states(read):
    model = read(random_arpa(3, 4))
    assert Automaton.from_ngram(model).n_states == len({ngram[:-1] for ngram in entries(model)})


def test_the_arc_lists_are_the_same_automaton(read):
    model = read(random_arpa(2, 4))
    automaton, arcs = Automaton.from_ngram(model), BackoffArcs.from_ngram(model)
    costs, targets = automaton.advance(np.arange(automaton.n_states)[:, None], range(automaton.n_words))
    expected_costs = arcs.backoff_cost[:, None] + costs[arcs.backoff_target]
    expected_targets = targets[arcs.backoff_target]
    expected_costs[arcs.source, arcs.word], expected_targets[arcs.source, arcs.word] = arcs.cost, arcs.target
    assert all(map(np.array_equal, automaton.arcs(), arcs))
    assert np.allclose(costs, expected_costs, atol=1e-5)
    assert (targets == expected_targets).all()


def test_keys_that_share_their_low_32_bits_are_told_apart():
    size = 1 << 17  # so states 2**15 apart have the same tag for each word
    zeros = np.zeros(size, np.float32)
    unigrams = NGram.from_unigrams(["<s>", "</s>", *map(str, range(size - 2))], zeros - 1, zeros)
    ids = np.column_stack([np.arange(size), 2 + np.arange(size) // 2**15]).astype(np.int32)
    model, _ = unigrams.with_next_order([Rows(ids, np.arange(size, dtype=np.float32), zeros)])
    automaton = Automaton.from_ngram(model)
    assert all(map(np.array_equal, automaton.arcs(), BackoffArcs.from_ngram(model)))
    costs, _ = automaton.advance(1 + np.arange(size)[:, None], range(2, 6))
    assert (costs == np.where(ids[:, 1:] == range(2, 6), ids[:, :1], -1)).all()


def test_a_word_outside_the_vocabulary_is_impossible(read):
    automaton = Automaton.from_ngram(read(random_arpa(0, 2)))
    assert np.isinf(automaton.advance(automaton.start, [-1, automaton.n_words])[0]).all()
    with pytest.raises(IndexError):
        automaton.advance(automaton.n_states, 0)


def test_damaged_arrays_are_refused_or_safe_to_search(read):
    whole, rng, refused = Automaton.from_ngram(read(random_arpa(0, 3))).to_arrays(), np.random.default_rng(0), 0
    for name, value in itertools.product(whole, [-1, -2, 0, 5, 40, 2**31 - 1, -(2**31), "cut", "gone"] * 10):
        arrays = {key: array.copy() for key, array in whole.items()}
        if value == "gone":
            del arrays[name]
        elif value == "cut":
            arrays[name] = arrays[name][: rng.integers(len(arrays[name]))]
        else:
            arrays[name].flat[rng.integers(arrays[name].size)] = value
        try:
            automaton = Automaton.from_arrays(arrays)
        except FormatError:
            refused += 1
            continue
        costs, targets = automaton.advance(np.arange(automaton.n_states)[:, None], range(automaton.n_words))
        assert not np.isnan(costs).any()
        assert 0 <= targets.min() <= targets.max() < automaton.n_states
    assert refused > 100


def test_a_back_off_loop_is_refused(read):
    arrays = Automaton.from_ngram(read(random_arpa(0, 3))).to_arrays()
    arrays["backoffs"][3, 1] = 3
    with pytest.raises(FormatError, match=r"x\.wfst: .*damaged"):
        Automaton.from_arrays(arrays, "x.wfst")


def test_restricting_drops_words_and_leaves_the_rest_as_it_was(read):
    model = read(random_arpa(0, 4))
    smaller = model.restrict(np.isin(model.words, list("acd")))
    assert entries(smaller) == {ngram: costs for ngram, costs in entries(model).items() if "b" not in ngram}
    expected = sentence_cost(entries(model), 4, "dacca")
    assert automaton_cost(Automaton.from_ngram(smaller), smaller.words, "dacca") == pytest.approx(expected)


def test_truncating_keeps_the_low_orders(read):
    model = read(random_arpa(0, 4))
    low = model.truncate(2)
    expected = sentence_cost(entries(model), 2, "dacca")
    assert automaton_cost(Automaton.from_ngram(low), low.words, "dacca") == pytest.approx(expected)
