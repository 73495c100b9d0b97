"""What editors and type checkers see of the package."""

import dataclasses
import importlib.metadata
import pickle

import pytest
from search_support import CHARACTERS, ngram, speak

import wfst_asr
from wfst_asr import Decoder, Options, compile_graph
from wfst_asr.graph.options import OptionChanges


def test_every_public_name_is_listed_and_can_be_imported():
    assert {"Decoder", "Result", "compile_graph", "Aligner"} <= set(dir(wfst_asr))
    assert all(getattr(wfst_asr, name).__name__ == name for name in wfst_asr.__all__)
    assert wfst_asr.__version__ == importlib.metadata.version("wfst-asr")


def test_the_keywords_of_a_decoder_are_the_options():
    assert OptionChanges.__annotations__ == {field.name: field.type | None for field in dataclasses.fields(Options)}


def test_mypy_catches_a_misspelt_option_and_a_wrong_list(root, tmp_path, monkeypatch):
    monkeypatch.chdir(root)
    program = 'from wfst_asr import Decoder\nDecoder("g", lm_weight=1).decode([]).text.upper()\n'
    program += 'Decoder("g", lm_wieght=1)\nDecoder("g").decode([], slots=["Ann"])\n'
    (tmp_path / "program.py").write_text(program)
    report = pytest.importorskip("mypy.api").run([str(tmp_path / "program.py"), "--follow-imports=silent"])[0]
    assert [line.split(":")[1] for line in report.splitlines() if ": error:" in line] == ["3", "4"]


def test_a_result_is_frozen():
    decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=ngram()))
    stream = decoder.stream()
    stream.accept(scores := speak("the cat sat"))
    for result in (decoder.decode(scores), stream.partial()):
        assert pickle.loads(pickle.dumps(result)).words == result.words
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.text = "the dog"
