import numpy as np
import pytest

from wfst_asr.acoustic.nemo_frontend import NemoFrontend
from wfst_asr.errors import FormatError


@pytest.mark.parametrize("n_samples", [800, 16000, 16159])
@pytest.mark.parametrize("sizes", [(80, 16000, 160, 400, 512), (128, 16000, 160, 400, 512), (64, 8000, 80, 201, 256)])
def test_features_are_those_of_transformers(sizes, n_samples):
    pytest.importorskip("torch")
    n_mels, rate, hop, window, n_fft = sizes
    extractor = pytest.importorskip("transformers").ParakeetFeatureExtractor(n_mels, rate, hop, n_fft, window)
    samples = (np.random.default_rng(0).normal(0, 0.1, n_samples) * np.hanning(n_samples)).astype(np.float32)
    expected = extractor(samples, sampling_rate=rate, return_tensors="np")
    found = NemoFrontend(*sizes).features(samples)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected.input_features[0, : expected.attention_mask.sum()], atol=1e-3)


@pytest.mark.parametrize("n_samples", [0, 159, 160, 16000])
def test_silence_and_scraps_give_zeros(n_samples):
    np.testing.assert_array_equal(
        NemoFrontend().features(np.zeros(n_samples, np.float32)), np.zeros((n_samples // 160, 80))
    )


@pytest.mark.parametrize("sizes", [{"hop": 0}, {"window": 513}, {"n_fft": 1 << 30}, {"n_mels": 1 << 30}])
def test_impossible_sizes_are_refused(sizes):
    with pytest.raises(FormatError, match="no front end has"):
        NemoFrontend(**sizes)
