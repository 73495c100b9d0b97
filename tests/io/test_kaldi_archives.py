import gzip
import pickle
import struct
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kaldi_support import damaged, kaldi, load_all
from numpy.testing import assert_allclose, assert_array_equal

from wfst_asr.errors import FormatError
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.inputs import read_inputs

MATRIX = np.arange(24, dtype=np.float32).reshape(8, 3) / 7


def sizes(*numbers):
    return b"".join(struct.pack("<bi", 4, number) for number in numbers)


MIXED = (
    (b"cm \0BCM " + struct.pack("<ffii4H", 0, 65535, 5, 1, 0, 64, 320, 383) + bytes([0, 64, 128, 192, 255]))
    + (b"cm2 \0BCM2 " + struct.pack("<ffii2H", -1, 2, 1, 2, 0, 65535))
    + (b"vector \0BFV " + sizes(2) + struct.pack("<2f", 1, 2))
    + (b"cm3 \0BCM3 " + struct.pack("<ffii2B", 1, 510, 2, 1, 0, 3))
    + (b"empty \0BCM " + bytes(20))
    + b"text  [\n  1 2\n  3 -4e1 ]\n"
    + (b"dm \0BDM " + sizes(1, 2) + struct.pack("<2d", 0.5, 2))
)


def write(target, **matrices):
    with writing_archive(target) as add:
        for key, matrix in matrices.items():
            add(key, matrix)


def outcomes(*inputs, **options):
    found = {}
    for utterance in read_inputs(inputs, **options):
        try:
            found[utterance.id] = utterance.load().tolist()
        except FormatError as error:
            found[utterance.id] = str(error)
    return found


@pytest.mark.parametrize("name", ["x.ark", "x.ark.gz"])
def test_each_entry_is_read_by_its_own_header(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(MIXED) if name.endswith(".gz") else MIXED)
    found = outcomes(tmp_path / name)
    assert f"{name}:vector: this is a vector of 2 values" in found.pop("vector")
    assert found == {
        "cm": [[0], [64], [192], [320], [383]],
        "cm2": [[-1, 1]],
        "cm3": [[1], [7]],
        "empty": [],
        "text": [[1, 2], [3, -40]],
        "dm": [[0.5, 2]],
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [(f"{kind}.ark", f"{kind}.expected.ark") for kind in ("cm", "cm2", "cm3")]
    + [("text.ark", "float.ark"), ("float.scp", "float.ark"), ("ranges.scp", "ranges.expected.ark")],
)
def test_kaldis_files_read_as_kaldi_reads_them(data, name, expected):
    ours, theirs = load_all(data / "formats/kaldi" / name), load_all(data / "formats/kaldi" / expected)
    assert list(ours) == list(theirs) and len(ours) == 3
    for key in ours:
        assert_allclose(ours[key], theirs[key], atol=2e-5)


def test_kaldis_double_and_truncated_files(data):
    folder = data / "formats/kaldi"
    assert {(m.shape, m.dtype.name) for m in load_all(folder / "double.ark").values()} == {((2, 14), "float32")}
    assert "truncated" in list(outcomes(folder / "truncated.ark").values())[-1].partition(".ark:")[2]


@pytest.mark.parametrize("options", ["ark,scp", "ark,t,scp"])
def test_ranges_include_both_ends(tmp_path, options):
    write(f"{options}:{tmp_path}/x.ark,{tmp_path}/x.scp", first=MATRIX[:1], x=MATRIX)
    entry = (tmp_path / "x.scp").read_text().split()[-1]
    ranges = {"rows": "3:5", "both": "3:5,1:1", "columns": ":,0:1", "past": "6:10", "far": "6:11", "open": ":3"}
    (tmp_path / "r.scp").write_text("".join(f"{key} {entry}[{text}]\n" for key, text in ranges.items()))
    found = outcomes(tmp_path / "r.scp")
    assert "not within 8 rows" in found.pop("far") and "not a range" in found.pop("open")
    assert list(found.values()) == [m.tolist() for m in (MATRIX[3:6], MATRIX[3:6, 1:2], MATRIX[:, :2], MATRIX[6:])]


def test_truncation_names_the_key_and_loses_nothing_else(tmp_path):
    write(tmp_path / "x.ark", good=MATRIX, cut=MATRIX)
    write(tmp_path / "y.ark", later=MATRIX)
    (tmp_path / "x.ark").write_bytes((tmp_path / "x.ark").read_bytes()[:-1])
    found = outcomes(tmp_path / "x.ark", tmp_path / "absent.ark", tmp_path / "y.ark")
    assert found["good"] == found["later"] == MATRIX.tolist()
    assert "x.ark:cut: the data is truncated" in found["cut"]
    assert "No such file" in found["absent"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_commands_run_only_when_allowed_and_failures_give_the_status(tmp_path):
    scp, mark = tmp_path / "x.scp", tmp_path / "ran"
    scp.write_text(f"a touch {mark}; echo '[ 1 2 ]' |\nb exit 7 |\n")
    specifier = f"ark:touch {mark}; echo 'c [ 3 ]' |"
    assert all("--allow-commands" in message for message in outcomes(scp, specifier).values())
    assert not mark.exists()
    found = outcomes(scp, specifier, allow_commands=True)
    assert (found["a"], found["c"]) == ([[1, 2]], [[3]]) and mark.exists()
    assert "x.scp:2" in found["b"] and "exit status 7" in found["b"]
    assert "exit status 3" in str(outcomes("ark:echo 'c [ 3 ]'; exit 3 |", allow_commands=True))


def test_an_utterance_of_a_file_is_a_small_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    big = np.ones((1000, 40), np.float32)
    write("ark,scp:x.ark,x.scp", a=big)
    write("x.npz", a=big)
    packed = [pickle.dumps(utterance) for utterance in read_inputs(["ark,s,cs:x.ark", "scp:x.scp", "x.npz"])]
    monkeypatch.chdir(tmp_path.parent)
    assert len(packed) == 3 and max(map(len, packed)) < 1500
    for reference in packed:
        assert_array_equal(pickle.loads(reference).load(), big)


def test_a_text_archive_as_an_editor_saves_it(tmp_path):
    (tmp_path / "x.ark").write_text(
        "\ufeffcafe\u0301\t[\r\n 1\t2 \r\n\r\n 3 4 ]\r\n\r\nb [ 1\n 2 3 ]\nc [ 5 ]", "utf-8"
    )
    found = outcomes(tmp_path / "x.ark")
    assert (found["café"], found["c"]) == ([[1, 2], [3, 4]], [[5]])
    assert "x.ark:b: not a matrix" in found["b"]


@pytest.mark.filterwarnings("ignore")
def test_archives_are_exchanged_with_kaldi_io(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # kaldi_io edits it, and this puts it back
    kaldi_io = pytest.importorskip("kaldi_io")
    with open(tmp_path / "theirs.ark", "wb") as stream:
        kaldi_io.write_mat(stream, MATRIX, "single")
        kaldi_io.write_mat(stream, MATRIX.astype(float), "double")
    assert outcomes(tmp_path / "theirs.ark") == {"single": MATRIX.tolist(), "double": MATRIX.tolist()}
    write(f"ark,scp:{tmp_path}/x.ark,{tmp_path}/x.scp", a=MATRIX, b=-MATRIX)
    write(f"ark,t:{tmp_path}/t.ark", a=MATRIX, b=-MATRIX)
    for read, name in (
        (kaldi_io.read_mat_ark, "x.ark"),
        (kaldi_io.read_mat_ark, "t.ark"),
        (kaldi_io.read_mat_scp, "x.scp"),
    ):
        assert {k: m.tolist() for k, m in read(str(tmp_path / name))} == {"a": MATRIX.tolist(), "b": (-MATRIX).tolist()}


@pytest.mark.parametrize("options", ["ark", "ark,t"])
def test_kaldi_reads_what_we_write(tmp_path, options):
    write(f"{options}:{tmp_path}/x.ark", a=MATRIX, empty=MATRIX[:0])
    kaldi("copy-matrix", f"ark:{tmp_path}/x.ark", f"ark:{tmp_path}/y.ark")
    assert outcomes(tmp_path / "y.ark") == {"a": MATRIX.tolist(), "empty": []}


def test_a_failed_write_keeps_the_old_archive(tmp_path):
    write(tmp_path / "x.ark", old=MATRIX)
    with pytest.raises(FormatError, match="has a space"):
        write(tmp_path / "x.ark", **{"new": MATRIX, "two words": MATRIX})
    assert list(load_all(tmp_path / "x.ark")) == ["old"]


@pytest.mark.filterwarnings("error")
@settings(max_examples=400)
@given(damaged(MIXED), st.booleans())
def test_a_damaged_archive_gives_matrices_or_one_line_errors(tmp_path_factory, content, packed):
    path = tmp_path_factory.getbasetemp() / ("damaged.ark.gz" if packed else "damaged.ark")
    path.write_bytes(gzip.compress(content) if packed else content)
    for outcome in outcomes(path).values():
        assert isinstance(outcome, list) or (outcome.startswith(str(path)) and "\n" not in outcome)


@settings(max_examples=200)
@given(damaged(b"a mixed.ark:3[1:2,0:0]\nb mixed.ark:42\n"))
def test_a_damaged_scp_gives_matrices_or_errors_with_their_place(tmp_path_factory, content):
    folder = tmp_path_factory.getbasetemp()
    (folder / "mixed.ark").write_bytes(MIXED)
    (folder / "damaged.scp").write_bytes(content)
    assert all(isinstance(o, list) or "damaged.scp:" in o for o in outcomes(folder / "damaged.scp").values())
