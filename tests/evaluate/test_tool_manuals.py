import re
import shlex
import shutil

import pytest


@pytest.mark.filterwarnings("ignore::wfst_asr.InputWarning")
@pytest.mark.parametrize("page", ["kaldi", "alignment", "tuning"])
def test_the_examples_run_and_print_what_is_shown(page, cli, root, tmp_path, monkeypatch):
    for folder in ("examples", "grammars"):
        shutil.copytree(root / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    for language, code in re.findall(r"```(\w*)\n(.*?)```", (root / f"docs/{page}.md").read_text("utf-8"), re.S):
        if language == "sh":
            runs = [cli(*shlex.split(line)[1:]) for line in code.splitlines()]
            assert [run.exit_code for run in runs] == [0] * len(runs)
        elif language == "python":
            exec(code, {})
        else:
            assert code.splitlines()[-2:] == runs[-1].stdout.splitlines()[-2:]
