#!/usr/bin/env python3
"""Makes examples/: speaks a few commands with a synthetic voice, and scores them with a real CTC model.

Needs espeak-ng on the PATH, and `pip install '.[neural]' onnxruntime`.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from wfst_asr.acoustic.neural import CtcModel
from wfst_asr.io.audio import Audio

EXAMPLES = Path(__file__).parents[1] / "examples"
MODEL = "facebook/wav2vec2-base-960h"
VOICES, VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCES = {
    "lights": "turn on the kitchen lights",
    "dim": "dim the bedroom lamp to forty percent",
    "temperature": "set the thermostat to twenty one degrees",
    "blinds": "please close the blinds in the living room",
    "lock": "lock the garage door",
    "other": "my sister is coming to visit next week",  # outside grammars/home.grm
}


class Voice:
    """A Piper voice, with its randomness off so that the example can be made again."""

    def __init__(self) -> None:
        self.settings = json.loads(Path(hf_hub_download(VOICES, f"{VOICE}.json")).read_bytes())
        self.network = onnxruntime.InferenceSession(hf_hub_download(VOICES, VOICE))

    def say(self, sentence: str) -> Audio:
        command = ["espeak-ng", "-q", "--ipa", "-v", self.settings["espeak"]["voice"], sentence]
        phonemes = subprocess.check_output(command, encoding="utf-8").strip()
        symbols = "_".join(f"^{phonemes}.$")  # a start mark, an end mark, and padding between all
        ids = [number for symbol in symbols for number in self.settings["phoneme_id_map"][symbol]]
        scales = np.array([0, 1, 0], np.float32)  # noise, length, noise in lengths
        speech = self.network.run(None, {"input": [ids], "input_lengths": [len(ids)], "scales": scales})[0]
        rate = self.settings["audio"]["sample_rate"]
        return Audio.of(np.pad(speech.ravel(), rate // 4), rate)


def main() -> None:
    voice, model = Voice(), CtcModel(MODEL)
    scores = {name: model.scores(voice.say(sentence)).astype(np.float16) for name, sentence in SENTENCES.items()}
    np.savez_compressed(EXAMPLES / "commands.npz", **scores)
    (EXAMPLES / "commands.txt").write_text("".join(f"{name} {text}\n" for name, text in SENTENCES.items()))
    (EXAMPLES / "tokens.txt").write_text("".join(f"{token} {n}\n" for n, token in enumerate(model.units.tokens)))


if __name__ == "__main__":
    main()
