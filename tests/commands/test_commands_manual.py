import re
import runpy
import shlex
import shutil


def test_the_manuals_examples_run(root, cli, tmp_path, monkeypatch):
    for folder in ("grammars", "examples"):
        shutil.copytree(root / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```(\w+)\n(.*?)```", (root / "docs/commands.md").read_text("utf-8"), re.S)
    assert len(examples) > 3
    for language, code in examples:
        if language == "sh":
            assert all(cli(*shlex.split(line)[1:]).exit_code == 0 for line in code.splitlines())
        else:
            (tmp_path / "example.py").write_text(code)
            runpy.run_path("example.py")
