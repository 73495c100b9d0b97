"""Shallow fusion: Whisper with bias lists and a grammar, and what they cost.

The encoders' outputs are kept between runs, except where times are taken. Tuning Whisper needs espeak-ng and
onnxruntime, since there is no tuning audio and it is synthesized.
"""

import argparse
import functools
import json
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import torch
import xxhash
from transformers import AutoTokenizer, logging
from transformers.modeling_outputs import BaseModelOutput

from benchmarks.common import DATA, ROOT, WORK, clock, report
from wfst_asr import Graph, compile_graph
from wfst_asr.acoustic.whisper import Whisper
from wfst_asr.evaluate.wer import score
from wfst_asr.fusion import FusionDecoder, LogitsProcessor, Scorer
from wfst_asr.io.audio import Audio
from wfst_asr.io.lists import read_bias
from wfst_asr.io.transcripts import read_transcripts

WHISPER = "openai/whisper-base"
RATE, TUNING_SNR, TUNING_UTTERANCES = 16000, 12, 60

Speech = dict[str, np.ndarray]


def kept(name: str, make: Callable[[], Any]) -> np.ndarray:
    path = WORK / "fusion" / f"{name}.npy"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        np.save(path, np.asarray(make()))
    return np.load(path)


def remembering(model: Any) -> Any:
    encode, kind = model.encode, type(model).__name__
    model.encode = lambda x: torch.from_numpy(kept(f"{kind}-{xxhash.xxh64_hexdigest(x)}", lambda: encode(x)))
    return model


def recordings(folder: str) -> Speech:
    return {path.stem: Audio.open(path).samples(RATE) for path in sorted((DATA / folder).glob("*.flac"))}


def synthesized(texts: dict[str, str]) -> Speech:
    from make_example import Voice

    voice = cache(Voice)

    def say(text: str) -> np.ndarray:
        clean = voice().say(text.lower()).samples(RATE)
        noise = np.random.default_rng(0).standard_normal(len(clean), np.float32)
        return clean + noise * clean.std() * 10 ** (-TUNING_SNR / 20)

    return {key: kept(f"speech-{key}", lambda text=text: say(text)) for key, text in texts.items()}


@cache
def bias_lists() -> list[Any]:
    return [read_bias(DATA / "biasing" / f"test-{part}.tsv.gz") for part in ("clean", "other")]


def list_of(key: str) -> list[str]:
    return next([entry.text for entry in lists[key]] for lists in bias_lists() if key in lists)


def tuning_speech() -> Speech:
    texts = {key: " ".join(words) for key, words in read_transcripts(DATA / "ctc-char" / "tune.txt").items()}
    usable = [k for k, text in texts.items() if len(text) < 130 and set(text.lower().split()) & set(list_of(k))]
    return synthesized({key: texts[key] for key in usable[:TUNING_UTTERANCES]})


def books() -> Graph:
    if not (path := WORK / "whisper-books.wfst").exists():
        compile_graph(model=WHISPER, lm=DATA / "lm" / "books3.arpa.gz").save(path)
    return Graph.load(path)


def rate(speech: Speech, transcribe: Callable[[str, np.ndarray], str], **row: Any) -> None:
    said = {k: v for part in ("tune", "test") for k, v in read_transcripts(DATA / "ctc-char" / f"{part}.txt").items()}
    heard = {key: transcribe(key, samples) for key, samples in speech.items()}
    lists = {key: list_of(key) for key in speech}
    (WORK / "fusion" / f"{' '.join(map(str, row.values())) or 'plain'}.json").write_text(json.dumps(heard, indent=0))
    errors = score({key: said[key] for key in speech}, heard, bias=lists, ignore_punctuation=True)
    rates = {"wer": errors.total.rate, "u_wer": errors.unbiased.rate, "b_wer": errors.biased.rate}
    report(**row, **rates, words=errors.total.length, listed=errors.biased.length)


@functools.cache
def tokenizer() -> Any:
    return AutoTokenizer.from_pretrained(WHISPER)


def generate(
    model: Whisper, samples: np.ndarray, scorer: Scorer | None = None, prompt: str = "", **options: Any
) -> str:
    """Transcribe with transformers' own search."""
    if scorer:
        options["logits_processor"] = [LogitsProcessor(scorer, model.end)]
    if prompt:
        options["prompt_ids"] = tokenizer().get_prompt_ids(prompt, return_tensors="pt")
    heard = BaseModelOutput(model.encode(samples))
    tokens = model.network.generate(encoder_outputs=heard, language="en", max_new_tokens=70, **options)
    return tokenizer().decode(tokens[0], skip_special_tokens=True)


def whisper_systems(model: Whisper) -> dict[str, Callable[[str, np.ndarray], str]]:
    decoder, scorer = FusionDecoder(None, model=model), Scorer(model.units.tokens)
    return {
        "decode": lambda key, x: decoder.decode(x).text,
        "decode, bias": lambda key, x: decoder.decode(x, bias=list_of(key)).text,
        "generate": lambda key, x: generate(model, x),
        "generate, bias": lambda key, x: generate(model, x, scorer.but(bias=list_of(key))),
        "generate, prompt": lambda key, x: generate(model, x, prompt=" ".join(list_of(key))),
    }


def bias(arguments: argparse.Namespace) -> None:
    model, speech = remembering(Whisper(WHISPER).in_language("en")), recordings("audio")
    for name, system in whisper_systems(model).items():
        if name in (arguments.settings or [name]):
            rate(speech, system, system=name)


def ngram(_: argparse.Namespace) -> None:
    decoder, speech = FusionDecoder(books(), model=remembering(Whisper(WHISPER).in_language("en"))), recordings("audio")
    rate(speech, lambda key, x: decoder.decode(x).text, system="decode, books3")
    rate(speech, lambda key, x: decoder.decode(x, bias=list_of(key)).text, system="decode, books3, bias")


def tune(arguments: argparse.Namespace) -> None:
    """A setting has the books if it gives `lm_weight`, and the bias lists if it gives `bias_weight`."""
    model = remembering(Whisper(WHISPER).in_language("en"))
    speech = dict(list(tuning_speech().items())[: arguments.utterances])
    for setting in map(json.loads, arguments.settings):
        decoder = FusionDecoder(books() if "lm_weight" in setting else None, model=model, **setting)
        listed = list_of if "bias_weight" in setting else lambda key: None
        rate(speech, lambda key, x, d=decoder, listed=listed: d.decode(x, bias=listed(key)).text, **setting)


def time(arguments: argparse.Namespace) -> None:
    """Systems take turns on each utterance, encoder included."""
    model, speech = (
        Whisper(WHISPER).in_language("en"),
        list(recordings("audio").items())[:: 80 // (arguments.utterances or 4)],
    )
    systems = whisper_systems(model)
    seconds = dict.fromkeys(systems, 0.0)
    for name in ("decode, bias", "generate, bias"):
        systems[name](*speech[0])
    for (key, samples), (name, system) in product(speech, systems.items()):
        seconds[name] += clock(lambda: system(key, samples))[1]  # noqa: B023
    for name, total in seconds.items():
        report(system=name, seconds=total / len(speech), ratio=total / seconds[name.partition(",")[0]])


def coffee(_: argparse.Namespace) -> None:
    model, labels = (
        remembering(Whisper(WHISPER).in_language("en")),
        json.loads((DATA / "coffee" / "labels.json").read_bytes()),
    )
    graph = compile_graph(model=WHISPER, grammar=ROOT / "grammars" / "coffee.grm")
    decoder, scorer = FusionDecoder(graph, model=model), Scorer(model.units.tokens, graph)
    orders, others = recordings("coffee"), dict(list(recordings("audio").items())[::8])
    for name, speech in (("orders", orders), ("other speech", others)):
        results = {key: decoder.decode(samples) for key, samples in speech.items()}
        wanted = {key: {tag: text.strip() for tag, text in labels.get(key[6:], {}).items()} for key in speech}
        mismatches = [result.mismatch for result in results.values()]
        report(
            speech=name,
            clips=len(speech),
            valid=sum(is_order(result.spoken) for result in results.values()),
            matched=sum(result.matched for result in results.values()),
            all_slots_right=sum(result.matched and result.tags == wanted[key] for key, result in results.items()),
            least_mismatch=min(mismatches),
            most_mismatch=max(mismatches),
            valid_by_generate=sum(is_order(generate(model, samples, scorer)) for samples in speech.values()),
        )


def is_order(text: str) -> bool:
    """Judged by the grammar's own acceptor, after the punctuation and capitals are taken off."""
    words = "".join(c if c.isalnum() or c == "'" else " " for c in text.lower()).split()
    meaning, known = coffee_grammar()
    return set(words) <= set(known) and meaning.interpret([(known[word], word) for word in words]) is not None


@cache
def coffee_grammar() -> tuple[Any, dict[str, str]]:
    from wfst_asr.grammar.load import load_grammar

    grammar = load_grammar(ROOT / "grammars" / "coffee.grm")
    return grammar.meaning, {word.lower(): word for word in grammar.words}


def scorer(_: argparse.Namespace) -> None:
    """Times the costs of all of Whisper's tokens at each step of some texts, as new states and as known ones."""
    tokenizer = AutoTokenizer.from_pretrained(WHISPER)
    texts = dict(list(read_transcripts(DATA / "ctc-bpe" / "test.txt").items())[:10])
    order = "Can I get a large, dark-roast latte with a bit of brown sugar?"
    free, seconds = clock(lambda: Scorer(tokenizer))
    report(tokens=len(free.vocabulary), seconds=seconds)
    grammar, trigram = compile_graph(model=WHISPER, grammar=ROOT / "grammars" / "coffee.grm"), books()
    first, sentences = next(iter(texts)), [" ".join(words).capitalize() for words in texts.values()]
    phrases = list_of(first)
    cases = {
        "grammar": (lambda: Scorer(free.vocabulary, grammar), [order]),
        "bias": (lambda: free.but(bias=phrases), sentences),
        "books3": (lambda: Scorer(free.vocabulary, trigram), sentences),
    }
    for name, (make, lines) in cases.items():
        made, seconds = clock(make)
        rows = [tokenizer.encode(f" {line}", add_special_tokens=False) for line in lines]
        times = [clock(lambda made=made, rows=rows: walk(made, rows))[1] / sum(map(len, rows)) for _ in range(2)]
        report(scorer=name, ready_ms=1e3 * seconds, step_ms=1e3 * times[0], known_step_ms=1e3 * times[1])


def walk(scorer: Scorer, rows: list[list[int]]) -> None:
    for row in rows:
        state = scorer.start()
        for token in row:
            scorer.costs(state)
            state = scorer.advance(state, token)[1]


def main() -> None:
    parts = {f.__name__.replace("_", "-"): f for f in (bias, ngram, coffee, time, scorer, tune)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("settings", nargs="*", help='systems, or options to tune as in {"bias_weight": 1}')
    parser.add_argument("--utterances", type=int, help="how many to time or tune on")
    arguments = parser.parse_args()
    logging.set_verbosity_error()
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
