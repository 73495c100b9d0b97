import pytest

from wfst_asr.errors import FormatError
from wfst_asr.lexicon import Lexicon, PhoneSet, Tokens, read_lexicon

MARKED = ["<eps>", "SIL", *(f"{p}_{mark}" for p in ("SIL", "K", "AE", "T") for mark in "BEIS"), "#0"]


def names(phone_set, phones):
    return " ".join(phone_set.names[i] for i in phone_set.encode(phones.split(), "word", "here"))


@pytest.mark.parametrize(
    ("model", "phones", "expected"),
    [
        (MARKED, "K AE1 T", "K_B AE_I T_E"),
        (MARKED, "AE0", "AE_S"),
        (MARKED, "SIL", "SIL_S"),
        (MARKED, "K_B AE1_E", "K_B AE_E"),
        (["K", "AE", "T"], "K_B AE1_I T", "K AE T"),
        (["K", "AE", "AE1"], "AE1 AE2", "AE1 AE"),
    ],
)
def test_marks_are_added_and_missing_stress_is_dropped(model, phones, expected):
    assert names(PhoneSet(model), phones) == expected


@pytest.mark.parametrize(("phone", "fix"), [("ZZ", "SIL K AE T"), ("ae", "write AE"), ("#0", ""), ("<eps>", "")])
def test_unknown_phone_names_word_file_and_first_line(tmp_path, phone, fix):
    (tmp_path / "lex").write_text(f"cat K AE T\ntack T {phone} K\ncat K QQ\n")
    with pytest.raises(FormatError, match=f"lex:2: 'tack' uses the phone '{phone}'.*{fix}"):
        PhoneSet(MARKED).encode_lexicon(read_lexicon(tmp_path / "lex"))


def test_lexicon_is_encoded_as_its_words_are():
    lexicon, phones = Lexicon.of({"cat": ["K AE1 T", "K T"], "a": "AE0"}), PhoneSet(MARKED)
    assert phones.positional
    assert phones.encode_lexicon(lexicon).tolist() == [i for p in lexicon for i in phones.encode(p.phones, "", "")]


def test_silence_is_found_or_named():
    assert PhoneSet(MARKED).silence == 1
    assert PhoneSet(MARKED, silence="").silence is None
    assert PhoneSet(["a", "quiet"]).silence is None
    assert PhoneSet(["a", "quiet"], silence="quiet").silence == 1
    with pytest.raises(FormatError, match="no phone 'quiet'"):
        PhoneSet(MARKED, silence="quiet")


def test_tokens_serve_as_phones_but_the_blank_does_not():
    phones = PhoneSet.from_tokens(Tokens(["k", "ae", "<blk>", "t"]))
    assert phones.encode(["k", "ae1", "t"], "cat", "here") == [0, 1, 3]
    assert not phones.positional
    assert not phones.knows(["<blk>"])


def test_tokens_with_loose_accents_are_the_lexicons_phones():
    assert PhoneSet.from_tokens(Tokens(["<blk>", "a\u0303", "b"])).encode(["b", "\u00e3"], "word", "here") == [2, 1]
