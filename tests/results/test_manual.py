import os
import re
import shutil
import subprocess
import sys

import pytest


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
@pytest.mark.parametrize(
    ("page", "printed"),
    [("results", "kitchen"), ("streaming", "ended: False"), ("rescoring", "dim the bedroom lamp to forty percent")],
)
def test_the_manuals_examples_run(page, printed, root, tmp_path, monkeypatch, capsys):
    pytest.importorskip("pynini")
    for folder in ("examples", "grammars"):
        shutil.copytree(root / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (root / f"docs/{page}.md").read_text("utf-8"), re.S):
        if language == "sh":
            script = code.replace("wfst-asr", '"$PYTHON" -m wfst_asr')
            subprocess.run(["sh", "-ec", script], env={**os.environ, "PYTHON": sys.executable}, check=True)
        else:
            exec(code, names)
    assert printed in capsys.readouterr().out
