import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wfst_asr.errors import FormatError
from wfst_asr.lexicon import Tokens, read_tokens

UPPER = ["<pad>", "<s>", "<unk>", "|", *"ACEFOST'"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    def read(text, **options):
        path = tmp_path_factory.getbasetemp() / "tokens.txt"
        path.write_text(text, "utf-8")
        return read_tokens(path, **options)

    return read


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a 1\r\n\r\n<blk>\t0\r\n| 2 \r\n", ["<blk>", "a", "|"]),
        ("<blk>\n \na\n\n", ["<blk>", " ", "a"]),
        ("<blk> 0\n  1\n1 2\n", ["<blk>", " ", "1"]),
        ('{"a": 1,\n "[PAD]": 0}', ["[PAD]", "a"]),
        ('["", " ", "a"]', ["", " ", "a"]),
        ('{\n"\n<blk>\n', ["{", '"', "<blk>"]),
        ("[PAD]\n[UNK]\n0\n", ["[PAD]", "[UNK]", "0"]),
        ("<unk>\t0\n▁a\t-0\nb\t-3.5\n", ["<unk>", "▁a", "b", "<blank>"]),
        ("<blk> 0\na 1\n#0 2\n#1 3\n", ["<blk>", "a"]),
        ("<eps> 0\n<blk> 1\na 2\n#0 3\n", ["<blk>", "a"]),
        ("c\n##a\n▁\n", ["<unk>", "▁c", "a", "▁", "<blank>"]),
        ("[UNK]\nc\n##a\n", ["[UNK]", "c", "##a", "<blank>"]),
        ("' ' => 1\n\"'\" => 2\n'_' => 0\n====\n'blank_label' => '_'\n", ["_", " ", "'"]),
        ('{"model": {"vocab": [["▁a", 0]]}, "added_tokens": [{"id": 1, "content": "<pad>"}]}', ["▁a", "<pad>"]),
    ],
)
def test_file_forms(read, text, names):
    assert read(text).names == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no tokens"),
        ("a 0\nb 2\n", ":2: 'b' has the id 2, but none has 1"),
        ("a 0\nb 0\n", ":2: 'b' has the id 0, as has 'a'"),
        ("a 0\nb 1\nc\n", ":3: 'c' is not a line of a symbol table"),
        ("a\n\nb\n", ":2: an empty line"),
        ("a\nb\na\n", ":3: 'a' is also on line 1"),
        ('{"a": 0,\n"b"', ":2: this is not whole JSON"),
        ('{"eng": {"a": 0}, "deu": {"b": 0}}', "choose one with --language, such as eng, deu"),
        ('{"a":' * 100_000, "not whole JSON"),
        ('["a", 1]', "not a list of strings"),
    ],
    ids=range(10),
)
def test_bad_file_is_refused_with_its_place(read, text, message):
    with pytest.raises(FormatError, match=f"tokens.txt.*{message}"):
        read(text)


@given(st.sampled_from(['{"<pad>": 0, "|": 1, "a": 2}', "<pad> 0\n| 1\na 2", "_\n|\na"]), st.data())
def test_altered_file_is_read_or_refused(read, text, data):
    start, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, len(text)))
    with contextlib.suppress(FormatError):
        tokens = read(text[:start] + data.draw(st.text('\n "-1{[', max_size=2)) + text[start + cut :])
        assert tokens.letters[tokens.blank] == ""


@pytest.mark.parametrize(
    ("names", "blank", "columns"),
    [
        (["a", "b", "<pad>"], 2, 3),
        (["<pad>", "<blank>", "a"], 1, 3),
        (["-", "|", "a"], 0, 3),
        (["a", "_"], 1, 2),
        (["a", "-", "_", "b"], 4, 5),
        (["<unk>", "▁a", "b"], 3, 4),
    ],
)
def test_blank_is_any_column_or_one_more(names, blank, columns):
    tokens = Tokens(names)
    assert (tokens.blank, len(tokens)) == (blank, columns)


@pytest.mark.parametrize(
    ("names", "boundary", "separator", "letters", "starts"),
    [
        (["<pad>", "|", "A", "<unk>"], "|", 1, ["", "", "A", ""], []),
        (["<pad>", "<space>", "a"], "<space>", 1, ["", "", "a"], []),
        (["<pad>", "▁", "a"], "▁", 1, ["", "", "a"], []),
        (["<pad>", "▁", "▁The", "e", "|"], "▁", None, ["", "", "the", "e", "|"], [1, 2]),
        (["<pad>", "Ġth", "e"], "Ġ", None, ["", "th", "e"], [1]),
        (["[PAD]", "[UNK]", "th", "##e"], "##", None, ["", "", "th", "e"], [2]),
        (["<blk>", "停", "止"], "", None, ["", "停", "止"], []),
    ],
)
def test_word_boundary(names, boundary, separator, letters, starts):
    tokens = Tokens(names)
    assert (tokens.boundary, tokens.separator, tokens.letters) == (boundary, separator, letters)
    assert tokens.starts_word.nonzero()[0].tolist() == starts


def test_options_override_and_settings_restore():
    tokens = read_tokens({"<pad>": 0, "/": 1, "a": 2, "A": 3, "|": 4}, blank=5, boundary="/", case="exact")
    for same in (tokens, Tokens(**json.loads(json.dumps(tokens.settings())))):
        assert (same.blank, same.separator, same.letters) == (5, 1, ["", "", "a", "A", "|", ""])
        assert same.special.tolist() == [True, *[False] * 5]
        assert same.write(same.spell("aA a")) == "aA a"
    for options in ({"blank": "?"}, {"blank": 99}, {"boundary": "?"}, {"case": "title"}):
        with pytest.raises(FormatError):
            Tokens(UPPER, **options)


@pytest.mark.parametrize(
    ("names", "word", "spelled"),
    [
        (UPPER, "cat", "CAT"),
        (UPPER, "Café’s ﬅoß", "CAFE'S STOSS"),
        ([*"cafeé"], "CAFE\u0301", "café"),
        ([*"STRAßE"], "Straße", "STRAßE"),
        ([*"istanbul"], "İstanbul", "istanbul"),
        (["Ġca", "f", "Ã©"], "CAFÉ", "café"),
        ([*"停止"], "停 止", "停止"),
    ],
)
def test_words_are_spelled_in_the_letters_that_the_tokens_have(names, word, spelled):
    tokens = Tokens(names)
    assert tokens.write(tokens.spell(word)) == spelled


def test_missing_letter_is_named():
    with pytest.raises(FormatError, match=r"'co2' cannot be spelled: no token has '2'"):
        Tokens(UPPER).spell("co2")
    with pytest.raises(FormatError, match="が"):
        Tokens(["か"]).spell("が")
    assert Tokens(UPPER).spell_all(["cat", "co2", ""]).failures == {1: "no token has '2'", 2: "it has no letters"}


@given(st.lists(st.text("caT é2ß\u0301停", max_size=4)))
def test_spelling_many_words_equals_spelling_each(words):
    tokens = Tokens(UPPER)
    spellings = tokens.spell_all(words)
    for index, word in enumerate(words):
        letters = spellings.letters[spellings.offsets[index] :][: spellings.lengths[index]].tolist()
        if index in spellings.failures:
            assert not letters
            with pytest.raises(FormatError):
                tokens.spell(word)
        else:
            assert letters == tokens.spell(word)


def test_real_token_lists(data):
    char, bpe = read_tokens(data / "ctc-char/tokens.txt"), read_tokens(data / "ctc-bpe/tokens.txt")
    assert (len(char), char.blank, char.boundary, char.case) == (32, 0, "|", "upper")
    assert (len(bpe), bpe.blank, bpe.boundary, bpe.case) == (1025, 1024, "▁", "lower")
    letters, offsets = bpe.piece_letters
    assert bpe.write(letters[offsets[2] : offsets[3]]) == "th"
    assert read_tokens(bpe.names[:-1]).blank == 1024


def test_fairseq_puts_its_own_tokens_first(read):
    tokens = read("| 900\nE 410\nT 410\n")
    assert (tokens.names, tokens.blank, tokens.separator) == (["<s>", "<pad>", "</s>", "<unk>", "|", "E", "T"], 0, 4)


def test_a_language_has_its_own_tokens(read):
    assert read('{"eng": {"<pad>": 0, "a": 1}, "deu": {"<pad>": 0, "ä": 1}}', language="deu").names == ["<pad>", "ä"]


def test_added_tokens_count_if_the_model_has_their_columns(tmp_path):
    (tmp_path / "vocab.json").write_text('{"a": 0, "[PAD]": 1}')
    (tmp_path / "added_tokens.json").write_text('{"</s>": 3, "<s>": 2}')
    assert read_tokens(tmp_path / "vocab.json").names == ["a", "[PAD]", "<s>", "</s>"]
    (tmp_path / "config.json").write_text('{"vocab_size": 2}')
    assert read_tokens(tmp_path / "vocab.json").names == ["a", "[PAD]"]


def test_a_tokenizer_gives_its_blank_and_boundary(tmp_path):
    transformers = pytest.importorskip("transformers")
    (path := tmp_path / "vocab.json").write_text('{"a": 0, "/": 1, "~": 2, "<unk>": 3}')
    tokens = read_tokens(transformers.Wav2Vec2CTCTokenizer(path, pad_token="~", word_delimiter_token="/"))
    assert (tokens.names[:4], tokens.blank, tokens.separator) == (["a", "/", "~", "<unk>"], 2, 1)
