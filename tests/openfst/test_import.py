import gzip
import struct

import numpy as np
import pynini
import pytest
import pywrapfst
from hypothesis import given, settings
from kaldi_support import damaged, kaldi, small_model

from wfst_asr import Decoder, FormatError, Graph, InputWarning, UnsupportedError, graph_info
from wfst_asr.lattice.kaldi import lattice_text, writing_lattices
from wfst_asr.openfst import export_fst, import_fst

WORDS = ["<eps>", "một", "[noise]", "two"]


def make_fst(arcs, finals=(0,)):
    fst = pynini.Fst()
    fst.add_states(1 + max(max(arc[0], arc[4]) for arc in arcs))
    for source, *arc in arcs:
        fst.add_arc(source, pynini.Arc(*arc))
    for state in finals:
        fst.set_final(state, 0.5)
    return fst.set_start(0)


def random_fst(seed):
    """Words are on any arc but an epsilon that leads back, so that many epsilon cycles occur and none writes words."""
    rng, arcs = np.random.default_rng(seed), [(state, 3, 0, 4, (state + 1) % 6) for state in range(6)]
    for _ in range(18):
        source, target, label = *rng.integers(6, size=2), rng.integers(1, 4) * (rng.random() < 0.5)
        arcs.append((source, label, rng.integers(4) * (label > 0), rng.uniform(0, 3), target))
    return make_fst([*arcs, (5, 0, 3, 0.25, 6), (6, 1, 0, -1, 0)], (0, 2, 6))


def with_table(fst):
    table = pynini.SymbolTable()
    for word in WORDS:
        table.add_symbol(word)
    return fst.set_output_symbols(table)


def as_const(fst):
    return pywrapfst.convert(fst, "const").write_to_string()


@pytest.mark.parametrize("seed", range(25))
def test_the_best_path_is_pyninis_even_through_epsilon_cycles(seed):
    fst, scores = random_fst(seed), np.random.default_rng(seed).normal(-3, 2, (9, 3))
    frames = make_fst([(t, c + 1, c + 1, -scores[t, c], t + 1) for t in range(9) for c in range(3)], ()).set_final(9)
    path = pynini.shortestpath(pynini.compose(frames, fst.copy().arcsort())).paths()
    result = Decoder(import_fst(fst, WORDS), beam=1e4, lm_weight=1, word_bonus=0).decode(scores)
    assert result.cost == pytest.approx(float(path.weight()), abs=1e-3)
    assert result.text.split() == [WORDS[label] for label in path.olabels() if label]


def test_every_form_of_file_gives_the_same_graph(tmp_path):
    fst = with_table(random_fst(0))
    vector, expected = fst.write_to_string(), import_fst(fst)
    piped = vector.replace(struct.pack("<qq", 0, 7), struct.pack("<qq", 0, -1), 1)
    assert piped != vector
    forms = {"vector": vector, "const": as_const(fst), "piped": piped, "fst.gz": gzip.compress(vector)}
    forms["log"] = pynini.arcmap(fst, map_type="to_log").write_to_string()
    for name, content in forms.items():
        (tmp_path / name).write_bytes(content)
        import_fst(tmp_path / name).save(tmp_path / "graph")
        graph = Graph.load(tmp_path / "graph")
        assert graph.packed.cells.tobytes() == expected.packed.cells.tobytes()
        assert graph.words.tolist() == WORDS[1:]


def gapped_graph(first=2):
    """Its table has words that no arc writes, as Kaldi's has those that the n-gram lacks."""
    names = {0: "<eps>", 1: "!SIL", first: "ab", first + 1: "<NOISE>", first + 2: "ba", first + 3: "#0"}
    return import_fst(make_fst([(0, 1, first, 1, 0), (0, 2, first + 2, 1, 0), (0, 3, first + 3, 1, 0)]), names), names


def test_lattices_and_exports_keep_the_ids_of_words_txt(tmp_path):
    graph, names = gapped_graph()
    graph.save(tmp_path / "graph")
    graph = Graph.load(tmp_path / "graph")
    result = Decoder(graph).decode(np.log(np.eye(3)[[1, 0, 2, 1]] + 1e-3))
    assert (result.text, graph_info(graph)["words"]) == ("ba ab ba", 2)
    assert dict(export_fst(graph).output_symbols()) == {0: "<eps>", 2: "ab", 4: "ba"}
    with writing_lattices(tmp_path / "lat", graph.words) as write:
        write(lattice_text("u", result.lattice, graph.words))
    assert (tmp_path / "lat.words.txt").read_text() == "<eps> 0\nab 2\nba 4\n"
    _, *labels = kaldi("lattice-best-path", f"ark:{tmp_path / 'lat'}", "ark,t:-").split()
    assert " ".join(names[int(label)] for label in labels) == result.text


def test_word_ids_too_large_to_keep_are_numbered_anew():
    with pytest.warns(InputWarning, match="number the words anew"):
        assert gapped_graph(2**30)[0].words.tolist() == ["ab", "ba"]


def test_an_aligned_file_is_read(tmp_path):
    (fst := with_table(random_fst(0))).write(tmp_path / "a")
    kaldi("fstconvert", "--fst_type=const", "--fst_align", tmp_path / "a", tmp_path / "b")
    assert import_fst(tmp_path / "b").packed.cells.tobytes() == import_fst(fst).packed.cells.tobytes()


@pytest.mark.parametrize("write", [pynini.Fst.write_to_string, as_const])
def test_a_damaged_file_is_refused_or_safe_to_search(write, tmp_path):
    whole, path = write(with_table(random_fst(1))), tmp_path / "HCLG.fst"

    @settings(max_examples=300)
    @given(damaged(whole))
    def check(content):
        path.write_bytes(content)
        try:
            import_fst(path).save(tmp_path / "graph")
        except FormatError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)
        else:
            assert len(content) == len(whole)
            graph = Graph.load(tmp_path / "graph")
            assert Decoder(graph).decode(np.full((5, graph.topology.n_columns), -1.0)).frames == 5

    check()


@pytest.mark.parametrize(
    ("arcs", "finals", "options", "message"),
    [
        ([(0, 1, 0, 0, 1), (1, 0, 1, 0, 2), (2, 0, 0, 0, 1)], [1], {}, "state 1 is on an epsilon cycle that writes"),
        ([(0, 1, 0, 0, 1), (1, 0, 0, 1, 2), (2, 0, 0, -2, 1)], [1], {}, "whose cost is negative"),
        ([(0, 1, 0, 0, 0), *((s, 0, 0, 1, (s + 1) % 600) for s in range(600))], [0], {}, "run fstrmepsilon"),
        ([(0, 1, 9, 0, 1)], [1], {}, "no word has its output label 9"),
        ([(0, 1, 1, 0, 1)], [], {}, "no path leads to a final state"),
        ([(0, 5, 1, 0, 1)], [1], {"columns": 4}, "input label 5, for 4 score columns"),
        ([(0, 1, 1, 0, 1)], [1], {"labels": "transition-ids"}, "give the Kaldi model"),
        ([(0, 99, 1, 0, 1)], [1], {"model": small_model()}, "the model has 16 transition-ids"),
        ([(0, 2, 1, 0, 1)], [1], {"model": small_model()}, "no self-loops"),
        ([(0, 2, 1, 0, 1), (1, 2, 0, 0, 1)], [1], {"model": small_model()}, "--labels columns"),
    ],
)
def test_a_graph_that_cannot_be_searched_rightly_is_refused(arcs, finals, options, message):
    with pytest.raises(FormatError, match=message):
        import_fst(make_fst(arcs, finals), WORDS, **options)


def test_word_tables_may_have_gaps_and_disambiguation_symbols(tmp_path):
    fst, table = make_fst([(0, 1, 700, 0, 1), (1, 2, 5, 0, 2), (2, 0, 3, 0, 3)], [3]), tmp_path / "words.txt"
    table.write_text("\ufeff<eps>\t0\r\n\r\nfar 700\r\n#0 5\r\nnear  3", "utf-8")
    assert Decoder(import_fst(fst, table)).decode(-np.ones((2, 2))).text == "far near"
    for content, message in [("far 700\nnear", "words.txt:2: 'near' is not"), ("a 3\nb 3", "has the id of 'a'")]:
        table.write_text(content)
        with pytest.raises(FormatError, match=message):
            import_fst(fst, table)


def test_an_imported_graph_refuses_what_needs_a_lexicon():
    with pytest.raises(UnsupportedError, match="imported graph"):
        Decoder(import_fst(random_fst(0), WORDS), words=["new"])


def test_half_of_a_look_ahead_graph_is_named_as_such(tmp_path):
    (tmp_path / "HCLr.fst").write_bytes(b"\xd6\xfd\xb2\x7e\x10\0\0\0olabel_lookahead\x08\0\0\0standard")
    with pytest.raises(FormatError, match=r"half of a look-ahead graph.*Gr\.fst"):
        import_fst(tmp_path / "HCLr.fst")
