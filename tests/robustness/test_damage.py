"""A short run of scripts/fuzz, and the kinds of damage that longer runs have found."""

import io
import os
import sys
from unittest import mock

import numpy as np
import pynini
import pytest
import soundfile
from kaldi_support import small_model
from search_support import Voice, ngram

from wfst_asr import Decoder, FormatError, Graph, InputWarning, add_words
from wfst_asr.grammar.load import load_grammar
from wfst_asr.grammar.optimize import minimize
from wfst_asr.graph import file
from wfst_asr.graph.language import SpottingLanguage
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.io.audio import Audio
from wfst_asr.io.text import read_lines
from wfst_asr.io.transcripts import read_transcripts

forks = pytest.mark.skipif(sys.platform != "linux", reason="the fuzzer's caps need Linux")


@pytest.fixture
def fuzzing(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "scripts")
    return __import__("fuzzing")


@forks
def test_no_reader_fails_on_a_few_damaged_inputs(fuzzing, tmp_path):
    found = {target.name: fuzzing.runner.fuzz(target, range(4))[1] for target in fuzzing.targets(tmp_path)}
    assert found and not {name: findings for name, findings in found.items() if findings}


@forks
@pytest.mark.parametrize(
    ("read", "finding"),
    [
        (lambda path: path.read_bytes(), "Misread"),
        (lambda path: {b"sound": 1}[path.read_bytes()], "KeyError"),
        (lambda path: path.read_bytes() == b"sound" or np.empty(2**31, np.uint8), "MemoryError"),
        (lambda path: path.read_bytes() == b"sound" or os._exit(3), "died"),
        (lambda path: path.read_bytes() == b"sound" or sum(iter(int, 1)), "over"),
    ],
)
def test_the_fuzzer_sees_each_kind_of_fault(fuzzing, tmp_path, monkeypatch, read, finding):
    monkeypatch.setattr(fuzzing.runner, "SECONDS", 0.2)
    target = fuzzing.readers.sample(tmp_path / "a", read, fuzzing.readers.CHANGES, b"sound")
    assert finding in fuzzing.runner.fuzz(target, range(2))[1][0][1]


def encoded(kind):
    soundfile.write(stream := io.BytesIO(), np.random.default_rng(0).uniform(-0.5, 0.5, 40_000), 8000, format=kind)
    return stream.getvalue()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["WAV", "AIFF", "NIST", "AU", "W64", "RF64", "OGG", "FLAC"])
def test_audio_that_is_cut_short_is_reported(kind):
    whole = encoded(kind)
    assert len(Audio.open(whole).samples()) == 40_000
    with pytest.warns(InputWarning, match="cut short"):
        Audio.open(whole[: whole.rindex(b"\xff\xf8") if kind == "FLAC" else -100]).samples()


def test_audio_with_no_header_is_refused(tmp_path):
    (tmp_path / "a.au").write_bytes(encoded("AU")[4:])
    with pytest.raises(FormatError, match="cannot decode"):
        Audio.open(tmp_path / "a.au")


def test_a_transition_that_is_more_than_certain_is_refused():
    model = small_model().transitions
    with pytest.raises(FormatError, match="above 1"):
        TransitionModel(model.topology, model.tuples, model.log_prob + 200)


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    graph = add_words(Voice("triphones").compile(lm=ngram()), {"al": "a l"})
    graph.save(path := tmp_path_factory.mktemp("graph") / "g")
    return file.read(path)[1:]


def load(settings, groups):
    with mock.patch.object(file, "read", return_value=(file.VERSION, settings, groups)):
        return Graph.load("g")


@pytest.mark.parametrize(
    "change",
    [
        {"language": "grammar"},
        {"language_settings": {"calls": []}},
        {"lexicon": 0},
        {"frame_shift": -1},
        {"kind": "oracle"},
        {"added": [[1, None, None, None]]},
        {"added": [["al", {}, None, None]]},
        {"added": [["al", None, 1, None]]},
        {"topology_settings": {"silence_cost": []}},
        {"topology_settings": {"delay": 1.0}},
    ],
    ids=str,
)
def test_a_graph_with_a_senseless_setting_is_refused(parts, change):
    settings, groups = parts
    assert load(settings, groups).added
    with pytest.raises(FormatError, match="damaged"):
        load(
            settings | {key: settings[key] | new if key.endswith("_settings") else new for key, new in change.items()},
            groups,
        )


def test_a_huge_whole_number_is_a_weight_like_any_other(parts):
    assert Decoder(load(parts[0] | {"added": [["al", 2**64, "a l", None]]}, parts[1]))


def test_a_graph_with_an_array_of_no_type_is_refused(tmp_path):
    with mock.patch.object(file, "dtype_to_descr", return_value="i4,(,)i4"):
        file.write(tmp_path / "g", {}, {"graph": {"cells": np.zeros(1)}})
    with pytest.raises(FormatError, match="its header is wrong"):
        Graph.load(tmp_path / "g")


def test_a_spotting_graph_must_start_between_phrases(write, tmp_path):
    Voice("characters").compile(grammar=write("g.txt", "call al"), spot=True).save(tmp_path / "g")
    _, settings, groups = file.read(tmp_path / "g")
    assert isinstance(load(settings, groups).language, SpottingLanguage)
    with pytest.raises(FormatError, match="damaged"):
        load(settings | {"language_settings": settings["language_settings"] | {"start": 0}}, groups)


def test_a_graph_whose_arrays_disagree_is_refused(parts):
    settings, groups = parts
    states = groups["topology"]["states"].copy()
    states["unit"] = 1
    for change in ({"word_costs": {}}, {"topology": groups["topology"] | {"states": states}}):
        with pytest.raises(FormatError, match="damaged"):
            load(settings, groups | change)


@pytest.mark.filterwarnings("error")
def test_huge_weights_stay_apart_in_a_grammar():
    fst = pynini.Fst()
    fst.add_states(3)
    fst.add_arc(0, pynini.Arc(1, 1, 0, 1)).add_arc(0, pynini.Arc(2, 2, 0, 2))
    assert minimize(fst.set_start(0).set_final(1, 3e38).set_final(2, 2e38)).num_states() == 3


@pytest.mark.parametrize(
    ("read", "text", "cause"),
    [
        (read_transcripts, '// exported\n{"id": "a", "text": "b"}\n', ":1: this is not JSON"),
        (read_transcripts, '[{"id": "a", "text": "b"}]\n', ":1: this is a JSON array"),
        (read_transcripts, '{"id": "a", "text": "\\ud83d"}\n', ":1: .* half of a character"),
    ],
)
def test_text_that_could_be_misread_is_refused(write, read, text, cause):
    with pytest.raises(FormatError, match=cause):
        read(write("file", text))


def test_a_line_break_in_a_json_transcript_parts_words(write):
    assert read_transcripts(write("text", '{"id": "a", "text": "b\\r\\nc"}')) == {"a": ["b", "c"]}


@pytest.mark.parametrize("flaw", [b"\0", b"\xff"])
def test_the_lines_before_a_bad_one_are_not_lost(tmp_path, flaw):
    (tmp_path / "list").write_bytes("\ufeffe\u0301\r\n".encode() * 30_000 + flaw + b"\nmore\n")
    lines = []
    with pytest.raises(FormatError, match="list:30001: this is not utf-8"):
        lines.extend(read_lines(tmp_path / "list"))
    assert lines == [(number, "é") for number in range(1, 30_001)]


def test_an_fst_that_starts_below_state_zero_is_refused(tmp_path):
    content = bytearray(pynini.accep("a").write_to_string())
    content[42:50] = (-(2**30)).to_bytes(8, sys.byteorder, signed=True)
    (tmp_path / "a.fst").write_bytes(content)
    with pytest.raises(FormatError, match="the FST is damaged"):
        load_grammar(tmp_path / "a.fst")
