"""Entries and grammars as people write them are heard in each usual reading, and print as they were written."""

import pytest
from search_support import CHARACTERS, ngram, speak

from wfst_asr import Decoder, Graph, compile_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*guessed how to say")

NAMES = ["Lamp 2", "Lamp 20", "Room 101", "R&D", "Hall PM2.5 sensor", "FBI"]


@pytest.fixture(scope="module")
def turn_on(tmp_path_factory):
    path = tmp_path_factory.mktemp("grammar") / "g.txt"
    path.write_text("turn on $name")
    return compile_graph(tokens=CHARACTERS, grammar=path, frame_shift=0.02)


@pytest.mark.parametrize(
    ("said", "name"),
    [
        ("lamp two", "Lamp 2"),
        ("lamp twenty", "Lamp 20"),
        ("room one oh one", "Room 101"),
        ("room a hundred and one", "Room 101"),
        ("r and d", "R&D"),
        ("hall p m two point five sensor", "Hall PM2.5 sensor"),
        ("f b i", "FBI"),
        ("fbi", "FBI"),
    ],
)
def test_slot_entries(turn_on, said, name):
    result = Decoder(turn_on).decode(speak(f"turn on {said}"), slots={"name": NAMES})
    assert (result.text, result.slots) == (f"turn on {name}", {"name": name})


def test_a_grammar_in_digits_with_every_kind_of_model(voice, write):
    decoder = Decoder(voice.compile(grammar=write("g.txt", "play (20|21|20 2|$5)")))
    for said, text in (("twenty", "20"), ("twenty one", "21"), ("twenty two", "20 2"), ("five dollars", "$5")):
        assert decoder.decode(voice(f"play {said}")).text == f"play {text}"


def test_a_bias_phrase_prints_as_written_only_when_it_is_whole():
    decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=ngram()), bias=["hall 2"])
    assert decoder.decode(speak("the hall two")).text == "the hall 2"
    assert decoder.decode(speak("you two sat")).text == "you two sat"


def test_a_model_that_writes_digits_may_match_either_form(write):
    tokens = [*CHARACTERS, *"0123456789"]
    decoder = Decoder(compile_graph(tokens=tokens, grammar=write("g.txt", "room (101|102)")))
    assert {decoder.decode(speak(said, tokens)).text for said in ("room 101", "room one oh one")} == {"room 101"}


def test_a_given_sound_replaces_the_readings(turn_on):
    decoder = Decoder(turn_on, slots={"name": ["U2"]}, words={"U2": "you too"})
    assert decoder.decode(speak("turn on you too")).text == "turn on U2"
    assert decoder.decode(speak("turn on u two")).mismatch > 0


def test_the_language_is_given_to_the_decoder_or_saved_with_the_graph(turn_on, write, tmp_path):
    scores, slots = speak("turn on lampe einundzwanzig"), {"name": ["Lampe 21"]}
    assert not Decoder(turn_on).decode(scores, slots=slots).matched
    assert Decoder(turn_on, language="de").decode(scores, slots=slots).text == "turn on Lampe 21"
    compile_graph(tokens=CHARACTERS, grammar=write("g.txt", "turn on $name"), language="de").save(tmp_path / "de.wfst")
    assert Decoder(Graph.load(tmp_path / "de.wfst")).decode(scores, slots=slots).text == "turn on Lampe 21"


def test_an_entry_that_cannot_be_said_does_not_stop_the_others(turn_on, write):
    with pytest.warns(UserWarning, match=r"names\.txt:2: in 'Ж 2', "):
        result = Decoder(turn_on).decode(speak("turn on desk"), slots={"name": write("names.txt", "Desk\nЖ 2\n")})
    assert result.text == "turn on Desk"
    assert result.cost == Decoder(turn_on).decode(speak("turn on desk"), slots={"name": ["Desk"]}).cost
