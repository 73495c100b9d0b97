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
from benchmarks.transducer import MODELS, bias_lists, books, decode_all, encoded, search_model
from benchmarks.weights import graph, searched, wer
from wfst_asr import Decoder, Graph, InputWarning, compile_graph
from wfst_asr.evaluate.wer import score
from wfst_asr.io.lists import read_bias
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.lexicon import Lexicon, read_lexicon
from wfst_asr.lm.load import load
from wfst_asr.lm.prune import prune

LISTS = sorted((DATA / "biasing").glob("test-*.tsv.gz"))
JARGON = "B2B M&A P&L H1 H2 4K S3 EC2 IPv6 KPI ROI SLA CFO API SaaS EMEA CAPEX OKR Jira Okta Kafka Nginx GDPR Wi-Fi"


def rare_words() -> list[str]:
    return gzip.decompress((DATA / "biasing" / "rare-words.txt.gz").read_bytes()).decode().split()


def bias(part: str) -> None:
    """Decode with the books' trigram and each utterance's list. `speed` is in times real time, and includes preparing
    each list. The second table is pyctcdecode's, with the same lists as hotwords. The totals of `ctc-char/test` were
    seen twice with other bonuses, before these were chosen on the tuning sets.
    """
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
    for row in ctc_peer("pyctcdecode", part, "--beams", 10, "--bias", *LISTS):
        report(**row)


def transducers(part: str) -> None:
    """Decode `audio` with and without each utterance's list: Parakeet TDT alone, and the zipformer with the books."""
    folder, lists = "audio" if part == "test" else "speech/tune", bias_lists()
    references = read_transcripts(DATA / ("ctc-bpe/test.txt" if part == "test" else "speech/tune/text"))
    for name in ("parakeet", "zipformer"):
        decoder = Decoder(books(name) if name == "zipformer" else None, model=search_model(name))
        for case, given in (("none", {}), ("own", lists)):
            texts = {key: each.text for key, each in decode_all(decoder, encoded(name, folder), given).items()}
            errors = score(references, texts, bias=lists, ignore_punctuation=True)
            report(model=name, list=case, wer=errors.total.rate, u_wer=errors.unbiased.rate, b_wer=errors.biased.rate)


def intrusions(part: str) -> None:
    """Count the listed words that are written where none is said: 24 short terms and acronyms in coffee orders, half
    of them noisy, and in silence. `b_wer` is that of `ctc-char` with its own lists, at the same weight.
    """
    speech, lists, terms = Speech.load("ctc-char", part), bias_lists(), JARGON.split()
    orders = list(np.load(DATA / "coffee" / f"{part}.npz").values())
    silence = np.concatenate([scores[:10] for scores in speech.inputs.values() if not scores[:10].argmax(1).any()])
    for weight in (0.25, 0.5, 0.75, 1.1):
        decoder = Decoder(books_graph("ctc-char"), lm_weight=weight)
        jargon = decoder.prepare(bias=terms)
        counts = [
            sum(word.text in terms for scores in clips for word in decoder.decode(scores, bias=jargon).words)
            for clips in (orders, [silence])
        ]
        rate = score(speech.references, speech.decode(decoder, lists)[0], bias=lists).biased.rate
        report(lm_weight=weight, orders=len(orders), in_orders=counts[0], in_silence=counts[1], b_wer=rate)


def common(part: str) -> None:
    """WER with no language model, and a list of 100 ordinary words that have nothing to do with the speech.

    They are drawn from the commonest 300 words of the books, or from the next 2,700. The speech is `audio`.
    """
    ngram, rng = prune(load(BOOKS), order=1), random.Random(1)
    ranked = [word.lower() for i in np.argsort(ngram.cost[ngram.level(1)]) if (word := ngram.words[i]).isalpha()]
    lists = {"no list": None, "commonest": rng.sample(ranked[:300], 100), "next": rng.sample(ranked[300:3000], 100)}
    folder = "audio" if part == "test" else "speech/tune"
    references = read_transcripts(DATA / folder / "text")
    for name in MODELS:
        decoders = {key: Decoder(graph(name, "no LM"), bias=each, **searched(name)) for key, each in lists.items()}
        report(model=name, **{key: wer(each, encoded(name, folder), references) for key, each in decoders.items()})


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
    ngram, lexicon = load(BOOKS), read_lexicon(HMM / "lexicon.txt")
    for name in ("ctc-char", "librispeech-hmm"):
        speech = Speech.load(name, part)
        spoken = Counter(word for words in speech.references.values() for word in words)
        cost_of = dict(zip(ngram.words, ngram.cost[ngram.level(1)], strict=True))
        rarest = sorted((word for word in spoken if word in cost_of and word in lexicon), key=lambda w: -cost_of[w])
        words = sorted(random.Random(0).sample(rarest[:300], 200))
        without = ngram.restrict(~np.isin(ngram.words, words))
        if speech.model:
            smaller = Lexicon.of(way for way in lexicon if way.word not in set(words))
            sources = [{"model": speech.model, "lexicon": entries} for entries in (smaller, lexicon)]
            new: Any = {word: [" ".join(way.phones) for way in lexicon.lookup(word)] for word in words}
        else:
            sources, new = [{"tokens": DATA / name / "tokens.txt", "frame_shift": 0.02}] * 2, words
        lacking = compile_graph(**sources[0], lm=without)
        restored = without.with_words(words)
        costs = restored.cost.copy()
        costs[restored.level(1)][-len(words) :] = lacking.language.new_word_cost(len(words))
        rebuilt = compile_graph(**sources[1], lm=replace(restored, cost=costs))
        cases: dict[str, tuple[Graph, Any]] = {
            "missing": (lacking, None),
            "added": (lacking, new),
            "rebuilt": (rebuilt, None),
        }
        for case, (each, extra) in cases.items():
            errors = score(
                speech.references, speech.decode(Decoder(each, model=speech.model, words=extra))[0], bias=words
            )
            wrong = errors.biased.substitutions + errors.biased.deletions
            report(data=name, words=case, recognised=100 - 100 * wrong / errors.biased.length, wer=errors.total.rate)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bias, transducers, intrusions, common, prepare, added)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--set", default="test", choices=["tune", "test"])
    args = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    parts[args.part](args.set)
