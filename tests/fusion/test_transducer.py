import math
from collections import defaultdict

import numpy as np
import pytest
from fusion_support import grammar_graph, ngram

from wfst_asr import FormatError, compile_graph
from wfst_asr.fusion import Scorer, beam_search, transducer
from wfst_asr.lexicon.tokens import byte_tokens

TOKENS = ["▁a", "▁b", "a"]
WIDE = {"beam": 1e3, "max_active": 10_000}


class Tiny:
    """A recurrent prediction network and an additive joint network. As in NeMo, the blank follows the tokens."""

    blank = len(TOKENS)

    def __init__(self, seed, durations=()):
        rng, self.durations = np.random.default_rng(seed), durations
        self.embedding, self.recurrent = rng.normal(size=(len(TOKENS), 4)), rng.normal(size=(4, 4))
        self.output, self.frames = rng.normal(size=(4, len(TOKENS) + 1 + len(durations))), rng.normal(size=(3, 4))

    def start(self):
        return np.full(4, 0.1)

    def predict(self, states, tokens):
        return np.tanh(np.array(states) @ self.recurrent + self.embedding[tokens])

    def join(self, frame, states):
        return np.tanh(frame + np.array(states)) @ self.output


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def exhaustive(model, most_symbols):
    """Return the probability of each text, summed over every alignment."""
    totals = defaultdict(float)

    def go(frame, count, tokens, state, chance):
        if frame >= len(model.frames):
            totals[tokens] += chance
            return
        logits = model.join(model.frames[frame], [state])[0]
        moves = zip(model.durations, softmax(logits[4:]), strict=True) if model.durations else [(0, 1.0)]
        for duration, share in moves:
            for token, p in enumerate(softmax(logits[:4]) * share * chance):
                if token == model.blank:
                    go(frame + max(1, duration), 0, tokens, state, p)
                elif duration or count < most_symbols:
                    after = model.predict([state], [token])[0]
                    go(frame + duration, 0 if duration else count + 1, (*tokens, token), after, p)

    go(0, 0, (), model.start(), 1.0)
    return totals


def internal_cost(model, tokens):
    state, cost = model.start(), 0.0
    for token in tokens:
        cost -= math.log(softmax(model.join(np.zeros(4), [state])[0][:3])[token])
        state = model.predict([state], [token])[0]
    return cost


@pytest.fixture(scope="module")
def graph():
    return compile_graph(tokens=byte_tokens(), lm=ngram(["a b", "aa b a", "ba a"]))


@pytest.mark.parametrize("durations", [(), (0, 2)])
@pytest.mark.parametrize(("fused", "ilm_weight"), [(False, 0), (True, 0), (True, 0.3)])
def test_a_wide_search_gives_every_text_its_exact_cost(monkeypatch, graph, durations, fused, ilm_weight):
    monkeypatch.setattr(transducer, "MAX_SYMBOLS", 1)
    model = Tiny(1, durations)
    scorer = Scorer(TOKENS, graph, lm_weight=0.5, bias=["b a"], **WIDE) if fused else Scorer(TOKENS, **WIDE)
    expected = {
        tokens: -math.log(chance) + scorer.score(tokens) - ilm_weight * internal_cost(model, tokens)
        for tokens, chance in exhaustive(model, 1).items()
    }
    found = beam_search(model, model.frames, scorer, ilm_weight=ilm_weight)
    assert {tuple(each.tokens): each.cost for each in found} == pytest.approx(expected, abs=1e-3)
    assert tuple(found[0].tokens) == min(expected, key=expected.get)


@pytest.mark.parametrize("seed", range(5))
def test_the_usual_beam_finds_the_best_text(monkeypatch, seed):
    monkeypatch.setattr(transducer, "MAX_SYMBOLS", 2)
    model = Tiny(seed)
    model.output *= 3
    chances = exhaustive(model, 2)
    assert tuple(beam_search(model, model.frames, Scorer(TOKENS))[0].tokens) == max(chances, key=chances.get)


def test_a_grammar_holds_a_transducer_to_its_sentences(tmp_path):
    model, scorer = Tiny(2), Scorer(TOKENS, grammar_graph(tmp_path, ["b ba", "aa b"]), **WIDE)
    found = beam_search(model, model.frames, scorer)
    assert {scorer.vocabulary.text(each.tokens) for each in found} == {"b ba", "aa b"}
    assert all(each.complete and 0 <= each.steps[0].start <= each.steps[-1].start < 3 for each in found)
    assert not beam_search(model, model.frames[:0], scorer)[0].complete


def test_a_model_that_never_emits_the_blank_still_ends():
    model = Tiny(0)
    model.join = lambda frame, states: [[50.0, 0, 0, 0]] * len(states)
    assert len(beam_search(model, model.frames, Scorer(TOKENS))[0].tokens) <= 3 * transducer.MAX_SYMBOLS


def test_bad_scores_and_other_tokens_are_refused():
    model = Tiny(0)
    with pytest.raises(FormatError, match="NaN"):
        beam_search(model, model.frames * np.nan, Scorer(TOKENS))
    with pytest.raises(FormatError, match="model's own tokens"):
        beam_search(model, model.frames, Scorer([*TOKENS, "b", "c"]))
