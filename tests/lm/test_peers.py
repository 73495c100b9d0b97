import itertools
import lzma
import re
import shutil
import subprocess

import numpy as np
import pytest
from lm.lm_oracle import LN_10, entries, random_sentences, sentence_cost

from wfst_asr.lm.arpa import read_arpa, write_arpa
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.mix import mix
from wfst_asr.lm.prune import prune
from wfst_asr.lm.score import perplexity
from wfst_asr.lm.smoothing import METHODS


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program} on PATH")


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def books(data):
    with lzma.open(data / "lm/books.txt.xz", "rt") as lines:
        return [line.strip() for line in itertools.islice(lines, 5000)]


@needs("lmplz")
@pytest.mark.parametrize(("order", "min_counts"), [(2, [1]), (4, [1]), (3, [1, 2, 3]), (3, [2])])
def test_kneser_ney_agrees_with_lmplz(books, train, text, tmp_path, order, min_counts):
    limits = " ".join(str(count - 1) for count in min_counts)
    shell(f"lmplz -o {order} -S 50M --prune {limits} < {text(books)} > peer.arpa", tmp_path)
    ours, theirs = entries(train(books, order, min_counts=min_counts)), entries(read_arpa(tmp_path / "peer.arpa"))
    assert ours.keys() == theirs.keys()
    assert np.allclose([ours[ngram] for ngram in theirs], list(theirs.values()), rtol=0, atol=1e-4)


@needs("ngrammake")
@pytest.mark.parametrize("method", ["katz", "witten-bell"])
def test_perplexity_agrees_with_opengrm(books, train, text, tmp_path, method):
    source, held_out = text(books[:4500]), Corpus.read(text(books[4500:]))
    shell(
        f"ngramsymbols {source} words && farcompilestrings --fst_type=compact --symbols=words --keep_symbols {source} "
        f"| ngramcount --order=3 | ngrammake --method={method.replace('-', '_')} | ngramprint --ARPA > peer.arpa",
        tmp_path,
    )
    theirs = perplexity(read_arpa(tmp_path / "peer.arpa"), held_out).perplexity
    assert perplexity(train(books[:4500], 3, method), held_out).perplexity == pytest.approx(theirs, rel=0.01)


@pytest.fixture(params=[*METHODS, "pruned", "mixed"])
def written(request, train, tmp_path):
    lines = random_sentences(0, 300)
    model = train(lines, 3, request.param) if request.param in METHODS else train(lines, 4)
    if request.param == "pruned":
        model = prune(model, size=300)
    elif request.param == "mixed":
        model = mix([model, train(["tea w1 w0 tea"])], [3, 1])
    write_arpa(model, tmp_path / "ours.arpa")
    return model, lines[:20]


def test_kenlm_reads_what_we_write(written, tmp_path):
    (model, lines), peer = written, pytest.importorskip("kenlm").Model(str(tmp_path / "ours.arpa"))
    for line in lines:
        expected = sentence_cost(entries(model), model.order, line.split())
        assert -peer.score(line) * LN_10 == pytest.approx(expected, abs=1e-4)


@needs("arpa2fst")
def test_kaldi_reads_what_we_write(written, tmp_path):
    log = shell("arpa2fst ours.arpa G.fst 2>&1 && fstinfo G.fst", tmp_path)
    assert "WARNING" not in log
    assert sum(written[0].counts) / 2 < int(re.search(r"# of arcs +(\d+)", log)[1])
