import json

import numpy as np
import pytest
from tool_support import HMM, TOKENS, ctc_scores, hmm_scores, peaked

from wfst_asr import Decoder, FormatError, compile_graph, explain

TEXT = "i see the cat\nthe cat sat\ni see the cat\nthe cap\nto the sea\nsee the two\nthe cat sat\n"
LEXICON = {word: " ".join(word) for word in [*TEXT.split(), "cab"]} | {"sea": "s e e", "two": "t o"}
OPTIONS = {"beam": 60, "lm_weight": 1, "word_bonus": 0.5}


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    (path := tmp_path_factory.mktemp("explanation") / "text.txt").write_text(TEXT)
    return path


@pytest.fixture(scope="module", params=["ctc", "ctc static", "hmm", "hmm static"])
def kind(request, text):
    is_ctc = request.param.startswith("ctc")
    acoustics = {"tokens": TOKENS} if is_ctc else {**HMM, "lexicon": LEXICON}
    return compile_graph(**acoustics, lm=text, static="static" in request.param), ctc_scores if is_ctc else hmm_scores


def between(make, first, second, lead):
    """Return scores that favour the first sentence over the second by `lead` in each frame where they differ."""
    return np.maximum(make(first.split())[0], make(second.split())[0] - lead)


def test_both_paths_have_the_decoders_own_costs(kind):
    graph, make = kind
    decoder, scores = Decoder(graph, **OPTIONS), between(make, "i see the cat", "i see the cap", 1)
    explanation = explain(decoder, scores, "I see the cap.")
    ranked = {result.text: result.cost for result in Decoder(graph, **OPTIONS, lattice_beam=30).decode(scores).nbest(9)}
    assert explanation.heard.cost == pytest.approx(ranked["i see the cat"], abs=0.01)
    assert explanation.expected.cost == pytest.approx(ranked["i see the cap"], abs=0.01)
    for path in (explanation.expected, explanation.heard):
        total = sum(word.acoustic + word.graph for word in path.words) - scores.max(axis=1).sum()
        assert total == pytest.approx(path.cost, abs=0.01)
    (difference,) = explanation.differences
    assert difference[:2] == ("cap", "cat")
    assert difference.acoustic == pytest.approx(1 if graph.topology.is_peaky else 4, abs=0.01)
    assert explain(decoder, scores, "i see the cat").cause is None


def test_the_cause_is_the_one_that_was_planted(kind):
    graph, make = kind
    decoder = Decoder(graph, **OPTIONS, closed_vocabulary=True)
    assert explain(decoder, make(["the", "cat", "sat"])[0], "the cap sat").cause == "acoustics"
    assert explain(decoder, between(make, "the cap sat", "the cat sat", 0.1), "the cap sat").cause == "language model"
    lacking = explain(decoder, make(["the", "cab", "sat"])[0], "the cab sat")
    assert lacking.cause == "vocabulary"
    assert "lacks cab" in lacking.differences[0].reason
    assert explain(decoder, make(["the", "cab", "sat"])[0], "the cab sat", words=["cab"]).cause is None


def test_a_pruned_sentence_gets_a_beam_that_finds_it(kind):
    graph, make = kind
    scores = between(make, "see cat sat", "the cat sat", 1.5 if graph.topology.is_peaky else 0.4)
    decoders = [Decoder(graph, beam=beam, lm_weight=3, closed_vocabulary=True) for beam in np.arange(0.5, 20, 0.5)]
    assert decoders[-1].decode(scores).text == "the cat sat"
    narrow = [decoder for decoder in decoders if decoder.decode(scores).text != "the cat sat"][-1]
    explanation = explain(narrow, scores, "the cat sat")
    assert explanation.cause == "beam"
    beam = float(explanation.differences[0].reason.partition("--beam ")[2].split()[0])
    assert Decoder(graph, beam=beam, lm_weight=3, closed_vocabulary=True).decode(scores).text == "the cat sat"


def test_a_homophone_is_lost_to_the_language_model_even_if_the_sentence_has_both(text):
    decoder = Decoder(compile_graph(**HMM, lexicon=LEXICON, lm=text), **OPTIONS)
    (difference,) = explain(
        decoder, hmm_scores(["i", "see", "the", "cat", "to", "the", "see"])[0], "i sea the cat to the sea"
    ).differences
    assert difference[:3] == ("sea", "see", "language model")
    assert difference.acoustic == pytest.approx(0, abs=0.01)


def test_a_pieces_cost_goes_to_the_word_that_it_starts(tmp_path):
    (tmp_path / "text.txt").write_text("a ab\na bb\n")
    graph = compile_graph(tokens=["▁a", "▁b", "b", "<blk>"], lm=tmp_path / "text.txt")
    scores = peaked([0, 3, 0, 2, 3], 4, 5, 0)
    words = explain(Decoder(graph), scores, "a bb").expected.words
    assert [word.acoustic for word in words] == pytest.approx([0, scores[2, 0] - scores[2, 1]], abs=1e-3)


def test_a_grammar_says_where_the_sentence_leaves_it(tmp_path):
    (tmp_path / "g.txt").write_text("turn it on\ncall $name now\nit is off\n")
    decoder = Decoder(compile_graph(tokens=TOKENS, grammar=tmp_path / "g.txt"), slots={"name": ["anna lee"]})

    def why(sentence, said=None):
        return [d[2:4] for d in explain(decoder, ctc_scores((said or sentence).split())[0], sentence).differences]

    assert why("call anna lee now") == []
    assert why("call bob now")[0][0] == "vocabulary"
    assert why("turn it off") == [
        ("language model", "no sentence of the grammar can have 'off' after 'turn it'; add this one to it")
    ]
    assert "can end after 'turn it'" in why("turn it")[0][1]
    assert "--reject-threshold" in why("turn it on", said="tuxx iq on")[0][1]
    with pytest.raises(FormatError, match="no way to say '停'"):
        why("turn 停", said="turn two")


def test_the_command_prints_a_table_and_draws(cli, kind, tmp_path):
    graph, make = kind
    graph.save(tmp_path / "graph")
    np.savez(tmp_path / "s.npz", a=make(["the", "cap"])[0], b=make(["the", "cat", "sat"])[0])
    arguments = ("explain", tmp_path / "graph", tmp_path / "s.npz", "--expected", "the cap sat")
    assert "name one with --id" in cli(*arguments).stderr
    assert json.loads(cli(*arguments, "--id", "b", "--json").stdout)["cause"] == "acoustics"
    lines = cli(
        *arguments, "--id", "b", *["--picture", tmp_path / "p.svg"] * bool(graph.language.ngram)
    ).stdout.splitlines()
    assert [lines[2].split()[i] for i in (1, 2, 5)] == ["*", "cap", "cat"]
    assert "Expected 'cap', heard 'cat'. Cause: acoustics." in lines
    assert not graph.language.ngram or "<!-- cap -->" in (tmp_path / "p.svg").read_text()
