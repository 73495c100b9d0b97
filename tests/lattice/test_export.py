import gzip

import pytest
from kaldi_support import kaldi
from lattice_support import WIDE, letter_graph, noise, said, tiny_graph

from wfst_asr import Decoder, FormatError
from wfst_asr.lattice.kaldi import lattice_text, writing_lattices


@pytest.mark.parametrize("kind", ["characters", "pieces", "hmm"])
@pytest.mark.parametrize("seed", range(3))
def test_pynini_finds_the_same_best_sentences(kind, seed):
    pynini, graph = pytest.importorskip("pynini"), tiny_graph(kind)
    result = Decoder(graph, **WIDE | {"lattice_beam": 9}).decode(noise(seed, 14, graph.topology.n_columns))
    fst, ours = result.lattice.to_fst(), result.nbest(8)
    table = fst.output_symbols()
    paths = pynini.shortestpath(fst, nshortest=8, unique=True, delta=1e-6).paths(table, table)
    theirs = sorted((float(weight), text) for _, text, weight in paths.items())
    assert [text for _, text in theirs] == [each.text for each in ours]
    assert [cost for cost, _ in theirs] == pytest.approx([each.cost for each in ours], abs=1e-2)


@pytest.fixture
def archive(tmp_path):
    """Two lattices with a graph's words, a phrase of new ones and a spelled-out one."""
    graph, path = letter_graph(), tmp_path / "out.lat.gz"
    decoder = Decoder(graph, lm_weight=0.5, words=["New York"])
    results = {
        "u1": decoder.decode(said("__the cat___ sat on zebra__", doubts={6: ("h", 1)})),
        "u2": decoder.decode(said("call new york")),
    }
    with writing_lattices(path, graph.words) as write:
        for key, result in results.items():
            write(lattice_text(key, result.lattice, graph.words))
    table = dict(line.split()[::-1] for line in (tmp_path / "out.lat.words.txt").read_text().splitlines())
    return path, table, results


def test_the_word_table_covers_new_and_spelled_out_words(archive):
    path, table, _ = archive
    arcs = [
        fields for line in gzip.decompress(path.read_bytes()).decode().splitlines() if len(fields := line.split()) == 4
    ]
    assert {table[label] for _, _, label, _ in arcs} >= {"<eps>", "cat", "hat", "zebra", "New", "York"}
    assert table["0"] == "<eps>"
    assert len(set(table.values())) == len(table)


def test_kaldi_finds_the_same_words_at_the_same_times(archive, tmp_path):
    path, table, results = archive
    source, best = f"ark:gunzip -c {path}|", f"ark:{tmp_path}/best"
    for key, *labels in map(
        str.split, kaldi("lattice-best-path", "--acoustic-scale=2", source, "ark,t:-").splitlines()
    ):
        assert " ".join(table[label] for label in labels) == results[key].text
    kaldi("lattice-1best", "--acoustic-scale=2", source, best)
    rows = [line.split() for line in kaldi("nbest-to-ctm", "--frame-shift=0.02", best, "-").splitlines()]
    found = [(table[word], float(start), round(float(start) + float(size), 2)) for _, _, start, size, word in rows]
    assert found[:5] == [word[:3] for word in results["u1"].words]


def test_a_failed_run_leaves_no_files(tmp_path):
    graph = letter_graph()
    lattice = Decoder(graph).decode(said("a")).lattice
    with pytest.raises(FormatError, match="without spaces"), writing_lattices(tmp_path / "x", graph.words) as write:
        write(lattice_text("two words", lattice, graph.words))
    assert not list(tmp_path.iterdir())
