import logging
import os
import warnings
from dataclasses import replace

import numpy as np
import psutil
import pytest
from batch_support import Echo

from wfst_asr import UnsupportedError
from wfst_asr.batch import Inputs, Runner, processes, reporter, workers
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.outputs import Documents, Lines
from wfst_asr.io.utterance import Utterance

SIZE = 60
EXPECTED = "".join(f"u{i} {i + 1} None\n" for i in range(SIZE))


@pytest.fixture
def numbers(archive):
    return lambda values: Inputs([str(archive({f"u{i}": np.full((1, 1), x, "f") for i, x in enumerate(values)}))])


@pytest.fixture
def source(numbers):
    return numbers(range(1, SIZE + 1))


@pytest.fixture
def task(tmp_path):
    return Echo(tmp_path)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.txt"


@pytest.fixture
def run(out):
    def run(task, source, jobs=1, scheduler=None):
        Runner(jobs, scheduler).run(task, source, [Lines(str(out))])
        return out.read_text()

    return run


@pytest.fixture
def interrupt(run):
    def interrupt(task, source, at="u40"):
        (task.folder / f"stop-{at}").touch()
        with pytest.raises(KeyboardInterrupt):
            run(task, source)
        task.take_notes("done")

    return interrupt


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 0)


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(workers, "MAX_CHUNK", 4)


def pids(task):
    return {int(note.split(":")[1]) for note in task.take_notes("done")}


def test_a_small_job_starts_no_pool(task, source, run, monkeypatch):
    monkeypatch.setattr(workers, "PATIENCE", 1e3)
    assert run(task, source, jobs=3) == EXPECTED
    assert pids(task) == {os.getpid()}


@pytest.mark.parametrize("method", sorted({processes.START_METHOD, "spawn"}))
def test_a_long_job_is_shared_out_and_keeps_its_order(task, source, run, monkeypatch, method):
    monkeypatch.setattr(processes, "START_METHOD", method)
    assert run(replace(task, delay=0.005), source, jobs=2) == EXPECTED
    others = pids(task) - {os.getpid()}
    assert len(others) == 2 and not any(map(psutil.pid_exists, others))
    assert len(task.take_notes("starts")) == (1 if method == "fork" else 3)


def test_workers_errors_and_warnings_arrive_and_lose_nothing(task, numbers, out, eager, caplog):
    assert Runner(2).run(task, numbers([1, -1, 0, 2, -1]), [Lines(str(out))]) == 2
    assert out.read_text() == "u0 1 None\nu2 0 None\nu3 2 None\n"
    assert [line.rpartition("in.ark:")[2] for line in caplog.messages] == [
        "u1: it is negative",
        "Warning: u2 is empty",
        "u4: it is negative",
        "2 of 5 utterances failed",
    ]


def test_a_killed_worker_is_reported_and_the_run_resumes(task, source, run, out, eager):
    (task.folder / "kill-u40").touch()
    with pytest.raises(UnsupportedError, match="worker process was killed"):
        run(task, source, jobs=2)
    assert not out.exists()
    task.take_notes("done")
    assert run(task, source, jobs=2) == EXPECTED
    assert len(task.take_notes("done")) < 24


def test_an_interrupted_run_keeps_the_old_output_and_resumes(task, source, run, interrupt, out):
    out.write_text("old")
    interrupt(task, source)
    assert out.read_text() == "old"
    assert run(task, source) == EXPECTED
    assert 20 <= len(task.take_notes("done")) < 24
    assert not list(out.parent.glob(".*"))


def test_a_resumed_run_still_reports_the_earlier_failures(task, numbers, interrupt, out, caplog):
    interrupt(task, source := numbers([-1] + [1] * SIZE))
    caplog.clear()
    assert Runner(1).run(task, source, [Lines(str(out))]) == 1
    assert "u0: it is negative" in caplog.text


def test_a_cut_or_altered_journal_gives_the_same_output(task, source, run, interrupt, out):
    interrupt(task, source)
    whole, random = (journal := out.with_name(".out.txt.resume")).read_bytes(), np.random.default_rng(0)
    for place in random.integers(len(whole), size=12):
        for damaged in (whole[:place], whole[:place] + random.bytes(1) + whole[place + 1 :]):
            journal.write_bytes(damaged)
            assert run(task, source) == EXPECTED


def test_results_of_other_options_are_not_reused(task, source, run, interrupt):
    interrupt(task, source)
    run(replace(task, delay=1e-6), source)
    assert len(task.take_notes("done")) == SIZE


@pytest.mark.parametrize("name", ["graph", "model/final.mdl"])
def test_results_of_a_changed_graph_or_model_are_not_reused(task, source, run, interrupt, tmp_path, name):
    (tmp_path / "model").mkdir()
    (tmp_path / name).write_text("one")
    task.files = str(tmp_path / "graph"), str(tmp_path / "model")
    interrupt(task, source)
    (tmp_path / name).write_text("another")
    run(task, source)
    assert len(task.take_notes("done")) == SIZE


@pytest.mark.parametrize("name", ["in.ark", "in.scp", "in.npz", "in.ark.gz"])
def test_results_of_changed_data_are_not_reused(task, run, interrupt, tmp_path, name):
    def fill(value):
        path = tmp_path / name
        with writing_archive(f"ark,scp:{path}.ark,{path}" if name == "in.scp" else path) as write:
            for i in range(SIZE):
                write(f"u{i}", np.full((1, 1), value, "f"))
        return Inputs([str(path)])

    interrupt(task, fill(1))
    assert run(task, fill(2)) == "".join(f"u{i} 2 None\n" for i in range(SIZE))


def test_a_shorter_input_drops_the_results_beyond_it(task, source, run, interrupt):
    interrupt(task, source)
    assert run(task, replace(source, shard=(1, SIZE))) == "u0 1 None\n"


def with_speakers(source, tmp_path, names):
    (tmp_path / "utt2spk").write_text("".join(f"u{i} {name}\n" for i, name in enumerate(names)))
    return replace(source, utt2spk=str(tmp_path / "utt2spk"))


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("order", [sorted, list])
def test_statistics_cover_a_speaker_wherever_its_utterances_are(task, source, run, tmp_path, jobs, order):
    names = order(np.random.default_rng(0).choice(list("abcdefg"), SIZE))
    sums = {name: float(sum(i + 1 for i in range(SIZE) if names[i] == name)) for name in names}
    text = run(replace(task, by_speaker=True), with_speakers(source, tmp_path, [*names, "a"]), jobs)
    assert text == "".join(f"u{i} {i + 1} {sums[name]}\n" for i, name in enumerate(names))


def test_results_are_not_reused_when_a_speaker_gains_an_utterance(task, source, run, interrupt, tmp_path):
    task.by_speaker = True
    interrupt(task, with_speakers(source, tmp_path, "a" + "b" * (SIZE - 1)))
    assert run(task, with_speakers(source, tmp_path, "a" + "b" * (SIZE - 2) + "a")).startswith(f"u0 1 {1.0 + SIZE}\n")


def test_a_speaker_is_released_before_the_input_ends(source, tmp_path):
    utterances = (source := with_speakers(source, tmp_path, "aab" + "c" * (SIZE - 3))).read()
    assert len(next(source.select(utterances, True))[1]) == 2
    assert next(utterances).id == "u2"


@pytest.mark.parametrize("by_speaker", [False, True])
def test_shards_add_up_to_the_whole_and_split_no_speaker(task, source, run, tmp_path, by_speaker):
    task.by_speaker = by_speaker
    source = with_speakers(source, tmp_path, [i % 5 for i in range(SIZE)]) if by_speaker else source
    parts = [run(task, replace(source, shard=(k, 3))).splitlines() for k in (1, 2, 3)]
    assert sorted(line for part in parts for line in part) == sorted(run(task, source).splitlines())
    assert list(map(len, parts)) == ([24, 24, 12] if by_speaker else [20, 20, 20])
    assert [replace(source, shard=(k, 3)).count() for k in (1, 2, 3)] == list(map(len, parts))


def test_a_shard_has_whole_recordings():
    utterances = (Utterance(f"u{i}", "", list, f"s{i // 3}", segment=(f"r{i % 2}", i)) for i in range(6))
    assert [utterance.id for utterance, _ in Inputs([], shard=(2, 2)).select(utterances, False)] == ["u1", "u3", "u5"]


def test_a_file_named_after_any_id_is_in_its_folder(tmp_path):
    with Documents(str(tmp_path), "txt").open() as write:
        write([("../a", "1"), ("..%2Fa", "2"), ("é" * 300 + "a", "3"), ("é" * 300 + "b", "4")])
    assert sorted(path.read_text() for path in tmp_path.glob("*.txt")) == ["1", "2", "3", "4"]


def test_warnings_are_shown_as_before_after_a_run(task, source, run):
    before = warnings.showwarning, list(warnings.filters)
    run(task, source)
    assert (warnings.showwarning, warnings.filters) == before


def test_progress_says_how_much_is_left(task, source, run, monkeypatch, caplog):
    monkeypatch.setattr(reporter, "QUIET_SECONDS", 0)
    with caplog.at_level(logging.INFO, "wfst_asr"):
        run(replace(task, delay=0.002), source)
    assert f"of {SIZE} utterances" in caplog.messages[0] and caplog.messages[-1].startswith(f"Finished {SIZE} ")
