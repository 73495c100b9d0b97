import json
import pickle
import random

import numpy as np
import pytest
from search_support import CHARACTERS, speak

from wfst_asr import Decoder, FormatError, UnsupportedError, compile_graph
from wfst_asr.backtrace.itn import InverseNormalizer
from wfst_asr.fusion.rescore import Rescorer
from wfst_asr.grammar.load import load_grammar
from wfst_asr.text import normalizer_for

SAID = "pay forty five dollars by march twenty first twenty ten"


@pytest.fixture(scope="module")
def inverse():
    return InverseNormalizer()


@pytest.fixture(scope="module")
def graph():
    return compile_graph(tokens=CHARACTERS, lm=[SAID, "call $name"], frame_shift=0.02)


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("no one may first wait a second", "no one may first wait a second"),
        ("minus two point five percent", "-2.5%"),
        ("at half past seven p m", "at 7:30 pm"),
        ("a quarter to one", "12:45"),
        ("Twenty-one, two, at seven thirty p.m. today.", "21, 2, at 7:30 pm today."),
        ("FIVE DOLLARS AND FIVE CENTS ON MAY FIRST", "$5.05 ON MAY 1"),
        ("the third of june nineteen oh five", "the 3rd of June 1905"),
        ("room one oh one", "room 101"),
        ("five five five one two one two", "5551212"),
        ("two million euros", "€2 million"),
    ],
)
def test_dictation(inverse, said, written):
    assert inverse.write(said) == written


def test_what_is_read_aloud_is_written_back(inverse):
    rng, english = random.Random(0), normalizer_for()
    texts = [*map(str, range(2200)), *(f"{rng.randrange(10**4, 10**10):,}" for _ in range(200))]
    texts += [f"July {rng.randint(1, 31)}, {rng.randint(1300, 2099)}" for _ in range(200)]
    texts += [f"{rng.randint(1, 12)}:{rng.randrange(60):02} am" for _ in range(200)]
    texts += [f"${rng.randrange(10**5):,}.{rng.randint(1, 99):02}" for _ in range(200)]
    said = (" ".join(english.readings(word)[0] for word in english.tied(text).split(" ")) for text in texts)
    assert list(map(inverse.write, said)) == texts


def test_words_keep_their_times(graph):
    spoken = Decoder(graph, slots={"name": []}).decode(speak(SAID)).words
    result = Decoder(graph, slots={"name": []}, written=True).decode(speak(SAID))
    assert (result.text, result.spoken) == ("pay $45 by March 21, 2010", SAID)
    spans = [(0, 0), (1, 3), (4, 4), (5, 5), (6, 7), (8, 9)]
    assert [word[:3] for word in result.words] == [
        (text, spoken[first].start, spoken[last].end)
        for text, (first, last) in zip(result.text.split(), spans, strict=True)
    ]
    assert pickle.loads(pickle.dumps(result)).words[1].text == "$45"
    assert Rescorer(graph).rescore(result).text == result.nbest(2)[0].text == result.text


def test_a_final_word_of_a_stream_is_never_rewritten(graph):
    stream, finals = Decoder(graph, slots={"name": []}, written=True).stream(), []
    for frame in speak(SAID):
        stream.accept(frame[None])
        finals.append([word.text for word in stream.partial().words if word.final])
    words = [word.text for word in stream.finish().words]
    assert "$45" in finals[-1]
    assert all(final == words[: len(final)] for final in finals)


def test_an_entry_of_a_slot_stays(graph):
    assert (
        Decoder(graph, written=True).decode(speak("call forty five"), slots={"name": ["forty five"]}).text
        == "call forty five"
    )


def test_the_grammar_can_be_replaced_and_is_compiled_again_when_an_import_changes(graph, cli, write, tmp_path):
    graph.save(tmp_path / "g.wfst")
    np.save(tmp_path / "a.npy", speak("pay forty five dollars"))
    own = write("own.grm", "import 'numbers.grm' as n;\nimport 'u.grm' as u;\nexport ROOT = n.CARDINAL u.UNIT;")
    for unit in ("USD", "bucks"):
        write("u.grm", f'export UNIT = "dollars " : " {unit}";')
        done = cli("decode", tmp_path / "g.wfst", tmp_path / "a.npy", "--written-grammar", own, "--format", "jsonl")
        assert json.loads(done.stdout)["text"] == f"pay 45 {unit}"
    assert cli("decode", tmp_path / "g.wfst", tmp_path / "a.npy", "--written").stdout == "a pay $45\n"
    with pytest.raises(UnsupportedError, match="only in English"):
        Decoder(graph, language="de", written=True)


def test_a_cached_grammar_is_not_compiled(inverse, monkeypatch):
    monkeypatch.setattr("wfst_asr.grammar.load.load_grammar", None)
    assert InverseNormalizer().write("ten") == "10"


def test_a_number_is_not_glued_to_the_next_word(write):
    rule = 'import "numbers.grm" as n;\nexport R = n.CARDINAL ("percent " | "b " | "$unit ") | n.ORDINAL "floor ";'
    meaning = load_grammar(write("g.grm", rule.replace('"numbers.grm"', "'numbers.grm'"))).meaning
    for said, written in (("forty five percent", "45 percent"), ("four b", "4b"), ("third floor", "3rd floor")):
        assert meaning.interpret([(word, word) for word in said.split()]).written == written
    assert meaning.interpret([("two", "two"), ("$unit", "cups")]).written == "2 cups"


def test_a_range():
    decoder = Decoder(compile_graph(tokens=CHARACTERS, grammar=["set (0..100){level}", "go (-10..10,5)"]))
    assert decoder.decode(speak("set a hundred")).tags == {"level": "100"}
    assert decoder.decode(speak("go minus five")).text == "go -5"
    assert not decoder.decode(speak("go seven")).matched
    with pytest.raises(FormatError, match=r"grammar:1:4: the range \(5\.\.1\) is empty"):
        load_grammar(["go (5..1)"])
