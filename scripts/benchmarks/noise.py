"""Coffee orders in kitchen noise: meanings, near misses and confidence. `--tune` takes those that chose defaults."""

import argparse
import json
import random
import re
import warnings
from collections.abc import Collection, Iterable
from functools import cache
from itertools import chain, combinations, cycle
from operator import eq, not_
from typing import Any

import numpy as np

from benchmarks import transducer, vosk
from benchmarks.commands import COFFEE, share
from benchmarks.common import DATA, WORK, report
from benchmarks.lattices import BINS
from wfst_asr import Decoder, InputWarning, Result, compile_graph
from wfst_asr.acoustic.model import load_model
from wfst_asr.io.transcripts import read_transcripts

# Each drink is taken off once. What is left has its nearest neighbour: `coffee`, `mocha` or `iced coffee`.
PAIRS = [
    ("iced coffee", "house coffee"),
    ("drip coffee", "iced mocha"),
    ("latte", "cappuccino"),
    ("mocha", "espresso"),
    ("coffee", "americano"),
]
DRINKS = [drink for pair in PAIRS for drink in pair]
TRANSDUCERS = ("parakeet", "zipformer")


@cache
def model_of(name: str) -> Any:
    if name in TRANSDUCERS:
        return transducer.search_model(name)
    return load_model(vosk.english() if name == "vosk" else transducer.MODELS[name])


def decoder_of(name: str, grammar: Any, **options: Any) -> Decoder:
    """Return a decoder of a model's frames."""
    model = model_of(name)
    return Decoder(compile_graph(model=model, grammar=grammar), model=model if name in TRANSDUCERS else None, **options)


def cafe(name: str, without: Collection[str] = (), **options: Any) -> Decoder:
    drinks = " | ".join(f'"{drink} "' for drink in DRINKS if drink not in without)
    (WORK / "words.grm").write_text(COFFEE.with_name("words.grm").read_text())
    (path := WORK / "menu.grm").write_text(re.sub('"americano ".*', drinks, COFFEE.read_text()))
    return decoder_of(name, path, **options)


@cache
def orders(name: str, split: str, snr: int) -> list[tuple[np.ndarray, dict[str, str]]]:
    """Return each order's frames and its right tags."""
    labels = json.loads((DATA / "coffee/labels.json").read_text())
    if name == "vosk":
        paths = sorted((DATA / "coffee" / split).glob("*.opus"))
        frames = {path.stem: model_of(name).scores(transducer.in_noise(path, snr)) for path in paths}
    else:
        frames = transducer.encoded(name, f"coffee/{split}", snr)
    return [(x, {tag: text.strip() for tag, text in labels[key].items()}) for key, x in frames.items()]


@cache
def likely_texts(split: str) -> list[str]:
    decoder = cafe("parakeet")
    return [decoder.decode(x).nearest.lower() for x, _ in orders("parakeet", split, 24)]


def calibration(results: list[tuple[Result, dict[str, str]]], texts: Iterable[str]) -> dict[str, float]:
    accepted = [
        (result.confidence, result.tags == tags and result.text.lower() == text)
        for (result, tags), text in zip(results, texts, strict=False)
        if result.matched
    ]
    confidences, right = np.array(accepted, float).T
    gaps = np.bincount(np.minimum(confidences * BINS, BINS - 1).astype(int), confidences - right)
    error = np.abs(gaps).sum() / len(right)
    return {"accuracy": right.mean(), "confidence": confidences.mean(), "calibration_error": error}


def levels(args: argparse.Namespace) -> None:
    """The orders of `coffee` are mixed with the kitchen as Picovoice's benchmark does, and decoded with rejection on.

    An order is right if all its slots are. Confidence is the chance that every word is right too. The orders have no
    transcripts, so their words are model-labelled: those that Parakeet finds at 24 dB. The last three columns are of
    the accepted orders: the share with the right slots and words, their mean confidence, and the mean gap between the
    two over ten equal bins. The rival's lead and the zipformer's limit were set on the tuning set after test runs.
    """
    for name in args.models:
        decoder = cafe(name, **args.options)
        for snr in args.snrs:
            results = [(decoder.decode(x), tags) for x, tags in orders(name, args.split, snr)]
            report(
                model=name,
                snr_db=snr,
                right=share(result.tags == tags for result, tags in results),
                refused=sum(not result.matched for result, _ in results),
                **calibration(results, likely_texts(args.split)),
            )


def menus(args: argparse.Namespace) -> None:
    """Each pair of the ten drinks is taken out of the coffee grammar in turn, and all orders are decoded at 12 dB.

    Orders for those drinks should be refused, and the others be right. The rows are the three menus that refuse the
    least, the one with the fewest others right, and all 45 together. Confidence is measured as in `noise levels`.
    """
    for name in args.models:
        every: list[tuple[Result, dict[str, str]]] = []
        refused, others = {}, {}
        for pair in combinations(DRINKS, 2):
            decoder = cafe(name, pair, **args.options)
            results = [(decoder.decode(x), tags) for x, tags in orders(name, args.split, 12)]
            refused[pair] = [not result.matched for result, tags in results if tags["coffeeDrink"] in pair]
            others[pair] = [result.tags == tags for result, tags in results if tags["coffeeDrink"] not in pair]
            every += results
        worst = [*sorted(refused, key=lambda p: np.mean(refused[p]))[:3], min(others, key=lambda p: np.mean(others[p]))]
        for pair in dict.fromkeys(worst):
            report(model=name, without=list(pair), refused=share(refused[pair]), others_right=share(others[pair]))
        totals = [share(chain.from_iterable(each.values())) for each in (refused, others)]
        report(model=name, without="any two", refused=totals[0], others_right=totals[1])
        report(confidence_of=name, **calibration(every, cycle(likely_texts(args.split))))


def unrelated(args: argparse.Namespace) -> None:
    """The book sentences of `speech` are decoded with the coffee grammar. None should match."""
    for name in args.models:
        decoder, speech = cafe(name, **args.options), transducer.encoded(name, f"speech/{args.split}")
        report(model=name, matched=share(decoder.decode(x).matched for x in speech.values()))


def near_misses(args: argparse.Namespace) -> None:
    """The sentences of `speech` with up to 15 words are a grammar, and should be right.

    Then one word of four letters or more is changed in each, and the same speech should be refused: the word is left
    out, has another put before it, or is replaced by another.
    """
    for name in args.models:
        frames, texts = (
            transducer.encoded(name, f"speech/{args.split}"),
            read_transcripts(DATA / "speech" / args.split / "text"),
        )
        said = {key: words for key in frames if len(words := texts[key]) <= 15}
        rng, vocabulary = (
            random.Random(0),
            sorted({word for words in texts.values() for word in words if len(word) > 3}),
        )
        lists: dict[str, list[list[str]]] = {"right": list(said.values()), "left_out": [], "added": [], "replaced": []}
        for words in said.values():
            i = rng.choice([i for i, word in enumerate(words) if len(word) > 3])
            other = rng.choice([word for word in vocabulary if word not in words])
            for change, new in (("left_out", []), ("added", [other, words[i]]), ("replaced", [other])):
                lists[change].append([*words[:i], *new, *words[i + 1 :]])
        row = {}
        for change, sentences in lists.items():
            decoder = decoder_of(name, [" ".join(words) for words in sentences], **args.options)
            heard = [decoder.decode(frames[key]).text.split() for key in said]
            row[change] = share(map(eq, heard, sentences) if change == "right" else map(not_, heard))
        report(model=name, **row)


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (levels, menus, unrelated, near_misses)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("models", choices=[*transducer.MODELS, "vosk"], nargs="+")
    parser.add_argument("--snrs", type=int, nargs="+", default=[6, 12, 24])
    parser.add_argument("--tune", dest="split", action="store_const", const="tune", default="test")
    parser.add_argument("--options", type=json.loads, default={}, help="of the search, as JSON")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    parts[arguments.part](arguments)
