import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from lattice_support import LETTERS, PHONES, TEXT, compiled, letter_graph, noise, said, tiny_graph

from wfst_asr import Decoder, UnsupportedError

SPEECH = " ".join(TEXT)


def fed(stream, scores, size):
    """Return the utterances that ended, with the one that finishing ends."""
    chunks = (scores[first : first + size] for first in range(0, len(scores), size))
    return [*(result for chunk in chunks for result in stream.accept(chunk)), stream.finish()]


def case(kind):
    if kind == "letters":
        return Decoder(letter_graph(), words=["on a hat"]), said(" ".join([SPEECH] * 4), seed=1)
    return Decoder(tiny_graph(kind)), 4 * noise(0, 300, tiny_graph(kind).topology.n_columns)


@pytest.mark.parametrize("kind", ["letters", "pieces", "hmm"])
@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_chunks_of_any_size_give_the_result_of_the_whole(kind, size):
    decoder, scores = case(kind)
    (streamed,), whole = fed(decoder.stream(), scores, size), decoder.decode(scores)
    assert streamed.to_dict(phones=True, nbest=3) == whole.to_dict(phones=True, nbest=3)


def test_finishing_flushes_the_last_word_and_ends_the_stream():
    stream = Decoder(letter_graph()).stream()
    stream.accept(said("the cat"))
    assert (stream.partial().text, stream.finish().text, stream.partial().text) == ("the", "the cat", "the cat")
    with pytest.raises(UnsupportedError, match="finished"):
        stream.accept(said("a"))


@pytest.mark.parametrize("kind", ["letters", "pieces", "hmm"])
def test_words_marked_final_never_change(kind):
    decoder, scores = case(kind)
    stream, partials = decoder.stream(), []
    for first in range(0, len(scores), 5):
        stream.accept(scores[first : first + 5])
        partials.append(stream.partial())
    whole = stream.finish()
    assert whole.to_dict() == decoder.decode(scores).to_dict()
    words, counts = tuple(word._replace(confidence=None) for word in whole.words), []
    for partial in partials:
        counts.append(sum(word.final for word in partial.words))
        assert partial.words[: counts[-1]] == words[: counts[-1]]
        assert partial.text == " ".join(word.text for word in partial.words)
    assert counts == sorted(counts)
    assert counts[-1] > 0.8 * len(words) > 20
    assert pickle.loads(pickle.dumps(partials[-1])).to_dict() == partials[-1].to_dict()


def test_a_partial_result_reads_only_the_end_of_a_long_utterance():
    decoder, scores, read = Decoder(letter_graph()), said(SPEECH + " ", seed=2), []
    stream = decoder.stream()
    for _ in range(200):
        stream.accept(scores), stream.partial()
        read.append(stream._search.partial().n_path)
    assert max(read[100:]) <= max(read[:100]) < 2 * len(scores)
    assert stream.partial().text.split() == SPEECH.split() * 200
    assert stream.finish().to_dict() == decoder.decode(np.tile(scores, (200, 1))).to_dict()


def test_an_hour_with_endpoints_loses_nothing_and_neither_drifts_nor_grows():
    scores, stream = said("the cat sat on the mat" + "_" * 28, seed=3), Decoder(letter_graph()).stream(endpoint=0.5)
    tracemalloc.start()
    for turn in range(1800):
        (result,) = stream.accept(scores)
        assert (result.text, result.words[0].start, result.words[-1].end_frame) == (
            TEXT[0],
            2.0 * turn,
            100 * turn + 43,
        )
        if turn == 100:
            gc.collect()
            before = tracemalloc.get_traced_memory()[0]
    gc.collect()
    after = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert after - before < 20_000
    assert stream.finish().text == ""


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_endpoints_fall_at_long_silences_whatever_the_chunks(size):
    scores = said("_" * 900 + "the cat___ sat" + "_" * 20 + "call the cat" + "_" * 900 + "a bat")
    results = fed(Decoder(letter_graph()).stream(endpoint=0.5), scores, size)
    assert [(r.text, r.words[0].start) for r in results] == [
        ("the cat sat", 36),
        ("call the cat", 37.36),
        ("a bat", 73.84),
    ]


@pytest.mark.parametrize("size", [1, 7, 10**6])
@pytest.mark.parametrize("look_ahead", [0, 3, 32])  # the last sees the next word, which must stay with its utterance
def test_an_hmms_endpoints_fall_in_its_silence(size, look_ahead):
    frames = (["SIL"] * 40 + ["x"] * 5 + ["z"] * 5) * 3 + ["SIL"] * 5
    scores = np.where(np.array(frames)[:, None] == PHONES, 0, -30).astype(np.float32)
    results = fed(Decoder(tiny_graph("hmm"), look_ahead=look_ahead).stream(endpoint=0.3), scores, size)
    assert [[word[:3] for word in r.words] for r in results] == [[("ab", t + 0.8, t + 1.0)] for t in range(3)]


def test_speech_outside_a_grammar_is_one_refused_utterance_between_commands(tmp_path):
    (tmp_path / "calls.txt").write_text("call tom\nstop\n")
    stream = Decoder(compiled(tokens=LETTERS, grammar=tmp_path / "calls.txt")).stream(endpoint=0.3)
    scores = said(("_" * 10).join(["call tom", "we never knew why he gave five buffy vines away", "stop", ""]))
    assert [(r.text, r.matched) for r in fed(stream, scores, 3)[:-1]] == [
        ("call tom", True),
        ("", False),
        ("stop", True),
    ]


def test_speech_that_never_pauses_for_long_is_still_cut_between_words():
    scores = np.tile(said("the cat sat ____"), (1500, 1))
    results = fed(Decoder(letter_graph()).stream(endpoint=0.4), scores, 1000)
    assert len(results) > 3
    assert " ".join(result.text for result in results).split() == ["the", "cat", "sat"] * 1500


def test_spotted_phrases_stay_in_a_long_streams_partial_results(tmp_path):
    (tmp_path / "wake.txt").write_text("hey computer\n")
    stream = Decoder(compiled(tokens=LETTERS, grammar=tmp_path / "wake.txt", spot=True)).stream()
    scores = said("we never knew why hey computer gave five buffy vines away ")
    for turn in range(1, 30):
        stream.accept(scores)
        assert len(stream.partial().matches) == turn
    assert stream._search.partial().n_path < 4 * len(scores)
    assert stream.partial().matches == stream.finish().matches


@pytest.mark.parametrize("share", [0, 0.05, 0.7])
def test_new_lists_serve_from_the_first_utterance_that_has_no_word_yet(voice, books, share):
    decoder, lists = Decoder(books, frame_shift=0.02), {"bias": ["the cat"]}
    speech = voice("the cat sat on the mat")
    scores = np.concatenate([speech, np.tile(speech[-1:], (40, 1))] * 2)
    old, new = (fed(decoder.stream(endpoint=0.5, **each), scores, 7) for each in ({}, lists))
    stream, cut = decoder.stream(endpoint=0.5), round(share * len(speech))
    stream.accept(scores[:cut])
    first = old if stream.partial().words else new
    stream.use(**lists)
    changed, expected = fed(stream, scores[cut:], 7), [first[0], new[1]]
    assert [each.cost for each in changed[:2]] == pytest.approx([each.cost for each in expected])
    assert [each.words for each in changed[:2]] == [each.words for each in expected] and old[1].cost != new[1].cost
