"""Word error rate against speed, ours and the peers', on one core. With no PART it runs all, and draws the curves."""

import argparse
import subprocess
from collections.abc import Iterator
from typing import Any

from benchmarks.books import HMM, Speech, books_graph, ctc_peer, kaldi_graph
from benchmarks.common import BASELINES, ROOT, report
from wfst_asr import Decoder, Graph

Row = dict[str, Any]


def ours(name: str, part: str, beams: list[float], static: bool = False, **options: Any) -> Iterator[Row]:
    speech, graph = Speech.load(name, part), Graph.load(books_graph(name, static))
    label = "wfst-asr" + " --static" * static + "".join(f", {name}={value}" for name, value in options.items())
    default = Decoder(graph, **options).options.beam
    for beam in sorted({*beams, default}):
        decoder = Decoder(graph, model=speech.model, beam=beam, **options)
        texts, speed = speech.decode(decoder, repeats=1 if speech.model else 5)
        yield {
            "decoder": label,
            "beam": beam,
            "default": beam == default and not options,
            "wer": speech.wer(texts),
            "speed": speed,
        }


def characters(part: str) -> Iterator[Row]:
    yield from ours("ctc-char", part, [3, 3.5, 4, 5, 6, 10])
    yield from ours("ctc-char", part, [5, 6, 8], static=True)
    yield from ours("ctc-char", part, [6, 8, 10], static=True, closed_vocabulary=True)
    for peer, beams in {"kaldi": [5, 6, 7, 8, 12], "flashlight": [6, 8, 10], "pyctcdecode": [3, 10, 100]}.items():
        yield from ({"decoder": row.pop("peer"), **row} for row in ctc_peer(peer, part, "--beams", *beams))


def pieces(part: str) -> Iterator[Row]:
    yield from ours("ctc-bpe", part, [4, 6])


def triphones(part: str) -> Iterator[Row]:
    yield from ours("librispeech-hmm", part, [140, 160, 180, 200, 260])
    yield from ours("librispeech-hmm", part, [140, 160, 180, 220, 260], static=True)
    speech, graph = Speech.load("librispeech-hmm", part), kaldi_graph("librispeech-hmm")
    for beam in (9, 10, 11):
        command = [BASELINES / "kaldi_hmm_decode.sh", HMM / "model", graph, HMM / part, str(beam)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
        texts = dict(line.partition(" ")[::2] for line in done.stdout.splitlines())
        speed = 0.01 * sum(map(len, speech.inputs.values())) / float(done.stderr.split()[-1])
        yield {"decoder": "kaldi", "beam": beam, "wer": speech.wer(texts), "speed": speed}


def draw(curves: dict[str, list[Row]]) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    figure = Figure((11, 5), layout="constrained")
    titles = {"characters": "CTC, characters", "triphones": "Triphone GMM, scoring included"}
    colours: dict[str, str] = {}
    for axes, (name, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        for decoder in dict.fromkeys(row["decoder"] for row in curves[name]):
            rows = [row for row in curves[name] if row["decoder"] == decoder]
            colour = colours.setdefault(decoder, f"C{len(colours)}")
            axes.plot([row["speed"] for row in rows], [row["wer"] for row in rows], ".-", c=colour, label=decoder)
            for row in (row for row in rows if row.get("default")):
                axes.plot(row["speed"], row["wer"], "o", c=colour, fillstyle="none", markersize=10)
        axes.set(title=title, xscale="log", xlabel="times real time, one core (rings: default beam)", ylabel="WER, %")
        axes.grid(alpha=0.3, which="both")
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:,.0f}", minor_formatter="")
        axes.legend(fontsize="small", loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2)
    figure.savefig(ROOT / "docs" / "speed.png", dpi=100)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (characters, pieces, triphones)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--set", default="test", choices=["tune", "test"])
    args = parser.parse_args()
    curves: dict[str, list[Row]] = {}
    for name in [args.part] if args.part else parts:
        for row in parts[name](args.set):
            report(part=name, **row)
            curves.setdefault(name, []).append(row)
    if not args.part:
        draw(curves)
