"""Rescoring the books' trigram with their whole 4-gram and with GPT-2. `--set tune` tries several weights."""

import argparse
import json
from itertools import islice

import numpy as np

from benchmarks.books import BOOKS, Speech, books_graph
from benchmarks.common import DATA, WFST_ASR, WORK, clock, report, run
from benchmarks.lattices import results_of
from wfst_asr import Decoder
from wfst_asr.fusion.rescore import Rescorer
from wfst_asr.fusion.rescore.causal import CausalModel
from wfst_asr.lm.load import load

GPT2 = "openai-community/gpt2"
SETS = ("librispeech-hmm", "ctc-char")
WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0, 1.2)
TIMED = 10  # utterances of each set


class Remembered:
    """GPT-2, with its answers kept between runs."""

    def __init__(self) -> None:
        self.model, self.path = None, WORK / "gpt2-costs.jsonl"
        self.path.touch()
        self.known = {tuple(words): costs for words, costs in map(json.loads, self.path.read_text().splitlines())}

    def word_costs(self, sentences):
        if new := [words for words in map(tuple, sentences) if words not in self.known]:
            self.model = self.model or CausalModel(GPT2)
            rows = list(zip(new, (costs.tolist() for costs in self.model.word_costs(new)), strict=True))
            self.known.update(rows)
            with self.path.open("a") as stream:
                stream.writelines(json.dumps(row) + "\n" for row in rows)
        return [self.known[tuple(words)] for words in sentences]


def four_gram():
    if not (path := WORK / "books4.arpa").exists():
        run(*WFST_ASR, "lm", "train", DATA / "lm/books.txt.xz", "--order", 4, "-o", path)
    return load(path)


def first_pass(name: str, part: str, count: int | None = None):
    speech = Speech.load(name, part)
    speech = speech._replace(inputs=dict(islice(speech.inputs.items(), count)))
    decoder = Decoder(books_graph(name), model=speech.model)
    return speech, *clock(lambda: results_of(speech, decoder))


def errors(lm_name: str, lm, part: str) -> None:
    for name in SETS:
        speech, results, _ = first_pass(name, part)
        report(data=name, lm="first pass", wer=speech.wer({key: result.text for key, result in results.items()}))
        rescorer = Rescorer(lm)
        for rescorer.weight in WEIGHTS if part == "tune" else [None]:
            texts = {key: rescorer.rescore(result).text for key, result in results.items()}
            report(data=name, lm=lm_name, weight=rescorer.weight, wer=speech.wer(texts))


def gpt2(part: str) -> None:
    errors("gpt2", Remembered(), part)


def ngram(part: str) -> None:
    errors("4-gram", four_gram(), part)


def perplexity(part: str) -> None:
    """Per word, sentence ends included, over the reference sentences whose words the trigram has."""
    models = {"trigram": load(BOOKS), "4-gram": four_gram()}
    known = set(models["trigram"].words)
    sentences = [words for words in Speech.load(SETS[0], part).references.values() if known.issuperset(words)]
    count = sum(len(words) + 1 for words in sentences)
    for name, model in models.items():
        numbers, total = {word: i for i, word in enumerate(model.words)}, 0.0
        for words in sentences:
            node = np.array([1 + model.start_word])
            for word in [*map(numbers.get, words), model.end_word]:
                node, cost = model.step(node, np.array([word]))
                total += float(cost[0])
        report(lm=name, sentences=len(sentences), ngrams=sum(model.counts), perplexity=np.exp(total / count))
    report(lm="gpt2", perplexity=np.exp(sum(map(sum, Remembered().word_costs(sentences))) / count))


def cost(part: str) -> None:
    """Milliseconds an utterance."""
    rescorers = {"4-gram": Rescorer(four_gram()), "gpt2": Rescorer(GPT2)}
    for name in SETS:
        times = {}
        for lm, rescorer in rescorers.items():
            _, results, times["first pass"] = first_pass(name, part, TIMED)
            times[lm] = clock(lambda r=rescorer, each=results: list(map(r.rescore, each.values())))[1]
        report(data=name, **{lm: 1000 * seconds / TIMED for lm, seconds in times.items()})


if __name__ == "__main__":
    parts = {part.__name__: part for part in (gpt2, ngram, perplexity, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--set", default="test", choices=["tune", "test"])
    args = parser.parse_args()
    parts[args.part](args.set)
