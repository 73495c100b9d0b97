"""The rules about lists, which hold for every model and however the lists arrive."""

import warnings

import numpy as np
import pytest
from search_support import CHARACTERS, ngram, speak

from wfst_asr import Decoder, FormatError, InputWarning, compile_graph, read_inputs, tune
from wfst_asr.io.lists import read_bias


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    path = tmp_path_factory.mktemp("calls") / "calls.txt"
    path.write_text("call $contact\nplay $song\nstop\n")
    return compile_graph(tokens=CHARACTERS, grammar=path)


@pytest.mark.parametrize("name", ["bias", "words", "slots"])
def test_what_was_prepared_is_used_whole(calls, name):
    decoder = Decoder(calls)
    prepared = decoder.prepare(bias=["stop"], words={"U2": "you two"}, slots={"contact": ["Ann"], "song": ["U2"]})
    assert decoder.decode(speak("play you two"), **{name: prepared}).slots == {"song": "U2"}


def test_a_list_of_its_own_name_wins_over_one_that_came_along(calls):
    decoder = Decoder(calls)
    ann, bob = (decoder.prepare(slots={"contact": [name], "song": []}) for name in ("Ann", "Bob"))
    for lists in ({"bias": ann, "slots": bob}, {"words": ann, "slots": {"contact": ["Bob"]}}):
        assert decoder.decode(speak("call bob"), **lists).text == "call Bob"


@pytest.mark.filterwarnings("ignore:no sentence")
def test_no_slots_clear_the_decoders_own(calls):
    decoder = Decoder(calls, slots={"contact": ["Ann"]})
    assert decoder.decode(speak("call ann"), slots={"song": ["Yes"]}).matched
    assert not decoder.decode(speak("call ann"), slots={}).matched


def test_a_slot_with_no_list_is_named_once(calls):
    decoder = Decoder(calls)
    with pytest.warns(InputWarning, match=r"no sentence with \$song can match"):
        decoder.decode(speak("stop"), slots={"contact": ["Ann"]})
    with warnings.catch_warnings(action="error"):
        decoder.decode(speak("stop"), slots={"contact": ["Ann"]})
        Decoder(calls).decode(speak("stop"), slots={"contact": ["Ann"], "song": []})


def test_each_utterance_gets_its_own_list(tmp_path):
    graph, scores = compile_graph(tokens=CHARACTERS, lm=ngram()), speak("the zorb sat")
    np.savez(tmp_path / "in.npz", a=scores, b=scores)
    (tmp_path / "lists.jsonl").write_text('{"id": "a", "bias": ["ZoRb"]}\n')
    lists = read_bias(tmp_path / "lists.jsonl")
    with pytest.warns(InputWarning, match="has no list for it"):
        texts = [result.text for _, result in Decoder(graph).decode_all(read_inputs(tmp_path / "in.npz"), bias=lists)]
    assert texts == ["the ZoRb sat", "the zorb sat"]
    with pytest.warns(InputWarning) as warned:
        tune(graph, read_inputs(tmp_path / "in.npz"), dict.fromkeys("ab", "the zorb sat"), bias=lists)
    assert sum("has no list for it" in str(each.message) for each in warned) == 1
    with pytest.raises(FormatError, match="this input has no id"):
        Decoder(graph, bias=lists).decode(scores)
