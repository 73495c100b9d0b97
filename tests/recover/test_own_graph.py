"""Kaldi made the samples from the sources in vosk_support.py, which are the truth here."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from search_support import ngram
from vosk_support import LEXICON, PHONES, SAMPLES, large_ngram, say, sentences, small_ngram, true_model, vosk_folder

from wfst_asr import Aligner, Decoder, FormatError, Graph, UnsupportedError, compile_graph, explain, import_fst
from wfst_asr.acoustic.model import load_model
from wfst_asr.compile.own_acoustics import graph_folder_of
from wfst_asr.fst.file import const_bytes, read_fst
from wfst_asr.lexicon import Lexicon, Pronunciation
from wfst_asr.recover.const_arpa import read_const_arpa
from wfst_asr.recover.contexts import recover_tree
from wfst_asr.recover.lexicon import recover_lexicon
from wfst_asr.recover.ngram import recover_ngram

pytestmark = pytest.mark.filterwarnings("ignore:.*guessed how to say")

MODELS = ["biphone", "triphone"]
LETTERS = {f"p{number}": letter for number, letter in enumerate("zabcd", 1)}
TRUE_LEXICON = Lexicon.of(Pronunciation(word, tuple(said), p) for word, ways in LEXICON.items() for p, said in ways)
WIDE = {"beam": 1e4, "word_share": 1, "narrowing": 0, "lm_weight": 1, "word_bonus": 0}


def folder_of(path, *args, **options):
    return graph_folder_of(load_model(vosk_folder(path, *args, **options)))


def sentence_costs(model, texts):
    rows = [[model.words.index(word) for word in ["<s>", *text.split(), "</s>"]] for text in texts]
    return [sum(model.score(np.array([row[:end]], np.int32))[0] for end in range(2, len(row) + 1)) for row in rows]


@pytest.mark.parametrize("graph", ["ngram", "static"])
@pytest.mark.parametrize("name", MODELS)
def test_the_lexicon_is_recovered(name, graph, tmp_path):
    lexicon = recover_lexicon(folder_of(tmp_path, name, graph))
    found = {(each.word, "".join(map(LETTERS.get, each.phones)), each.probability) for each in lexicon}
    true = {(word, said, 1.0 if graph == "static" else p) for word, ways in LEXICON.items() for p, said in ways}
    assert found == {each for each in true if graph == "ngram" or each[0] != "baccab"}  # the n-gram lacks that


@pytest.mark.parametrize("graph", ["ngram", "static"])
@pytest.mark.parametrize("name", MODELS)
def test_the_tree_is_true_where_the_graph_shows_it_and_covers_the_rest(name, graph, tmp_path):
    folder, true = folder_of(tmp_path, name, graph), true_model(name).tree
    shown, model = folder.paths.contexts(), folder.paths.model
    tree = recover_tree(shown, model, folder.phones, "")
    assert tree.width == true.width
    windows = np.c_[shown[:, 0], model.tuples[shown[:, 1], 0], shown[:, 2]][:, : true.width]
    every = np.indices([len(PHONES)] * true.width).reshape(true.width, -1).T + 1
    for kind in (0, 1):
        assert (tree.pdfs(windows, kind) == true.pdfs(windows, kind)).all()
        assert tree.pdfs(every, kind).min() >= 0


def test_a_context_that_is_not_shown_follows_the_phone_that_behaves_alike():
    true = true_model("biphone")
    model, lefts = true.transitions, np.arange(len(PHONES) + 1)
    tree = true.tree
    windows = np.array([(left, phone) for left in lefts for phone in lefts[1:]])
    twins = np.c_[np.where(windows[:, 0] == 9, 4, windows[:, 0]), windows[:, 1]]  # phone 9 acts as phone 4 does
    ids = model.first_ids(windows[:, 1], 0, tree.pdfs(twins, 0), tree.pdfs(twins, 1))
    hidden = (windows[:, 0] == 9) & (windows[:, 1] % 2 == 0)
    shown = np.c_[windows[:, 0], model.tuple_index[ids], 0 * ids][~hidden & (ids > 0)]
    names = [f"p{phone}" for phone in lefts]
    assert (recover_tree(shown, model, names, "").pdfs(windows[hidden], 0) == tree.pdfs(twins[hidden], 0)).all()


def test_too_wide_a_tree_and_too_small_a_graph_are_refused(tmp_path):
    folder = folder_of(tmp_path, "triphone")
    shown, model = folder.paths.contexts(), folder.paths.model
    with pytest.raises(UnsupportedError, match=r"G: it shows only \d+% of its triphone tree"):
        recover_tree(shown[model.tuples[shown[:, 1], 0] < 9], model, folder.phones, "G")
    first = next(row for row in shown if (model.tuples[row[1] + 1, :2] == model.tuples[row[1], :2]).all())
    with pytest.raises(UnsupportedError, match="more than one phone on a side"):
        recover_tree(np.r_[shown, [first + np.array([0, 1, 0])]], model, folder.phones, "G")


@pytest.mark.parametrize("graph", ["ngram", "plain"])
def test_the_ngram_is_recovered(graph, tmp_path):
    found, true, texts = recover_ngram(folder_of(tmp_path, graph=graph)), small_ngram(), sentences(5, 200)
    assert found.counts == true.counts
    assert sentence_costs(found, texts) == pytest.approx(sentence_costs(true, texts), abs=1e-3)


def test_a_const_arpa_file_is_its_ngram(tmp_path):
    found = read_const_arpa(SAMPLES / "biphone/G.carpa", folder_of(tmp_path, graph="static").symbols)
    true, texts = large_ngram(), sentences(1, 200)
    assert found.counts == true.counts
    assert sentence_costs(found, texts) == pytest.approx(sentence_costs(true, texts), abs=1e-3)


@pytest.mark.parametrize(("name", "graph"), [("biphone", "ngram"), ("biphone", "plain"), ("triphone", "ngram")])
def test_the_own_graph_decodes_as_one_from_the_true_sources(name, graph, tmp_path):
    true, rng = true_model(name), np.random.default_rng(0)
    ours = Decoder(compile_graph(model=vosk_folder(tmp_path, name, graph)), **WIDE)
    theirs = Decoder(compile_graph(model=true, lexicon=TRUE_LEXICON, lm=small_ngram()), **WIDE)
    for length in range(5, 25):
        scores = rng.normal(0, 3, (length, true.transitions.n_pdfs)).astype(np.float32)
        found, wanted = ours.decode(scores), theirs.decode(scores)
        assert (found.text, found.cost) == (wanted.text, pytest.approx(wanted.cost, abs=1e-2))


@pytest.mark.parametrize("name", MODELS)
def test_a_static_graph_keeps_its_costs_and_gains_times(name, tmp_path):
    true, rng, folder = true_model(name), np.random.default_rng(0), vosk_folder(tmp_path, name, "static")
    ours = Decoder(compile_graph(model=folder), **WIDE)
    theirs = Decoder(import_fst(folder / "graph/HCLG.fst", folder / "graph/words.txt", model=true), **WIDE)
    for length in range(5, 25):
        scores = rng.normal(0, 3, (length, true.transitions.n_pdfs)).astype(np.float32)
        found, wanted = ours.decode(scores), theirs.decode(scores)
        assert (found.text, found.cost) == (wanted.text, pytest.approx(wanted.cost, abs=1e-2))
    words = ours.decode(say(true, "dcba a ab _ abba")).words
    times = [("dcba", 4, 20), ("a", 20, 24), ("abe", 24, 32), ("abba", 36, 52)]
    assert [(word.text, word.start_frame, word.end_frame) for word in words] == times
    assert words[0].start == pytest.approx(0.12) and words[0].confidence > words[2].confidence
    assert ours.decode(say(true, "a ab"), bias={"ab": 3}).text == "a ab"


@pytest.mark.parametrize(("name", "graph"), [("biphone", "ngram"), ("triphone", "ngram"), ("biphone", "static")])
def test_the_own_graph_takes_new_words(name, graph, tmp_path):
    compile_graph(model=vosk_folder(tmp_path, name, graph)).save(tmp_path / "saved")
    decoder, scores = Decoder(tmp_path / "saved", beam=300), say(true_model(name), "ba cabba _ dad")
    assert "Cabba" not in decoder.decode(scores).text
    assert decoder.decode(scores, words=["Cabba"]).text == "ba Cabba dad"
    assert decoder.decode(scores, bias=["Cabba"]).text == "ba Cabba dad"
    assert Decoder(compile_graph(model=tmp_path, words={"X": "cabba"}), beam=300).decode(scores).text == "ba X dad"


def test_a_static_triphone_graph_says_that_it_takes_no_new_words(tmp_path):
    with pytest.raises(UnsupportedError, match="no place for new words; compile one with --lm"):
        Decoder(compile_graph(model=vosk_folder(tmp_path, "triphone", "static")), words=["cabba"])


@pytest.mark.parametrize("graph", ["ngram", "static"])
def test_another_language_needs_no_lexicon(graph, tmp_path):
    folder, scores = vosk_folder(tmp_path, graph=graph), say(true_model("biphone"), "bad cabba")
    (tmp_path / "grammar.txt").write_text("BAD $name\nDAD CAB\n")
    for language in ({"grammar": tmp_path / "grammar.txt"}, {"lm": ngram(["BAD $name", "DAD CAB"])}):
        result = Decoder(compile_graph(model=folder, **language)).decode(scores, slots={"name": ["Cabba", "Dabba"]})
        assert (result.text, result.slots) == ("BAD Cabba", {"name": "Cabba"})


@pytest.mark.parametrize("graph", ["ngram", "static"])
def test_align_and_explain_work(graph, tmp_path):
    own, scores = compile_graph(model=vosk_folder(tmp_path, graph=graph)), say(true_model("biphone"), "bad _ cabba")
    words = Aligner(own).align(scores, "bad cabba").words
    assert [(word.start_frame, word.end_frame) for word in words] == [(4, 16), (20, 40)]
    assert explain(Decoder(own), scores, "bad cabba").cause == "vocabulary"
    assert explain(Decoder(own), say(true_model("biphone"), "a ab"), "a ab").cause == "language model"


@pytest.mark.parametrize("graph", ["plain", "static"])
def test_the_rescoring_ngram_takes_the_place_of_the_graphs(graph, tmp_path):
    scores = say(true_model("biphone"), "a ab")
    assert Decoder(compile_graph(model=vosk_folder(tmp_path / "a", graph=graph))).decode(scores).text == "a abe"
    rescored = Decoder(compile_graph(model=vosk_folder(tmp_path / "b", graph=graph, rescore=True)), **WIDE)
    true = Decoder(compile_graph(model=true_model("biphone"), lexicon=TRUE_LEXICON, lm=large_ngram()), **WIDE)
    assert rescored.decode(scores).text == "a ab"
    assert rescored.decode(scores).cost == pytest.approx(true.decode(scores).cost, abs=1e-2)


def test_a_gr_fst_that_is_no_ngram_is_searched_as_it_is(tmp_path):
    decoder = Decoder(compile_graph(model=vosk_folder(tmp_path, graph="grammar")), beam=1000)
    heard = [decoder.decode(say(true_model("biphone"), text)).text for text in ("cd bad d", "ab d", "ab", "dad")]
    assert heard[:3] == ["cad bad d", "ab d", "ab"] and heard[3] != "dad"


def test_the_folders_options_are_followed(tmp_path):
    usual = compile_graph(model=vosk_folder(tmp_path)).defaults
    (tmp_path / "conf/model.conf").write_text("--beam=40\n--acoustic-scale=0.5\n--max-active=77\n")
    options = compile_graph(model=tmp_path).defaults
    assert (options.lm_weight, options.beam, options.max_active) == (2, pytest.approx(4 * usual.beam), 77)


def test_phones_have_their_names_unless_those_are_another_models(tmp_path):
    for names, wanted in ((PHONES, "a_B"), (["SIL", "SPN", *PHONES[1:]], "p2_B")):
        lines = (f"{name} {number}\n" for number, name in enumerate(["<eps>", *names, "#0"]))
        (vosk_folder(tmp_path / wanted) / "graph/phones.txt").write_text("".join(lines))
        result = Decoder(compile_graph(model=tmp_path / wanted)).decode(say(true_model("biphone"), "abba"))
        assert result.words[0].phones[0].text == wanted


def test_the_graph_is_converted_once_and_without_pynini(tmp_path, monkeypatch):
    monkeypatch.setenv("WFST_ASR_CACHE", str(tmp_path / "cache"))
    code = "import sys; sys.modules['pynini'] = None; import wfst_asr; wfst_asr.compile_graph(model=sys.argv[1])"
    subprocess.run([sys.executable, "-c", code, vosk_folder(tmp_path / "model")], check=True)
    monkeypatch.setattr("wfst_asr.recover.folder.read_any_fst", None)
    assert isinstance(compile_graph(model=tmp_path / "model"), Graph)


def cut(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:300])


def replaced(name, sample):
    return lambda folder: shutil.copy(SAMPLES / sample, folder / name)


def endless_word(folder):
    start, finals, counts, arcs, *_ = read_fst(path := folder / "graph/HCLG.fst")
    model = true_model("biphone").transitions
    inner = np.flatnonzero((model.phone[arcs["ilabel"]] == PHONES.index("b_I") + 1) & ~model.is_loop[arcs["ilabel"]])
    arcs["target"][inner], arcs["olabel"][inner] = np.arange(len(counts)).repeat(counts)[inner], 0
    path.write_bytes(const_bytes(start, finals, counts, arcs))


@pytest.mark.parametrize(
    ("graph", "spoil", "message"),
    [
        ("ngram", cut("graph/Gr.fst"), "Gr.fst: the FST is damaged"),
        ("ngram", cut("graph/HCLr.fst"), "HCLr.fst: the FST is damaged"),
        ("ngram", lambda folder: (folder / "graph/Gr.fst").unlink(), "no Gr.fst"),
        ("ngram", lambda folder: (folder / "graph/phones/word_boundary.int").unlink(), "word_boundary.int"),
        ("ngram", replaced("graph/phones/word_boundary.int", "biphone/words.txt"), "word_boundary.int:1: "),
        ("ngram", replaced("graph/HCLr.fst", "triphone/HCLr.fst"), "HCLr.fst: its .* not th"),
        ("ngram", replaced("graph/HCLr.fst", "biphone/Gr.ngram.fst"), "HCLr.fst: this is a language model"),
        ("plain", lambda folder: (folder / "graph/words.txt").unlink(), "Gr.fst: it has no table"),
        ("static", lambda folder: (folder / "graph/words.txt").write_text("a 1"), "HCLG.fst: no word has its label"),
        ("static", endless_word, "HCLG.fst: its paths are not this model's words"),
    ],
)
def test_a_damaged_or_foreign_file_is_named(graph, spoil, message, tmp_path):
    spoil(vosk_folder(tmp_path, graph=graph))
    with pytest.raises(FormatError, match=message):
        compile_graph(model=tmp_path)


def test_a_damaged_rescoring_ngram_is_named(tmp_path):
    cut("rescore/G.carpa")(vosk_folder(tmp_path, graph="static", rescore=True))
    with pytest.raises(FormatError, match=r"G\.carpa"):
        compile_graph(model=tmp_path)
