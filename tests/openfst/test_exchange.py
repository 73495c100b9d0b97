"""Export and import, judged by pynini's shortest path and by Kaldi's decoders."""

import numpy as np
import pynini
import pytest
from kaldi_support import CHAIN, PLAIN, kaldi, load_all, small_model

from wfst_asr import Decoder, Graph, InputWarning, UnsupportedError, add_words, compile_graph
from wfst_asr.acoustic.model import load_model
from wfst_asr.acoustic.speakers import with_speakers
from wfst_asr.evaluate.wer import score
from wfst_asr.hmm.topology import FINAL, HmmState
from wfst_asr.io.archives import writing_archive
from wfst_asr.io.inputs import read_inputs
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.openfst import export_fst, import_fst

EXACT = {"beam": 1e4, "max_active": 10**6, "lm_weight": 1, "word_bonus": 0, "closed_vocabulary": True}
TEXT = "ab ba\nab a ab\nbb a\na a bb ab\nba\nba bb ba a\n"
LEXICON = {"ab": ["a é", "é"], "ba": "é a", "a": "a", "bb": "é é"}
SKIPS = (HmmState(0, 0, ((0, 0.5), (1, 0.3), (2, 0.2))), HmmState(1, 1, ((0, 0.2), (1, 0.3), (2, 0.5))), FINAL)
ACOUSTICS = {
    "characters": lambda: {"tokens": ["a", "<unk>", "|", "<pad>", "b"]},
    "no separator": lambda: {"tokens": ["<pad>", "a", "b"]},
    "pieces": lambda: {"tokens": ["▁a", "▁ab", "▁", "a", "b", "ba", "▁b", ".", "<blk>"]},
    "ctc phones": lambda: {"tokens": ["<blk>", "a", "é", "|"], "lexicon": LEXICON},
    "triphones": lambda: {"model": small_model(), "lexicon": LEXICON},
    "chain": lambda: {"model": small_model(hmm=CHAIN), "lexicon": LEXICON},
    "skips": lambda: {"model": small_model(hmm=SKIPS), "lexicon": LEXICON},
}


@pytest.fixture
def text(tmp_path):
    (path := tmp_path / "text.txt").write_text(TEXT)
    return path


def random_scores(graph, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(-4, 3, (rng.integers(6, 14), graph.topology.n_columns)).astype(np.float32)


def best_path(fst, scores, columns):
    """Return the cost, words and input labels of pynini's best path. `columns` gives each label's."""
    frames = pynini.Fst()
    frames.add_states(len(scores) + 1)
    for frame, row in enumerate(scores):
        for label, column in enumerate(columns, 1):
            frames.add_arc(frame, pynini.Arc(label, label, -row[column], frame + 1))
    path = pynini.shortestpath(pynini.compose(frames.set_start(0).set_final(len(scores)), fst)).paths()
    words = " ".join(fst.output_symbols().find(label) for label in path.olabels() if label)
    return float(path.weight()), words, [label for label in path.ilabels() if label]


@pytest.mark.filterwarnings("ignore::wfst_asr.InputWarning")
@pytest.mark.parametrize("language", ["grammar", "static"])
@pytest.mark.parametrize("acoustics", ACOUSTICS)
def test_an_export_and_its_import_have_the_graphs_best_cost(acoustics, language, text):
    source = {"grammar": text} if language == "grammar" else {"lm": text, "static": True}
    graph = compile_graph(**ACOUSTICS[acoustics](), **source)
    fst = export_fst(graph)
    again = import_fst(fst)
    assert again.topology.n_columns == graph.topology.n_columns
    for seed in range(8):
        scores = random_scores(graph, seed)
        cost, words, _ = best_path(fst, scores, range(graph.topology.n_columns))
        assert Decoder(graph, **EXACT).decode(scores).cost == pytest.approx(cost, abs=1e-3)
        result = Decoder(again, **EXACT).decode(scores)
        assert result.cost == pytest.approx(cost, abs=1e-3)
        assert result.text == words or acoustics not in ("characters", "pieces")  # the others have ties


@pytest.mark.filterwarnings("ignore::wfst_asr.InputWarning")
@pytest.mark.parametrize("acoustics", ["characters", "pieces", "triphones"])
def test_an_ngram_that_is_applied_in_the_search_is_exported_as_if_static(acoustics, text):
    fst = export_fst(compile_graph(**ACOUSTICS[acoustics](), lm=text))
    static = compile_graph(**ACOUSTICS[acoustics](), lm=text, static=True)
    for seed in range(8):
        scores = random_scores(static, seed)
        cost, _, _ = best_path(fst, scores, range(static.topology.n_columns))
        assert Decoder(static, **EXACT).decode(scores).cost == pytest.approx(cost, abs=1e-3)


@pytest.mark.parametrize("hmm", [PLAIN, CHAIN, SKIPS])
def test_transition_ids_follow_the_models_hmms(hmm, text):
    model = small_model(hmm=hmm)
    graph, ids = compile_graph(model=model, lexicon=LEXICON, lm=text, static=True), model.transitions
    fst = export_fst(graph, model=model)
    again = import_fst(fst, model=model)
    for seed in range(8):
        scores = random_scores(graph, seed)
        cost, _, labels = best_path(fst, scores, ids.pdf[1:])
        assert Decoder(graph, **EXACT).decode(scores).cost == pytest.approx(cost, abs=1e-3)
        assert Decoder(again, **EXACT).decode(scores).cost == pytest.approx(cost, abs=1e-3)
        move, end = None, len(hmm) - 1
        for label in labels:
            if ids.is_loop[label]:
                assert ids.tuple_index[label] == ids.tuple_index[move]
                continue
            if move is None or ids.destination[move] == end:
                assert ids.state[label] == 0
            else:
                assert (ids.phone[label], ids.state[label]) == (ids.phone[move], ids.destination[move])
            move = label
        assert ids.destination[move] == end


def test_export_says_what_it_leaves_out(text):
    text.write_text(TEXT + "ab $name\n")
    graph = add_words(compile_graph(**ACOUSTICS["characters"](), lm=text), ["abba"])
    with pytest.warns(InputWarning, match=r"sentences with \$name, the added words, such as abba, the spelling"):
        export_fst(graph)


def test_an_imported_graph_has_no_transition_ids_to_export(text):
    model = small_model()
    fst = export_fst(compile_graph(model=model, lexicon=LEXICON, grammar=text), model=model)
    with pytest.raises(UnsupportedError, match="leave --model out"):
        export_fst(import_fst(fst, model=model), model=model)


def test_the_commands_make_a_round_trip(cli, text, tmp_path):
    graph = compile_graph(**ACOUSTICS["characters"](), grammar=text)
    graph.save(tmp_path / "a.wfst")
    assert cli("export", tmp_path / "a.wfst", "-o", tmp_path / "TLG.fst").exit_code == 0
    pynini.Fst.read(tmp_path / "TLG.fst").set_output_symbols(None).write(tmp_path / "bare.fst")
    arguments = ("import", tmp_path / "bare.fst", "-o", tmp_path / "b.wfst", "--lm-weight", 2)
    assert "--words" in cli(*arguments).stderr
    assert cli(*arguments, "--words", tmp_path / "TLG.words.txt").exit_code == 0
    again = Graph.load(tmp_path / "b.wfst")
    assert again.defaults.lm_weight == 2
    scores = random_scores(graph, 0)
    assert Decoder(again, **EXACT).decode(scores).text == Decoder(graph, **EXACT).decode(scores).nearest


def decode_an4(graph, data, **options):
    decoder = Decoder(graph, model=data / "an4/kaldi-tri1", **options)
    pairs = with_speakers(decoder.model, read_inputs([data / "an4/test/feats.ark"], utt2spk=data / "an4/test/utt2spk"))
    return {utterance.id: decoder.decode(utterance.load(), speaker=who).text.split() for utterance, who in pairs}


@pytest.fixture(scope="module")
def an4_graph(data):
    return compile_graph(model=data / "an4/kaldi-tri1", lexicon=data / "an4/an4.dic", lm=data / "an4/an4.lm")


def test_kaldis_graph_gives_kaldis_words(data):
    folder = data / "an4/kaldi-tri1"
    graph = import_fst(folder / "HCLG.fst", folder / "words.txt", model=folder)
    assert graph.frame_shift == 0.01
    assert decode_an4(graph, data, beam=60 * 16, lm_weight=16) == read_transcripts(folder / "expected.txt")


def test_our_own_graph_is_as_accurate_as_kaldis(an4_graph, data):
    assert score(read_transcripts(data / "an4/test/text"), decode_an4(an4_graph, data)).total.rate <= 10.5


def test_kaldi_decodes_and_splits_into_phones_with_our_export(an4_graph, data, tmp_path):
    folder = data / "an4/kaldi-tri1"
    model, fst = load_model(folder), export_fst(an4_graph, model=folder)
    fst.write(tmp_path / "HCLG.fst")
    scores = {key: model.scores(x) for key, x in list(load_all(data / "an4/test/feats.ark").items())[::10]}
    with writing_archive(str(tmp_path / "scores.ark")) as write:
        for key, matrix in scores.items():
            write(key, matrix)
    files = (folder / "final.mdl", tmp_path / "HCLG.fst", f"ark:{tmp_path}/scores.ark")
    words = kaldi(
        "decode-faster-mapped", "--beam=60", "--acoustic-scale=0.0625", *files, "ark,t:-", f"ark:{tmp_path}/a"
    )
    phones = kaldi("ali-to-phones", files[0], f"ark:{tmp_path}/a", "ark,t:-")
    decoder = Decoder(an4_graph, beam=960, lm_weight=16, word_bonus=0)
    for matrix, said, split in zip(scores.values(), words.splitlines(), phones.splitlines(), strict=True):
        result = decoder.decode(matrix)
        assert [fst.output_symbols().find(int(label)) for label in said.split()[1:]] == result.text.split()
        names = [model.phones[int(phone)] for phone in split.split()[1:]]
        assert [name for name in names if name != "SIL"] == [p.text for word in result.words for p in word.phones]


@pytest.mark.parametrize("acoustics", ["characters", "pieces"])
def test_kaldi_decodes_ctc_scores_with_our_export(acoustics, text, tmp_path):
    graph = compile_graph(**ACOUSTICS[acoustics](), grammar=text)
    (fst := export_fst(graph)).write(tmp_path / "TLG.fst")
    with writing_archive(str(tmp_path / "scores.ark")) as write:
        for seed in range(8):
            write(str(seed), random_scores(graph, seed))
    files = (tmp_path / "TLG.fst", f"ark:{tmp_path}/scores.ark", "ark,t:-")
    lines = kaldi("decode-faster", "--beam=1000", "--acoustic-scale=1", *files).splitlines()
    ours = [Decoder(graph, **EXACT).decode(random_scores(graph, seed)).nearest.split() for seed in range(8)]
    assert [[fst.output_symbols().find(int(label)) for label in line.split()[1:]] for line in lines] == ours
