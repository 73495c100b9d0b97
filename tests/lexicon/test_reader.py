import contextlib
import gzip
import re
import unicodedata
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wfst_asr.errors import FormatError, InputWarning
from wfst_asr.lexicon import Lexicon, read_lexicon
from wfst_asr.lexicon.reader import MAX_FIELDS, parse_lines


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "lex.txt").write_bytes(text.encode(encoding))
        return [(p.word, " ".join(p.phones), p.probability, p.output) for p in read_lexicon(tmp_path / "lex.txt")]

    return read


def test_variants_merge_and_comments_are_skipped(read):
    text = ";;; old\n# new style\n##\ncat K AE1 T # pet\n#HASH-MARK HH AE1 SH\ncat(2) K AA1 T\ncat K AE1 T\n;SEMI S\n"
    assert [entry[:2] for entry in read(text)] == [
        ("cat", "K AE1 T"),
        ("cat", "K AA1 T"),
        ("#HASH-MARK", "HH AE1 SH"),
        (";SEMI", "S"),
    ]


def test_hash_sign_is_a_word_only_before_phones(read):
    assert [entry[0] for entry in read("# has HH AE SH\n# HH AE SH\nhash HH AE SH\n")] == ["#", "hash"]


@pytest.mark.parametrize(
    "word", ["một", "停止", "[noise]", "<unk>", "a\u00a0b", "(2)", '"quoted"', "a\\b", "C#", "1.5"]
)
def test_words_stay_intact(read, word):
    assert read(f"{word} a b\n") == [(word, "a b", 1, None)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a 0.5 x y\nb 1.0 z", [("x y", 0.5), ("z", 1)]),
        ("a 1 x y\nb 1 z", [("x y", 1), ("z", 1)]),
        ("a 1e-05 x\nb 1 z\nc y", [("x", 1e-5), ("z", 1), ("y", 1)]),
        ("a\t0,5\tx y", [("x y", 0.5)]),
        ("a\t0.99\t0.2\t1.3\t0.8\tx y\nb\t1\t0\t1\t2\tz", [("x y", 0.99), ("z", 1)]),
        ("m 3 m\nn 1 n\no p 1", [("3 m", 1), ("1 n", 1), ("p 1", 1)]),
        ("eux 1.0 2\nun 0.5 9 n", [("2", 1), ("9 n", 0.5)]),
    ],
)
def test_probabilities_are_told_from_phones(read, text, expected):
    assert [entry[1:3] for entry in read(text)] == expected


def test_htk_symbols_quotes_and_escapes(read):
    text = (
        "</s> [] sil\n!NULL []\nNY [New York] 0.5 n y\n\\'EM ah m\n\"'TIS\" t ih z\ncaf\\303\\251 k\n[noise] [noise]\n"
    )
    assert read(text) == [
        ("</s>", "sil", 1, ""),
        ("NY", "n y", 0.5, "New York"),
        ("'EM", "ah m", 1, None),
        ("'TIS", "t ih z", 1, None),
        ("café", "k", 1, None),
        ("[noise]", "[noise]", 1, None),
    ]


def test_text_before_the_tab_is_a_phrase_unless_it_is_phones(read):
    with pytest.warns(InputWarning, match="'new york'"):
        assert read("new york\tn uw y\nla\tpaz\tl p\n") == [("new york", "n uw y", 1, None), ("la paz", "l p", 1, None)]
    assert read("new n\tuw y\nnun\tn ah n\n")[0] == ("new", "n uw y", 1, None)


def test_file_as_people_save_it(read):
    clean = "một m o t\nhai h a j\n"
    saved = "\ufeff" + unicodedata.normalize("NFD", "  một\tm  o t \r\n\r\nhai\th\ta\tj")
    assert read(saved) == read(clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a x\nb\nc\n", r"lex.txt:2: 'b' has no phones"),
        ("a,x y\nb,z\n", r"lex.txt:1: columns are split by commas"),
        ("a 0.5\n", r"lex.txt:1: 'a' has no phones"),
        ("a 1.5 x\n", r"lex.txt:1: 'a' has the probability 1.5"),
        ("a -0.7 x\n", r"probability -0.7"),
        ("a 0.0 x\n", r"probability 0"),
        ("# nothing\n", r"no pronunciations"),
        ("caf\\351 k\n", r"lex.txt:1: .*--encoding"),
        ("a" + " x" * (MAX_FIELDS + 1), r"lex.txt:1: over 1,000 phones"),
    ],
)
def test_bad_lexicon_is_refused_with_its_line(read, text, message):
    with pytest.raises(FormatError, match=message):
        read(text)


@pytest.mark.filterwarnings("ignore")
@given(st.lists(st.lists(st.sampled_from([*'ab 1\t#[]\\"(2).,', "0.5", ";;;", "\\303", " [] "])).map("".join)))
def test_any_text_is_read_or_refused(lines):
    with contextlib.suppress(FormatError):
        lexicon = Lexicon.of(parse_lines(enumerate(lines, 1), "text"))
        assert all(entry.word and entry.phones and entry in lexicon.lookup(entry.word) for entry in lexicon)


def test_cmudict(data):
    path = data / "formats/lexicon/cmudict/cmudict-0.7b.gz"
    with pytest.raises(FormatError, match="--encoding"):
        read_lexicon(path)
    lexicon = read_lexicon(path, "latin-1")
    lines = [line for line in gzip.decompress(path.read_bytes()).splitlines() if not line.startswith(b";;;")]
    assert len(lexicon.lines) == len(lines)
    assert len(lexicon.phones) == 24 + 15 * 3
    assert lexicon.lookup("déjà")[0].phones == ("D", "EY2", "JH", "AA1")
    assert len(lexicon.lookup(";semi-colon")) == 2


@pytest.mark.filterwarnings("ignore:.*one word with spaces")
@pytest.mark.parametrize(
    ("name", "word", "phones", "probability"),
    [
        ("english_us_mfa_reduced.dict", "'d", "ɪ d", 0.03),
        ("test_abstract.txt", "wordc", "phonec", 1),
        ("test_acoustic.txt", "this", "dh ih s", 1),
        ("test_basic.txt", "i’m", "ay m ih", 1),
        ("test_chinese_dict.txt", "you3", "iou3", 1),
        ("test_extra_annotations.txt", "{LG}", "laugh", 1),
        ("test_frclitics.txt", "m", "3 m", 1),
        ("test_hindi.txt", "हैं", "ɦ ɛ̃ː", 1),
        ("test_japanese.txt", "はい", "h a i", 1),
        ("test_mixed_format_dictionary.txt", "this", "dh ih s", 1),
        ("test_tabbed_dictionary.txt", "i’m", "ay m ih", 0.01),
        ("test_vietnamese_ipa.txt", "độ k", "ɗ o˨˩ˀ k aː˧˧", 1),
        ("test_xsampa.txt", "A5OU", "A 5 OU", 1),
    ],
)
def test_mfa_samples(data, name, word, phones, probability):
    path = data / "formats/lexicon/mfa" / name
    lexicon = read_lexicon(path)
    assert lexicon.lookup(word)[0][:3] == (word, tuple(phones.split()), probability)
    assert len(lexicon.lines) == len({tuple(line.split()) for line in path.read_text("utf-8").splitlines() if line})
    assert not any("." in phone for phone in lexicon.phones)


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("a.tsv", "cat\tk a t\nbow\tb o\tnoun\n", ":2: column 2 is read as the phones.*'noun'"),
        ("a.tsv", "cat\tN\tk a t\ta small animal\nbow\tV\tb o\tto bend down\n", ":1: column 3"),
        ("a.tsv", "cat\tk a t\t120\nbow\tb o\t7\n", "'120'"),
        ("a.tsv", "cat\tk a t\ndvd\t\nbow\tb o\n", ":2: entries with no phones.*'dvd': 1"),
        ("a.tsv", 'Word\tPOS\tPronunciation\r\n"cat"\tN\t"k a t"\r\n\t\t\r\nbow\tV\tb o\r\n', None),
        ("a.csv", '\ufeffword;phones;note\r\ncat;"k a t";"a; b"\r\nbow;b o;\r\n', None),
        ("a.csv", "cat,k a t\nbow,b o\n", None),
        ("a.txt", "cat\tk\ta\tt\nbow\tb\to\n", None),
        ("a.dict", "2\t[cat]\tk a t\n2\t[bow]\tb o\n", None),
    ],
)
def test_tables_and_julius(tmp_path, name, text, warning):
    (tmp_path / name).write_bytes(text.encode())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = [(entry.word, " ".join(entry.phones), entry.output) for entry in read_lexicon(tmp_path / name)]
    assert found == [("cat", "k a t", None), ("bow", "b o", None)]
    assert [bool(re.search(warning, str(each.message))) for each in caught] == [True] * bool(warning)
