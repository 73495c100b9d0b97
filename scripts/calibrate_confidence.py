"""Fits the weights of word confidence on the tuning sets, and writes wfst_asr/lattice/calibration.py.

Run it after changing the default options. It needs what `scripts/benchmark lattices` does.
"""

import random
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from benchmarks.books import HMM, Speech, books_graph, kaldi_graph
from benchmarks.commands import COFFEE, MODELS, coffee_orders, compiled, read_speech
from benchmarks.common import ROOT, report
from benchmarks.lattices import results_of, rightness, separation
from rapidfuzz import fuzz, process
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from wfst_asr import Decoder, InputWarning, Result, compile_graph, import_fst
from wfst_asr.decoder.mismatch import match_confidence
from wfst_asr.lattice.confidence import CLUES

KINDS = {"ctc-char": "characters", "ctc-bpe": "pieces", "librispeech-hmm": "hmm"}
FROM_LATTICE = ["odds", "flat_odds", "margin", "neighbours"]
AGAINST = ["misfit", "misfit_rate", "closeness", "spelled"]
RIDGE = 2.0  # holds a weight to its prior where the errors are too few to tell
LOST = 0.15  # the share of phrases that their grammar lacks


class Example(NamedTuple):
    """Words that are all right, or not all."""

    clues: np.ndarray
    right: bool
    ceiling: float = 1.0  # multiplies their confidence


def word_examples(result: Result, reference: list[str]) -> list[Example]:
    if not result.words:
        return []
    return [
        Example(row[None], ok) for row, ok in zip(result.details.clues(), rightness(result, reference), strict=True)
    ]


def dictation(name: str, graph) -> Iterator[Example]:
    speech = Speech.load(name, "tune")
    for key, result in results_of(speech, Decoder(graph, model=speech.model)).items():
        yield from word_examples(result, speech.references[key])


def phrases(name: str) -> Iterator[Example]:
    """Cut speech into short phrases. Their grammar has near misses of each, and lacks some of the true ones."""
    rng, speech = random.Random(0), read_speech(name, "tune")
    cuts = [(one, first) for one in speech for first in range(0, len(one.words) - 3, 4)]
    parts = [one.part(first, first + 4) for one, first in cuts]
    vocabulary, sentences = sorted({word for one in speech for word in one.words}), []
    for _, words in parts:
        sentences += [words] * (rng.random() > LOST)
        for i, word in enumerate(words):
            near = [other for other, _, _ in process.extract(word, vocabulary, scorer=fuzz.ratio) if other != word]
            sentences.append([*words[:i], rng.choice(near), *words[i + 1 :]])
    decoder = Decoder(compiled(sentences, **MODELS[name]))
    for scores, words in parts:
        yield from word_examples(decoder.decode(scores), words)


def orders() -> Iterator[Example]:
    decoder = Decoder(compile_graph(grammar=COFFEE, **MODELS["ctc-char"]))
    for _, scores, tags in coffee_orders("tune"):
        if (result := decoder.decode(scores)).matched:
            yield Example(result.details.clues(), result.tags == tags, match_confidence(result.mismatch))


def fit(examples: list[Example], prior: np.ndarray, unused: list[str]) -> np.ndarray:
    """Maximise the likelihood. No clue may count the wrong way, so that other options and models get sane values."""
    clues = np.concatenate([example.clues for example in examples]).astype(float)
    owners = np.repeat(np.arange(len(examples)), [len(example.clues) for example in examples])
    right, ceilings = np.array([example[1:] for example in examples]).T

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        odds = clues @ weights
        p = (ceilings * np.exp(np.bincount(owners, log_expit(odds)))).clip(1e-9, 1 - 1e-9)
        slope = clues.T @ (((p - right) / (1 - p))[owners] * expit(-odds))
        pull = RIDGE * (weights - prior) * (np.array(CLUES) != "one")
        return -np.log(np.where(right, p, 1 - p)).sum() + pull @ pull / RIDGE / 2, slope + pull

    limits = dict.fromkeys(FROM_LATTICE, (0, None)) | dict.fromkeys(AGAINST, (None, 0)) | dict.fromkeys(unused, (0, 0))
    return minimize(loss, prior, jac=True, bounds=[limits.get(clue, (None, None)) for clue in CLUES]).x


def main() -> None:
    weights: dict[str, np.ndarray] = {}

    def learn(kind: str, examples: list[Example], like: str | None = None, unused: tuple[str, ...] = ()) -> None:
        weights[kind] = fit(examples, weights[like] if like else np.zeros(len(CLUES)), list(unused))
        words = [example for example in examples if len(example.clues) == 1]
        fitted = expit(np.concatenate([word.clues for word in words]) @ weights[kind])
        report(kind=kind, **separation(fitted, [word.right for word in words]))

    for name, kind in KINDS.items():
        learn(kind, list(dictation(name, books_graph(name))), like="characters" if kind == "pieces" else None)
        learn(f"{kind} grammar", [*phrases(name), *(orders() if kind == "characters" else ())], like=kind)
    ctc, hmm = kaldi_graph("ctc-char"), kaldi_graph("librispeech-hmm")
    examples = list(dictation("ctc-char", import_fst(ctc / "TLG.fst", ctc / "words.txt", columns=32)))
    examples += dictation("librispeech-hmm", import_fst(hmm / "HCLG.fst", hmm / "words.txt", model=HMM / "model"))
    learn("imported", examples, unused=(*AGAINST, "length", "pace"))

    rows = "".join(f'    "{kind}": {row.round(3).tolist()},\n' for kind, row in weights.items())
    (ROOT / "wfst_asr/lattice/calibration.py").write_text(
        '"""Each clue\'s weight, by kind of graph. scripts/calibrate_confidence.py writes this."""\n\n'
        f"WEIGHTS = {{\n{rows}}}\n"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", InputWarning)
    main()
