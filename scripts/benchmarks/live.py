"""Streams, long recordings and noise: speed beside sherpa-onnx, latency, and words that are lost or made up."""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.books import BOOKS
from benchmarks.common import BASELINES, DATA, WORK, clock, report
from wfst_asr import Decoder, compile_graph
from wfst_asr.io.audio import Audio, Samples

RATE = 16000
CHUNK = 320  # samples that a microphone hands over at once
ZIPFORMER = str(DATA / "zipformer")


def read(path: Path) -> Samples:
    return Audio.open(path).samples(RATE)


def speech(part: str, minutes: float) -> Iterator[tuple[Samples, str]]:
    folder, seconds = DATA / "speech" / part, 0.0
    for line in (folder / "text").read_text().splitlines():
        key, text = line.split(" ", 1)
        yield (samples := read(folder / f"{key}.opus")), text
        if (seconds := seconds + len(samples) / RATE) >= 60 * minutes:
            return


def wer(reference: str, hypothesis: str) -> float:
    expected, heard = (re.findall(r"[\w']+", text.upper()) for text in (reference, hypothesis))
    return 100 * Levenshtein.distance(expected, heard) / len(expected)


def noise(kind: str, size: int) -> Samples:
    if kind == "kitchen":
        return np.resize(read(DATA / "coffee" / "kitchen.opus"), size)
    if kind == "white":
        return np.random.default_rng(0).normal(0, 0.03, size).astype(np.float32)
    mains = 2 * np.pi * 50 * np.arange(size) / RATE
    return ((kind == "hum") * (0.05 * np.sin(mains) + 0.02 * np.sin(3 * mains))).astype(np.float32)


def mixed(samples: Samples, background: Samples, snr: float) -> Samples:
    """Add noise as Picovoice's benchmark does: by the loudest 2,048 samples of each."""
    peaks = [np.square(x[: len(x) // 2048 * 2048]).reshape(-1, 2048).sum(1).max() for x in (samples, background)]
    return samples + background * np.sqrt(peaks[0] / peaks[1] / 10 ** (snr / 10))


def decoder_of(args: argparse.Namespace) -> Decoder:
    return Decoder(args.graph, model=args.model, **json.loads(args.options))


def speed(args: argparse.Namespace) -> None:
    """The zipformer as a stream with the books' trigram, and sherpa-onnx's searches with none."""
    if not (graph := WORK / "zipformer.wfst").exists():
        compile_graph(model=ZIPFORMER, lm=BOOKS).save(graph)
    files = sorted((DATA / "audio").glob("*.flac"))
    clips, decoder = list(map(read, files)), Decoder(graph, model=ZIPFORMER)
    decoder.warm()

    def streamed(size: int) -> None:
        for clip in clips:
            stream = decoder.stream()
            for first in range(0, len(clip), size):
                stream.accept(clip[first : first + size])
            stream.finish()

    works = {
        "frames only": lambda: [list(decoder.model.blocks(clip)) for clip in clips],
        "whole clips": lambda: streamed(sys.maxsize),
        "chunks of 0.1 s": lambda: streamed(RATE // 10),
    }
    for name, work in works.items():
        report(run=name, speed=sum(map(len, clips)) / RATE / clock(work)[1])
    for name, options in {"greedy": [], "beam": ["--beam"]}.items():
        command = [sys.executable, BASELINES / "audio_peers.py", "sherpa-stream", ZIPFORMER, *files, *options]
        times = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()[-1]
        report(run=f"sherpa-onnx, {name}", speed=json.loads(times)["speed"])


def latency(args: argparse.Namespace) -> None:
    """Coffee orders as one stream. Each chunk is taken when it would have arrived, or once the one before is done."""
    decoder, rng = decoder_of(args), np.random.default_rng(0)
    decoder.warm()
    kitchen, pieces, spoken = noise("kitchen", 120 * RATE), [], []
    for path in sorted((DATA / "coffee" / args.part).glob("*.opus"))[: args.clips]:
        clip = np.pad(read(path), (0, 2 * RATE))
        powers = np.square(clip[: len(clip) // 160 * 160]).reshape(-1, 160).mean(1)
        spoken.append(160 * (1 + np.flatnonzero(powers > powers.max() / 1000)[[0, -1]]))  # within 30 dB of the peak
        clip = clip * 0.3 / np.abs(clip).max()
        background = kitchen[rng.integers(len(kitchen) - len(clip)) :][: len(clip)]
        pieces.append(clip if args.snr is None else mixed(clip, background, args.snr))
    audio, stream, now, results = np.concatenate(pieces), decoder.stream(endpoint=args.endpoint), 0.0, []
    for first in range(0, len(audio), CHUNK):
        began = time.perf_counter()
        ended = stream.accept(audio[first : first + CHUNK])
        now = max(now, (first + CHUNK) / RATE) + time.perf_counter() - began
        results += [(result.words[0].start, result.words[-1].start, now) for result in ended if result.words]
    spans = (np.array(spoken) + np.array([0, *accumulate(map(len, pieces[:-1]))])[:, None]) / RATE
    own = [[now for first, last, now in results if first < end + 0.3 and last > start - 0.3] for start, end in spans]
    delays = [times[-1] - end - args.endpoint for times, (_, end) in zip(own, spans, strict=True) if times]
    median, most, worst = np.quantile(delays, [0.5, 0.9, 1])
    split, others = sum(len(times) > 1 for times in own), len(results) - sum(map(len, own))
    report(commands=len(spans), heard=len(delays), split=split, others=others, median=median, p90=most, worst=worst)


def long(args: argparse.Namespace) -> None:
    """Utterances apart, and end to end as one recording."""
    clips, texts = zip(*speech(args.part, args.minutes), strict=True)
    audio, decoder = np.concatenate(clips) * np.float32(args.gain), decoder_of(args)
    if args.snr is not None:
        background = noise(args.noise, len(audio))
        audio += background * (audio.std() / background.std() / 10 ** (args.snr / 20))
    clips = np.split(audio, list(accumulate(map(len, clips[:-1]))))

    def live() -> list[str]:
        stream = decoder.stream(endpoint=args.endpoint)
        chunks = np.split(audio, range(RATE, len(audio), RATE))
        return [result.text for chunk in chunks for result in stream.accept(chunk)] + [stream.finish().text]

    ways = {
        "apart": lambda: [decoder.decode(clip).text for clip in clips],
        "whole": lambda: [decoder.decode(audio).text],
        "live": live,
    }
    for way in args.ways:
        report(way=way, minutes=len(audio) / RATE / 60, wer=wer(" ".join(texts), " ".join(ways[way]())))


def silence(args: argparse.Namespace) -> None:
    decoder = decoder_of(args)
    for kind in ("zeros", "hum", "white", "kitchen"):
        audio, stream = noise(kind, round(60 * args.minutes * RATE)), decoder.stream(endpoint=args.endpoint)
        results = {"whole": lambda: [decoder.decode(audio)], "live": lambda: [*stream.accept(audio), stream.finish()]}  # noqa: B023
        for way in filter(results.__contains__, args.ways):
            words = [word.text for result in results[way]() for word in result.words]
            report(noise=kind, way=way, words=len(words), first=" ".join(words[:12]))


if __name__ == "__main__":
    benchmarks = {each.__name__: each for each in (speed, latency, long, silence)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--model", default=ZIPFORMER)
    parser.add_argument("--graph")
    parser.add_argument("--options", default="{}", help="of the search, as JSON")
    parser.add_argument("--part", default="test")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--clips", type=int, default=80)
    parser.add_argument("--endpoint", type=float, default=0.8)
    parser.add_argument("--noise", default="kitchen")
    parser.add_argument("--snr", type=float)
    parser.add_argument("--gain", type=float, default=1)
    parser.add_argument("--ways", nargs="+", default=["apart", "whole", "live"])
    arguments = parser.parse_args()
    benchmarks[arguments.benchmark](arguments)
