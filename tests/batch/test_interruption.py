"""The command as a process of its own: signals, pipes and memory."""

import json
import os
import signal
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from wfst_asr import compile_graph
from wfst_asr.batch import workers
from wfst_asr.io.audio import Audio

pytestmark = [
    pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals"),
    pytest.mark.filterwarnings("ignore:.*have no pronunciation"),
]


@pytest.fixture
def midway(launch, graph, corpus, until, tmp_path):
    """A run on two workers, stopped when some of their results are in its journal."""
    scp, expected = corpus(12_000)
    command = ["decode", graph, scp, "--jobs", 2, "-o", tmp_path / "out.txt"]
    (tmp_path / "out.txt").write_text("old")
    process, journal = launch(*command), tmp_path / ".out.txt.resume"
    until(lambda: len(psutil.Process(process.pid).children()) >= 2)
    size = journal.stat().st_size
    until(lambda: journal.stat().st_size > size)
    process.send_signal(signal.SIGSTOP)
    return process, command, expected


def gone(processes):
    try:
        return all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in processes)
    except psutil.NoSuchProcess:
        return False


def test_a_killed_run_leaves_no_workers_and_resumes_to_the_same_output(midway, cli, until, tmp_path):
    process, command, expected = midway
    second = cli(*command)
    assert second.exit_code == 1 and "another run is writing this" in second.stderr
    children = psutil.Process(process.pid).children()
    process.kill()
    until(lambda: gone(children))
    process.wait()
    assert (tmp_path / "out.txt").read_text() == "old"
    assert "Resuming after" in cli(*command).stderr
    assert (tmp_path / "out.txt").read_text() == expected
    assert not list(tmp_path.glob(".*"))


def test_ctrl_c_stops_every_process_with_no_traceback(midway, until, tmp_path):
    process, _, _ = midway
    children = psutil.Process(process.pid).children()
    os.killpg(process.pid, signal.SIGINT)
    process.send_signal(signal.SIGCONT)
    errors = process.communicate()[1].decode()
    assert process.returncode and "Traceback" not in errors and "same command" in errors
    until(lambda: gone(children))
    assert (tmp_path / "out.txt").read_text() == "old"


def test_a_reader_that_leaves_early_causes_no_traceback(launch, graph, corpus):
    process = launch("-q", "decode", graph, corpus(12_000)[0])
    assert process.stdout.readline().startswith(b"u0 ")
    process.stdout.close()
    assert process.stderr.read() == b""


def test_each_utterance_of_a_pipe_is_answered_before_the_next_arrives(launch, graph, archive):
    process = launch("decode", graph, "-", stdin=subprocess.PIPE)
    for key in "abc":
        process.stdin.write(archive({key: "call bob"}).read_bytes())
        process.stdin.flush()
        assert process.stdout.readline() == f"{key} call bob\n".encode()


def test_memory_does_not_grow_with_the_corpus(cli, graph, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "MAX_CHUNK", 20)
    monkeypatch.setattr(workers, "PATIENCE", 0)
    monkeypatch.setattr("wfst_asr.io.text._BLOCK_LENGTH", 1000)  # so that both lists fill the reader's buffer

    def peak(size):
        scp, _ = corpus(size)
        tracemalloc.start()
        try:
            assert cli("decode", graph, scp, "--jobs", 2, "-o", tmp_path / "out").exit_code == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, small, large = peak(50), peak(400), peak(4400)
    assert large - small < 4000 * 40  # a digest of each id, and less than the ids themselves would take


def test_a_stream_gives_words_before_its_end_and_keeps_them_at_ctrl_c(launch, data, tmp_path):
    an4 = data / "an4"
    compile_graph(model=an4 / "kaldi-tri1", lexicon=an4 / "an4.dic", lm=an4 / "an4.lm").save(tmp_path / "g")
    command = ["decode", tmp_path / "g", "-", "--stream", "--model", an4 / "kaldi-tri1", "--format", "jsonl"]
    process = launch(*command, "--endpoint", 100, stdin=subprocess.PIPE)
    recording = min(path for path in (an4 / "test").rglob("*") if path.suffix in (".flac", ".wav"))
    process.stdin.write((Audio.open(recording).samples() * 32767).astype("<i2").tobytes())
    process.stdin.flush()
    assert json.loads(process.stdout.readline())["partial"]
    process.send_signal(signal.SIGINT)
    last = json.loads(process.stdout.readlines()[-1])
    assert last["id"] == "stdin-00001" and last["text"] and not last["partial"]
