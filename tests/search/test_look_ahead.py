"""What an HMM search prunes by: the frames to come, the n-gram in the graph, and the size of the crowd."""

import math
from dataclasses import replace

import numpy as np
import pytest
from search_support import SENTENCES, Voice, frames, ngram, random_model

from wfst_asr import Decoder, Graph, compile_graph
from wfst_asr.compile import look_ahead
from wfst_asr.graph import successors
from wfst_asr.graph.packed import FINAL, unpack
from wfst_asr.lm.estimate import estimate

PHONES = ["SIL", "a", "b", "c", "d"]


@pytest.fixture(scope="module")
def voice():
    return Voice("triphones")


def listed_pairs(topology):
    columns = np.arange(topology.n_columns).repeat(np.diff(topology.successor_offsets))
    return set(zip(columns.tolist(), topology.successors.tolist(), strict=True))


def walked_pairs(graph):
    _, _, sources, arcs = unpack(graph.packed.cells, graph.packed.start, hmm=True)
    leaving = {}
    for source, (label, _, target, _) in zip(sources.tolist(), arcs.tolist(), strict=True):
        leaving.setdefault(source, []).append((label, target))

    def reads(state):
        ways = [(label, target) for label, target in leaving.get(state, []) if label != FINAL]
        return {column for label, target in ways for column in ([label] if label >= 0 else reads(target))}

    steps = {way for ways in leaving.values() for way in ways if way[0] >= 0}
    return {(column, then) for column, target in steps for then in reads(target) if then != column}


@pytest.mark.parametrize("shape", [(3, 1), (2, 1), (2, 0), (2, 1, True)])
@pytest.mark.parametrize("seed", range(3))
def test_successors_are_the_pairs_of_columns_on_a_graphs_paths(shape, seed):
    rng = np.random.default_rng(seed)
    lexicon = {word: " ".join(word) for word in ("ab", "cad", "d", "bba")}
    graph = compile_graph(model=random_model(rng, PHONES, *shape), lexicon=lexicon, lm=ngram(["ab cad", "d bba d"]))
    walked = walked_pairs(graph)
    assert listed_pairs(successors.with_successors(graph.topology, graph.packed.cells)) == walked
    assert walked < listed_pairs(graph.topology)  # which also has those of words that may be added


def test_a_column_with_too_many_successors_lists_none(monkeypatch):
    monkeypatch.setattr(successors, "MAX_SUCCESSORS", len(PHONES) - 1)
    graph = compile_graph(tokens=PHONES, topology="hmm:2", lexicon={"ab": "a b"}, lm=ngram(["ab"]))
    assert listed_pairs(graph.topology) == {(2 * phone, 2 * phone + 1) for phone in range(len(PHONES))}


@pytest.mark.parametrize(("frames_ahead", "text"), [(0, "a"), (4, "a"), (8, "b"), (32, "b")])
@pytest.mark.parametrize("silence", [1, 27, 70])
def test_a_path_outside_the_beam_is_kept_for_what_it_will_gain(frames_ahead, text, silence):
    graph = compile_graph(tokens=PHONES, topology="hmm:3", lexicon={"a": "a", "b": "b"}, lm=ngram(["a", "b"]))
    # "b" starts 12 nats behind, and only its end, 6 frames on, tells the two apart.
    word = [{3: 0, 6: 12}, *[{4: 0, 7: 0}] * 5, *[{5: 10, 8: 0}] * 4]
    scores = frames([0] * silence + [1, 2] + word, 15, 30)
    assert Decoder(graph, beam=1000).decode(scores).text == "b"
    assert Decoder(graph, beam=10, look_ahead=frames_ahead).decode(scores).text == text


@pytest.mark.parametrize("frames_ahead", [1, 16, 32])
@pytest.mark.parametrize("size", [1, 13, 50])
def test_a_pruned_search_does_not_depend_on_the_chunks(voice, frames_ahead, size):
    decoder = Decoder(voice.compile(lm=ngram()), look_ahead=frames_ahead, beam=80)
    scores = np.random.default_rng(size).normal(0, 25, (170, voice.model.transitions.n_pdfs)).astype(np.float32)
    stream, whole = decoder.stream(), decoder.decode(scores)
    for first in range(0, len(scores), size):
        stream.accept(scores[first : first + size])
    assert stream.finish().to_dict(nbest=5) == whole.to_dict(nbest=5)
    assert whole.cost > Decoder(decoder.graph, beam=1000).decode(scores).cost + 1  # so the pruning mattered


def test_a_crowd_narrows_the_beam_and_a_few_tokens_do_not(voice):
    graph, clear = voice.compile(lm=ngram()), voice("the cat sat on the mat")
    noise = np.random.default_rng(0).normal(0, 25, (150, clear.shape[1])).astype(np.float32)
    for scores, is_crowded in ((clear, False), (noise, True)):
        full, narrowed = (Decoder(graph, beam=200, narrowing=power).decode(scores) for power in (0, 0.25))
        assert (narrowed.to_dict(nbest=20) != full.to_dict(nbest=20)) == is_crowded


@pytest.mark.filterwarnings("ignore:.*guessed")
def test_the_ngram_in_the_graph_is_chosen_by_size_and_changes_no_cost(voice, monkeypatch, tmp_path):
    model, results = ngram([*SENTENCES, "call $contact today"]), []
    for most, small, order in ((1000, 1000, 3), (4, 1000, 2), (4, 20, 1)):
        monkeypatch.setattr(look_ahead, "MOST_COMPOSED", most)
        monkeypatch.setattr(look_ahead, "SMALL_MODEL", small)
        voice.compile(lm=model).save(tmp_path / f"{order}.wfst")
        decoder = Decoder(graph := Graph.load(tmp_path / f"{order}.wfst"), beam=math.inf, max_active=10**9)
        assert graph.language.composed_order == order
        lists = {"slots": {"contact": ["anna", "tom"]}, "words": ["fox"], "bias": ["the hall"]}
        texts = ("call anna today", "the fox sat in the hall", "we went to london")
        results.append([decoder.decode(voice(text), **lists) for text in texts])
        assert tuple(result.text for result in results[-1]) == texts
    for others in results[1:]:
        assert [result.cost for result in others] == pytest.approx([result.cost for result in results[0]], abs=0.01)


@pytest.mark.parametrize(("small", "text"), [(1000, "c db"), (0, "c ab")])
def test_a_small_ngram_keeps_a_rare_word_that_its_context_expects(small, text, monkeypatch):
    monkeypatch.setattr(look_ahead, "SMALL_MODEL", small)
    rows = [["ab"] * 3] * 300 + [["c", "db"]] * 3
    words = ["ab", "c", "db"]
    ids = [words.index(word) for row in rows for word in row]
    model = estimate(ids, list(map(len, rows)), words, 2, smoothing="witten-bell")
    graph = compile_graph(tokens=PHONES, topology="hmm:1", lexicon={word: " ".join(word) for word in words}, lm=model)
    scores = frames([3, 3, {1: 0, 4: 0}, {1: 0, 4: 0}, 2, 2], len(PHONES), 30)
    assert Decoder(graph, beam=1000).decode(scores).text == "c db"
    assert Decoder(graph, beam=4).decode(scores).text == text


def test_a_graph_without_successors_still_looks_ahead(voice):
    graph = voice.compile(lm=ngram())
    bare = replace(graph, topology=replace(graph.topology, successors=None, successor_offsets=None))
    assert Decoder(bare).decode(voice("all the cats play")).text == "all the cats play"


@pytest.mark.parametrize("seed", range(4))
def test_endpoints_do_not_depend_on_the_chunks_even_at_the_inputs_end(seed):
    graph = compile_graph(tokens=PHONES, topology="hmm:1", lexicon={"ab": "a b"}, lm=ngram(["ab"]), frame_shift=0.01)
    pauses = [*np.random.default_rng(seed).integers(12, 40, 2), 30]
    decoder, counts = Decoder(graph, look_ahead=8), set()
    scores = frames([column for pause in pauses for column in (1, 1, 2, 2, *[0] * pause)], len(PHONES), 30)
    for end in range(len(scores) - 16, len(scores) - 4):
        found = []
        for size in (1, 7, end):
            stream = decoder.stream(endpoint=0.1)
            ended = [r for first in range(0, end, size) for r in stream.accept(scores[first : min(first + size, end)])]
            found.append([result.to_dict() for result in (*ended, stream.finish())])
        assert found[0] == found[1] == found[2]
        assert [result["text"] for result in found[0][:3]] == ["ab"] * 3
        counts.add(len(found[0]))
    assert counts == {3, 4}  # so the last endpoint fell among these ends
