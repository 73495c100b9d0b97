"""The published figures, with default options."""

import json

import numpy as np
import pytest

from wfst_asr import Decoder, compile_graph, read_inputs
from wfst_asr.acoustic.speakers import with_speakers
from wfst_asr.io.transcripts import read_transcripts

DIGITS = {"ZERO", "OH", "ONE", "TWO", "THREE", "FOUR", "FIVE", "SIX", "SEVEN", "EIGHT", "NINE"}


@pytest.fixture(scope="module")
def coffee(data, root):
    return Decoder(compile_graph(tokens=data / "ctc-char/tokens.txt", grammar=root / "grammars/coffee.grm"))


@pytest.mark.parametrize(("condition", "least"), [("clean", 0.96), ("noisy", 0.5)])
def test_coffee_orders_give_their_tags(data, coffee, condition, least):
    labels, clips = json.loads((data / "coffee/labels.json").read_text()), np.load(data / "coffee/test.npz")
    right = [
        coffee.decode(clips[key]).tags == {tag: text.strip() for tag, text in labels[key[6:]].items()}
        for key in clips
        if key.startswith(condition)
    ]
    assert np.mean(right) >= least


def test_book_sentences_are_not_orders_and_each_has_a_nearest_one(data, coffee):
    results = [coffee.decode(scores) for scores in np.load(data / "ctc-char/test.npz").values()]
    assert sum(result.matched for result in results) <= 1
    assert not all(result.complete for result in results)
    interpreter = results[0].details.backtracer.graph.language.interpreter
    assert all(interpreter.interpret([(word, word) for word in result.nearest.split()]) for result in results)


def test_an_hmm_takes_digits_and_refuses_other_words(data, tmp_path):
    (grammar := tmp_path / "digits.jsgf").write_text(
        f"#JSGF V1.0; grammar d; public <d> = ({'|'.join(sorted(DIGITS))})+;"
    )
    model, folder = data / "an4/kaldi-tri1", data / "an4/test"
    decoder = Decoder(compile_graph(model=model, lexicon=data / "an4/an4.dic", grammar=grammar), model=model)
    transcripts, matched = read_transcripts(folder / "text"), {True: [], False: []}
    for one, speaker in with_speakers(decoder.model, read_inputs([folder / "feats.ark"], utt2spk=folder / "utt2spk")):
        matched[set(transcripts[one.id]) <= DIGITS].append(decoder.decode(one.load(), speaker=speaker).matched)
    assert np.mean(matched[True]) >= 0.9
    assert np.mean(matched[False]) <= 0.1
