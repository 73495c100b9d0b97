import csv
import io

import pytest

from wfst_asr.errors import FormatError
from wfst_asr.io.lists import read_list, read_words

ENTRIES = [("Zoë", 2.5), ('Bob "Bo" Lee', 1), ("Smith, John; Jr", 3), ("Room 101", None)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("header", [[], [["Name", "Weight"]]])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
@pytest.mark.parametrize(
    ("name", "separator", "point"), [("a.csv", ",", "."), ("a.CSV", ";", ","), ("a.txt", "\t", ",")]
)
def test_a_list_comes_back_as_the_csv_module_wrote_it(tmp_path, name, separator, point, quoting, header, encoding):
    text, rows = io.StringIO(), [[entry, str(weight or "").replace(".", point)] for entry, weight in ENTRIES]
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([*header, *rows, ["", ""]])
    (tmp_path / name).write_bytes(text.getvalue().encode(encoding))
    entries = read_list(tmp_path / name)
    assert [(entry.text, entry.weight) for entry in entries] == ENTRIES
    assert [entry.line - len(header) for entry in entries] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "text",
    [
        "Name,Group\nAnna Lee,Family",
        "Phone,Name,Age\n5551234,Anna Lee,31\n5550000,,2",
        "First Name,Last Name,Phone\nAnna,Lee,5551234",
        "Name;Vorname\nLee;Anna",
        "sep=|\nname|notes\nAnna Lee|a, b",
        'name,notes\n"Anna Lee","two\nlines"',
        "name\n\u202aAnna Lee\u202c",
    ],
)
def test_the_header_says_which_columns_are_the_phrase(write, text):
    assert [entry[:2] for entry in read_list(write("a.csv", text))] == [("Anna Lee", None)]


def test_what_is_guessed_is_told(write):
    with pytest.warns(UserWarning, match="only the first column"):
        assert [entry[:2] for entry in read_list(write("a.csv", "Anna,5551234"))] == [("Anna", None)]
    with pytest.warns(UserWarning, match="a.csv:1: this is taken for a header"):
        assert [entry[:2] for entry in read_list(write("a.csv", "Nimi;Paino\nAnna;2,5"))] == [("Anna", 2.5)]
    with pytest.raises(FormatError, match=r"a\.csv:2: this is not CSV"):
        read_list(write("a.csv", 'Anna\n"Bob\nCy'))


def test_a_plain_list_has_no_header_and_keeps_its_commas(write):
    assert [entry.text for entry in read_list(write("a.txt", "name\nSmith, John"))] == ["name", "Smith, John"]


def test_new_words(write):
    [entry] = read_words(write("a.csv", "Word;Sounds;Weight\nU2;you two;1,5"))
    assert entry[:3] == ("U2", 1.5, "you two")
