import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import pytest


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_check_describes_each_export(cli, file):
    path = file("g.grm", 'export A = ("go " | "stop ") "$place "?; export B = "a"+; export C = "x "+;')
    result = cli("grammar", "check", path)
    assert result.exit_code == 0
    assert result.stdout == "A: 2 words, 4 sentences, 3 states, slots $place\nC: 1 word, endless sentences, 2 states\n"
    assert "rule B has an unbounded vocabulary" in result.stderr
    assert cli("grammar", "check", path, "--rule", "A", "--words").stdout == "$place\ngo\nstop\n"
    assert cli("grammar", "check", path, "--rule", "B").exit_code == 1


def test_check_reports_slips(cli, file):
    assert "Warning: " in cli("grammar", "check", file("g.grm", 'export A = "turn" "on";')).stderr
    result = cli("grammar", "check", file("g.grm", 'export A = "a" |;'))
    assert result.exit_code == 1
    assert "g.grm:1:17" in result.stderr
    assert "No such file" in cli("grammar", "check", "nowhere.grm").stderr


def test_test_prints_meanings_and_says_where_a_sentence_leaves_the_grammar(cli, root):
    home = root / "grammars" / "home.grm"
    result = cli("grammar", "test", home, "Lock the BACK door")
    assert result.exit_code == 0
    assert json.loads(result.stdout) == {
        "text": "Lock the BACK door",
        "matched": True,
        "written": "lock the back door",
        "rule": "HOME",
        "tags": {"intent": "lock", "action": "lock", "door": "back"},
    }
    result = cli("grammar", "test", home, stdin="lock the cat\n\nlock the door\n")
    refused, matched = map(json.loads, result.stdout.splitlines())
    assert result.exit_code == 1
    assert refused["reason"] == "found 'cat' after 'lock the'; expected back, door, front, garage"
    assert matched["matched"]


def test_samples_follow_the_weights(cli, file):
    path = file("g.gram", "#JSGF V1.0; grammar g; public <a> = /6/ a (x | y | z) | /3/ a | /1/ b+;")
    lines = cli("grammar", "sample", path, "-n", 10000, "--seed", 1).stdout.splitlines()
    shares = {line: count / 10000 for line, count in Counter(lines).items()}
    for line, share in {"a x": 0.2, "a": 0.3, "b": 0.05, "b b": 0.025}.items():
        assert shares[line] == pytest.approx(share, rel=0.15)
    assert cli("grammar", "sample", path, "-n", 20, "--seed", 1).stdout.splitlines() == lines[:20]


def test_samples_end_even_where_loops_cost_nothing(cli, file):
    path = file("g.grm", 'export A = ("a " | "b " | ("c " <1>))+;')
    lines = cli("grammar", "sample", path, "-n", 500, "--seed", 1).stdout.splitlines()
    counts = Counter(" ".join(lines).split())
    assert counts["c"] / counts["a"] == pytest.approx(0.37, abs=0.05)
    assert sum(counts.values()) < 500 * 20


def test_drawn_words_stay_text(cli, file, tmp_path):
    path = file("g.txt", 'a"b\n<b>&amp;\nc\\\\N\n')
    assert cli("grammar", "draw", path).stdout.startswith("digraph")
    assert cli("grammar", "draw", path, "-o", tmp_path / "g.bmp").exit_code == 2
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz's dot on PATH")
    assert cli("grammar", "draw", path, "-o", tmp_path / "g.svg").exit_code == 0
    texts = {text.text.split()[0] for text in ElementTree.parse(tmp_path / "g.svg").findall(".//{*}text")}
    assert texts == {'a"b', "<b>&amp", "c\\N"}
