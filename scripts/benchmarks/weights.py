"""Default weights against no language model, and against the weights that `tune` finds."""

import argparse
import json
import warnings
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.books import BOOKS, books_graph
from benchmarks.common import DATA, ROOT, clock, report
from benchmarks.transducer import AN4_TUNING_SPEAKERS, MODELS, Frames, books, encoded, search_model
from wfst_asr import Decoder, Graph, InputWarning, compile_graph
from wfst_asr.evaluate.tuning import tune
from wfst_asr.evaluate.wer import score
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.lm.corpus import ENGLISH

STORED = {"wav2vec2": "ctc-char", "parakeet-ctc": "ctc-bpe"}
LICENCES = ("Apache-2.0", "GFDL-1.3", "GPL-2", "GPL-3", "LGPL-2.1", "MPL-1.1", "MPL-2.0")
SPEECH = ("clean", "noisy", "AN4", "home")
FIXED_WEIGHTS = {"unknown_cost": 5, "letter_bonus": 0, "unigram_discount": 0, "escape_cost": 0}

Texts = dict[str, list[str]]


def searched(name: str) -> dict[str, Any]:
    return {} if name in STORED else {"model": search_model(name)}


@cache
def graph(name: str, lm: str) -> Graph:
    if lm == "books3":
        return Graph.load(books_graph(STORED[name], lm=BOOKS)) if name in STORED else books(name)
    sources = {
        "no LM": None,
        "ten sentences": ROOT / "examples/sentences.txt",
        "licences": [" ".join(Path("/usr/share/common-licenses", each).read_text().split()) for each in LICENCES],
    }
    return compile_graph(lm=sources[lm], **searched(name) or {"tokens": DATA / STORED[name] / "tokens.txt"})


def read_speech(name: str, speech: str) -> tuple[Frames, Texts]:
    if speech == "clean" and name in STORED:
        frames, texts = dict(np.load(DATA / STORED[name] / "test.npz")), DATA / STORED[name] / "test.txt"
    elif speech == "clean":
        frames, texts = encoded(name, "audio"), DATA / "audio/text"
    elif speech == "noisy":
        frames, texts = encoded(name, "speech/test", snr=6, every=3), DATA / "speech/test/text"
    elif speech == "AN4":
        frames = {key: x for key, x in encoded(name, "an4/test").items() if not key.startswith(AN4_TUNING_SPEAKERS)}
        texts = DATA / "an4/test/text"
    else:
        labels = [row for row in map(json.loads, (DATA / "home/en/labels.jsonl").open()) if row.get("text")][1::2]
        said = {row["id"]: [word for each in row["text"].split() for word in ENGLISH.read(each)[0]] for row in labels}
        return {key: x for key, x in encoded(name, "home/en").items() if key in said}, said
    return frames, {key: words for key, words in read_transcripts(texts).items() if key in frames}


def wer(decoder: Decoder, frames: Frames, texts: Texts) -> float:
    heard = {key: decoder.decode(x).text for key, x in frames.items()}
    if all(text == text.upper() for text in heard.values()):  # or any word could pass for an initialism
        heard = {key: text.lower() for key, text in heard.items()}
    return round(score(texts, heard, ignore_punctuation=True, normalize=True).total.rate, 2)


def table(name: str, tuned_speech: list[str], tuned_lms: list[str]) -> None:
    """WER with default options, and after the slash with the weights that `tune` finds on those very clips.

    The n-grams are of the ten example sentences, of seven software licences, and books3. Clean speech is the
    test set of `ctc-char` or `ctc-bpe` or, for a transducer, `audio`. Noisy speech is a third of `speech/test` in
    kitchen noise at 6 dB. AN4 is letters and digits, and `home` is English commands; both leave out the clips that
    chose the defaults. These test sets had been seen with other defaults. Those of Parakeet CTC were then chosen
    again, on a larger tuning set.
    """
    for speech in SPEECH:
        frames, texts = read_speech(name, speech)
        row = {"no LM": wer(Decoder(graph(name, "no LM"), **searched(name)), frames, texts)}
        for lm in ("ten sentences", "licences", "books3"):
            graphs = [graph(name, lm)]
            if speech in tuned_speech and lm in tuned_lms:
                held = {"beam": graphs[0].defaults.beam, "lattice_beam": 0}
                graphs.append(tune(graphs[0], frames, texts, jobs=1, **held, **searched(name)).graph)
            row[lm] = " / ".join(f"{wer(Decoder(each, **searched(name)), frames, texts):.2f}" for each in graphs)
        report(speech=speech, words=sum(map(len, texts.values())), **row)


def speed(name: str, *_: Any) -> None:
    """The search with books3 on the clean test set, against one with no escape, bonus or discount. Best of nine."""
    frames, texts = read_speech(name, "clean")
    decoders = {"default": {}, "plain": FIXED_WEIGHTS}
    decoders = {key: Decoder(graph(name, "books3"), **searched(name), **each) for key, each in decoders.items()}
    rounds = [
        [clock(lambda: [decoder.decode(x).text for x in frames.values()])[1] for decoder in decoders.values()]  # noqa: B023
        for _ in range(9)
    ]
    seconds = np.min(rounds, axis=0).tolist()
    for (options, decoder), spent in zip(decoders.items(), seconds, strict=True):
        report(options=options, wer=wer(decoder, frames, texts), relative_speed=round(seconds[-1] / spent, 2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("table", "speed"))
    parser.add_argument("model", choices=MODELS)
    parser.add_argument(
        "--tune-on", nargs="*", choices=SPEECH, default=SPEECH, help="A transducer takes minutes a cell."
    )
    parser.add_argument("--tune-with", nargs="*", default=("ten sentences", "licences", "books3"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    {"table": table, "speed": speed}[arguments.part](arguments.model, arguments.tune_on, arguments.tune_with)


if __name__ == "__main__":
    main()
