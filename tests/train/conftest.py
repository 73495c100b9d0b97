"""A small made-up language whose true states are known, and a model that is trained on it once."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from wfst_asr.io.archives import writing_archive
from wfst_asr.train.recipe import train

WORDS = {"bad": "B A D", "dab": "D A B", "bid": "B I D", "id": "I D", "a": "A", "dibi": "D I B I"}
DIM = 5


class Speech(NamedTuple):
    features: dict
    texts: dict
    speakers: dict
    phones: dict  # the true one in each frame

    def write(self, folder):
        folder = Path(folder)
        folder.mkdir(exist_ok=True)
        with writing_archive(str(folder / "feats.ark")) as write:
            for id, matrix in self.features.items():
                write(id, matrix)
        for name, table in (("text", self.texts), ("utt2spk", self.speakers), ("lexicon.txt", WORDS)):
            (folder / name).write_text("".join(f"{key} {value}\n" for key, value in table.items()), "utf-8")
        return folder


def make_speech(n_speakers=8, n_each=12, seed=0):
    """Each speaker mixes the features in a way of their own. `A` begins differently after `B`."""
    means = dict(zip("ABDI", 3 * np.random.default_rng(1).normal(size=(4, 3, DIM)), strict=True))
    means["SIL"] = np.full((3, DIM), -4.0)
    rng, speech = np.random.default_rng(seed), Speech({}, {}, {}, {})
    for speaker in range(n_speakers):
        mixing, offset = np.eye(DIM) + 0.15 * rng.normal(size=(DIM, DIM)), 5 * rng.normal(size=DIM)
        for number in range(n_each):
            words = rng.choice(list(WORDS), rng.integers(2, 6))
            phones = ["SIL", *" ".join(WORDS[word] for word in words).split(), "SIL"]
            states = np.vstack([means[phone] for phone in phones])
            states[[3 * i for i in range(1, len(phones)) if phones[i - 1 : i + 1] == ["B", "A"]], 0] += 5
            lengths, id = rng.integers(2, 6, len(states)), f"s{speaker}-{number}"
            frames = np.repeat(states, lengths, axis=0) + rng.normal(size=(lengths.sum(), DIM))
            speech.features[id] = (frames @ mixing + offset).astype(np.float32)
            speech.texts[id], speech.speakers[id] = " ".join(words), f"s{speaker}"
            speech.phones[id] = np.repeat(np.repeat(phones, 3), lengths)
    return speech


@pytest.fixture(scope="session")
def speech():
    return make_speech


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return make_speech().write(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    assert train(corpus, corpus / "lexicon.txt", folder, pdfs=20, jobs=1) == {}
    return folder
