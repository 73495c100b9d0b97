import random

import pynini
import pytest

from wfst_asr.grammar.optimize import minimize, optimize
from wfst_asr.grammar.thrax.cdrewrite import cdrewrite


def random_acceptor(rng, acyclic):
    fst, size = pynini.Fst(), rng.randint(2, 14)
    fst.add_states(size)
    for _ in range(rng.randint(1, 2 * size)):
        source, target = sorted(rng.sample(range(size), 2)) if acyclic else rng.choices(range(size), k=2)
        label = rng.randint(1, 2)
        fst.add_arc(source, pynini.Arc(label, label, rng.randrange(3) * acyclic, target))
    for state in rng.sample(range(size), size // 2):
        fst.set_final(state)
    return fst.set_start(0).connect()


def test_minimizing_merges_weights_that_differ_by_rounding_and_moves_none():
    fst = pynini.Fst()
    fst.add_states(4)
    for source, label, weight, target in [(0, 1, 0, 1), (0, 2, 0, 2), (1, 3, 0.3, 3), (2, 3, 0.3000002, 3)]:
        fst.add_arc(source, pynini.Arc(label, label, weight, target))
    small = minimize(fst.set_start(0).set_final(3, 0.7))
    assert small.num_states() == 3
    costs = [float(arc.weight) for state in small.states() for arc in small.arcs(state)]
    assert sorted(costs) == pytest.approx([0, 0, 0.3], abs=1e-6)


def test_optimizing_keeps_the_cost_of_every_string():
    rng = random.Random(0)
    for _ in range(200):
        fst = random_acceptor(rng, acyclic=True)
        costs = {}
        for string, _, weight in fst.paths().items():
            costs[string] = min(float(weight), costs.get(string, float("inf")))
        assert {string: float(weight) for string, _, weight in optimize(fst).paths().items()} == pytest.approx(costs)


@pytest.mark.parametrize("direction", ["ltr", "rtl", "sim"])
@pytest.mark.parametrize("mode", ["obl", "opt"])
def test_rewriting_over_a_small_alphabet_agrees_with_pynini(direction, mode):
    rng, sigma = random.Random(0), pynini.union(*"abcdefgh").star
    contexts = ["", "[BOS]", "[EOS]", "a", "cd", pynini.union(*"def"), pynini.union(*"efg").plus + "a", sigma + "h"]
    changes = [pynini.cross("a", "b"), pynini.cross("", "ab"), pynini.cross(pynini.accep("a", 1).plus, "")]
    for _ in range(15):
        change, acceptors = rng.choice(changes), [*map(pynini.union, rng.choices(contexts, k=2)), sigma]
        rules = cdrewrite(change, acceptors, direction, mode), pynini.cdrewrite(change, *acceptors, direction, mode)
        for _ in range(20):
            text = "".join(rng.choices("aaabcdefgh", k=rng.randrange(7)))
            ours, theirs = ({(out, float(cost)) for _, out, cost in (text @ rule).paths().items()} for rule in rules)
            assert ours == theirs
