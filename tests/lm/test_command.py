import json
import os
import subprocess
import sys

import numpy as np
import pytest
from lm.lm_oracle import entries, history_sums, random_sentences

from wfst_asr.lm.arpa import read_arpa

LINES = random_sentences(0, 300)

pytestmark = pytest.mark.filterwarnings("error::wfst_asr.errors.InputWarning")


def test_train_mix_prune_measure_and_sample(cli, text, tmp_path):
    base, mixed, small = (tmp_path / name for name in ("base.arpa.gz", "mixed.arpa", "small.arpa"))
    orders = text(["tea for w1", "tea for two"])
    assert cli("lm", "train", text(LINES), "--order", 4, "-o", base).exit_code == 0
    assert "--weights" in cli("lm", "mix", base, orders, "--dev", text([*LINES[:5], "tea for w1"]), "-o", mixed).stderr
    assert cli("lm", "prune", mixed, "--size", 200, "-o", small).exit_code == 0
    assert sum(read_arpa(small).counts) == 200
    assert np.allclose(history_sums(read_arpa(small)), 1, atol=2e-5)
    results = [json.loads(cli("lm", "perplexity", model, orders, "--json").stdout) for model in (base, mixed)]
    assert [result["unknown"] for result in results] == [5, 0]
    drawn = [cli("lm", "sample", small, "-n", 7, "--seed", 1).stdout for _ in range(2)]
    assert drawn[0] == drawn[1]
    assert drawn[0].count("\n") == 7


def test_training_reads_standard_input_with_classes_and_a_vocabulary(cli, read, text):
    names = text(["Ann Lee\t2.0", ""])
    options = "--class", f"contact={names}", "--vocabulary", text(["call K AO L", "now 7"])
    result = cli("lm", "train", "-", "--order", 2, *options, "-o", "-", stdin="call ann lee please\n")
    bigrams = {" ".join(ngram) for ngram in entries(read(result.stdout)) if len(ngram) == 2}
    assert bigrams == {"<s> call", "call $contact", "$contact <unk>", "<unk> </s>"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train TEXT --order 0", "from 1 to 64"),
        ("train TEXT --min-counts 2,1", "none below"),
        ("train TEXT --min-counts a", "give numbers"),
        ("train TEXT --memory 10M", "--memory"),
        ("train TEXT --memory 10", "500M"),
        ("train TEXT --weights 0.5", "--smoothing linear"),
        ("train TEXT --smoothing linear --weights 1.5", "between 0 and 1"),
        ("train TEXT --class a-b=TEXT", "cannot name a class"),
        (f"train TEXT --vocabulary {os.devnull}", "list is empty"),
        ("train missing.txt", "missing.txt"),
        ("prune TEXT", "how far"),
        ("prune TEXT --min-counts 1,2", "--text"),
        ("mix TEXT TEXT --weights 1", "each of the 2"),
        ("mix TEXT TEXT --weights 1,nan", "above 0"),
    ],
)
def test_a_bad_request_is_explained_and_leaves_the_output_alone(cli, text, arguments, message):
    output, source = text(["precious"]), str(text(LINES[:5]))
    result = cli("lm", *(part.replace("TEXT", source) for part in arguments.split()), "-o", output)
    assert result.exit_code != 0
    assert message in result.stderr
    assert output.read_text() == "precious\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_the_memory_limit_holds_for_a_model_larger_than_itself(tmp_path):
    words = np.array([f"{word:x}" for word in range(4000)])[np.random.default_rng(0).integers(4000, size=(22000, 100))]
    (tmp_path / "text").write_text("\n".join(map(" ".join, words.tolist())))
    program = (
        "from wfst_asr.cli import main;"
        "main('lm train text --verbatim --order 6 --memory 150M -o big.arpa'.split(), standalone_mode=False);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peak = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, check=True).stdout
    assert int(peak) << 10 < 150 << 20 < (tmp_path / "big.arpa").stat().st_size
    (tmp_path / "big.arpa").unlink()
