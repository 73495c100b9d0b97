import contextlib

import pytest

from wfst_asr.errors import FormatError
from wfst_asr.io.transcripts import read_transcripts, read_utt2spk

TEXT = "\ufeffu1\tmột  [noise] \r\n\r\n2\r\n"
JSONL = '{"id": "u1", "text": "mo\\u0323\\u0302t [noise]", "cost": 1}\n{"text": "", "id": 2}\n'


@pytest.fixture
def path(tmp_path):
    return tmp_path / "text"


@pytest.mark.parametrize("text", [TEXT, JSONL])
def test_text_and_json_lines_read_alike(path, text):
    path.write_bytes(text.encode())
    assert read_transcripts(path) == {"u1": ["một", "[noise]"], "2": []}


def test_speakers(path):
    path.write_text("u1 ann\n\nu2\tbob\n")
    assert read_utt2spk(path) == {"u1": "ann", "u2": "bob"}


@pytest.mark.parametrize(
    ("read", "line", "cause"),
    [
        (read_transcripts, "u1 b", "'u1' is also on line 1"),
        (read_transcripts, '{"id": "u2"}', '"text" is missing'),
        (read_transcripts, '{"text": "a"}', 'no "id"'),
        (read_transcripts, '{"id": "u2", "te', "not whole JSON"),
        (read_utt2spk, "u2", "not `utterance speaker`"),
        (read_utt2spk, "ann u1 u2", "not `utterance speaker`"),
    ],
)
def test_bad_line_is_named(path, read, line, cause):
    path.write_text(f"u1 a\n{line}\n")
    with pytest.raises(FormatError, match=f"text:2: .*{cause}"):
        read(path)


@pytest.mark.parametrize("text", [TEXT, JSONL])
def test_truncated_file_is_read_or_refused(path, text):
    for end in range(len(text.encode())):
        path.write_bytes(text.encode()[:end])
        with contextlib.suppress(FormatError):
            assert len(read_transcripts(path)) <= 2


def test_no_break_spaces_part_an_id_from_its_words(write):
    assert read_transcripts(write("text", "a\xa0call\xa0ann\nb 1\xa0000\n")) == {
        "a": ["call", "ann"],
        "b": ["1\xa0000"],
    }
