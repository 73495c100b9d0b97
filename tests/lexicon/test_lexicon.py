import contextlib
import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wfst_asr.errors import FormatError
from wfst_asr.lexicon import Lexicon, Pronunciation, WordTable

ENTRIES = [
    Pronunciation("US", ("Y", "UW", "EH", "S")),
    Pronunciation("us", ("AH", "S"), 0.9),
    Pronunciation("us", ("AH", "Z"), 0.1, "us!"),
    Pronunciation("Éa's", ("EY", "Z")),
    Pronunciation("停止", ("t", "i"), 1.0, ""),
]


@pytest.mark.parametrize(
    ("asked", "found"),
    [("us", "us"), ("US", "US"), ("Us", "US"), ("éA’S", "Éa's"), ("E\u0301a's", "Éa's"), ("停止", "停止")],
)
def test_exact_case_wins_and_any_case_matches(asked, found):
    assert Lexicon.of(ENTRIES).lookup(asked) == [entry for entry in ENTRIES if entry.word == found]


def test_unknown_word_has_no_variants():
    lexicon = Lexicon.of({"I": "AY", "eye": "AY", "a": ["AH", "EY"]})
    assert lexicon.lookup("aye") == []
    assert "aye" not in lexicon
    assert len(lexicon) == 3
    assert [entry.phones for entry in lexicon] == [("AY",), ("AY",), ("AH",), ("EY",)]


def test_other_spelling_is_not_another_case():
    assert WordTable.of(["Masse", "οδος"]).find_all(["Maße", "MASSE", "ΟΔΟΣ"]).tolist() == [-1, 0, 1]


def test_words_with_one_hash_are_told_apart():
    table = WordTable.of(["plumless", "buckeroo"])
    assert len(set(table.to_arrays()["hashes"])) == 1
    assert table.find_all(["BUCKEROO", "plumless"]).tolist() == [1, 0]
    assert WordTable.of(["plumless"]).find("buckeroo") == -1


@given(st.lists(st.text("aAbß停 "), unique=True))
def test_table_finds_each_of_its_words(words):
    table = copy.deepcopy(WordTable.from_arrays(WordTable.of(words).to_arrays()))
    assert table.tolist() == words
    assert table.find_all(words).tolist() == list(range(len(words)))


def test_arrays_come_back_without_a_copy():
    arrays = Lexicon.of(ENTRIES).to_arrays()
    lexicon = Lexicon.from_arrays(arrays)
    assert list(lexicon) == ENTRIES
    assert np.shares_memory(lexicon.units, arrays["units"])
    assert np.shares_memory(lexicon.to_arrays()["words.text"], arrays["words.text"])


@pytest.mark.parametrize("name", Lexicon.of(ENTRIES).to_arrays())
def test_damaged_arrays_are_refused_or_stay_usable(name):
    arrays = Lexicon.of(ENTRIES).to_arrays()
    sound = arrays.pop(name)
    for damaged in ({}, {name: sound[:-1]}, {name: sound.astype(np.float64)}, {name: sound[None]}):
        with pytest.raises(FormatError, match="damaged"):
            Lexicon.from_arrays(arrays | damaged)
    for index in range(sound.nbytes):
        altered = sound.copy()
        altered.view(np.uint8)[index] ^= 0x81
        with contextlib.suppress(FormatError):
            lexicon = Lexicon.from_arrays(arrays | {name: altered})
            assert len(list(lexicon)) == len(ENTRIES)
            assert len(lexicon.lookup("us")) <= 2
