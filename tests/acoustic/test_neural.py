import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from wfst_asr.acoustic.base import drain, joined
from wfst_asr.acoustic.model import FunctionModel, load_model
from wfst_asr.acoustic.windows import LIVE, RECORDED, WindowStream
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.io.audio import Audio

CHARACTERS = {
    "config.json": {"architectures": ["Wav2Vec2ForCTC"], "conv_stride": [5, 64], "vocab_size": 4, "pad_token_id": 2},
    "preprocessor_config.json": {"sampling_rate": 16000},
    "vocab.json": {"|": 1, "A": 0, "<pad>": 2},
    "added_tokens.json": {"<s>": 3},
}
PIECES = {
    "config.json": {"architectures": ["ParakeetForCTC"], "encoder_config": {"subsampling_factor": 8}, "vocab_size": 2},
    "preprocessor_config.json": {"sampling_rate": 16000, "hop_length": 160},
    "tokenizer.json": {"model": {"vocab": {"▁a": 0}}, "added_tokens": [{"id": 1, "content": "<pad>"}]},
    "tokenizer_config.json": {"pad_token": "<pad>"},
}


def folder_of(files, folder):
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.mark.parametrize(
    ("files", "expected"), [(CHARACTERS, [["A", "|", "<pad>", "<s>"], 2, 0.02]), (PIECES, [["▁a", "<pad>"], 1, 0.08])]
)
def test_tokens_and_frame_shift_need_neither_weights_nor_torch(tmp_path, files, expected):
    code = """import json, sys; from wfst_asr.acoustic.model import load_model; m = load_model(sys.argv[1])
print(json.dumps([m.units.tokens, m.units.blank, m.frame_shift, 'torch' in sys.modules]))"""
    output = subprocess.check_output([sys.executable, "-c", code, folder_of(files, tmp_path)])
    assert json.loads(output) == [*expected, False]


@pytest.mark.parametrize("name", list(CHARACTERS)[:3])
@pytest.mark.parametrize("content", ["", "[1]", '{"a": [], "architectures": ["XForCTC"]}', "[" * 100000])
def test_damaged_settings_are_refused(tmp_path, name, content):
    (folder_of(CHARACTERS, tmp_path) / name).write_text(content)
    with pytest.raises(FormatError, match="JSON files are damaged"):
        load_model(tmp_path)


def test_what_is_no_model_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exp").mkdir()
    for name, cause in (("exp", "neither final.mdl nor"), ("exp/tri9", "not a folder"), ("./a/b", "not a folder")):
        with pytest.raises(FormatError, match=cause):
            load_model(name)
    with pytest.raises(UnsupportedError, match="not a CTC model"):
        load_model(folder_of({"config.json": {"architectures": ["WhisperModel"]}}, tmp_path))


@pytest.mark.parametrize("window", [RECORDED, LIVE])
@pytest.mark.parametrize("size", [777, 100_000])
def test_windows_give_each_frame_once_from_bounded_audio(window, size):
    """The samples count the frames, and the network repeats what it hears."""
    heard, samples = [], np.arange(10_000, dtype=np.float32).repeat(20)

    def network(audio):
        heard.append(len(audio))
        frames = audio[:-5:20]
        return np.column_stack((-(frames * 7 % 11), frames))

    stream = WindowStream(network, 1000, 20, 0, window, 1000)
    assert_array_equal(joined(drain(stream, np.split(samples, range(size, len(samples), size))))[:, 1], range(10_000))
    assert max(heard) <= sum(window) * 1000 and len(heard) > 5


def test_a_token_that_moves_between_windows_is_neither_doubled_nor_lost():
    samples, shifts = np.tile([1.0] + [0.0] * 12, 300).repeat(20), iter([0, 1] * 1000)

    def network(audio):
        spikes = np.roll(audio[::20], next(shifts))
        return np.log(np.column_stack((1 - spikes, spikes)) + 1e-9)

    assert joined(drain(WindowStream(network, 1000, 20, 0, LIVE, 1000), [samples])).argmax(axis=1).sum() == 300


def test_any_function_is_a_model():
    doubling, features = load_model(lambda x: (2 * x).tolist()), np.ones((5, 2))
    assert_array_equal(doubling.scores(features), 2 * features)
    assert_array_equal(joined(drain(doubling.stream(), [features[:2], features[2:]])), 2 * features)
    with pytest.raises(UnsupportedError, match="sample_rate"):
        doubling.scores(Audio.of(np.zeros(800), 8000))
    listening = FunctionModel(lambda samples: samples.reshape(-1, 160), 0.01, 16000)
    assert listening.scores(Audio.of(np.zeros(800), 8000)).shape == (10, 160)
    with pytest.raises(FormatError, match="the model's output: this is a vector"):
        load_model(np.ravel).scores(features)


def tiny_network(folder, **settings):
    transformers = pytest.importorskip("transformers", reason="needs the neural extra")
    transformers.set_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.Wav2Vec2Config(vocab_size=3, pad_token_id=2, conv_dim=[8] * 7, **sizes, **settings)
    network = transformers.Wav2Vec2ForCTC(config).eval()
    network.save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    folder_of({"vocab.json": CHARACTERS["vocab.json"]}, folder)
    return network


def test_a_network_scores_short_and_long_audio(tmp_path):
    network = tiny_network(tmp_path)
    import torch

    model, samples = load_model(tmp_path), np.random.default_rng(0).normal(0, 0.1, 16000 * 70).astype(np.float32)
    clip = samples[:16000]
    expected = network(torch.tensor((clip - clip.mean()) / clip.std())[None]).logits[0].log_softmax(-1).detach()
    assert_allclose(model.scores(clip), expected.numpy(), atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).scores(clip), model.scores(clip))
    assert [model.scores(samples[:n]).shape for n in (0, 100, 700, None)] == [(0, 3), (0, 3), (2, 3), (3499, 3)]
    with pytest.raises(FormatError, match="leave out --model"):
        model.scores(np.zeros((5, 3)))


def test_an_unstated_frame_shift_is_measured(tmp_path):
    tiny_network(tmp_path, add_adapter=True, num_adapter_layers=1)
    assert load_model(tmp_path).frame_shift == 0.04


def test_pickled_weights_are_not_loaded(tmp_path):
    network = tiny_network(tmp_path)
    import torch

    (tmp_path / "model.safetensors").unlink()
    torch.save(network.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(UnsupportedError, match="safetensors"):
        load_model(tmp_path).scores(np.zeros(16000))
