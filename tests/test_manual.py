"""The examples of the README and of the pages on compiling and decoding run, and print what they say."""

import os
import re
import runpy
import shutil
import subprocess
import sys

import pytest

PRINTED = {
    "README.md": ["'percent': '40'}\nFalse\nset the thermostat to twenty one degrees"],
    "docs/compiling.md": [],
    "docs/decoding.md": ["lock lock the garage door", "['turn on the kitchen lights', 'turn on"],
    "docs/customizing.md": ["set the thermistet to", "set the thermostat to", "my Sis is", "{'relative': 'Sister'}"],
}


@pytest.fixture(autouse=True)
def in_a_copy(root, tmp_path, monkeypatch):
    for folder in ("examples", "grammars"):
        shutil.copytree(root / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
@pytest.mark.parametrize("page", PRINTED)
def test_a_pages_examples_run(page, root, capsys):
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (root / page).read_text("utf-8"), re.S):
        if language == "sh":
            script = code.replace("wfst-asr", '"$PYTHON" -m wfst_asr')
            subprocess.run(["sh", "-ec", script], env=os.environ | {"PYTHON": sys.executable}, check=True)
        else:
            exec(code, names)
    printed = capsys.readouterr().out
    assert printed
    assert [text for text in PRINTED[page] if text not in printed] == []


def test_the_script_adds_a_word(root, capsys):
    runpy.run_path(str(root / "scripts/add_word.py"))
    assert ["my Sis is" in line for line in capsys.readouterr().out.splitlines()] == [False, True, True]
