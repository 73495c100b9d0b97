import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from wfst_asr import compile_graph
from wfst_asr.io.archives import writing_archive

SENTENCES = ["call anna now", "call bob", "play some music", "stop the music now"]


@pytest.fixture(scope="session")
def speak(root):
    """Return CTC scores that spell a text, three frames a letter. A dot is a second of silence."""
    tokens = (root / "examples/tokens.txt").read_text().split()[::2]

    def speak(text):
        columns = []
        for letter in text.upper().replace(" ", "|") + "|":
            columns += [0] * 50 if letter == "." else [tokens.index(letter), 0, 0]
        scores = np.full((len(columns), len(tokens)), -12, np.float32)
        scores[np.arange(len(columns)), columns] = 0
        return scores

    return speak


@pytest.fixture(scope="session")
def graph(root, tmp_path_factory):
    """An n-gram of `SENTENCES`, with no frame shift."""
    folder = tmp_path_factory.mktemp("graph")
    words = sorted({word for sentence in SENTENCES for word in sentence.split()})
    unigrams = "".join(f"-1 {word}\n" for word in ["<s>", "</s>", "<unk>", *words])
    (folder / "lm.arpa").write_text(f"\\data\\\nngram 1={len(words) + 3}\n\n\\1-grams:\n{unigrams}\n\\end\\\n")
    compile_graph(tokens=root / "examples/tokens.txt", lm=folder / "lm.arpa").save(folder / "g.wfst")
    return folder / "g.wfst"


@pytest.fixture
def archive(tmp_path, speak):
    """Write texts or matrices by id, and return the archive's path."""

    def archive(contents, name="in.ark"):
        with writing_archive(tmp_path / name) as write:
            for key, content in contents.items():
                write(key, speak(content) if isinstance(content, str) else content)
        return tmp_path / name

    return archive


@pytest.fixture
def corpus(tmp_path, speak):
    """Write an scp of many utterances, and return its path and what they say."""

    def corpus(size):
        with writing_archive(f"ark,scp:{tmp_path}/few.ark,{tmp_path}/few.scp") as write:
            for number, sentence in enumerate(SENTENCES):
                write(f"u{number}", speak(sentence))
        targets = [line.split(maxsplit=1)[1] for line in (tmp_path / "few.scp").read_text().splitlines()]
        choices = list(enumerate(np.random.default_rng(0).integers(len(SENTENCES), size=size)))
        (tmp_path / "many.scp").write_text("".join(f"u{i} {targets[k]}\n" for i, k in choices))
        return tmp_path / "many.scp", "".join(f"u{i} {SENTENCES[k]}\n" for i, k in choices)

    return corpus


@pytest.fixture
def launch():
    """Start `wfst-asr` as a process of its own."""
    processes, timers = [], []

    def launch(*args, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True} | options
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
        command = [sys.executable, "-m", "wfst_asr", *map(str, args)]
        processes.append(subprocess.Popen(command, env=environment, **options))
        timers.append(threading.Timer(30, processes[-1].kill))  # so that a hang fails
        timers[-1].start()
        return processes[-1]

    yield launch
    for process, timer in zip(processes, timers, strict=True):
        timer.cancel()
        with process:
            process.kill()


@pytest.fixture(scope="session")
def until():
    def until(condition):
        for _ in range(5_000):
            if found := condition():
                return found
            time.sleep(0.004)
        pytest.fail("the condition never held")

    return until
