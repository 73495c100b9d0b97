"""`growth`: each reading command on a usual input and on ten times as much. `interrupt`: how soon Ctrl-C works.
`vague`: scores that say little or nothing. `padding`: fifty frames of zeros. `long`: hours as one utterance.
"""

import lzma
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pynini

from benchmarks.books import BOOKS, HMM, SOURCES, Speech, books_graph
from benchmarks.common import DATA, ROOT, WFST_ASR, WORK, clock, report, run
from wfst_asr import Decoder, read_inputs
from wfst_asr.cli import main
from wfst_asr.io.archives import writing_archive

FOLDER = WORK / "robustness"
CHARACTERS = SOURCES["ctc-char"]
OUT = ("-o", FOLDER / "out")


def command(*args: Any) -> None:
    main(["--quiet", *map(str, args)], standalone_mode=False)


def in_child(work: Callable[[], Any]) -> tuple[float, float]:
    """Return the processor seconds and the peak megabytes of a fork of this process that does `work`."""
    if not (child := os.fork()):
        status = 1
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            work()
            status = 0
        finally:
            os._exit(status)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit(f"{work} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def lines(name: str, rows: Any) -> Path:
    (path := FOLDER / name).write_text("".join(f"{row}\n" for row in rows), "utf-8")
    return path


def sentences(count: int) -> list[str]:
    with lzma.open(DATA / "lm" / "books.txt.xz", "rt") as books:
        return [line.strip() for line in islice(books, count)]


def names(count: int) -> list[str]:
    letters = np.random.default_rng(0).integers(ord("a"), ord("z") + 1, (count, 8), np.uint8)
    return [row.tobytes().decode() for row in letters]


def arpa(count: int) -> Path:
    in_child(partial(command, "lm", "train", lines("text", sentences(count)), "-o", FOLDER / "lm.arpa"))
    return FOLDER / "lm.arpa"


def archive(count: int, repeats: int = 1) -> Path:
    scores = next(read_inputs(ROOT / "examples" / "commands.npz")).load()
    with writing_archive(FOLDER / "scores.ark") as write:
        for number in range(count):
            write(f"u{number}", np.tile(scores, (repeats, 1)))
    return FOLDER / "scores.ark"


def chain(count: int) -> tuple[Any, ...]:
    pynini.accep("ab" * (count // 2)).write(str(FOLDER / "chain.fst"))
    return FOLDER / "chain.fst", "--words", lines("words.txt", ["a 97", "b 98"])


def growth() -> None:
    graph, tokens = FOLDER / "small.wfst", ("--tokens", ROOT / "examples" / "tokens.txt")
    command("compile", *tokens, "--lm", lines("text", [*sentences(2000), "CALL $contact"]), "-o", graph)
    decode = ("decode", graph, "--jobs", 1)

    def grammar(name: str, rows: list[str]) -> tuple[Any, ...]:
        return "compile", *tokens, "--grammar", lines(name, rows), *OUT

    def transcripts(count: int) -> Path:
        return lines("transcripts", (f"u{number} {text}" for number, text in enumerate(sentences(count))))

    jobs: dict[str, tuple[int, Callable[[int], Any]]] = {
        "lm train, sentences": (10_000, lambda n: ("lm", "train", lines("text", sentences(n)), *OUT)),
        "compile --lm, sentences": (10_000, lambda n: ("compile", *tokens, "--lm", arpa(n), *OUT)),
        "compile --grammar, list": (5000, lambda n: grammar("g.txt", [f"call {name}" for name in names(n)])),
        "compile --grammar, JSGF": (
            2000,
            lambda n: grammar("g.jsgf", ["#JSGF V1.0; grammar g; public <a> = call (", "|".join(names(n)), ");"]),
        ),
        "compile --grammar, Thrax": (2000, lambda n: grammar("g.grm", ['export A = "' + '"|"'.join(names(n)) + '";'])),
        "lexicon merge, entries": (
            20_000,
            lambda n: ("lexicon", "merge", lines("lexicon", (f"{w} {' '.join(w)}" for w in names(n))), *OUT),
        ),
        "import, states": (200_000, lambda n: ("import", *chain(n), *OUT)),
        "score, utterances": (3000, lambda n: ("score", *[transcripts(n)] * 2)),
        "decode, utterances": (500, lambda n: (*decode, archive(n))),
        "decode, sentences in one utterance": (200, lambda n: (*decode, archive(1, n))),
        "decode --bias, phrases": (10_000, lambda n: (*decode, archive(1), "--bias", lines("list", names(n)))),
        "decode --words, words": (10_000, lambda n: (*decode, archive(1), "--words", lines("list", names(n)))),
        "decode --slot, entries": (
            10_000,
            lambda n: (*decode, archive(1), f"--slot=contact={lines('list', names(n))}"),
        ),
    }

    def measure(name: str, size: int, arguments: Callable[[int], Any]) -> None:
        command(*arguments(20))  # so that imports are not counted
        used = []
        for count in (size, 10 * size):
            work = partial(command, *arguments(count))
            (seconds, peak), (_, idle) = in_child(work), in_child(int)
            used += [seconds, peak - idle]
        os.dup2(results, 1)
        report(command=name, size=size, **dict(zip(("seconds", "mb", "seconds_x10", "mb_x10"), used, strict=True)))

    results = os.dup(1)
    for name, job in jobs.items():
        in_child(partial(measure, name, *job))


def many_pieces(count: int) -> Path:
    """Return `ctc-bpe`'s tokens, and after them the commonest other parts of the books' words."""
    own = [line.split()[0] for line in (DATA / "ctc-bpe" / "tokens.txt").read_text("utf-8").splitlines()]
    parts: Counter[str] = Counter()
    for word, uses in Counter(f"▁{word}" for text in sentences(40_000) for word in text.lower().split()).items():
        parts.update({word[i:j]: uses for i in range(len(word)) for j in range(i + 1, min(len(word), i + 9) + 1)})
    return lines("pieces.txt", list(dict.fromkeys([*own, *(part for part, _ in parts.most_common(count))]))[:count])


def vague_scores(name: str, n_tokens: int, kind: str) -> None:
    """Write a minute of 20 ms frames. Tokens beyond the data set's own are a little worse than one of those."""
    rng, shape = np.random.default_rng(0), (3000, n_tokens)
    if kind in ("uniform", "noise"):
        scores = rng.standard_normal(shape, np.float32) * (kind == "noise")
    else:
        real = np.concatenate(list(Speech.load(name, "test").inputs.values()))[: shape[0]].astype(np.float32)
        more = real[:, rng.integers(1, real.shape[1] - 1, n_tokens - real.shape[1])] - 2
        scores = np.c_[real, more] / int(kind.removeprefix("speech / "))
    np.save(FOLDER / "vague.npy", np.ascontiguousarray(scores))


def vague(*chosen: str) -> None:
    """Memory is beyond that of plain `decode` on uniform scores, and so beyond the graph and the scores."""
    sets = [("ctc-char", 32, DATA / "ctc-char" / "tokens.txt"), ("ctc-bpe", 1025, DATA / "ctc-bpe" / "tokens.txt")]
    languages = {"books3": ("--lm", BOOKS), "home.grm": ("--grammar", ROOT / "grammars" / "home.grm")}
    graph = FOLDER / "vague.wfst"
    decode = (*WFST_ASR, "decode", graph, FOLDER / "vague.npy", "--jobs", 1, *OUT)
    for name, n_tokens, tokens in [*sets, ("ctc-bpe", 30_000, many_pieces(30_000))]:
        for language, source in languages.items() if str(n_tokens) in chosen or not chosen else ():
            run(*WFST_ASR, "compile", "--tokens", tokens, "--frame-shift", 0.02, *source, "-o", graph)
            idle = None
            for kind in ("uniform", "speech / 3", "speech / 8", "noise"):
                in_child(partial(vague_scores, name, n_tokens, kind))
                idle = idle or run(*decode)
                used = run(*decode, "--format", "jsonl", "--nbest", 10)
                speed, megabytes = 60 / used.cpu_seconds, used.peak_mb - idle.peak_mb
                report(tokens=n_tokens, language=language, scores=kind, speed=speed, mb=megabytes)


def padding() -> None:
    for name in ("ctc-char", "ctc-bpe"):
        decoder, changed, slowest = Decoder(books_graph(name)), 0, 0.0
        for scores in Speech.load(name, "test").inputs.values():
            plain, seconds = clock(partial(decoder.decode, scores))
            padded, more = clock(partial(decoder.decode, np.pad(scores, ((0, 50), (0, 0)))))
            changed, slowest = changed + (padded.text != plain.text), max(slowest, more - seconds)
        report(data=name, texts_changed=changed, most_extra_ms=1000 * slowest)


def long_features(hours: float) -> None:
    features = np.concatenate(list(Speech.load("librispeech-hmm", "test").inputs.values()))
    np.save(FOLDER / "long.npy", np.resize(features, (round(hours * 360_000), features.shape[1])))


def long(*lengths: str) -> None:
    decode = (*WFST_ASR, "decode", books_graph("librispeech-hmm"), FOLDER / "long.npy", "--model", HMM / "model")
    for hours in map(float, lengths or (1, 3)):
        in_child(partial(long_features, hours))
        used = run(*decode, "--jobs", 1, "--format", "jsonl", "--nbest", 10, *OUT)
        report(hours=hours, seconds=used.cpu_seconds, mb=used.peak_mb)


def deaf(*args: Any) -> None:
    """Run a command, and write down the longest stretch in which Python could not have seen a signal."""
    times = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: times.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    command(*args)
    signal.setitimer(signal.ITIMER_REAL, 0)
    np.save(FOLDER / "times.npy", [*times, time.perf_counter()])


def stop(args: Any, after: float) -> float:
    """Press Ctrl-C, and return how long it takes until the command and its children have closed their output."""
    process = subprocess.Popen(
        [*WFST_ASR, *map(str, args)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
    )
    time.sleep(after)
    began = time.perf_counter()
    os.killpg(process.pid, signal.SIGINT)
    if b"Traceback" in (output := process.communicate()[0]) or not process.returncode:
        sys.exit(f"{args[0]} did not stop cleanly: {output.decode()}")
    return time.perf_counter() - began


def interrupt(*chosen: str) -> None:
    """Press Ctrl-C where each command is deaf for longest. Those that wait for threads get it at set times."""
    graph, model = FOLDER / "books.wfst", ("--model", HMM / "model")
    grammar = lines("large.txt", sentences(10_000))
    whole = {
        "grammar": ("compile", *CHARACTERS, "--grammar", grammar, *OUT),
        "ngram": ("compile", *SOURCES["librispeech-hmm"], "--lm", BOOKS, "-o", graph),
        "static": ("compile", *SOURCES["librispeech-hmm"], "--lm", BOOKS, "--static", *OUT),
        "lm": ("lm", "train", DATA / "lm" / "books.txt.xz", *OUT),
        "import": ("import", *chain(10_000_000), *OUT) if "import" in chosen or not chosen else (),
    }
    threaded = {
        "tune": ("tune", graph, HMM / "tune" / "text", HMM / "tune", *model),
        "train": ("train", HMM / "train", "--lexicon", HMM / "lexicon.txt", "-o", FOLDER / f"model-{os.getpid()}"),
    }
    for name in chosen or [*whole, *threaded]:
        if name in threaded:
            report(command=name, stops_in=max(stop(threaded[name], after) for after in (2, 5)))
            continue
        in_child(partial(deaf, *whole[name]))
        times = np.load(FOLDER / "times.npy")
        longest = np.diff(times).argmax()
        after = min(times[longest] - times[0], 0.5 * np.ptp(times))
        report(
            command=name, seconds=np.ptp(times), deaf_for=np.diff(times).max(), stops_in=stop(whole[name], after + 0.1)
        )


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would pass on "ignore"
    {part.__name__: part for part in (growth, interrupt, vague, padding, long)}[sys.argv[1]](*sys.argv[2:])
