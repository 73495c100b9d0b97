import os
import re
import shutil
import subprocess
import sys

import pytest


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a POSIX shell")
def test_the_manuals_examples_run(root, tmp_path):
    pytest.importorskip("pynini")
    shutil.copytree(root / "grammars", tmp_path / "grammars")
    for language, code in re.findall(
        r"```(\w+)\n(.*?)```", (root / "docs/language-models.md").read_text("utf-8"), re.S
    ):
        script = code.replace("wfst-asr", '"$PYTHON" -m wfst_asr').replace("-n 10000", "-n 100")
        command = ["sh", "-ec", script] if language == "sh" else [sys.executable, "-c", code]
        subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHON": sys.executable}, check=True)
    assert "$contact at home" in (tmp_path / "calls.arpa").read_text()
