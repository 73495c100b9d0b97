import pytest

from wfst_asr.errors import FormatError
from wfst_asr.io.lists import Entry
from wfst_asr.lexicon import LetterToSound, Lexicon, PhoneSet
from wfst_asr.lexicon.pronouncer import MAX_COMBINATIONS, Pronouncer

LEXICON = Lexicon.of({"B": "B IY1", "T": "T IY1", "a": ["AH0", "EY1"], "bat": "B AE1 T", "at": "AE1 T", "a-b": "AE1 B"})
PHONES = PhoneSet(["B", "T", "IY", "AH", "EY", "AE"])


def pronounce(text, sounds=None, model=lambda: LetterToSound.train(LEXICON)):
    variants, guessed = Pronouncer(LEXICON, PHONES, model).pronounce(Entry(text, sounds=sounds, source="new", line=3))
    assert {variant.word for variant in variants} == {text}
    return [" ".join(variant.phones) for variant in variants], guessed


@pytest.mark.parametrize(
    ("text", "sounds", "said", "guessed"),
    [
        ("X", "B T", ["B T"], []),
        ("X", "B T bat", ["B IY1 T IY1 B AE1 T"], []),
        ("X", "a BAT", ["AH0 B AE1 T", "EY1 B AE1 T"], []),
        ("A-B", None, ["AE1 B"], []),
        ("bat-at", None, ["B AE1 T AE1 T"], []),
        ("BT", None, ["B IY1 T IY1"], ["BT"]),
    ],
)
def test_phones_and_known_words_need_no_model(text, sounds, said, guessed):
    assert pronounce(text, sounds, model=None) == (said, guessed)


def test_only_the_unknown_word_of_a_phrase_is_guessed():
    guess = LetterToSound.train(LEXICON).guess("tat")[0]
    assert pronounce("at tat") == ([" ".join(("AE1", "T", *guess.phones))], ["tat"])


def test_variants_of_a_long_phrase_are_bounded():
    assert len(pronounce(" ".join("a" * 100))[0]) == MAX_COMBINATIONS


@pytest.mark.parametrize(("text", "sounds", "cause"), [("X", "B AEE T", "phone 'AEE'"), ("b2", None, "has '2'")])
def test_what_cannot_be_said_is_reported_by_line(text, sounds, cause):
    with pytest.raises(FormatError, match=f"new:3: .*{cause}"):
        pronounce(text, sounds)
