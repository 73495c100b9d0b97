import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hub_support import CHARACTERS, folder_of, tiny_network
from numpy.testing import assert_allclose, assert_array_equal

from wfst_asr import Decoder, compile_graph
from wfst_asr.acoustic.base import drain, joined
from wfst_asr.acoustic.model import FunctionModel, load_model
from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.io.audio import Audio

PIECES = {
    "config.json": {"architectures": ["ParakeetForCTC"], "encoder_config": {"subsampling_factor": 8}, "vocab_size": 2},
    "preprocessor_config.json": {"sampling_rate": 16000, "hop_length": 160},
    "tokenizer.json": {"model": {"vocab": {"▁a": 0}}, "added_tokens": [{"id": 1, "content": "<pad>"}]},
    "tokenizer_config.json": {"pad_token": "<pad>"},
}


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
    for name, cause in (("exp", "no final.mdl"), ("exp/tri9", "not exist"), ("./a/b", "not exist")):
        with pytest.raises(FormatError, match=cause):
            load_model(name)
    with pytest.raises(UnsupportedError, match="not a CTC model"):
        load_model(folder_of({"config.json": {"architectures": ["WhisperModel"]}}, tmp_path))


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


def test_a_network_scores_short_and_long_audio(tmp_path):
    network = tiny_network(tmp_path)
    import torch

    model, samples = load_model(tmp_path), np.random.default_rng(0).normal(0, 0.1, 16000 * 70).astype(np.float32)
    clip = samples[:16000]
    expected = network(torch.tensor((clip - clip.mean()) / clip.std())[None]).logits[0].log_softmax(-1).detach()
    assert_allclose(model.scores(clip), expected.numpy(), atol=1e-4)
    assert_array_equal(pickle.loads(pickle.dumps(model)).scores(clip), model.scores(clip))
    assert [model.scores(samples[:n]).shape for n in (0, 100, 700, None)] == [(0, 3), (0, 3), (2, 3), (3500, 3)]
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


def test_the_models_own_blank_delimiter_and_front_end_are_read(tmp_path, write):
    files = CHARACTERS | {
        "config.json": CHARACTERS["config.json"] | {"vocab_size": 5, "blank_token_id": 0, "pad_token_id": 1},
        "processor_config.json": {"audio_processor": {"sampling_rate": 8000}},
        "vocab.json": {"<s>": 0, "<pad>": 1, "_": 2, "a": 3, "d": 4},
        "tokenizer_config.json": {"word_delimiter_token": "_", "pad_token": "<pad>"},
    }
    del files["preprocessor_config.json"]
    model = load_model(folder_of(files, tmp_path))
    assert (model.units.blank, model.sample_rate) == (0, 8000)
    graph = compile_graph(model=model, lm=write("lm.txt", "da add\nd a ad\nd a ad\nd a ad d\n"))
    assert Decoder(graph).decode(np.log(np.eye(5)[[4, 3, 2, 3, 4, 0, 4]] + 1e-6)).text == "da add"


def test_tokens_need_not_be_composed(tmp_path, write):
    folder_of(CHARACTERS | {"vocab.json": {"a\u0303": 0, "\u095b": 1, "<pad>": 2}}, tmp_path)
    lm, scores = write("lm.txt", "one\ntwo\n"), np.log(np.eye(4)[[2, 1, 0, 2]] + 1e-6)
    lexicon = write("lexicon.txt", "one a\u0303\ntwo \u095b a\u0303\n")
    assert Decoder(compile_graph(model=tmp_path, lexicon=lexicon, lm=lm)).decode(scores).text == "two"
    load_model(tmp_path).check(compile_graph(tokens=tmp_path / "vocab.json", lm=write("lm.txt", "\u095b\n")))


def test_each_language_of_mms_has_its_own_tokens_and_adapter(tmp_path):
    network = tiny_network(tmp_path, adapter_attn_dim=4, do_stable_layer_norm=True)
    import torch
    from safetensors.torch import save_file

    english = CHARACTERS["vocab.json"]
    vocabularies = {"eng": english, "fra": english | {"é": 3}, "deu": {"ß": 0, "|": 1, "<pad>": 2}}
    folder_of({"vocab.json": vocabularies, "tokenizer_config.json": {"target_lang": "eng"}}, tmp_path)
    adapter = {name: torch.randn_like(value) for name, value in network._get_adapters().items()}
    adapter |= {"lm_head.weight": torch.randn(4, 16), "lm_head.bias": torch.randn(4)}
    save_file(adapter, tmp_path / "adapter.fra.safetensors")
    clip = np.random.default_rng(0).normal(0, 1, 16000).astype(np.float32)
    inputs = torch.tensor((clip - clip.mean()) / clip.std())[None]
    oracle = type(network).from_pretrained(tmp_path, target_lang="fra", ignore_mismatched_sizes=True)
    oracle.load_adapter("fra")

    model = load_model(tmp_path)
    before, french = model.scores(clip), model.in_language("fra")
    assert french.units.tokens == ["A", "|", "<pad>", "é"]
    assert_allclose(french.scores(clip), oracle(inputs).logits[0].log_softmax(-1).detach().numpy(), atol=1e-3)
    assert_array_equal(model.scores(clip), before)
    assert_array_equal(french.in_language("eng").scores(clip), before)
    with pytest.raises(UnsupportedError, match="no language 'fr'; give a code such as fra"):
        model.in_language("fr")

    folder_of({"tokenizer_config.json": {"target_lang": "fra"}}, tmp_path)
    assert_array_equal(load_model(tmp_path).scores(clip), french.scores(clip))
    folder_of({"tokenizer_config.json": {"target_lang": "deu"}}, tmp_path)  # as wide as English
    with pytest.raises(UnsupportedError, match=r"no adapter\.deu\.safetensors"):
        load_model(tmp_path)


def test_a_missing_library_is_not_blamed_on_the_weights(tmp_path, monkeypatch):
    tiny_network(tmp_path)
    monkeypatch.setattr("transformers.AutoFeatureExtractor.from_pretrained", lambda *_, **__: __import__("no_audio"))
    with pytest.raises(UnsupportedError, match=r"needs a library that is not installed .*no_audio"):
        load_model(tmp_path).scores(np.zeros(16000))
