"""Text normalisation: round trips, agreement with ICU, an n-gram of prose, speed, and commands written in digits."""

import ctypes
import ctypes.util
import datetime
import json
import random
import re
import time
import warnings
from itertools import islice
from pathlib import Path

import click

from benchmarks.common import DATA, WORK, report
from wfst_asr import Decoder, compile_graph, read_inputs
from wfst_asr.acoustic.model import load_model
from wfst_asr.backtrace.itn import InverseNormalizer
from wfst_asr.evaluate.wer import score
from wfst_asr.io.text import read_lines
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.estimate import Estimate
from wfst_asr.text import normalizer_for

BOOKS, TOKENS = DATA / "lm" / "books.txt.xz", DATA / "ctc-char" / "tokens.txt"


@click.group()
def main() -> None:
    warnings.simplefilter("ignore")


def spoken(text: str) -> str:
    english = normalizer_for()
    return " ".join(english.readings(word)[0] for word in english.tied(text).split(" ") if word)


@main.command("round-trip")
def round_trip() -> None:
    """Read written forms aloud, and write them back."""
    inverse, rng = InverseNormalizer(), random.Random(0)
    days = [datetime.date(1900, 1, 1) + datetime.timedelta(rng.randrange(73_000)) for _ in range(10_000)]
    sums = [rng.randrange(1, 10 ** rng.randint(2, 8)) for _ in days]
    kinds = {
        "integers": (f"{n:,}" if n >= 10_000 else str(n) for n in range(1_000_001)),
        "dates": (f"{day:%B} {day.day}, {day.year}" for day in days),
        "times": (f"{rng.randint(1, 12)}:{rng.randrange(60):02} {rng.choice('ap')}m" for _ in days),
        "sums": (f"${cents / 100:,.2f}".removesuffix(".00") for cents in sums),
    }
    for kind, texts in kinds.items():
        same = [inverse.write(spoken(text)) == text for text in texts]
        report(kind=kind, same=sum(same), of=len(same))


@main.command()
@click.argument("languages", nargs=-1)
def cldr(languages: tuple[str, ...]) -> None:
    """Compare the usual reading of 0 to 10,000, and of 10,000 numbers up to a billion, with ICU's."""
    name = ctypes.util.find_library("icui18n")
    if not name:
        raise click.ClickException("this needs ICU's shared library, libicui18n")
    icu, version = ctypes.CDLL(name), name.rpartition(".")[2]
    open_format, format_number = icu[f"unum_open_{version}"], icu[f"unum_formatInt64_{version}"]
    open_format.restype = ctypes.c_void_p
    numbers = [*range(10_001), *random.Random(0).sample(range(10**9), 10_000)]
    for language in languages or ("de", "es", "fr", "it", "nl", "pt", "pl", "ru", "tr", "zh"):
        status, buffer, same = ctypes.byref(ctypes.c_int()), ctypes.create_string_buffer(2000), 0
        spellout = ctypes.c_void_p(open_format(5, None, 0, language.encode(), None, status))  # UNUM_SPELLOUT
        for number in numbers:
            length = format_number(spellout, ctypes.c_int64(number), buffer, 1000, None, status)
            theirs = buffer.raw[: 2 * length].decode("utf-16").replace("\xad", "").replace("-", " ")
            same += theirs.split() == normalizer_for(language).readings(str(number))[0].split()
        report(language=language, icu=version, same=same, of=len(numbers))


def prose() -> Path:
    """Return the books with capitals, digits and punctuation put back, in paragraphs."""
    path, inverse, rng = WORK / "books-prose.txt", InverseNormalizer(), random.Random(0)
    if not path.exists():
        sentences = []
        for _, line in read_lines(BOOKS):
            text = inverse.write(line.strip().lower()).replace("mister ", "Mr. ").replace("missus ", "Mrs. ")
            text = re.sub(r" (?=but |which |said )", lambda _: rng.choice([", ", "; ", " ", "—"]), text)
            text = re.sub(r"\bi\b|^.|(?<=Mr\. ).", lambda letter: letter[0].upper(), text) + rng.choice("....?!")
            sentences.append((f"“{text}”" if rng.random() < 0.2 else text) + rng.choice("    \n"))
        path.write_text("".join(sentences), "utf-8")
    return path


@main.command()
@click.argument("kind", type=click.Choice(["clean", "prose"]))
def books(kind: str) -> None:
    """Train a trigram on the books, clean or as prose, and decode with it."""
    path = BOOKS if kind == "clean" else prose()
    decoder = Decoder(compile_graph(tokens=TOKENS, lm=Estimate(Corpus.read(path), 3, min_counts=[1, 2, 2]).load()))
    heard = {key: result.text for key, result in decoder.decode_all(read_inputs(DATA / "ctc-char" / "test.npz"))}
    errors = score(read_transcripts(DATA / "ctc-char" / "test.txt"), heard).total
    report(text=kind, wer=errors.rate, errors=errors.errors, words=errors.length)


@main.command()
def speed() -> None:
    """Time the reading of prose, and the preparing of lists."""
    path, began = prose(), time.perf_counter()
    words = int(Corpus.read(path).counts.sum())
    report(prose_words=words, million_words_a_second=words / (time.perf_counter() - began) / 1e6)

    rng = random.Random(0)
    vocabulary = sorted({word for _, line in islice(read_lines(BOOKS), 30_000) for word in line.lower().split()})
    decoder = Decoder(compile_graph(tokens=TOKENS, lm=["call $name", *vocabulary]))
    for size, share in ((100, 0), (1000, 0), (1000, 0.1), (1000, 1)):
        for kind in ("bias", "slots"):
            times = []
            for _ in range(15):
                entries = [
                    f"{w} {rng.randrange(200)}" if rng.random() < share else w for w in rng.sample(vocabulary, size)
                ]
                normalizer_for().readings.cache_clear()
                began = time.perf_counter()
                decoder.prepare(**{kind: entries if kind == "bias" else {"name": entries}})
                times.append(time.perf_counter() - began)
            report(list=kind, entries=size, with_numbers=share, ms=1000 * sorted(times)[len(times) // 2])


@main.command()
@click.argument("model")
def home(model: str) -> None:
    """Decode home/en with its own sentences, in which any number from 0 to 100 may stand for each that it has."""
    folder, loaded = DATA / "home" / "en", load_model(model)
    labels = [label for label in map(json.loads, (folder / "labels.jsonl").open()) if label["text"]]
    forms = {"digits": [str(n) for n in range(101)], "words": [spoken(str(n)) for n in range(101)]}
    for form, numbers in forms.items():
        for kind, number in (("grammar", "(0..100)" if form == "digits" else f"({'|'.join(numbers)})"), ("slot", "$n")):
            sentences = sorted({re.sub(r"\d+", number, label["text"]) for label in labels})
            slots = {"n": numbers} if kind == "slot" else None
            decoder = Decoder(compile_graph(model=loaded, grammar=sentences), model=loaded, slots=slots)
            right = [
                spoken(decoder.decode(folder / f"{label['id']}.opus").text) == spoken(label["text"]) for label in labels
            ]
            numeric = [
                is_right for is_right, label in zip(right, labels, strict=True) if re.search(r"\d", label["text"])
            ]
            report(kind=kind, form=form, right=sum(right), of=len(right), with_numbers=f"{sum(numeric)}/{len(numeric)}")


if __name__ == "__main__":
    main()
