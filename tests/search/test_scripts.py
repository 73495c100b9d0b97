"""Scripts with no spaces, marks that are not said, and pieces of bytes, from scores to text."""

import itertools
import re

import numpy as np
import pytest
from search_support import frames, ngram
from transducer_support import Echo

from wfst_asr import Aligner, Decoder, Graph, compile_graph
from wfst_asr.acoustic.transducer import TransducerModel
from wfst_asr.lexicon.byte_pieces import GPT2, ICEFALL
from wfst_asr.openfst import export_fst

HAN = [*"我想听明天再在来他家的灯打开客厅张章伟找好"]
LATIN = [*"abcdefghijklmnopqrstuvwxyz"]
SPACED = ["<pad>", "|", *HAN, *LATIN]
PIECES = ["<pad>", "▁", "▁我", "▁music", "▁ok厅", "想听", "的灯", "厅的", "开客", "来，", "，", "。", *HAN, *LATIN]
SEGMENTED = ["明天 再 来", "他 在 家", "打开 客厅 的 灯", "我 想 听 music"] * 5


def said(tokens, pieces):
    """Return scores in which each piece is sure. `a/b` makes `a` a little likelier than `b`."""
    rows = [{tokens.index(each): 0.5 * rank for rank, each in enumerate(piece.split("/"))} for piece in pieces.split()]
    return frames([0, *(column for row in rows for column in (row, 0))], len(tokens), 18)


@pytest.fixture
def grammar(tmp_path):
    def grammar(tokens, *sentences, **options):
        (path := tmp_path / "sentences.txt").write_text("\n".join(sentences), "utf-8")
        compile_graph(tokens=tokens, grammar=path, **options).save(tmp_path / "graph.wfst")
        return Decoder(Graph.load(tmp_path / "graph.wfst"), frame_shift=0.02)

    return grammar


@pytest.mark.parametrize(
    ("tokens", "pieces", "text"),
    [
        (SPACED, "明 天 在/再 来", "明天 再 来"),
        (SPACED, "明 | 天 | 在/再 | 来 |", "明天 再 来"),
        (SPACED, "我 想 听 m u s i c 好", "我 想 听 music 好"),
        (SPACED, "我 想 听 j a z z 的 灯", "我 想 听 jazz 的 灯"),
        (PIECES, "打 开客 厅的 灯", "打开 客厅 的 灯"),
        (PIECES, "▁我 想听 ▁music", "我 想 听 music"),
        (PIECES, "张 厅的 灯", "张 厅 的 灯"),
        (PIECES, "明 天 在/再 来， 他 在 家 。", "明天 再 来， 他 在 家。"),
        (PIECES[:1] + PIECES[5:], "打 开客 厅的 张", "打开 客厅 的 张"),
    ],
)
def test_an_ngram_of_words_needs_no_boundaries(tokens, pieces, text):
    result = Decoder(compile_graph(tokens=tokens, lm=ngram(SEGMENTED))).decode(said(tokens, pieces))
    assert result.text == result.nbest(3)[0].text == text
    assert [word.text for word in result.words] == text.split()
    assert [word.text for word in result.lattice.nbest(1)[0].words] == text.replace("，", "").replace("。", "").split()
    starts = [word.start_frame for word in result.words]
    assert starts == sorted(starts)


def test_english_still_needs_its_boundaries():
    decoder = Decoder(compile_graph(tokens=SPACED, lm=ngram([*SEGMENTED, "a part"])))
    assert [decoder.decode(said(SPACED, each)).text for each in ("a p a r t", "m u | s i c")] == ["apart", "mu sic"]


def test_with_no_language_model_the_spaces_are_the_models():
    decoder = Decoder(compile_graph(tokens=PIECES))
    result = decoder.decode(scores := said(PIECES, "▁我 想听 ▁music ， 找 张/章 伟 。"))
    assert result.text == "我想听 music，找张伟。"
    assert [word.text for word in result.words] == ["我", "想", "听", "music，", "找", "张", "伟。"]
    assert decoder.decode(scores, bias=["章伟"]).text == "我想听 music，找章伟。"


def test_a_long_stream_reads_as_the_whole_does():
    decoder, scores = Decoder(compile_graph(tokens=PIECES)), said(PIECES, "想听 的灯 ▁music " * 12)
    stream = decoder.stream()
    for row in scores:
        stream.accept(row[None])
        assert ("想听的灯 music" * 12).startswith(stream.partial().text)
    assert stream.finish().text == "想听的灯 music" * 12


def test_a_long_word_does_not_push_out_its_first_characters():
    tokens = ["<pad>", *"我去人民公园广场", *map(chr, range(0x8000, 0x8C00))]
    graph = compile_graph(tokens=tokens, lm=ngram(["我 去 人民公园", "我 去 广场"]))
    assert Decoder(graph).decode(said(tokens, "我 去 人 民 公 场")).text == "我 去 人 民 公 场"


@pytest.mark.parametrize("sentence", ["打开 客厅 的 灯", "打开客厅的灯。", "「打开」客厅，的灯"])
@pytest.mark.parametrize("pieces", ["打 开客 厅的 灯 。", "▁ 打 ▁ 开 客 ▁ 厅 的灯"])
def test_a_grammar_need_not_be_segmented(grammar, sentence, pieces):
    decoder = grammar(PIECES, sentence, "打开 灯")
    assert decoder.decode(said(PIECES, pieces)).text == sentence
    assert not decoder.decode(said(PIECES, "明 天 再 来 他 在 家")).matched


def test_slots_wildcards_and_spotting(grammar):
    decoder = grammar(PIECES, "找 $name", "我 想 听 $*")
    assert decoder.decode(said(PIECES, "找 开 ▁ok厅"), slots={"name": ["开OK厅", "他"]}).slots == {"name": "开OK厅"}
    assert decoder.decode(said(PIECES, "▁我 想听 明 天 ▁music")).text == "我 想 听 明天 music"
    assert grammar(PIECES, "客厅", spot=True).decode(said(PIECES, "打 开客 厅的 灯")).text == "客厅"


@pytest.mark.parametrize("boundary", [["|"], []])
def test_a_spelled_cluster_keeps_its_marks(boundary):
    tokens = ["<pad>", *boundary, *"ไปเรียนภาษทว"]
    decoder = Decoder(compile_graph(tokens=tokens, lm=ngram(["ไป ภาษา ไทย"])))
    assert decoder.decode(said(tokens, " ".join("ไปเรียนภาษาไทย"))).text == "ไป เรี ย น ภาษา ไทย"


@pytest.mark.parametrize(
    ("letters", "written", "heard"),
    [
        ("كتبالودَ", "كَتَبَ الولـد؟", "ك ت ب َ | ا ل و ل د"),
        ("שלום", "\u200fשָׁלוֹם", "ש ל ו ם"),
        ("میرو", "می\u200cروم", "م ی | ر و م"),
        ("میرو\u200c", "مي\u200cروم", "م ی ر و م"),
        ("ışkizmr", "IŞIK İzmir", "ı ş ı k | i z m i r"),
        ("οδσς", "ΟΔΟΣ", "ο δ ο ς"),
        ("ガス", "ｶﾞｽ", "ガ ス"),
        ("ㅎㅏㄴㄱㅜㄷㄹ", "한국 닭", "ㅎ ㅏ ㄴ ㄱ ㅜ ㄱ | ㄷ ㅏ ㄹ ㄱ"),
        ("\u1112\u1161\u11ab", "한", "\u1112 \u1161 \u11ab"),
        ("बंदकरो।", "बंद करो।", "ब ं द | क र ो"),
    ],
)
def test_text_is_said_in_the_models_letters_and_printed_as_written(grammar, letters, written, heard):
    tokens = ["<pad>", "|", *letters]
    result = grammar(tokens, written).decode(said(tokens, heard))
    assert (result.text, result.mismatch) == (written, 0)


def test_jamo_are_printed_as_syllables():
    tokens = ["<pad>", "|", *"ㅎㅏㄴㄱㅜㅇㅓ"]
    assert (
        Decoder(compile_graph(tokens=tokens)).decode(said(tokens, " ".join("ㅎㅏㄴㄱㅜㄱㅇㅓ|ㅎㅏㄴㅏ"))).text
        == "한국어 하나"
    )


@pytest.mark.parametrize(
    ("tokens", "spell"),
    [
        (["▁", *LATIN, *(f"<0x{byte:02X}>" for byte in range(256))], lambda c: [f"<0x{b:02X}>" for b in c.encode()]),
        (["Ġa", *GPT2.all], GPT2.encode),
        (["▁a", *ICEFALL.all.replace(" ", "▁")], ICEFALL.encode),
    ],
    ids=["fallback", "gpt2", "icefall"],
)
def test_bytes_match_ngrams_lists_and_grammars(grammar, tokens, spell):
    tokens = ["<pad>", *tokens]

    def scores(text):
        return frames([column for piece in spell(text) for column in (tokens.index(piece), 0)], len(tokens))

    decoder = Decoder(compile_graph(tokens=tokens, lm=ngram(SEGMENTED)))
    assert decoder.decode(scores("明天再来王堃")).text == "明天 再 来 王 堃"
    assert decoder.decode(scores("明天再来王堃"), bias=["王堃"]).text == "明天 再 来 王堃"
    assert Decoder(compile_graph(tokens=tokens)).decode(scores("王堃")).text == "王堃"
    assert grammar(tokens, "¡café！", "王堃。").decode(scores("café")).text == "¡café！"


def test_icefalls_letters_are_its_own():
    assert ICEFALL.encode("打开灯") == "ƍĪĶƌŢġƎĢŕ"


@pytest.mark.parametrize(
    ("tokens", "pieces"),
    [
        (["th@@", "e", "c@@", "a@@", "a", "t", "t@@"], "th@@ e c@@ a@@ t a t@@ a"),
        (["th", "e▁", "c", "a", "a▁", "t▁", "t"], "th e▁ c a t▁ a▁ t a▁"),
        (["th", "e</w>", "c", "a", "a</w>", "t</w>", "t"], "th e</w> c a t</w> a</w> t a</w>"),
    ],
)
def test_pieces_that_mark_the_ends_of_words(tokens, pieces):
    tokens = ["<pad>", *tokens]
    scores = frames([column for piece in pieces.split() for column in (tokens.index(piece), 0)], len(tokens))
    for lm in (None, ngram(["the cat", "a cat"])):
        words = Decoder(compile_graph(tokens=tokens, lm=lm)).decode(scores).words
        found = [(word.text, word.start_frame, word.end_frame) for word in words]
        assert found == [("the", 0, 3), ("cat", 4, 9), ("a", 10, 11), ("ta", 12, 15)]


def test_unsegmented_text_is_aligned_by_character():
    aligner = Aligner(compile_graph(tokens=PIECES), keep_punctuation=True)
    alignment = aligner.align(said(PIECES, "▁我 想听 ▁music 他 张 家"), "我想听music。「他堃家」")
    found = [(word.text, word.start_frame) for word in alignment.words]
    assert found == [("我", 1), ("想", 3), ("听", 3), ("music。", 5), ("「他", 7), ("堃", 9), ("家」", 11)]
    assert [(problem.kind, problem.text) for problem in alignment.problems] == [("no pronunciation", "堃")]


def test_the_best_path_is_the_cheapest_way_to_write_a_sentence(grammar):
    """Every sequence of columns is tried, and read by the rule itself: spaces beside Han do not count."""
    tokens, sentences = (
        ["<pad>", "▁", "▁a", "a", "我", "▁的", "我的", "的a"],
        ["我 的", "我的 a", "a a", "a我", "的 aa"],
    )
    decoder = grammar(tokens, *sentences)

    def plain(text):
        return re.sub(r" (?=[我的])|(?<=[我的]) ", "", " ".join(text.split()))

    paths = np.array(list(itertools.product(range(len(tokens)), repeat=4)))
    texts = ("".join(tokens[c] for c, _ in itertools.groupby(path) if c).replace("▁", " ") for path in paths.tolist())
    texts = np.array([plain(text) for text in texts])
    paths, texts = (each[np.isin(texts, list(map(plain, sentences)))] for each in (paths, texts))
    decoder = Decoder(decoder.graph, beam=1000, label_share=1, lm_weight=1e-6, word_bonus=0, reject_threshold=np.inf)
    for seed in range(200):
        scores = np.random.default_rng(seed).normal(-5, 2, (4, len(tokens))).astype(np.float32)
        costs, result = -scores[np.arange(4), paths].sum(axis=1), decoder.decode(scores)
        assert (plain(result.text), result.cost) == (texts[costs.argmin()], pytest.approx(costs.min(), abs=1e-3))


def test_an_exported_graph_has_the_same_optional_boundaries(grammar):
    pynini = pytest.importorskip("pynini")
    tokens = ["<pad>", "▁", "▁a", "a", "我", "▁的", "我的", "的a"]
    graph = grammar(tokens, "我 的", "我的 a", "a a", "a我", "的 aa").graph
    fst, decoder = export_fst(graph), Decoder(graph, beam=1000, label_share=1, lm_weight=1, word_bonus=0)
    for seed in range(40):
        scores, chain = np.random.default_rng(seed).normal(-5, 2, (5, len(tokens))).astype(np.float32), pynini.Fst()
        chain.add_states(len(scores) + 1)
        for (frame, column), score in np.ndenumerate(scores):
            chain.add_arc(frame, pynini.Arc(column + 1, column + 1, -float(score), frame + 1))
        paths = pynini.compose(chain.set_start(0).set_final(len(scores)), fst)
        cost = float(pynini.shortestdistance(paths, reverse=True)[paths.start()])
        assert decoder.decode(scores).cost == pytest.approx(cost, abs=1e-3)


def test_a_transducer_parts_words_alike():
    echo = Echo()
    echo.blank = 0
    model = TransducerModel(echo, PIECES, frame_shift=0.04)
    decoder = Decoder(compile_graph(model=model, lm=ngram(SEGMENTED)), model=model)
    assert decoder.decode(said(PIECES, "▁我 想听 ▁music 打 开客 厅的 灯") + 18).text == "我 想 听 music 打开 客厅 的 灯"
