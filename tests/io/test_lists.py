import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wfst_asr.errors import FormatError
from wfst_asr.io.lists import Entry, as_entries, read_bias, read_list, read_words


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    def file(text):
        path = tmp_path_factory.getbasetemp() / "list.txt"
        path.write_bytes(text.encode())
        return path

    return file


@pytest.mark.parametrize("read", [read_list, read_bias])
def test_phrases_keep_weight_and_line(file, read):
    path = file("\ufeff# names\r\nnew \xa0york \t-2.5\r\n\r\n#1 hit\t\t1e1\t\r\n[noise]\r\nmo\u0323\u0302t\r\nroute 66")
    entries = read(path)
    assert [(e.text, e.weight, e.line) for e in entries] == [
        ("new york", -2.5, 2),
        ("#1 hit", 10, 4),
        ("[noise]", None, 5),
        ("một", None, 6),
        ("route 66", None, 7),
    ]
    assert entries[0].place == f"{path}:2"


def test_words_take_their_details_in_any_order(file):
    entries = read_words(file("Zed\nU2\tyou two\t3\nU2\tY UW T UW\nYork\t-1\tlike LONDON\tY AO R K\n"))
    assert [entry[:4] for entry in entries] == [
        ("Zed", None, None, None),
        ("U2", 3, "you two", None),
        ("U2", None, "Y UW T UW", None),
        ("York", -1, "Y AO R K", "LONDON"),
    ]


@pytest.mark.parametrize(
    ("read", "line", "cause"),
    [
        (read_list, "a\tb", "'b' is in the second column but is not a weight"),
        (read_list, "a\tnan", "not a weight"),
        (read_list, "a\t1e999", "not a weight"),
        (read_list, "a\t1\t2", "not a weight"),
        (read_words, "a\t1,500", "decimals or thousands"),
        (read_words, "a\tK\tAE", "its own line"),
        (read_words, "a" * 1001, "1,001 characters"),
        (read_bias, '["a", "b"]', "looks like JSON"),
    ],
    ids=range(8),
)
def test_bad_line_is_named(file, read, line, cause):
    with pytest.raises(FormatError, match=f"list.txt:2: .*{cause}"):
        read(file(f"fine\n{line}\n"))


@pytest.mark.parametrize(
    "row",
    [
        lambda key, items: f'{key}\tthe words\t["secret"]\t{json.dumps(items)}',
        lambda key, items: json.dumps({"id": key, "bias": items}),
        lambda key, items: json.dumps({"bias": items, "id": key}),
    ],
)
def test_list_for_each_utterance(file, row):
    lists = read_bias(file(f"{row('u1', [])}\n{row('ü2', ['a b', ['c', 2]])}\n"))
    assert list(lists) == ["u1", "ü2"]
    assert lists["u1"] == []
    assert [(e.text, e.weight, e.line) for e in lists["ü2"]] == [("a b", None, 2), ("c", 2, 2)]
    assert lists.get("u3") is None


@pytest.mark.parametrize("text", ['u1\t["a"]\nu2\t["b', '{"id": "u1", "bias": ["a"]}\n{"id": "u2", "bias": ["b'])
def test_row_is_parsed_only_when_asked_for(file, text):
    lists = read_bias(file(text))
    assert lists["u1"][0].text == "a"
    assert "u2" in lists
    with pytest.raises(FormatError, match=r"list\.txt:2: this is not whole JSON"):
        lists["u2"]


@pytest.mark.parametrize("text", ["ann,2\nbob lee, 1.5", "ann;2\nbob;-1", "ann 2.0\nbob -1.5"])
def test_weights_with_no_tab_are_not_taken_for_words(file, text):
    with pytest.raises(FormatError, match="put a tab before it"):
        read_list(file(text))
    assert read_list(file(text + "\t"))[0].text == text.split("\n")[0]


def test_python_values_become_entries():
    assert as_entries("a  b") == [Entry("a b", source="bias")]
    assert as_entries({"a": 2, "b": None}) == as_entries(iter([("a", 2), Entry("b", source="bias")]))
    for bad in ([3], [("a", "b")], [("a", float("nan"))], [" "], 5):
        with pytest.raises(FormatError, match=r"^bias: "):
            as_entries(bad)


@given(st.sampled_from(["a b\t2\tlike c\n", 'u\tx\t["a", ["b", 2]]\n', '{"id": "u", "bias": ["a"]}\n']), st.data())
def test_altered_file_is_read_or_refused(file, text, data):
    start, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, len(text)))
    path = file(text[:start] + data.draw(st.text('\n\t "1{[', max_size=2)) + text[start + cut :])
    for read in (read_bias, read_words):
        with contextlib.suppress(FormatError):
            found = read(path)
            for entries in [found] if isinstance(found, list) else found.values():
                assert all(entry.text and entry.line for entry in entries)
