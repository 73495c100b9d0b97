"""Vosk's API, with models that take each frame's samples for the number of its best column."""

import io
import json
from xml.etree import ElementTree

import numpy as np
import pytest
from search_support import CHARACTERS, frames, speak
from vosk_support import say, true_model, vosk_folder

from wfst_asr import FormatError, UnsupportedError
from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.model import load_model
from wfst_asr.acoustic.units import TokenUnits
from wfst_asr.io.audio import to_samples
from wfst_asr.vosk import BatchModel, EndpointerMode, KaldiRecognizer, Model, SpkModel

pytestmark = pytest.mark.filterwarnings("ignore:.*guessed how to say")

RATE, FRAME = 1000, 30
TRUE = true_model("biphone")
PAUSE = " _" * 8 + " "  # 0.96 s


class Columns(AcousticModel):
    frame_shift, sample_rate = FRAME / RATE, RATE

    def __init__(self, **fields):
        vars(self).update(fields)

    def stream(self, speaker=None, sample_rate=None):
        return ColumnStream(self.units.n_columns)


class ColumnStream:
    def __init__(self, width):
        self.width, self.rest = width, np.zeros(0)

    def accept(self, chunk):
        samples = np.r_[self.rest, to_samples(chunk) * 32768]
        whole, self.rest = np.split(samples, [len(samples) // FRAME * FRAME])
        return frames(whole[::FRAME].round().astype(int).tolist(), self.width)

    def finish(self):
        return frames([], self.width)


def pcm(scores):
    return scores.argmax(axis=1).repeat(FRAME).astype("<i2").tobytes()


def audio(text):
    return pcm(say(TRUE, text))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    own = load_model(vosk_folder(tmp_path_factory.mktemp("vosk")))
    return Model(Columns(units=own.units, kind=own.kind, topology="hmm", graph_folder=own.graph_folder), beam=100)


def results(recognizer, data, size=201):
    """Run the loop of Vosk's examples."""
    chunks = (data[first : first + size] for first in range(0, len(data), size))
    found = [recognizer.Result() for chunk in chunks if recognizer.AcceptWaveform(chunk)]
    return [json.loads(each) for each in [*found, recognizer.FinalResult()]]


def texts(recognizer, data):
    return [result["text"] for result in results(recognizer, data)]


def test_a_result_is_laid_out_as_vosks_is(model):
    recognizer = KaldiRecognizer(model, float(RATE))
    assert recognizer.PartialResult() == '{\n  "partial" : ""\n}'
    assert recognizer.AcceptWaveform(audio("bad dcba _")) == 0
    assert json.loads(recognizer.PartialResult()) == {"partial": "bad dcba"}
    assert recognizer.FinalResult() == '{\n  "text" : "bad dcba"\n}'
    assert json.loads(recognizer.FinalResult()) == {"text": ""}


def test_pauses_end_utterances_and_times_run_on(model):
    recognizer = KaldiRecognizer(model, RATE)
    recognizer.SetWords(True)
    found = results(recognizer, audio(f"bad{PAUSE}dcba")) + results(recognizer, audio("abba"))
    words = [(word["word"], word["start"], word["end"]) for result in found for word in result["result"]]
    assert [result["text"] for result in found] == ["bad", "dcba", "abba"]
    assert words == [("bad", 0.12, 0.48), ("dcba", 1.44, 1.92), ("abba", 2.16, 2.64)]
    assert 0.5 < found[0]["result"][0]["conf"] <= 1


def test_a_result_has_all_that_was_said_since_the_last(model):
    recognizer = KaldiRecognizer(model, RATE)
    recognizer.SetPartialWords(True)
    assert recognizer.AcceptWaveform(audio(f"bad{PAUSE}")) == 1
    assert recognizer.AcceptWaveform(audio("dcba _")) == 0
    assert [word["word"] for word in json.loads(recognizer.PartialResult())["partial_result"]] == ["bad", "dcba"]
    assert json.loads(recognizer.Result())["text"] == "bad dcba"
    recognizer.AcceptWaveform(audio(f"abba{PAUSE}dad"))
    recognizer.Reset()
    assert texts(recognizer, audio("cda")) == ["cda"]


def test_the_endpointer_can_be_set(model):
    recognizer, data = KaldiRecognizer(model, RATE), audio(f"bad{PAUSE}dcba")
    recognizer.SetEndpointerMode(EndpointerMode.VERY_LONG)
    assert texts(recognizer, data) == ["bad dcba"]
    recognizer.SetEndpointerDelays(0.9, 0.3, 20)
    assert texts(recognizer, audio(f"{PAUSE}bad _ _ _ _ dcba")) == ["", "bad", "dcba"]
    recognizer.SetEndpointerDelays(5, 5, 0.9)
    assert texts(recognizer, data)[0] == "bad"


def test_alternatives_are_in_order(model):
    recognizer = KaldiRecognizer(model, RATE)
    recognizer.SetMaxAlternatives(2)
    first, second = results(recognizer, audio("a ab"))[0]["alternatives"]
    assert (first["text"], second["text"]) == ("a abe", "a ab") and first["confidence"] > second["confidence"]
    assert json.loads(recognizer.Result()) == {"alternatives": [{"text": "", "confidence": 1.0}]}
    recognizer.SetNLSML(True)
    recognizer.AcceptWaveform(audio("a ab"))
    assert [each.text for each in ElementTree.fromstring(recognizer.Result()).iter("instance")] == ["a abe", "a ab"]


def test_a_grammars_words_may_come_in_any_order_and_need_not_be_known(model):
    recognizer = KaldiRecognizer(model, RATE, '["Bad Dad", "cabba", "[unk]"]')
    assert texts(recognizer, audio("dad cabba z bad")) == ["Dad cabba [unk] Bad"]
    assert texts(recognizer, audio("dcba")) != ["dcba"]
    recognizer.SetGrammar("[]")
    assert texts(recognizer, audio("dcba")) == ["dcba"]


def test_lists_are_taken(model):
    assert texts(KaldiRecognizer(model, RATE, words=["Cabba"]), audio("cabba")) == ["Cabba"]
    recognizer = KaldiRecognizer(model, RATE, '["bad $name"]', slots={"name": ["Cabba"]})
    assert texts(recognizer, audio("bad cabba")) == ["bad Cabba"]
    recognizer.SetLists(slots={"name": ["Dabba"]})
    assert texts(recognizer, audio("bad dabba")) == ["bad Dabba"]


def test_a_ctc_model_prints_other_speech_as_unk():
    model = Model(Columns(units=TokenUnits(CHARACTERS, 0), topology="ctc"))
    data = pcm(speak("yes perhaps no"))
    assert texts(KaldiRecognizer(model, RATE), data) == ["YES PERHAPS NO"]
    assert texts(KaldiRecognizer(model, RATE, '["yes", "no", "[unk]"]'), data) == ["yes [unk] no"]
    assert set(texts(KaldiRecognizer(model, RATE, '["yes", "no"]'), data)[0].split()) == {"yes", "no"}


def test_subtitles_have_so_many_words_a_line(model):
    subtitles = KaldiRecognizer(model, RATE).SrtResult(io.BytesIO(audio("bad dcba abba")), words_per_line=2)
    assert subtitles == "1\n00:00:00,120 --> 00:00:00,960\nbad dcba\n\n2\n00:00:00,960 --> 00:00:01,440\nabba\n\n"


def test_a_model_is_found_where_vosk_keeps_it(tmp_path, monkeypatch):
    vosk_folder(tmp_path / "vosk-model-small-xx-0.1")
    monkeypatch.setenv("VOSK_MODEL_PATH", str(tmp_path))
    assert Model(lang="xx").vosk_model_find_word("abba") >= 0
    assert Model(model_name="vosk-model-small-xx-0.1").vosk_model_find_word("cabba") == -1
    with pytest.raises(UnsupportedError, match="no model for 'yy'"):
        Model(lang="yy")


def test_what_we_lack_is_refused_by_name(model):
    for call, name in (
        (SpkModel, "SpkModel"),
        (KaldiRecognizer(model, RATE).SetSpkModel, "Spk"),
        (BatchModel, "Batch"),
    ):
        with pytest.raises(UnsupportedError, match=name):
            call("folder")
    with pytest.raises(FormatError, match="is not a grammar; give a JSON list"):
        KaldiRecognizer(model, RATE, "yes no")
