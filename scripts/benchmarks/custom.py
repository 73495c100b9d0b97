"""Bias lists, new words and slots: what they do to the word error rate, and how long they take to prepare."""

import argparse
import gzip
import random
import statistics
import time
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.books import BOOKS, HMM, Speech, books_graph, ctc_peer
from benchmarks.common import DATA, ROOT, report
from wfst_asr import Decoder, Graph, InputWarning, compile_graph
from wfst_asr.context.words import new_word_cost
from wfst_asr.evaluate.wer import score
from wfst_asr.io.lists import read_bias
from wfst_asr.lexicon import Lexicon, read_lexicon
from wfst_asr.lm.load import load

LISTS = sorted((DATA / "biasing").glob("test-*.tsv.gz"))


def rare_words() -> list[str]:
    return gzip.decompress((DATA / "biasing" / "rare-words.txt.gz").read_bytes()).decode().split()


def bias(part: str) -> None:
    tables, rare, rng = list(map(read_bias, LISTS)), rare_words(), random.Random(0)
    for name in ("ctc-char", "ctc-bpe", "librispeech-hmm"):
        speech = Speech.load(name, part)
        decoder, keys = Decoder(books_graph(name), model=speech.model), list(speech.inputs)
        own = {key: [entry.text for table in tables if key in table for entry in table[key]] for key in keys}
        cases = {"none": None, "own": own}
        if name == "ctc-char":
            cases["own + 2,000"] = {key: own[key] + rng.sample(rare, 2000) for key in keys}
            cases["another's"] = dict(zip(keys, (own[key] for key in keys[len(keys) // 2 :] + keys), strict=False))
        for case, lists in cases.items():
            texts, speed = speech.decode(decoder, lists, repeats=3 if (name, case) == ("ctc-char", "own") else 1)
            errors = score(speech.references, texts, bias=own)
            rates = {"wer": errors.total.rate, "u_wer": errors.unbiased.rate, "b_wer": errors.biased.rate}
            report(data=name, list=case, **rates, speed=speed)
        if name == "ctc-char":
            for row in ctc_peer("pyctcdecode", part, "--beams", 10, 100, "--bias", *LISTS):
                report(**row)
            quiet = np.concatenate(
                [scores[:10] for scores in speech.inputs.values() if not scores[:10].argmax(1).any()]
            )
            heard = [word for key in keys[:50] for word in decoder.decode(quiet, bias=own[key]).words]
            report(data=name, seconds_of_silence=len(quiet) * decoder.frame_shift, lists=50, words_heard=len(heard))


def milliseconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def prepare(part: str) -> None:
    """Each time is the median of five, and each of those the first call on a graph that was just loaded."""
    rare, rng = rare_words(), random.Random(0)
    names = [f"{rng.choice(rare)} {rng.choice(rare)}" for _ in range(100_000)]
    calls = compile_graph(tokens=DATA / "ctc-char" / "tokens.txt", grammar=ROOT / "grammars" / "calls.grm")
    cases = [(name, "words", ["Fauchelevent"]) for name in ("ctc-char", "ctc-bpe", "librispeech-hmm")]
    cases += [("ctc-char", kind, names[:size]) for kind in ("bias", "slots") for size in (1000, 100_000)]
    cases += [("librispeech-hmm", "bias", names[:1000])]
    for name, kind, entries in cases:
        lists = {kind: {"contact": entries} if kind == "slots" else entries}
        decoders = (Decoder(calls if kind == "slots" else books_graph(name)) for _ in range(5))
        times = [milliseconds(lambda d=decoder, lists=lists: d.prepare(**lists).request) for decoder in decoders]
        report(data=name, kind=kind, entries=len(entries), milliseconds=statistics.median(times))


def added(part: str) -> None:
    """Take 200 spoken words out, and add them back at run time or by a rebuild, with the same probability."""
    books, lexicon = load(BOOKS), read_lexicon(HMM / "lexicon.txt")
    for name in ("ctc-char", "librispeech-hmm"):
        speech = Speech.load(name, part)
        spoken = Counter(word for words in speech.references.values() for word in words)
        cost_of = dict(zip(books.words, books.cost[books.level(1)], strict=True))
        rarest = sorted((word for word in spoken if word in cost_of and word in lexicon), key=lambda w: -cost_of[w])
        words = sorted(random.Random(0).sample(rarest[:300], 200))
        without = books.restrict(~np.isin(books.words, words))
        if speech.model:
            smaller = Lexicon.of(way for way in lexicon if way.word not in set(words))
            sources = [{"model": speech.model, "lexicon": entries} for entries in (smaller, lexicon)]
            new: Any = {word: [" ".join(way.phones) for way in lexicon.lookup(word)] for word in words}
        else:
            sources, new = [{"tokens": DATA / name / "tokens.txt", "frame_shift": 0.02}] * 2, words
        lacking = compile_graph(**sources[0], lm=without)
        restored = without.with_words(words)
        costs = restored.cost.copy()
        costs[restored.level(1)][-len(words) :] = new_word_cost(lacking.language, len(words))
        rebuilt = compile_graph(**sources[1], lm=replace(restored, cost=costs))
        cases: dict[str, tuple[Graph, Any]] = {
            "missing": (lacking, None),
            "added": (lacking, new),
            "rebuilt": (rebuilt, None),
        }
        for case, (graph, extra) in cases.items():
            errors = score(
                speech.references, speech.decode(Decoder(graph, model=speech.model, words=extra))[0], bias=words
            )
            wrong = errors.biased.substitutions + errors.biased.deletions
            report(data=name, words=case, recognised=100 - 100 * wrong / errors.biased.length, wer=errors.total.rate)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bias, prepare, added)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--set", default="test", choices=["tune", "test"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    parts[args.part](args.set)
