import io
import struct
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wfst_asr.io.zip_directory import read_directory


def zipped(comment=b""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = comment
        for size, name in enumerate(["a", "một", "x/y", "z"]):
            archive.writestr(name, b"abc" * 20 * (size + 1))
    return buffer


@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 100, 3])
@pytest.mark.parametrize("comment", [b"", b"x" * 0xFFFF], ids=["plain", "comment"])
def test_members_are_those_that_zipfile_lists(monkeypatch, limit, comment):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    listed = zipfile.ZipFile(buffer := zipped(comment)).infolist()
    expected = [(m.filename, m.header_offset, m.compress_size, m.compress_type, m.file_size, m.CRC) for m in listed]
    assert list(read_directory(buffer)) == expected


def test_a_cut_file_is_refused():
    whole = zipped().getvalue()
    for size in range(len(whole)):
        with pytest.raises(ValueError):
            list(read_directory(io.BytesIO(whole[:size])))


@given(st.integers(-240, -1), st.integers(0, 255))
def test_an_altered_directory_is_refused_or_loses_no_member(place, value):
    data = bytearray(zipped().getvalue())
    data[place] = value
    with suppress(ValueError, struct.error):
        assert len(list(read_directory(io.BytesIO(data)))) == 4
