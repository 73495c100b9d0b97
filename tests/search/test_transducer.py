"""The transducer topology: exact against exhaustive search, and with all that CTC has."""

import math
import pickle

import numpy as np
import pytest
from fusion_support import ngram, ngram_cost
from scipy.special import log_softmax
from search_support import CHARACTERS
from transducer_support import PIECES, Echo, Random, echo_model, frames_of

from wfst_asr import Aligner, Decoder, FormatError, Graph, UnsupportedError, compile_graph, explain, tune
from wfst_asr.acoustic.transducer import TransducerModel
from wfst_asr.fusion import FusionDecoder, Scorer

TOKENS = ["▁a", "▁b", "a", "<blk>"]
WIDE = {"beam": 1e3, "max_active": 60_000, "context_share": 1}
SHAPES = [{}, {"context_size": 2}, {"context_size": 1, "max_symbols": 1}, {"durations": (0, 1, 2)}]
SENTENCES = ["the cat sat", "the hat sat", "a cat sat on the mat", "the cat ate"]


def exhaustive(model):
    """Return the cost of the best alignment of each string of tokens."""
    best, size = {}, len(TOKENS)

    def go(frame, count, tokens, state, cost):
        if frame >= len(model.frames):
            best[tokens] = min(cost, best.get(tokens, math.inf))
            return
        logits = model.join(model.frames[frame], [state])[0]
        moves = zip(model.durations, log_softmax(logits[size:]), strict=True) if model.durations else [(0, 0.0)]
        for duration, share in moves:
            for token, after in enumerate(cost - share - log_softmax(logits[:size])):
                if token == model.blank:
                    go(frame + max(1, duration), 0, tokens, state, after)
                else:
                    step = max(duration, count + 1 == model.max_symbols)
                    go(
                        frame + step,
                        0 if step else count + 1,
                        (*tokens, token),
                        model.predict([state], [token])[0],
                        after,
                    )

    go(0, 0, (), model.start(), 0.0)
    return best


def words_of(tokens):
    return "".join(TOKENS[token] for token in tokens).replace("▁", " ").split()


def internal_cost(model, tokens):
    cost, state = 0.0, model.start()
    for token in tokens:
        cost -= log_softmax(model.join(np.zeros(4), [state])[0, : model.blank])[token]
        [state] = model.predict([state], [token])
    return cost


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_finds_the_best_cost_of_an_exhaustive_search(seed, shape, tmp_path):
    networks = Random(seed, 3, **shape)
    model, costs = TransducerModel(networks, TOKENS), exhaustive(networks)
    assert Decoder(model=model, **WIDE).decode(networks.frames).cost == pytest.approx(min(costs.values()), abs=1e-4)

    sentences = [["a", "ba"], ["b", "b"], ["aa"], ["b", "a", "aa"]]
    (tmp_path / "g.txt").write_text("".join(" ".join(words) + "\n" for words in sentences))
    grammar = compile_graph(model=model, grammar=tmp_path / "g.txt")
    decoder = Decoder(grammar, model=model, lm_weight=1e-6, word_bonus=0, **WIDE)
    expected = min(cost for tokens, cost in costs.items() if words_of(tokens) in sentences)
    assert decoder.decode(networks.frames).cost == pytest.approx(expected, abs=1e-4)

    lm, weights = ngram(["a b", "b aa a", "ba a b b"]), {"lm_weight": 0.6, "ilm_weight": 0.3, "word_bonus": 1.5}
    decoder = Decoder(compile_graph(model=model, lm=lm), model=model, closed_vocabulary=True, **weights, **WIDE)
    expected = min(
        cost + 0.6 * ngram_cost(lm, words) - 0.3 * internal_cost(networks, tokens) - 1.5 * len(words)
        for tokens, cost in costs.items()
        if set(words := words_of(tokens)) <= {"a", "b", "aa", "ba"}
    )
    assert decoder.decode(networks.frames).cost == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_density_ratio_subtracts_the_source(seed):
    networks, source = Random(seed, 3, context_size=2), compile_graph(tokens=CHARACTERS, lm=ngram(["a b", "b aa a"]))
    scorer = Scorer(TOKENS, source=source, source_weight=0.2)
    expected = min(cost + scorer.score(tokens) for tokens, cost in exhaustive(networks).items())
    decoder = FusionDecoder(model=TransducerModel(networks, TOKENS), source=source, source_weight=0.2, **WIDE)
    assert decoder.decode(networks.frames).cost == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("shape", [*SHAPES, {"durations": (0, 1, 2, 3, 4), "max_symbols": 10}], ids=str)
@pytest.mark.parametrize("seed", range(4))
def test_one_hypothesis_gives_the_greedy_words(seed, shape):
    networks = Random(seed, 3, **shape)
    frames, tokens, state, frame, count = np.random.default_rng(seed).normal(size=(60, 4)), [], (), 0, 0
    while frame < len(frames):
        logits = networks.join(frames[frame], [state])[0]
        token, step = logits[:4].argmax(), networks.durations[logits[4:].argmax()] if networks.durations else 0
        if token != networks.blank:
            tokens, [state], count = [*tokens, token], networks.predict([state], [token]), count + 1
        if step := max(step, token == networks.blank or count == networks.max_symbols):
            frame, count = frame + step, 0
    result = Decoder(model=TransducerModel(networks, TOKENS), max_active=1).decode(frames)
    assert result.text.split() == words_of(tokens)


@pytest.fixture(scope="module")
def books():
    return compile_graph(model=echo_model(), lm=ngram(SENTENCES))


def test_capitals_digits_and_punctuation_are_kept_with_and_without_an_ngram(books, tmp_path):
    books.save(tmp_path / "g")
    for graph in (None, tmp_path / "g", compile_graph(tokens=CHARACTERS, lm=ngram(SENTENCES))):
        result = Decoder(graph, model=echo_model()).decode(frames_of(text := "The cat, Tom, ate 2.5 - or 50% ?"))
        assert result.text == " ".join(word.text for word in result.words) == text
        assert (result.words[1].start, result.words[1].end) == (0.16, 0.2)
        assert result.words[2].unknown == (graph is not None)
        assert min(word.confidence for word in result.words) > 0.5


def test_lists_need_no_graph():
    decoder, frames = Decoder(model=echo_model()), (frames_of("The hat, Jon.") + frames_of("The hat, Jan.")) / 2
    assert decoder.decode(frames, bias=["jan"]).text == "The hat, Jan."
    assert decoder.decode(frames, bias=["JON"]).text == "The hat, JON."
    assert decoder.decode(frames, bias={"jon": -1}).text == "The hat, Jan."
    assert decoder.decode(frames, bias=["the hat -> Jan"]).text == "The hat, Jan."
    assert decoder.decode(frames_of("play you two."), words={"U2": "you two"}).text == "play U2."
    assert decoder.decode(frames_of("ask jean-luc."), bias=["Jean-Luc"]).text == "ask Jean-Luc."
    assert decoder.decode(frames_of("The hat."), bias=["hut", "cat"]).text == "The hat."


def test_an_ngram_decides_a_close_call_and_keeps_the_other(books):
    frames = 0.49 * frames_of("the hat sat") + 0.51 * frames_of("the hat sit"[:8] + "fat")
    result = Decoder(books, model=echo_model(), lm_weight=0.3, ilm_weight=0.1).decode(frames)
    assert Decoder(model=echo_model()).decode(frames).text == "the hat fat"
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert [other.text for other in each.nbest(2)] == ["the hat sat", "the hat fat"]
    assert result.words[2].confidence < result.words[0].confidence


def test_grammars_reject_fill_slots_take_free_speech_and_spot(tmp_path):
    (path := tmp_path / "g.txt").write_text("call $who\nnote $*\n")
    for graph in (compile_graph(model=echo_model(), grammar=path), compile_graph(tokens=CHARACTERS, grammar=path)):
        decoder = Decoder(graph, model=echo_model(), slots={"who": ["Ann"]})
        assert decoder.decode(frames_of("Call Ann.")).slots == {"who": "Ann"}
        assert decoder.decode(frames_of("Note, buy milk.")).text == "note buy milk"
        assert not decoder.decode(frames_of("The cat sat.")).matched
    path.write_text("hello there\n")
    spotter = Decoder(compile_graph(model=echo_model(), grammar=path, spot=True), model=echo_model())
    assert [match.text for match in spotter.decode(frames_of("Well, hello there, cat.")).matches] == ["hello there"]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_stream_ends_utterances_at_pauses_whatever_the_chunks(books, size):
    frames = np.concatenate([frames_of("The cat sat.", pause=20), np.zeros((50, len(PIECES))), frames_of("a hat")])
    stream, ended = Decoder(books, model=echo_model()).stream(endpoint=0.4), []
    for first in range(0, len(frames), size):
        ended += stream.accept(frames[first : first + size])
        stream.partial()
    assert [result.text for result in ended] == ["The cat sat."]
    assert (stream.finish().text, stream.finish().words[0].start_frame) == ("a hat", 106)


def test_a_transcript_is_aligned_and_what_it_lacks_is_found():
    aligner = Aligner(model=echo_model())
    words = aligner.align(frames_of("The cat, sat."), "the cat sat").words
    assert [(word.text, word.start_frame) for word in words] == [("the", 2), ("cat", 4), ("sat", 10)]
    spoken = "the cat sat on one big old red rug which somebody had woven by hand for the king of spain"
    alignment = aligner.align(frames_of(spoken), "the cat sat on one big old red rug for the king of spain")
    assert [problem.kind for problem in alignment.problems] == ["not written"]


def test_explain_and_tune_work(books, tmp_path):
    frames = 0.49 * frames_of("the hat sat") + 0.51 * frames_of("the hat fat")
    explanation = explain(Decoder(books, model=echo_model()), frames, "the hat fat")
    assert (explanation.result.text, explanation.cause) == ("the hat sat", "vocabulary")
    assert explanation.heard.cost == pytest.approx(explanation.result.cost) and explanation.scores.shape == frames.shape
    explanation.draw(tmp_path / "picture.png")
    assert explain(Decoder(model=echo_model()), frames_of("The hat."), "the mat").cause == "acoustics"
    with pytest.warns(match="too few"):
        tuning = tune(
            books,
            dict.fromkeys("abcd", frames),
            dict.fromkeys("abcd", "the hat fat"),
            model=echo_model(),
            lm_weight=1e-3,
        )
    assert (tuning.wer_before > 30, tuning.wer_after) == (True, 0)


def test_faults_are_named(books, tmp_path):
    frames = frames_of("the cat")
    frames[3, 5] = np.nan
    decoder = Decoder(books, model=echo_model())
    with pytest.raises(FormatError, match="frame 3 has a score that is NaN"):
        decoder.decode(frames)
    assert decoder.decode(frames_of("the cat")).text == "the cat"
    with pytest.raises(FormatError, match="logits of shape"):
        Decoder(model=TransducerModel(Echo(), [*PIECES, "x"])).decode(frames)
    books.save(tmp_path / "g")
    with pytest.raises(UnsupportedError, match="is for a transducer"):
        Decoder(Graph.load(tmp_path / "g"))


class Deaf(Echo):
    """If it misses the first token, it gives the blank for free from then on."""

    def predict(self, states, tokens):
        return [True] * len(tokens)

    def join(self, frame, states):
        rows = super().join(frame, states)
        rows[[not state and frame.argmax() != PIECES.index("▁the") for state in states], self.blank] = 99
        return rows


def test_a_path_that_has_stopped_hearing_cannot_beat_a_long_sentence():
    frames = frames_of(text := "the " + " ".join(["cat"] * 40), margin=7)
    frames[2, Echo.blank] = 6
    model = TransducerModel(Deaf(), PIECES)
    assert Decoder(model=model, context_share=1).decode(frames).text == ""
    assert Decoder(model=model).decode(frames).text == text


class Babbling(Echo):
    """Once it has begun an `m`, it goes on with them in any pause."""

    def predict(self, states, tokens):
        return [token == PIECES.index("m") for token in tokens]

    def join(self, frame, states):
        rows = super().join(frame, states)
        rows[[bool(state) and frame.argmax() == self.blank for state in states], PIECES.index("m")] = 99
        return rows


def test_tokens_that_are_made_up_in_a_pause_cannot_drive_out_the_best_path():
    frames = frames_of("the cat", pause=8)[:-8]
    frames[0, PIECES.index("m")] = frames[0, Echo.blank] - 3
    assert Decoder(model=TransducerModel(Babbling(), PIECES)).decode(frames).text == "the cat"


def test_a_graph_with_no_language_model_is_saved(tmp_path):
    compile_graph(model=echo_model()).save(tmp_path / "g")
    assert Decoder(tmp_path / "g", model=echo_model()).decode(frames_of("The hat.")).text == "The hat."
