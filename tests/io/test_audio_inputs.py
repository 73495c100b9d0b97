import io
import sys
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from kaldi_support import damaged, load_all
from numpy.testing import assert_allclose, assert_array_equal

from wfst_asr.errors import FormatError, InputWarning
from wfst_asr.io.audio import Audio
from wfst_asr.io.inputs import read_inputs


def tone(rate, seconds=1.0):
    return np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate) / 2


def encoded(samples, kind="WAV"):
    soundfile.write(stream := io.BytesIO(), samples, 16000, format=kind)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("suffix", "rate", "channels", "error"),
    [
        ("wav", 8000, 1, 1e-3),
        ("WAV", 96000, 6, 1e-3),
        ("flac", 44100, 2, 1e-3),
        ("ogg", 48000, 2, 0.03),
        ("mp3", 44100, 1, 0.03),
    ],
)
def test_any_format_rate_and_channel_count_gives_the_same_sound(tmp_path, suffix, rate, channels, error):
    samples = np.zeros((4 * rate, channels))
    samples[:, -1] = tone(rate, 4)
    soundfile.write(tmp_path / f"x.{suffix}", samples, rate)
    heard = load_all(tmp_path / f"x.{suffix}")["x"].samples(16000)
    assert len(heard) == 64000
    assert_allclose(heard[1000:-1000], tone(16000, 4)[1000:-1000] / channels, atol=error)


def test_a_long_recording_is_read_in_flat_memory(tmp_path):
    soundfile.write(tmp_path / "x.wav", np.zeros(16000 * 600, np.int16), 16000)
    tracemalloc.start()
    count = sum(map(len, Audio.open(tmp_path / "x.wav").blocks()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 16000 * 600 and peak < 2e6


def test_a_data_folder_gives_segments_and_speakers(tmp_path):
    stereo = np.column_stack((tone(16000, 2), np.zeros(32000)))
    soundfile.write(tmp_path / "my call.flac", stereo, 16000)
    (tmp_path / "wav.scp").write_text("call my call.flac\n")
    lines = ["a call 0.5 1.25 0", "b call 1.5 -1", "late call 1 3", "back call 1 0.5", "lost other 0 1"]
    (tmp_path / "segments").write_text("\n".join(lines))
    (tmp_path / "utt2spk").write_text("a ann\nb bob\n")
    with pytest.warns(InputWarning, match="utt2spk lacks 3 utterances"):
        a, b, *bad = read_inputs([tmp_path])
    assert (a.id, a.speaker, b.speaker) == ("a", "ann", "bob")
    assert_allclose(a.load().samples(), stereo[8000:20000, 0], atol=1e-4)
    assert_allclose(b.load().samples(), stereo[24000:, 0] / 2, atol=1e-4)
    for utterance, cause in zip(bad, ["3: .*ends at 2.00 s", "4: .*bad segment", "5: .*no recording"], strict=True):
        with pytest.raises(FormatError, match=f"segments:{cause}"):
            utterance.load()


def test_a_folder_gives_one_kind_of_file_with_distinct_ids(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("d/a/x.wav", "d/b/x.wav", "d/b/y.wav", "d/b/._y.wav", "d/.trash/z.wav"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(encoded(tone(16000)))
    np.save("d/m.npy", np.ones((1, 1)))
    assert [key.replace("\\", "/") for key in load_all("d", prefer_audio=True)] == ["d/a/x.wav", "d/b/x.wav", "y"]
    assert list(load_all("d")) == ["m"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_a_linked_folder_is_read_once(tmp_path):
    for name in ("corpus/a.wav", "elsewhere/b.wav"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(encoded(tone(16000)))
    for link, target in {"corpus/one": "elsewhere", "corpus/two": "elsewhere", "elsewhere/back": "corpus"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert [utterance.id for utterance in read_inputs(tmp_path / "corpus")] == ["a", "b"]


@pytest.mark.parametrize("kind", ["raw", "WAV", "FLAC", "ark"])
def test_standard_input_holds_samples_a_file_or_an_archive(monkeypatch, kind):
    samples = (tone(16000) * 32768).astype("<i2")
    content = (
        samples.tobytes()
        if kind == "raw"
        else b"stdin " + encoded(samples)
        if kind == "ark"
        else encoded(samples, kind)
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content), 333)))
    sys.stdin.buffer.peek(1)  # the first read then ends within a sample
    audio = load_all("-", sample_rate=16000 if kind == "raw" else None)["stdin"]
    assert audio.live == (kind == "raw")
    assert_array_equal(audio.samples(), samples / 32768)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.wav", b"not sound", "cannot decode"),
        ("x.ark", b"", "no utterances"),
        ("x.raw", b"\0\0", "--sample-rate"),
        ("x.txt", b"a b c\n", "Kaldi matrix"),
    ],
)
def test_what_is_not_audio_is_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FormatError, match=f"{name}.*{cause}"):
        load_all(tmp_path / name)


@pytest.mark.parametrize("samples", [[0.0, np.nan], np.zeros((1, 16000)), np.zeros((9, 0)), np.zeros((2, 2, 2)), ["a"]])
def test_bad_samples_are_refused(samples):
    with pytest.raises(FormatError, match="samples: "):
        Audio.of(samples, 16000)


@pytest.mark.filterwarnings("ignore::wfst_asr.errors.InputWarning")
@given(st.one_of([damaged(encoded(tone(16000, 0.05), kind), within=100) for kind in ("WAV", "FLAC", "OGG")]))
def test_damaged_audio_gives_finite_samples_or_an_error(content):
    try:
        assert np.isfinite(Audio.open(content, "x").samples(16000)).all()
    except FormatError as error:
        assert str(error).startswith("x: ")
