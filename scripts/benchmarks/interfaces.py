"""The commands and functions that no other benchmark times, on a small and a large input, beside a peer or a baseline.

Kaldi's compute-wer, KenLM's query and xz must be on the PATH. Give `commands` or `functions` to run one half.
"""

import gzip
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from benchmarks.books import HMM, books_graph, plain_books
from benchmarks.common import DATA, ROOT, WFST_ASR, WORK, clock, report, run

CTC = DATA / "ctc-char"
LEXICON = HMM / "lexicon.txt"
GRAMMAR = ROOT / "grammars" / "home.grm"
SIZES = (1, 10)  # the large input is ten times the small one

Command = tuple[Any, ...]


def rare_words(count: int) -> list[str]:
    return gzip.decompress((DATA / "biasing" / "rare-words.txt.gz").read_bytes()).decode().split()[:count]


def cases(folder: Path, scale: int) -> Iterator[tuple[str, str, Command, Command]]:
    """Yield each name, its input's size, our arguments, and the peer's command or none."""

    def file(name: str, lines: Any) -> Path:
        (folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return folder / name

    graph, out = books_graph("ctc-char"), folder / "out"
    yield from decoding(folder, graph, scale)

    said = [line.split()[1:] for line in (CTC / "test.txt").read_text().splitlines()]
    rows = list(enumerate(islice(cycle(said), 3000 * scale)))
    truth = file("truth", (f"u{i:06} {' '.join(words)}" for i, words in rows))
    heard = file("heard", (f"u{i:06} {' '.join(words[1:-1])} THE" for i, words in rows))
    peer = ("compute-wer", "--text", f"ark:{truth}", f"ark:{heard}")
    yield "score", f"{len(rows)} utterances", ("score", truth, heard), peer

    text = folder / "text"
    run("sh", "-c", 'xz -dc "$0" | head -n "$1" > "$2"', DATA / "lm" / "books.txt.xz", 10_000 * scale, text)
    size, arpa = f"{10_000 * scale} sentences", plain_books()
    peer = ("sh", "-c", 'exec query -v summary "$0" < "$1"', arpa, text)
    yield "lm perplexity", size, ("lm", "perplexity", arpa, text), peer
    yield "lexicon coverage", size, ("lexicon", "coverage", LEXICON, text), ()

    count = 1000 * scale
    new = file("new", rare_words(count))
    known = file("known", (line.split()[0] for line in LEXICON.read_text().splitlines()[-count:]))
    yield "lexicon lookup", f"{count} words", ("lexicon", "lookup", LEXICON, "--words", known), ()
    yield "lexicon guess", f"{count} words", ("lexicon", "guess", LEXICON, "--words", new), ()
    yield "lexicon add", f"{count} words", ("lexicon", "add", LEXICON, "--words", new, "-o", out), ()
    yield "add-words", f"{count} words", ("add-words", graph, new, "-o", out), ()
    yield "lm sample", f"{count} sentences", ("lm", "sample", arpa, "-n", count, "--seed", 1), ()
    sample = ("grammar", "sample", GRAMMAR, "-n", count, "--seed", 1, "-o", folder / "commands")
    yield "grammar sample", f"{count} sentences", sample, ()
    commands = (folder / "commands").read_text().splitlines()
    yield "grammar test", f"{count} sentences", ("grammar", "test", GRAMMAR, *commands), ()

    if scale == 1:
        key, sentence = (CTC / "test.txt").read_text().splitlines()[0].split(maxsplit=1)
        yield "info", "the books' graph", ("info", graph), ()
        yield "explain", "1 utterance", ("explain", graph, CTC / "test.npz", "--id", key, "--expected", sentence), ()
        yield "--help", "", ("--help",), (sys.executable, "-c", "import numpy")


def decoding(folder: Path, graph: Path, scale: int) -> Iterator[tuple[str, str, Command, Command]]:
    """Each output of `decode`. The first, plain text, is the others' baseline."""
    # In a child, since a child's peak memory starts from what this process holds.
    repeat = (
        "import sys, numpy as np; scores = np.load(sys.argv[1]);"
        "np.savez(sys.argv[2], **{f'{k}-{i}': scores[k] for i in range(int(sys.argv[3])) for k in scores})"
    )
    run(sys.executable, "-c", repeat, CTC / "test.npz", folder / "scores.npz", scale)
    decode = ("decode", graph, folder / "scores.npz", "--jobs", 1)
    for options in ("--format text", "--format ctm", "--format jsonl", "--nbest 10"):
        yield f"decode {options}", f"{345 * scale} utterances", (*decode, *options.split()), ()
    yield "decode --lattices", f"{345 * scale} utterances", (*decode, "--lattices", folder / "lattices"), ()


def commands() -> None:
    quietly = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for scale in SIZES:
        with tempfile.TemporaryDirectory(dir=WORK) as folder:
            for name, size, arguments, peer in cases(Path(folder), scale):
                ours = run(*WFST_ASR, *arguments, **quietly)
                theirs = {"peer_seconds": run(*peer, **quietly).cpu_seconds} if peer else {}
                report(command=name, size=size, seconds=ours.cpu_seconds, peak_mb=ours.peak_mb, **theirs)


def functions() -> None:
    from wfst_asr import Decoder, InputWarning, read_inputs

    def measure(name: str, size: str, work: Callable[[], Any]) -> None:
        report(function=name, size=size, milliseconds=1000 * min(clock(work)[1] for _ in range(3)))

    def streamed(scores: Any) -> str:
        stream = decoder.stream()
        for first in range(0, len(scores), 10):
            stream.accept(scores[first : first + 10])
        return stream.finish().text

    warnings.simplefilter("ignore", InputWarning)
    measure("Decoder(path)", "the books' graph", lambda: Decoder(books_graph("ctc-char")))
    decoder, phones = Decoder(books_graph("ctc-char")), Decoder(books_graph("librispeech-hmm"))
    utterances = list(read_inputs([CTC / "test.npz"]))
    for scale in SIZES:
        some = utterances[: 34 * scale]
        loaded, size, names = [each.load() for each in some], f"{len(some)} utterances", rare_words(1000 * scale)
        measure("decode", size, lambda loaded=loaded: [decoder.decode(scores).text for scores in loaded])
        measure("decode_batch", size, lambda loaded=loaded: [result.text for result in decoder.decode_batch(loaded)])
        measure("decode_all", size, lambda some=some: [result.text for _, result in decoder.decode_all(some)])
        measure("stream", size, lambda loaded=loaded: list(map(streamed, loaded)))
        measure("prepare(bias), phones", f"{len(names)} words", lambda names=names: phones.prepare(bias=names))


if __name__ == "__main__":
    for half in sys.argv[1:] or ("commands", "functions"):
        {"commands": commands, "functions": functions}[half]()
