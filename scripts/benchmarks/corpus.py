"""`wfst-asr decode` on whole corpora: its start, its use of cores, and its memory.

usage: scripts/benchmark corpus [start] [stop] [sharing] [ctc] [hmm] [memory] [--seconds S]

The speed tests repeat the test set until one core needs about S seconds for it. Memory is read from Linux's /proc.
"""

import argparse
import filecmp
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.books import books_graph
from benchmarks.common import DATA, ROOT, WFST_ASR, WORK, report, run
from wfst_asr import read_inputs
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.transcripts import read_utt2spk

CTC, HMM = DATA / "ctc-char", DATA / "librispeech-hmm"
SOURCES = {"ctc": CTC / "test.npz", "hmm": HMM / "test/feats.ark"}
NAMES = {"ctc": "ctc-char", "hmm": "librispeech-hmm"}


def graph(kind: str) -> Path:
    return books_graph(NAMES[kind])


def corpus(kind: str, size: int) -> list[object]:
    """Return the arguments that decode `size` utterances: the test set over and over, under new names."""
    ark, scp, utt2spk = (WORK / f"corpus-{kind}.{suffix}" for suffix in ("ark", "scp", "utt2spk"))
    with writing_archive(f"ark,scp:{ark},{scp}") as write:
        for utterance in read_inputs(SOURCES[kind]):
            write(utterance.id, utterance.load())
    lines = scp.read_text().splitlines()
    rounds = [divmod(number, len(lines)) for number in range(size)]
    scp.write_text("".join(f"{turn}-{lines[i]}\n" for turn, i in rounds))
    if kind == "ctc":
        return [graph(kind), scp]
    speakers, ids = read_utt2spk(HMM / "test/utt2spk"), [line.split()[0] for line in lines]
    utt2spk.write_text("".join(f"{turn}-{ids[i]} {turn}-{speakers[ids[i]]}\n" for turn, i in rounds))
    return [graph(kind), scp, "--model", HMM / "model", "--utt2spk", utt2spk]


def start() -> None:
    def first_line(*command: object) -> float:
        began = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
            assert process.stdout.readline()
            seconds = time.perf_counter() - began
            process.kill()
        return seconds

    commands = {
        "python with numpy": (sys.executable, "-c", "import numpy; print()"),
        "decode": (*WFST_ASR, "decode", graph("ctc"), SOURCES["ctc"]),
    }
    for name, command in commands.items():
        report(test="start", program=name, median_seconds=sorted(first_line(*command) for _ in range(5))[2])


def stop() -> None:
    """From Ctrl-C, in the midst of a run on all cores, until the command has ended."""
    for kind, size in (("ctc", 100_000), ("hmm", 2000)):
        command = list(map(str, (*WFST_ASR, "decode", *corpus(kind, size))))
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            time.sleep(1.5)
            assert process.poll() is None
            began = time.perf_counter()
            process.send_signal(signal.SIGINT)
            process.wait()
        report(test="stop", graph=kind, seconds=time.perf_counter() - began)


def sharing(n_processes: int = 4) -> None:
    """Unrelated commands, each stopped by its full pipe with the graph mapped. Pss divides a page among its users."""
    command = list(map(str, (*WFST_ASR, "decode", *corpus("ctc", 20_000), "--jobs", 1)))
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(n_processes)]
    for process in processes:
        process.stdout.readline()
    sizes = {"Rss:": 0, "Pss:": 0}
    for process in processes:
        lines = Path(f"/proc/{process.pid}/smaps").read_text().split(graph("ctc").name)[1].splitlines()
        for name in sizes:
            sizes[name] += next(int(line.split()[1]) for line in lines if line.startswith(name))
    for process in processes:
        process.kill()
        process.communicate()
    megabytes = {"file_mb": graph("ctc").stat().st_size / 2**20, "mapped_mb": sizes["Rss:"] / 1024}
    report(test="sharing", processes=n_processes, **megabytes, in_memory_mb=sizes["Pss:"] / 1024)


def speed(kind: str, seconds: float) -> None:
    def decode(jobs: int) -> float:
        return run(*WFST_ASR, "decode", *arguments, "--jobs", jobs, "-o", WORK / f"corpus-{jobs}.txt").wall_seconds

    sizes, trials = {"ctc": (345, 6900), "hmm": (100, 200)}[kind], []
    for size in sizes:
        arguments = corpus(kind, size)
        trials.append(decode(1))
    size = round(seconds * (sizes[1] - sizes[0]) / (trials[1] - trials[0]))
    arguments = corpus(kind, size)
    one, two = decode(1), decode(2)
    with open(WORK / "corpus-script.txt", "w") as output:
        script = run(sys.executable, ROOT / "scripts/decode_features.py", *arguments, stdout=output).wall_seconds
    same = all(filecmp.cmp(WORK / "corpus-1.txt", WORK / f"corpus-{other}.txt", False) for other in (2, "script"))
    times = {"script_seconds": script, "one_core_seconds": one, "two_core_seconds": two}
    report(test=kind, utterances=size, **times, speedup=one / two, command_over_script=one / script, same_output=same)


def memory() -> None:
    """The peak of the largest process. The run of 100,000 is then killed halfway, and resumed."""
    whole, resumed = WORK / "corpus-whole.txt", WORK / "corpus-resumed.txt"
    for size in (1_000, 10_000, 100_000):
        command = [*WFST_ASR, "decode", *corpus("ctc", size), "-o"]
        # A child's peak starts from its parent's, so a small process stands between.
        usage = "import sys; from benchmarks.common import run; print(*run(*sys.argv[1:])[1:])"
        printed = subprocess.check_output(
            [sys.executable, "-c", usage, *map(str, command), whole], cwd=ROOT / "scripts"
        )
        seconds, peak = map(float, printed.split())
        report(test="memory", utterances=size, seconds=seconds, peak_mb=peak)
    resumed.unlink(missing_ok=True)
    with subprocess.Popen([*map(str, command), resumed]) as process:
        time.sleep(seconds / 2)
        process.kill()
    assert not resumed.exists()
    rest = run(*command, resumed).wall_seconds
    report(test="resume", killed_after=seconds / 2, seconds=rest, same_output=filecmp.cmp(whole, resumed, False))


if __name__ == "__main__":
    for name in ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE"):  # as an installed package runs
        os.environ.pop(name, None)
    os.environ["PYTHONPYCACHEPREFIX"] = str(WORK / "bytecode")
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("tests", nargs="*", default=["start", "stop", "sharing", "ctc", "hmm", "memory"])
    parser.add_argument("--seconds", type=float, default=35)
    args = parser.parse_args()
    for test in args.tests:
        if test in SOURCES:
            speed(test, args.seconds)
        else:
            {"start": start, "stop": stop, "sharing": sharing, "memory": memory}[test]()
