"""An n-gram with default weights helps where it fits the speech, and changes nothing where it does not."""

import math

import numpy as np
import pytest
from search_support import CHARACTERS, PIECES, SENTENCES, ngram, speak
from transducer_support import echo_model, frames_of

from wfst_asr import Decoder, compile_graph
from wfst_asr.lm.prune import prune

FOREIGN = "but such a queer thing never happens"
WIDE = {"beam": math.inf, "max_active": 10**6}


@pytest.fixture(scope="module", params=["characters", "static", "pieces"])
def spoken(request):
    """Return a graph of a few sentences, and what says a text to it."""
    tokens, static = PIECES if request.param == "pieces" else CHARACTERS, request.param == "static"
    return compile_graph(tokens=tokens, lm=ngram(), static=static), lambda text, **more: speak(text, tokens, **more)


@pytest.mark.parametrize("seed", range(5))
def test_speech_of_another_domain_comes_out_as_with_no_ngram(seed):
    scores = speak(FOREIGN, margin=8)
    scores += np.random.default_rng(seed).normal(0, 1.8, scores.shape).astype(np.float32)
    expected = Decoder(compile_graph(tokens=CHARACTERS)).decode(scores).text
    assert Decoder(compile_graph(tokens=CHARACTERS, lm=ngram())).decode(scores).text.lower() == expected.lower()


def test_a_faint_short_word_is_not_deleted():
    scores = speak(FOREIGN, doubt={FOREIGN.index(" a ") + i: {"<pad>": 0.5} for i in (1, 2)})
    graph = compile_graph(tokens=CHARACTERS, lm=ngram(SENTENCES[:3]))
    assert Decoder(graph).decode(scores).text.lower() == FOREIGN
    assert Decoder(graph, escape_cost=0).decode(scores).text.lower() != FOREIGN


def test_the_ngram_counts_again_when_the_speech_comes_back_to_it():
    misheard = f"{FOREIGN} they went to lundon today {FOREIGN}"
    scores = speak(misheard, doubt={misheard.index("undon"): {"O": 2}})
    for static in (False, True):
        decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=ngram(), static=static))
        assert decoder.decode(scores).text.lower() == misheard.replace("lundon", "london")


def test_an_utterance_that_escapes_pays_for_one_unknown_word(spoken):
    graph, say = spoken
    if graph.language.ngram:  # a composed n-gram also charges for backing off, and for the sentence's end
        cost = Decoder(graph, lm_weight=0.4, unknown_cost=3).decode(say(FOREIGN)).cost
        assert cost == pytest.approx(0.4 * 3, abs=1e-3)
    assert Decoder(graph).decode(say(FOREIGN)).text.lower() == FOREIGN


def test_each_letter_earns_the_bonus_but_not_in_a_closed_vocabulary(spoken):
    graph, say = spoken
    for closed, earned in ((False, 0.4 * 2 * len("wewenttolondon")), (True, 0)):
        decoders = (
            Decoder(graph, lm_weight=0.4, letter_bonus=bonus, escape_cost=0, closed_vocabulary=closed)
            for bonus in (0, 2)
        )
        plain, rewarded = (decoder.decode(say("we went to london")).cost for decoder in decoders)
        assert plain - rewarded == pytest.approx(earned, abs=1e-3)


def test_the_discount_moves_unigram_costs_towards_their_mean_but_not_in_a_closed_vocabulary(spoken):
    (graph, say), model, words = spoken, prune(ngram(), order=1), ["the", "london", "city"]
    costs = dict(zip(model.words, model.cost[model.level(1)].tolist(), strict=True))
    mean = np.average(finite := [cost for cost in costs.values() if cost < 99], weights=np.exp(np.negative(finite)))
    for closed, share in ((False, 0.7), (True, 0)):
        options = {"lm_weight": 0.4, "escape_cost": 0, "unknown_cost": 50, "closed_vocabulary": closed}
        plain, less = (Decoder(graph, unigram_discount=x, **options).decode(say(" ".join(words))) for x in (0, 0.7))
        assert plain.cost - less.cost == pytest.approx(0.4 * share * sum(costs[w] - mean for w in words), abs=1e-3)


def test_a_new_word_is_discounted_as_a_known_word_of_its_cost_is(spoken):
    graph, say = spoken
    twin = graph.words[int(np.argmin(abs(graph.language.word_costs - graph.language.new_word_cost())))]

    def gain(entry):
        decoders = (Decoder(graph, unigram_discount=x, escape_cost=0, unknown_cost=50) for x in (0, 1))
        return np.subtract(*(decoder.decode(say("jumbo"), words=entry).cost for decoder in decoders))

    assert gain(["jumbo"]) == pytest.approx(gain({"jumbo": f"like {twin}"}), abs=1e-3)
    assert gain(["jumbo"]) > 0.01


def test_a_word_that_is_only_listed_gains_no_place_by_the_discount():
    model = ngram(order=1)
    model.cost[1 + model.words.index("mat")] = 99 * math.log(10)
    decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=model), unigram_discount=1, escape_cost=0, unknown_cost=50)
    assert decoder.decode(speak("the mat", doubt={4: {"C": 3}})).text == "the cat"


def test_a_high_unknown_cost_still_keeps_to_the_vocabulary():
    graph, scores = compile_graph(tokens=CHARACTERS, lm=ngram()), speak("zall the zat", margin=6)
    assert Decoder(graph, unknown_cost=1000, **WIDE).decode(scores).text == "call the cat"


def test_lists_are_heard_within_an_escape(spoken):
    graph, say = spoken
    found = Decoder(graph).decode(say(f"{FOREIGN} to win {FOREIGN}"), words={"Nguyen": "win"})
    assert "Nguyen" in found.text.split()


def test_a_transducer_escapes_too():
    model = echo_model()
    graph = compile_graph(model=model, lm=ngram())
    cost = Decoder(model=model).decode(frames_of(FOREIGN)).cost
    found = Decoder(graph, model=model, lm_weight=0.5, ilm_weight=0, unknown_cost=3).decode(frames_of(FOREIGN))
    assert (found.text, found.cost) == (FOREIGN, pytest.approx(cost + 0.5 * 3, abs=1e-3))


@pytest.mark.parametrize(
    ("text", "tokens"), [("the cat", 2), (f"the cat sat {FOREIGN}", 5), (f"{FOREIGN} the cat the cat", 4), (FOREIGN, 0)]
)
def test_only_the_tokens_of_the_ngrams_own_words_earn_their_bonus(text, tokens):
    graph = compile_graph(model=(model := echo_model()), lm=ngram(["the cat the cat sat"] * 9))
    options = {"lm_weight": 0.5, "ilm_weight": 0, "letter_bonus": 3, "escape_cost": 0.1, "unknown_cost": 4}
    plain, more = (Decoder(graph, model=model, token_bonus=x, **options).decode(frames_of(text)) for x in (0, 0.02))
    assert (plain.cost - more.cost) / 0.01 == pytest.approx(tokens, abs=0.1)


def test_an_ngram_that_lacks_many_words_but_has_rivals_for_them_gets_less_weight():
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("abcdefghijklmnop"), 5)) for _ in range(1500)])
    sparse, dense = (ngram([" ".join(row) for row in rng.choice(words[:n], (200, 8))]) for n in (1500, 20))
    low, high = (compile_graph(tokens=CHARACTERS, lm=lm).defaults.lm_weight for lm in (sparse, dense))
    assert low < 0.6 * high
    assert Decoder(compile_graph(tokens=CHARACTERS, lm=sparse), lm_weight=0.9).options.lm_weight == 0.9
