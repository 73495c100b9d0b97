"""The examples of the README and the manual run and print what they say, and their links lead somewhere."""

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
    "docs/command-line.md": [],
    "docs/inputs.md": [],
    "docs/commands.md": [],
    "docs/language-models.md": [],
    "docs/results.md": ["kitchen"],
    "docs/streaming.md": ["ended: False"],
    "docs/rescoring.md": ["dim the bedroom lamp to forty percent"],
    "docs/transducers.md": ["hat\n"],
    "docs/kaldi.md": [],
    "docs/alignment.md": [],
    "docs/tuning.md": [],
    "docs/scoring.md": [],
    "docs/text.md": ["{'degrees': '21'}", "to twenty one degrees", "to 21 degrees"],
}
WRITTEN = {
    "docs/command-line.md": ("subtitles/lock.srt", "lock the garage door"),
    "docs/language-models.md": ("calls.arpa", "$contact at home"),
}


@pytest.fixture(autouse=True)
def in_a_copy(root, tmp_path, monkeypatch):
    for folder in ("examples", "grammars"):
        shutil.copytree(root / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


@pytest.mark.filterwarnings("ignore::wfst_asr.InputWarning")
@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
@pytest.mark.parametrize("page", PRINTED)
def test_a_pages_examples_run(page, root, capsys, tmp_path):
    names, shown = {}, ""
    examples = re.findall(r"```(\w*)\n(.*?)```", (root / page).read_text("utf-8"), re.S)
    assert examples
    for language, code in examples:
        if language == "sh":
            script = code.replace("wfst-asr", '"$PYTHON" -m wfst_asr').replace("-n 10000", "-n 100")
            env = os.environ | {"PYTHON": sys.executable, "PYTHONUTF8": "1"}
            shown = subprocess.check_output(["sh", "-ec", script], env=env, encoding="utf-8")
        elif language == "python":
            exec(code, names)
        elif not language:  # the end of what the commands before it print
            assert code.splitlines()[-2:] == shown.splitlines()[-2:]
    printed = capsys.readouterr().out
    assert [text for text in PRINTED[page] if text not in printed] == []
    if page in WRITTEN:
        name, text = WRITTEN[page]
        assert text in (tmp_path / name).read_text("utf-8")


def test_every_link_leads_to_a_file_and_its_heading(root):
    broken = []
    for page in (root / "README.md", *root.glob("docs/*.md")):
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_script_adds_a_word(root, capsys):
    runpy.run_path(str(root / "scripts/add_word.py"))
    assert ["my Sis is" in line for line in capsys.readouterr().out.splitlines()] == [False, True, True]
