"""With no pruning, the search finds the cost of pynini's shortest path through an H∘L∘G built here arc by arc."""

import itertools
import math

import numpy as np
import pynini
import pytest
from search_support import ngram, random_model

from wfst_asr import Decoder, compile_graph
from wfst_asr.compile import look_ahead
from wfst_asr.compile.hmm import described_model
from wfst_asr.lexicon import Lexicon, Pronunciation
from wfst_asr.lm.automaton import BackoffArcs

WIDE = {"beam": math.inf, "max_active": 10**9, "closed_vocabulary": True, "reject_threshold": math.inf}
LM_WEIGHT, WORD_BONUS = 0.7, 0.3


def machine(start, arcs, finals):
    """Return the FST with arcs (source, input, output, cost, target) over any hashable states."""
    fst, ids = pynini.Fst(), {}

    def state(name):
        return ids[name] if name in ids else ids.setdefault(name, fst.add_state())

    fst.set_start(state(start))
    for source, ilabel, olabel, cost, target in arcs:
        fst.add_arc(state(source), pynini.Arc(int(ilabel), int(olabel), float(cost), state(target)))
    for name, cost in finals.items():
        fst.set_final(state(name), float(cost))
    return fst.arcsort("ilabel")


def chains(rows, loops=()):
    """Return the closure of rows (inputs, outputs, cost)."""
    arcs = [(0, label, 0, cost, 0) for label, cost in loops]
    for number, (inputs, outputs, cost) in enumerate(rows):
        pairs = list(itertools.zip_longest(inputs, outputs, fillvalue=0))
        states = [0, *((number, i) for i in range(1, len(pairs))), 0]
        arcs += [(states[i], *pair, cost * (i == 0), states[i + 1]) for i, pair in enumerate(pairs)]
    return machine(0, arcs, {0: 0})


def ctc_rule(width, blank):
    pairs = itertools.product(range(width), repeat=2)
    arcs = [(last, column + 1, 0 if column in (last, blank) else column + 1, 0, column) for last, column in pairs]
    return machine(blank, arcs, dict.fromkeys(range(width), 0))


def hmms(transitions, tree, scale):
    """Return H∘C from the definition: a phone guesses its right neighbour, and the next phone must be that one."""
    phones, arcs, left = transitions.topology.phones, [], tree.center
    for a, b, c in itertools.product([0, *phones], phones, [0, *phones]):
        hmm, window = transitions.topology[b], [[a, b, c][1 - left : 1 - left + tree.width]]
        pdfs = [[tree.pdfs(window, kind)[0] for kind in (state.pdf_class, state.loop_class)] for state in hmm[:-1]]
        arcs.append(((a, b), pdfs[0][0] + 1, b, 0, (a, b, c, 0)))
        for i, state in enumerate(hmm[:-1]):
            first = transitions.first_ids([b], i, *pdfs[i])[0]
            chances = {to: math.exp(transitions.log_prob[first + k]) for k, (to, _) in enumerate(state.transitions)}
            stay = chances.pop(i)
            arcs.append(((a, b, c, i), pdfs[i][1] + 1, 0, -LM_WEIGHT * scale * math.log(stay), (a, b, c, i)))
            for to, chance in chances.items():
                cost = -LM_WEIGHT * (math.log(chance / (1 - stay)) + scale * math.log(1 - stay))
                label, target = (0, (b, c)) if to == len(pdfs) else (pdfs[to][0] + 1, (a, b, c, to))
                arcs.append(((a, b, c, i), label, 0, cost, target))
    arcs += [("start", 0, 0, 0, (0, b)) for b in phones]
    return machine("start", arcs, {(b, 0): 0 for b in phones})


def language(rng, words, kind):
    """Return what to compile, and G with its weights applied; word i has label i + 1."""
    if kind == "grammar":
        arcs = [(s, w + 1, w + 1, rng.uniform(0, 3), rng.integers(3)) for s in range(3) for w in range(len(words))]
        arcs = [arc for arc in arcs if rng.random() < 0.7 or arc[1] == 1]
        finals = {state: rng.uniform(0, 2) for state in range(3)}
        table = pynini.SymbolTable()
        for word in ["<eps>", *words]:
            table.add_symbol(word)
        sources = {"grammar": machine(0, arcs, finals).set_input_symbols(table).set_output_symbols(table)}
        start = 0
    else:
        model = ngram([" ".join(words)] + [" ".join(rng.choice(words, rng.integers(1, 5))) for _ in range(12)])
        sources, ids = {"lm": model, "static": kind == "static"}, range(len(words))
        if kind == "static":
            g = BackoffArcs.from_ngram(model)
            rows = list(zip(g.source, g.word, g.cost, g.target, strict=True))
            arcs = [(s, w + 1, w + 1, c, t) for s, w, c, t in rows if w != model.end_word]
            arcs += [(s, 0, 0, g.backoff_cost[s], g.backoff_target[s]) for s in range(1, len(g.backoff_cost))]
            start, finals = g.start, {s: c for s, w, c, _ in rows if w == model.end_word}
        else:  # every history is a state, so back-off is exact
            start = (model.start_word,)
            histories = [start, *itertools.product([model.start_word, *ids], ids)]
            cost = lambda history, word: model.score(np.array([[*history, word]], np.int32))[0]  # noqa: E731
            arcs = [(h, w + 1, w + 1, cost(h, w), (h[-1], w)) for h in histories for w in ids]
            finals = {history: cost(history, model.end_word) for history in histories}
    arcs = [(s, i, o, LM_WEIGHT * c - WORD_BONUS * bool(i), t) for s, i, o, c, t in arcs]
    return sources, machine(start, arcs, {state: LM_WEIGHT * cost for state, cost in finals.items()})


def spelled(rng, tokens, blank):
    """Return words, and their H∘L. The last separator is optional, and any may be doubled."""
    words = sorted({"".join(rng.choice(list("abc"), rng.integers(1, 4))) for _ in range(6)})
    letter = {"|": 1, "▁": 1, "a": 2, "b": 3, "c": 4}
    pieces = chains(([c + 1], [letter[x] for x in token], 0) for c, token in enumerate(tokens) if c != blank)
    ending = [1] * any(token[0] in "|▁" for token in tokens)
    if ending:
        pieces += machine(0, [(0, 0, 1, 0, 1)], {0: 0, 1: 0})
    lexicon = chains([([letter[x] for x in w] + ending, [i + 1], 0) for i, w in enumerate(words)], [(1, 0)])
    return {"tokens": tokens}, words, [ctc_rule(len(tokens), blank), pieces, lexicon]


def pronounced(rng, first_label, word_cost):
    """Return a lexicon with variants, homophones and prefixes, its words, and its L. Silence has `first_label`."""
    words, phones = [f"w{i}" for i in range(5)], ["p", "q", "r"]
    ways = {(w, tuple(rng.choice(phones, rng.integers(1, 4)).tolist())) for w in [*words, "w0", "w1"]}
    ways = [Pronunciation(w, p, rng.choice([1, 0.5])) for w, p in sorted(ways | {("w3", ("p",)), ("w4", ("p",))})]
    lexicon = Lexicon.of(ways)
    rows = [
        ([first_label + 1 + phones.index(p) for p in way.phones], [words.index(way.word) + 1], way.probability)
        for way in lexicon
    ]
    return (
        lexicon,
        words,
        chains([(i, o, LM_WEIGHT * (word_cost - math.log(p))) for i, o, p in rows], [(first_label, 0)]),
    )


def acoustics(rng, topology):
    """Return what to compile, the words, the transducers from columns to words, and the number of columns."""
    phones = ["SIL", "p", "q", "r"]
    tokens = {
        "characters": (["<pad>", "|", "a", "b", "c"], 0),
        "blank inside": (["a", "b", "<blk>", "c", "|"], 2),
        "no separator": (["<pad>", "a", "b", "c"], 0),
        "pieces": (["▁a", "▁ab", "▁", "a", "b", "c", "bc", "aa", "▁c", "<pad>"], 9),
    }
    if topology in tokens:
        return *spelled(rng, *tokens[topology]), len(tokens[topology][0])
    if topology == "ctc phones":
        lexicon, words, fst = pronounced(rng, 2, 0)
        return {"tokens": ["<blk>", *phones], "lexicon": lexicon}, words, [ctc_rule(5, 0), fst], 5
    lexicon, words, fst = pronounced(rng, 1, math.log(2))
    if topology.startswith("hmm"):
        transitions, tree = described_model(topology, len(phones))
        sources, scale = {"tokens": phones, "topology": topology}, 1
    else:
        shape = {"triphones": (3, 1), "left biphones": (2, 1), "right biphones": (2, 0), "chain": (2, 1, True)}
        model = random_model(rng, phones, *shape[topology])
        transitions, tree, sources, scale = (
            model.transitions,
            model.tree,
            {"model": model},
            1 if topology == "chain" else 0.1,
        )
    return sources | {"lexicon": lexicon}, words, [hmms(transitions, tree, scale), fst], transitions.n_pdfs


COMPOSED_NGRAMS = {"side n-gram": 1000, "pruned look-ahead": 6, "unigram look-ahead": 0}
TOPOLOGIES = ["characters", "blank inside", "no separator", "pieces", "ctc phones"]
TOPOLOGIES += ["hmm:1", "hmm:3", "hmm:4,loop=0.4,skip=0.2", "triphones", "left biphones", "right biphones", "chain"]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["grammar", "static", *COMPOSED_NGRAMS])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_the_best_cost_is_that_of_pyninis_shortest_path(topology, kind, seed, monkeypatch):
    monkeypatch.setattr(look_ahead, "MOST_COMPOSED", COMPOSED_NGRAMS.get(kind, 0))
    rng = np.random.default_rng([seed, TOPOLOGIES.index(topology)])
    sources, words, transducers, width = acoustics(rng, topology)
    more, g = language(rng, words, kind)
    decoder = Decoder(compile_graph(**sources, **more), lm_weight=LM_WEIGHT, word_bonus=WORD_BONUS, **WIDE)
    for length in (5, 14):
        scores = rng.normal(0, 3, (length, width)).astype(np.float32)
        fst = machine(0, [(t, c + 1, c + 1, -s, t + 1) for (t, c), s in np.ndenumerate(scores)], {length: 0})
        for transducer in (*transducers, g):
            fst = pynini.compose(fst, transducer).project("output")
        result = decoder.decode(scores)
        assert result.complete
        assert result.cost == pytest.approx(float(pynini.shortestdistance(fst, reverse=True)[fst.start()]), abs=2e-3)

        labels = [words.index(word) + 1 for word in (result.spoken if result.matched else "").split()]
        same = pynini.compose(fst, machine(0, [(i, w, w, 0, i + 1) for i, w in enumerate(labels)], {len(labels): 0}))
        assert result.cost == pytest.approx(float(pynini.shortestdistance(same, reverse=True)[same.start()]), abs=2e-3)
