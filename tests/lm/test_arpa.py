import bz2
import contextlib
import gzip
import lzma
import math
import unicodedata
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lm.lm_oracle import LN_10, automaton_cost, entries, parse, random_arpa, sentence_cost

from wfst_asr.errors import FormatError, InputWarning
from wfst_asr.io.text import read_text
from wfst_asr.lm import vocabulary
from wfst_asr.lm.arpa import read_arpa, write_arpa
from wfst_asr.lm.automaton import Automaton, BackoffArcs
from wfst_asr.lm.load import load

strict = pytest.mark.filterwarnings("error::wfst_asr.errors.InputWarning")
lenient = pytest.mark.filterwarnings("ignore::wfst_asr.errors.InputWarning")

CLEAN = """\\data\\
ngram 1=4
ngram 2=3

\\1-grams:
-99\t<s>\t-0.5
-0.7\t</s>
-0.4\tcafé\t-0.25
-0.6\ttea

\\2-grams:
-0.1\t<s> café
-0.2\tcafé tea
-0.3\ttea </s>

\\end\\
"""
AS_SAVED = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "preamble": "Made by a tool.\nbeginning of data mark: \\data\\\n\\1-grams:\np_1 wd_1\n\n" + CLEAN,
    "trailing spaces": CLEAN.replace("\n", " \t\n"),
    "indented": CLEAN.replace("\n", "\n  ").replace("=", "=   "),
    "no blank lines": CLEAN.replace("\n\n", "\n"),
    "many blank lines": CLEAN.replace("\n", "\n\n"),
    "spaces": CLEAN.replace("\t", "  "),
    "no last line end": CLEAN.rstrip(),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
}


@strict
@pytest.mark.parametrize("block_length", [1, 7, 1 << 20])
@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, monkeypatch, form, block_length):
    expected = entries(read(CLEAN))
    monkeypatch.setattr(vocabulary, "BLOCK_LENGTH", block_length)
    assert entries(read(AS_SAVED[form])) == expected


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_read_unless_cut_short(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert entries(read(packed, f"a.{suffix}")) == entries(read(CLEAN))
    with pytest.raises(FormatError, match="not a whole"):
        read(packed[:-3], f"a.{suffix}")


@pytest.mark.parametrize(("encoding", "line"), [("latin-1", 8), ("utf-16-le", 1)])
def test_another_encoding_needs_its_name(read, encoding, line):
    assert entries(read(CLEAN.encode(encoding), encoding=encoding)) == entries(read(CLEAN))
    with pytest.raises(FormatError, match=f"arpa:{line}: .*--encoding"):
        read(CLEAN.encode(encoding))


@pytest.mark.parametrize(
    "number", ["-99", "-inf", "-Infinity", "-1e-05", "-1.5E+1", "-.5", "-2.", "0", "-0." + "3" * 40]
)
def test_numbers_in_every_spelling(read, number):
    table = entries(read(CLEAN.replace("-0.4", number).replace("-0.25", number)))
    assert table["café",] == pytest.approx([-float(number) * LN_10] * 2)


def test_back_off_is_zero_when_absent_and_kept_when_positive(read):
    table = entries(read(CLEAN.replace("-0.25", "+0.25")))
    assert (table["tea",][1], table["café",][1]) == pytest.approx((0, -0.25 * LN_10))


def test_an_impossible_ngram_makes_no_arc_and_does_not_back_off(read):
    model = read(CLEAN.replace("-0.2\t", "-inf\t"))
    assert len(BackoffArcs.from_ngram(model).word) == len(BackoffArcs.from_ngram(read(CLEAN)).word) - 1
    assert automaton_cost(Automaton.from_ngram(model), model.words, ["café", "tea"]) == math.inf


@pytest.mark.parametrize("spelling", ["<unk>", "<UNK>", "<Unk>"])
def test_the_unknown_word_is_optional_and_has_any_case(read, spelling):
    assert "<unk>" not in read(CLEAN).words
    assert read(CLEAN.replace("tea", spelling)).words[-1] == "<unk>"


@pytest.mark.parametrize("mark", ["<s>", "</s>"])
def test_a_model_without_a_sentence_mark_is_refused(read, mark):
    with pytest.raises(FormatError, match=f"lack {mark}"):
        read(CLEAN.replace(mark, "x"))


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("ngram 2=3", "ngram 2=3\nngram 3=0", "orders with no n-grams: 1"),
        ("café tea\n-0.3\ttea </s>", "café tea -1\n-0.3\ttea </s> -1", "top order, ignored: 2"),
        ("ngram 2=3", "ngram 2=999999999999", "promises 999,999,999,999 2-grams"),
        ("tea </s>", "milk </s>", "missing parents.*: 1"),
        ("tea </s>", "café tea", "repeated.*: 1"),
        ("tea </s>", "</s> <s>", "into the next, ignored: 1"),
        ("-0.3", "0.3", "above 1.*: 1"),
    ],
)
def test_a_flaw_that_can_be_mended_gives_one_counted_warning(read, old, new, warning):
    with pytest.warns(InputWarning, match=warning) as caught:
        model = read(CLEAN.replace(old, new))
    assert len(caught) == 1
    assert entries(model)["café", "tea"] == pytest.approx((0.2 * LN_10, 0))


@pytest.mark.parametrize(
    "word", ["a\u00a0b", "a\u3000b", "\x0c", "abcdefgh\x0bi", "a\x85\u2028\x1cb", "một", "停止", "[noise]", "\\x", "-1"]
)
def test_only_spaces_and_tabs_split_words(read, tmp_path, word):
    model = read(CLEAN.replace("tea", word))
    write_arpa(model, tmp_path / "copy.arpa")
    assert model.words[-1] == word
    assert entries(read_arpa(tmp_path / "copy.arpa")) == entries(model)


def test_words_that_begin_alike_stay_apart(read):
    words = ["<s>", "</s>", *(f"{'x' * n}{i}" for n in range(30) for i in range(30))]
    lines = "".join(f"-1 {word}\n" for word in words)
    assert read(f"\\data\\\nngram 1={len(words)}\n\\1-grams:\n{lines}\\end\\").words == words


@pytest.mark.parametrize("block_length", [20, 1 << 20])
@pytest.mark.parametrize(
    "line", ["-0.2 café", "x café tea", "nan café tea", "inf café tea", "-0,2 café tea", "-1 a b c", "-1 a b -1 -1"]
)
def test_a_bad_line_is_reported_by_number(read, monkeypatch, line, block_length):
    monkeypatch.setattr(vocabulary, "BLOCK_LENGTH", block_length)
    with pytest.raises(FormatError, match=r"model.arpa:13: .*2 words"):
        read(CLEAN.replace("-0.2\tcafé tea", line))


@lenient
def test_every_truncation_is_refused(read):
    for size in range(len(CLEAN.encode()) - 1):
        with pytest.raises(FormatError):
            read(CLEAN.encode()[:size])


@lenient
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1500), st.integers(0, 9), st.text("\\-.e019 \n\tab<>s/", max_size=4))
def test_an_altered_file_is_refused_or_gives_a_sound_automaton(read, at, cut, text):
    source = random_arpa(0, 3)
    at %= len(source)
    with contextlib.suppress(FormatError):
        automaton = Automaton.from_ngram(read(source[:at] + text + source[at + cut :]))
        assert not np.isnan(automaton.advance(np.arange(automaton.n_states)[:, None], range(6))[0]).any()


@lenient
def test_what_is_written_reads_back(read, tmp_path):
    model = read(random_arpa(1, 4))
    write_arpa(model, tmp_path / "copy.arpa.gz")
    copy = read_arpa(tmp_path / "copy.arpa.gz")
    assert entries(copy).keys() == entries(model).keys()
    assert np.allclose(copy.cost, model.cost, atol=1e-6)
    assert np.allclose(copy.backoff, model.backoff, atol=1e-6)


def test_other_toolkits_files_score_by_the_back_off_formula(data):
    paths = [path for path in data.glob("formats/arpa/*/*") if path.name not in ("COPYING", "LICENSE")]
    assert len(paths) >= 12
    rng = np.random.default_rng(0)
    for path in [*paths, data / "an4/an4.lm"]:
        if path.name == "missing_bos.arpa":
            with pytest.raises(FormatError, match="lack <s>"):
                read_arpa(path)
            continue
        with warnings.catch_warnings(action="ignore"):
            model = read_arpa(path)
        table, automaton = parse(read_text(path)), Automaton.from_ngram(model)
        ngrams = [[word for word in ngram if word not in ("<s>", "</s>")] for ngram in table]
        for picks in rng.integers(len(ngrams), size=(25, 2)):
            words = [word for pick in picks for word in ngrams[pick]]
            expected = sentence_cost(table, model.order, words)
            assert automaton_cost(automaton, model.words, words) == pytest.approx(expected, abs=1e-3), path


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0\0\x80?", "KenLM binary.*build_binary"),
        (b"Trie Language Model\x03\x90\x01\0\0", "Sphinx binary.*sphinx_lm_convert"),
        (b"\x11\0\0\0Darpa Trigram LM\0", "Sphinx binary"),
        (b"\xd6\xfd\xb2\x7e\x06\0\0\0vector", "OpenGrm.*ngramprint --ARPA"),
        (b"SRILM_BINARY_NGRAM_002\nmaxorder 3\n\0", "SRILM binary"),
        (b"iARPA\r\n\r\n\\data\\\r\nngram 1=2\r\n", "iARPA.*compile-lm"),
    ],
    ids=range(6),
)
def test_another_toolkits_model_is_named_with_the_way_to_an_arpa_file(tmp_path, content, message):
    (tmp_path / "lm.bin").write_bytes(content)
    (tmp_path / "lm.gz").write_bytes(gzip.compress(content))
    for read, name in ((load, "lm.bin"), (load, "lm.gz"), (read_arpa, "lm.bin")):
        with pytest.raises(FormatError, match=f"{name}: .*{message}"):
            read(tmp_path / name)
