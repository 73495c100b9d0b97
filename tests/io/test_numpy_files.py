import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kaldi_support import damaged, load_all
from numpy.testing import assert_array_equal

from wfst_asr.errors import FormatError
from wfst_asr.io.inputs import read_inputs

MATRIX = np.arange(12.0).reshape(4, 3)


def saved(save, *args, **arrays):
    save(stream := io.BytesIO(), *args, **arrays)
    return stream.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_any_float_layout_is_read_and_float16_stays(tmp_path, save):
    arrays = {"half": MATRIX.astype("f2"), "big": MATRIX.astype(">f4"), "fortran": np.asfortranarray(MATRIX)}
    save(tmp_path / "x.npz", **arrays, batch=MATRIX[None], một=MATRIX)
    np.save(tmp_path / "my take.npy", MATRIX)
    found = load_all(tmp_path / "x.npz", tmp_path / "my take.npy")
    assert list(found) == [*arrays, "batch", "một", "my_take"]
    for key, matrix in found.items():
        assert_array_equal(matrix, MATRIX)
        assert matrix.dtype == ("f2" if key == "half" else "f4") and matrix.flags.c_contiguous


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{}, []], object), "Python objects"),
        (np.ones((2, 2), np.int64), "type '<i8'"),
        (np.ones(3), "a vector of 3"),
        (np.ones((2, 3, 4)), r"shape \(2, 3, 4\)"),
    ],
)
def test_other_arrays_are_refused_alone(tmp_path, array, cause):
    np.savez(tmp_path / "x.npz", bad=array, good=MATRIX)
    bad, good = read_inputs([tmp_path / "x.npz"])
    with pytest.raises(FormatError, match=rf"x\.npz:bad: .*{cause}"):
        bad.load()
    assert_array_equal(good.load(), MATRIX)


@pytest.mark.filterwarnings("error")
@settings(max_examples=400)
@given(st.one_of([damaged(saved(save, a=MATRIX, b=MATRIX)) for save in (np.savez, np.savez_compressed)]))
def test_a_damaged_npz_never_gives_wrong_numbers(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    path.write_bytes(content)
    for utterance in read_inputs([path]):
        try:
            assert_array_equal(utterance.load(), MATRIX)
        except FormatError as error:
            assert str(error).startswith(str(path))


@settings(max_examples=200)
@given(damaged(saved(np.save, MATRIX), within=80))
def test_a_damaged_npy_header_is_refused_or_harmless(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "damaged.npy"
    path.write_bytes(content)
    try:
        assert load_all(path)["damaged"].size == MATRIX.size
    except FormatError as error:
        assert str(error).startswith(str(path))
