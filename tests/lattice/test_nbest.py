import itertools
import pickle
import re

import numpy as np
import pytest
from lattice_support import (
    LETTERS,
    LEXICON,
    TINY,
    TINY_TEXT,
    WIDE,
    acoustic_costs,
    compiled,
    letter_graph,
    ngram,
    noise,
    said,
    sentence_cost,
    sounds,
    tiny_graph,
)

from wfst_asr import Decoder, FormatError, UnsupportedError

WEIGHTS = {"lm_weight": 0.7, "word_bonus": 0.3}


def total(text, acoustic):
    return acoustic + 0.7 * sentence_cost(ngram(TINY_TEXT), text.split()) - 0.3 * len(text.split())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("kind", "frames"), [("characters", 8), ("pieces", 6)])
def test_the_best_sentences_are_those_of_an_exhaustive_search(kind, frames, seed):
    scores = noise(seed, frames, len(TINY[kind]))
    possible = {text: cost for text, cost in acoustic_costs(kind, scores).items() if set(text.split()) <= set(LEXICON)}
    expected = sorted((total(text, cost), text) for text, cost in possible.items())[:15]
    found = Decoder(tiny_graph(kind), closed_vocabulary=True, **WIDE, **WEIGHTS).decode(scores).nbest(15)
    assert [result.text for result in found] == [text for _, text in expected]
    assert [result.cost for result in found] == pytest.approx([cost for cost, _ in expected], abs=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_an_hmms_alternatives_have_the_costs_and_times_of_their_forced_alignments(seed, tmp_path):
    scores, options = noise(seed, 4, 4), {**WIDE, "look_ahead": 0, "reject_threshold": 1e9}
    sentences = [" ".join(words) for n in (1, 2, 3, 4) for words in itertools.product(["a", "b", "ab"], repeat=n)]
    (tmp_path / "all.txt").write_text("\n".join(sentences))
    found = Decoder(compiled(**sounds("hmm"), grammar=tmp_path / "all.txt"), **options).decode(scores).nbest(1000)
    assert {result.text for result in found} == {s for s in sentences if len(s.replace(" ", "")) <= len(scores)}
    assert [result.cost for result in found] == sorted(result.cost for result in found)
    untied = [r for r in found if not re.search("a a|b b", r.text)]  # one phone twice may be cut anywhere
    for result in untied[:4]:
        (tmp_path / "one.txt").write_text(result.text)
        forced = Decoder(compiled(**sounds("hmm"), grammar=tmp_path / "one.txt"), **options).decode(scores)
        assert result.cost == pytest.approx(forced.cost + np.log(len(sentences)), abs=1e-2)
        assert [(*w[:5], w.phones) for w in result.words] == [(*w[:5], w.phones) for w in forced.words]


@pytest.mark.parametrize("seed", range(3))
def test_spelled_out_alternatives_are_distinct_and_have_their_own_acoustic_cost(seed):
    scores = noise(seed, 8, 4)
    result = Decoder(tiny_graph("characters"), lm_weight=0.1, unknown_cost=0, **WIDE).decode(scores)
    paths = list(itertools.islice(result.lattice.paths(), 12))
    found, expected = result.nbest(12), acoustic_costs("characters", scores)
    assert len({each.text for each in found}) == 12
    assert any(word.unknown for each in found for word in each.words)
    acoustic = [result.lattice.floor + path["acoustic"].sum() for path in paths]
    assert acoustic == pytest.approx([expected[each.text] for each in found], abs=1e-3)


def test_five_best_are_distinct_full_results_that_begin_with_the_result():
    scores = said("the cat sat on the mat", doubts={4: ("h", 1), 8: ("m", 2), 19: ("b", 0.5)})
    result = Decoder(letter_graph()).decode(scores)
    five = result.nbest(5)
    assert five[0] is result
    assert len({each.text for each in five}) == 5
    for each in five:
        assert [word.text for word in each.words] == each.text.split()
        assert [word.start for word in each.words] == [word.start for word in result.words]
        assert all(0 <= word.confidence <= 1 for word in each.words)
    assert five[3].nbest(5)[0] is five[3]
    assert {each.text for each in five[3].nbest(5)} == {each.text for each in five}
    assert [each["text"] for each in result.to_dict(nbest=5)["nbest"]] == [each.text for each in five]


def test_a_grammars_alternatives_have_their_own_meaning(tmp_path):
    (tmp_path / "g.gram").write_text("#JSGF V1.0; grammar g; public <call> = call (tom {who=1} | tim {who=2} | $name);")
    decoder = Decoder(compiled(tokens=LETTERS, grammar=tmp_path / "g.gram"), slots={"name": ["tam lin"]})
    result = decoder.decode(said("call tom", doubts={6: ("i", 2)}))
    for copy in (result, pickle.loads(pickle.dumps(result))):
        assert [(each.text, each.tags) for each in copy.nbest(5)] == [
            ("call tom", {"who": 1}),
            ("call tim", {"who": 2}),
        ]
        assert copy.nbest(2)[1].confidence < copy.confidence


def test_new_words_slots_and_phrases_are_among_the_alternatives():
    graph = letter_graph(("call $name now", "call the cat", "the cat ate"))
    scores = said("call tam lin now", doubts={6: ("i", 1), 10: ("e", 0.5)})
    result = Decoder(graph).decode(scores, slots={"name": ["Tam Lin", "Tim Lin"]}, words=["tam", "len"])
    by_text = {each.text: each for each in result.nbest(10)}
    assert by_text["call Tim Lin now"].slots == {"name": "Tim Lin"}
    assert [word.slot for word in by_text["call Tim Lin now"].words] == [None, "name", "name", None]
    assert by_text["call tam len now"].slots == {}


def test_a_pickled_result_keeps_its_details_but_not_its_graph():
    graph = letter_graph()
    result = Decoder(graph).decode(said("the cat sat on zed", doubts={4: ("h", 1), 8: ("m", 2)}))
    data = pickle.dumps(result)
    copy = pickle.loads(data)
    assert b"Graph" not in data
    assert copy.to_dict(phones=True) == result.to_dict(phones=True)
    assert [(r.text, r.cost) for r in copy.nbest(4)] == [(r.text, r.cost) for r in result.nbest(4)]
    assert [w[:8] for w in copy.nbest(2)[1].words] == [w[:8] for w in result.nbest(2)[1].words]


@pytest.mark.parametrize("frames", [0, 1, 20])
def test_silence_is_an_empty_sentence(frames):
    result = Decoder(letter_graph()).decode(said("_" * 10)[:frames])
    assert (result.text, result.words, result.nbest(3)[0], result.confidence) == ("", (), result, 0)
    assert result.lattice.nbest(1)[0].cost == pytest.approx(result.cost, abs=1e-4)


def test_without_a_lattice_beam_there_is_one_sentence_with_the_same_times():
    scores = said("the cat sat", doubts={4: ("h", 1)})
    plain, rich = (Decoder(letter_graph(), lattice_beam=beam).decode(scores) for beam in (0, 8))
    assert plain.words == tuple(word._replace(confidence=None) for word in rich.words)
    assert (plain.confidence, plain.nbest(3), len(plain.lattice.nbest(3))) == (None, [plain], 1)


def test_what_cannot_be_given_is_refused():
    decoder = Decoder(letter_graph())
    with pytest.raises(FormatError, match="1 or more"):
        decoder.decode(said("a")).nbest(0)
    with pytest.raises(UnsupportedError, match="finish"):
        decoder.stream().partial().lattice.nbest(1)
