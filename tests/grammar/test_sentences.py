import gzip
import math

import pytest

from wfst_asr.errors import FormatError


def test_alternatives_options_slots_and_tags(load):
    grammar = load(
        "commands.txt",
        "# lights\n\nturn (on|off){state} [the] (red|) light\ncall $contact.\nremind me to $* {task}\n",
    )
    assert grammar("turn off light") == ("turn off light", "commands", {"state": "off"})
    assert "turn on the red light" in grammar
    assert "turn light" not in grammar
    assert grammar("call Anna Smith").tags == {"contact": "Anna Smith"}
    assert grammar("remind me to buy milk").tags == {"task": "buy milk"}


def test_sentences_do_not_mix(load):
    grammar = load("list.txt", "how are you\ni am fine")
    assert "i am fine" in grammar
    assert "how fine" not in grammar


def test_words_of_any_script_stay_intact_and_punctuation_is_not_said(load):
    grammar = load("list.txt", "một 停止 \\[noise\\] and/or $5\nWell, is it 9 a.m.?")
    assert "một 停止 [noise] and/or $5" in grammar
    assert "Well is it 9 a.m." in grammar


def test_a_line_may_have_a_weight(load):
    grammar = load("list.txt", "/3/ yes\nno")
    assert grammar.cost("yes") == pytest.approx(-math.log(0.75), abs=1e-5)


def test_files_as_people_save_them_give_the_same_words(load):
    assert (
        load("list.txt", "\ufeffcafe\u0301\xa0\t (a|b)\r\n\r\nc\r\n").grammar.words
        == load("list.txt", "café (a|b)\nc").grammar.words
    )
    assert "café" in load("list.txt.gz", gzip.compress("café".encode()))
    assert "café" in load("list.txt", "café".encode("utf-16"), encoding="utf-16")
    with pytest.raises(FormatError, match=r"list\.txt:2: .*--encoding"):
        load("list.txt", "a\ncafé".encode("latin-1"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fine\nturn (on|off the light", r"list\.txt:2:23: the text ends too soon.*\n  turn \(on"),
        ('export A = "a" | "b";', r"name a Thrax file \*\.grm"),
        ("# nothing\n", "no sentence"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(FormatError, match=message):
        load("list.txt", text)
