import numpy as np
import pytest
import soundfile
from kaldi_support import kaldi, load_all, small_model
from numpy.testing import assert_allclose, assert_array_equal

from wfst_asr.acoustic.base import drain, joined
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.errors import FormatError
from wfst_asr.io.audio import Audio

NOISE = (np.random.default_rng(0).normal(200, 2000, 12345) * np.hanning(12345) ** 0.3).astype(np.int16)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("mfcc", ""),
        ("mfcc", "--use-energy=false --num-mel-bins=40 --num-ceps=40 --low-freq=40 --high-freq=-400"),
        ("mfcc", "--snip-edges=false --raw-energy=false --window-type=hamming --htk-compat --energy-floor=1e8"),
        ("mfcc", "--use-energy=false --htk-compat=true --cepstral-lifter=0 --window-type=blackman"),
        ("mfcc", "--sample-frequency=22050 --round-to-power-of-two=false --frame-length=20.9 --window-type=sine"),
        ("fbank", "--num-mel-bins=80 --snip-edges=false --frame-shift=12.5"),
        ("fbank", "--use-energy=true --use-power=false --remove-dc-offset=false --window-type=hanning"),
        (
            "fbank",
            "--use-log-fbank=false --preemphasis-coefficient=0 --window-type=rectangular --sample-frequency=8000",
        ),
    ],
)
def test_features_are_kaldis(tmp_path, kind, options):
    conf = tmp_path / f"{kind}.conf"
    conf.write_text("\n".join(["--dither=0 # so that both are exact", *options.split()]))
    front = FrontEnd.load(conf)
    soundfile.write(tmp_path / "x.wav", NOISE, front.sample_rate)
    (tmp_path / "wav.scp").write_text(f"x {tmp_path}/x.wav\n")
    kaldi(f"compute-{kind}-feats", f"--config={conf}", f"scp:{tmp_path}/wav.scp", f"ark:{tmp_path}/x.ark")
    assert_allclose(front.features(Audio.open(tmp_path / "x.wav")), load_all(tmp_path / "x.ark")["x"], 1e-4, 2e-3)


def test_real_speech_gives_the_features_that_kaldi_stored(data):
    front, stored = FrontEnd.load(data / "an4/kaldi-tri1/mfcc.conf"), load_all(data / "an4/test/feats.ark")
    for key in list(stored)[::13]:
        features = front.features(Audio.open(data / f"an4/test/{key}.flac"))
        assert features.shape == stored[key].shape
        assert abs(features - stored[key]).mean() < 0.1 * stored[key].std(axis=0).mean()  # dither and compression


@pytest.mark.parametrize("snip", [True, False])
@pytest.mark.parametrize("length", [0, 90, 400, 12345])
def test_features_do_not_depend_on_chunks(snip, length):
    front, audio = FrontEnd("mfcc", {"snip-edges": snip}), Audio.of(NOISE[:length], 16000)
    whole, samples = front.features(audio), audio.samples()
    assert whole.shape == (max(0, (length - 240) // 160) if snip else (length + 80) // 160, 13)
    for size in (13, 161, 5000):
        assert_array_equal(joined(drain(front.stream(), np.split(samples, range(size, length, size)))), whole)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("num-mel-bins", 400),
        ("high-freq", 9000),
        ("num-ceps", 24),
        ("frame-shift", 0),
        ("window-type", "x"),
        ("dither", "nan"),
    ],
)
def test_impossible_options_are_named(name, value):
    with pytest.raises(FormatError, match=f"--{name}"):
        FrontEnd("mfcc", {name: value})


def test_scoring_stored_features_equals_scoring_the_audio(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (model := small_model()).save("model")
    soundfile.write("x.wav", NOISE, 16000)
    features = cli("features", "x.wav", "--model", "model", "-o", "-").stdout_bytes
    assert cli("scores", "-", "--model", "model", "-o", "a.npz", stdin=features).exit_code == 0
    cli("scores", "x.wav", "--model", "model", "-o", "b.ark")
    assert_array_equal(load_all("a.npz")["x"], load_all("b.ark")["x"])
    assert_allclose(model.scores("x.wav"), load_all("b.ark")["x"], atol=0.02)
    cli("features", "x.wav", "--model", "model", "--processed", "-o", "c.ark")
    assert_allclose(model.gmms.scores(load_all("c.ark")["x"]), load_all("b.ark")["x"], atol=0.02)


def test_a_bad_utterance_is_reported_and_the_rest_are_written(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("x.wav", NOISE, 16000)
    np.save("m.npy", np.ones((2, 2)))
    result = cli("features", "m.npy", "x.wav", "-o", "x.ark")
    assert result.exit_code == 1 and result.stderr.startswith("Error: m.npy: this is a matrix already")
    assert cli("features", "absent.wav", "-o", "x.ark").exit_code == 1
    assert list(load_all("x.ark")) == ["x"]
