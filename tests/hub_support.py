"""Small Hugging Face folders."""

import json

import pytest

CHARACTERS = {
    "config.json": {"architectures": ["Wav2Vec2ForCTC"], "conv_stride": [5, 64], "vocab_size": 4, "pad_token_id": 2},
    "preprocessor_config.json": {"sampling_rate": 16000},
    "vocab.json": {"|": 1, "A": 0, "<pad>": 2},
    "added_tokens.json": {"<s>": 3},
}


def folder_of(files, folder):
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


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
