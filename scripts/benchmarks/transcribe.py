"""`wfst-asr transcribe` and a streaming transducer, beside sherpa-onnx on one core.

`default` and `bias` time whole processes by the wall clock, start-up included. `stream` gives processor time without
loading. Both sides are scored alike, without case and punctuation.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.common import BASELINES, DATA, WFST_ASR, WORK, Usage, clock, report, run
from wfst_asr import Decoder, compile_graph
from wfst_asr.evaluate.wer import score
from wfst_asr.io.audio import Audio
from wfst_asr.io.lists import read_bias
from wfst_asr.io.transcripts import read_transcripts

RATE = 16000
SETS = {"audio": ("audio/*.flac", "ctc-bpe/test.txt"), "speech/test": ("speech/test/*.opus", "speech/test/text")}
CLIP = DATA / "audio/7902-96592-0048.flac"  # 5.04 s
CHUNKS = (1600, 7919)  # samples: the first is timed, and the second must give the same words


class Corpus:
    def __init__(self, name: str, limit: int | None) -> None:
        self.name, self.files = name, sorted(DATA.glob(SETS[name][0]))[:limit]
        self.samples = {path.stem: Audio.open(path).samples(RATE) for path in self.files}
        self.seconds = sum(map(len, self.samples.values())) / RATE
        self.references = {
            id: text for id, text in read_transcripts(DATA / SETS[name][1]).items() if id in self.samples
        }
        self.lists_file = WORK / "transcribe-lists.tsv.gz"
        with gzip.open(self.lists_file, "wt") as own:
            for path in sorted(DATA.glob("biasing/test-*.tsv.gz")):
                with gzip.open(path, "rt") as rows:
                    own.writelines(row for row in rows if row.partition("\t")[0] in self.samples)
        self.lists = read_bias(self.lists_file)

    def report(self, system: str, texts: Any, **figures: Any) -> None:
        found = score(self.references, texts, bias=self.lists, ignore_punctuation=True)
        rates = {"wer": found.total.rate, "b_wer": found.biased.rate, "u_wer": found.unbiased.rate}
        report(data=self.name, system=system, **rates, **figures)

    def whole(self, system: str, *command: Any) -> Usage:
        """Report a program that prints `id text` lines."""
        with open(output := WORK / "transcribe.txt", "w") as stream:
            usage = run(*command, *self.files, stdout=stream, stderr=subprocess.DEVNULL)
        self.report(system, read_transcripts(output), speed=self.seconds / usage.wall_seconds, peak_mb=usage.peak_mb)
        return usage


def ours(*options: Any) -> tuple[Any, ...]:
    return *WFST_ASR, "transcribe", "-j", 1, *options


def peer(kind: str, model: Path, *options: Any) -> tuple[Any, ...]:
    return sys.executable, BASELINES / "audio_peers.py", *options, "--", kind, model


def default(corpus: Corpus, exports: Path) -> None:
    own = corpus.whole("wfst-asr", *ours())
    theirs = corpus.whole("sherpa-onnx greedy", *peer("sherpa-tdt", exports / "parakeet-tdt"))
    report(data=corpus.name, speed_ratio=theirs.wall_seconds / own.wall_seconds)


def bias(corpus: Corpus, exports: Path) -> None:
    own = corpus.whole("wfst-asr, lists", *ours("--bias", corpus.lists_file))
    command = peer("sherpa-tdt", exports / "parakeet-tdt", "--lists", corpus.lists_file)
    report(data=corpus.name, speed_ratio=corpus.whole("sherpa-onnx hotwords", *command).wall_seconds / own.wall_seconds)


def stream(corpus: Corpus, _: Path) -> None:
    model = DATA / "zipformer"
    books = Decoder(compile_graph(model=model, lm=DATA / "lm/books3.arpa.gz"), model=model)

    def texts(decoder: Decoder, lists: Any, size: int) -> dict[str, str]:
        found = {}
        for id, samples in corpus.samples.items():
            live = decoder.stream(bias=lists.get(id))
            for start in range(0, len(samples), size):
                live.accept(samples[start : start + size])
            found[id] = live.finish().text
        return found

    for system, *settings in (
        ("wfst-asr", Decoder(model=model), {}),
        ("wfst-asr, books3", books, {}),
        ("wfst-asr, books3, lists", books, corpus.lists),
    ):
        found, seconds = clock(lambda settings=settings: texts(*settings, CHUNKS[0]))
        alike = found == texts(*settings, CHUNKS[1])
        corpus.report(system, found, speed=corpus.seconds / seconds, same_in_other_chunks=alike)
    for system, *options in (("sherpa-onnx beam", "--beam"), ("sherpa-onnx hotwords", "--lists", corpus.lists_file)):
        command = [*map(str, peer("sherpa-stream", model, *options)), *corpus.files]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        found = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())
        corpus.report(system, found, speed=json.loads(done.stderr.splitlines()[-1])["speed"])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, bias, stream)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--exports", type=Path, default=WORK, help="has parakeet-tdt, from export_parakeet.py")
    parser.add_argument("--data", choices=SETS, default="audio")
    parser.add_argument("--limit", type=int, metavar="N", help="take only the first N files")
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if args.part != "stream":  # the first of these runs fills the caches
        clips = [run(*ours(), CLIP, stdout=subprocess.DEVNULL) for _ in range(4 if args.part == "default" else 1)]
        if warm := sorted(clips[1:], key=lambda usage: usage.wall_seconds):
            report(data="one 5 s clip", system="wfst-asr", seconds=warm[1].wall_seconds, peak_mb=warm[1].peak_mb)
    parts[args.part](Corpus(args.data, args.limit), args.exports)
