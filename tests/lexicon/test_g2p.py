import contextlib
import random
import re
import unicodedata
import zlib
from itertools import product

import numpy as np
import pytest

from wfst_asr.errors import FormatError
from wfst_asr.lexicon import LetterToSound, Lexicon, PhoneSet, read_lexicon
from wfst_asr.lexicon.phones import without_stress
from wfst_asr.lm.automaton import Automaton


def say(word):
    """A made-up language with a digraph, a letter of two phones, a soft c and a silent last e."""
    for letters, phones in (("sh", "1"), ("x", "ks"), ("c(?=[ei])", "s"), ("c", "k"), ("e$", "")):
        word = re.sub(letters, phones, word)
    return " ".join(word.upper()).replace("1", "SH")


def made_up_words(count):
    rng = random.Random(0)
    syllables = ["".join(pair) for pair in product(["sh", "x", "c", "t", "s", "m"], "aeio")]
    return list(dict.fromkeys("".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(count)))


WORDS = made_up_words(2000)


@pytest.fixture(scope="module")
def model():
    return LetterToSound.train(Lexicon.of({word: say(word) for word in WORDS[100:]} | {"<unk>": "SPN"}))


def best(model, word):
    return " ".join(model.guess(word)[0].phones)


def test_rules_carry_over_to_new_words(model):
    assert [best(model, word) for word in WORDS[:100]] == [say(word) for word in WORDS[:100]]


def test_case_accents_and_punctuation_do_not_matter(model):
    assert best(model, "Çí-XO.") == "S I K S O"
    assert model.guess("Çixo")[0].word == "Çixo"


@pytest.mark.parametrize(
    ("word", "cause"),
    [("ta2", "has '2'"), ("unk", "has 'u'"), ("", "no letters"), ("ta" * 200, "over 256")],
    ids=range(4),
)
def test_what_cannot_be_guessed_has_a_cause(model, word, cause):
    assert model.guess(word) == []
    assert cause in model.why_not(word)


def test_variants_are_those_of_an_exhaustive_search():
    rng = random.Random(1)
    sounds = {"a": ["A", "E"], "b": ["B", "B", "P"], "c": ["K", "S", "K S"]}
    words = ["".join(rng.choices("abc", k=4)) for _ in range(60)]
    model = LetterToSound.train(Lexicon.of({w: " ".join(rng.choice(sounds[c]) for c in w) for w in words}))
    arrays = model.to_arrays()
    lm = Automaton.from_arrays({name[3:]: array for name, array in arrays.items() if name.startswith("lm.")})
    rows = np.split(arrays["units"], arrays["unit_offsets"][1:-1])
    for word in ("cab", "bc", "aca"):
        costs = {}
        for path in product(*(range(*arrays["firsts"]["abc".index(letter) :][:2]) for letter in word)):
            state, total = lm.start, 0
            for graphone in (*path[::-1], lm.end_word):
                cost, state = lm.advance(state, graphone)
                total += float(cost)
            if phones := tuple(model.phones[unit] for graphone in path for unit in rows[graphone]):
                costs[phones] = min(total, costs.get(phones, np.inf))
        guesses, lowest = model.guess(word, 3), sorted(costs.values())[:3]
        assert len({guess.phones for guess in guesses}) == 3
        assert [costs[guess.phones] for guess in guesses] == pytest.approx(lowest, abs=1e-4)
        assert [guess.probability for guess in guesses] == pytest.approx(np.exp(lowest[0] - np.array(lowest)), rel=0.01)


@pytest.mark.parametrize("variants", [1, 3])
def test_batch_equals_single_words(model, variants):
    words = [*WORDS[:150], "", "?9", *WORDS[150:300]]
    guesses = model.guess_all(words, variants)
    singles = [model.guess(word, variants) for word in words]
    assert np.diff(guesses.variant_offsets).tolist() == list(map(len, singles))
    rows = np.split(guesses.units, guesses.unit_offsets[1:-1])
    assert [tuple(model.phones[unit] for unit in row) for row in rows] == [v.phones for found in singles for v in found]
    assert model.guess_all([]).variant_offsets.tolist() == [0]


def test_japanese_example_teaches_kana(root):
    model = LetterToSound.train(read_lexicon(root / "lexicons/japanese.txt"))
    assert [best(model, word) for word in ("さくらもち", "やまねこ")] == ["s a k u r a m o ch i", "y a m a n e k o"]


def test_hangul_syllables_that_were_never_seen():
    initials, vowels, finals = "\u1100\u1102\u1106", "\u1161\u1169\u116e", "\u11ab\u11b7"
    jamo = dict(zip(initials + vowels + finals, "gnmaounm", strict=True))
    syllables = [unicodedata.normalize("NFC", "".join(parts)) for parts in product(initials, vowels, ["", *finals])]
    words = [a + b for a, b in product(syllables, repeat=2) if "문" not in a + b]
    lexicon = Lexicon.of({word: " ".join(map(jamo.get, unicodedata.normalize("NFD", word))) for word in words})
    assert best(LetterToSound.train(lexicon), "가문") == "g a m u n"


def test_stress_is_learned_only_if_the_model_has_it():
    lexicon = Lexicon.of({"tat": "T AE1 T", "at": "AE0 T"})
    assert LetterToSound.train(lexicon, PhoneSet(["T", "AE"])).phones == ["AE", "T"]
    assert LetterToSound.train(lexicon, PhoneSet(["T", "AE0", "AE1"])).phones == ["AE0", "AE1", "T"]


@pytest.mark.parametrize("entries", [{"<unk>": "SPN"}, {"a" * 60: "A"}, {"a": "A " * 40}], ids=range(3))
def test_lexicon_with_nothing_to_learn_from_guesses_nothing(entries):
    assert LetterToSound.from_arrays(LetterToSound.train(Lexicon.of(entries)).to_arrays()).guess("a") == []


def test_stored_model_guesses_alike_and_damage_is_refused_or_harmless(model):
    arrays, rng = model.to_arrays(), random.Random(2)
    assert LetterToSound.from_arrays(arrays).guess("shace", 3) == model.guess("shace", 3)
    for name, sound in arrays.items():
        with pytest.raises(FormatError, match="damaged"):
            LetterToSound.from_arrays(arrays | {name: sound[:0]})
        for _ in range(20):
            altered = sound.copy()
            altered.reshape(-1).view(np.uint8)[rng.randrange(sound.nbytes)] = rng.randrange(256)
            with contextlib.suppress(FormatError):
                assert len(LetterToSound.from_arrays(arrays | {name: altered}).guess("shace", 3)) <= 3


def test_most_held_out_cmudict_words_are_exactly_right(data):
    cmudict = read_lexicon(data / "formats/lexicon/cmudict/cmudict-0.7b.gz", "latin-1")
    plain = {phone: without_stress(phone) for phone in cmudict.phones}
    training, held_out = [], {}
    for entry in cmudict:
        phones = tuple(map(plain.get, entry.phones))
        if zlib.crc32(entry.word.encode()) % 10:
            training.append(entry._replace(phones=phones))
        else:
            held_out.setdefault(entry.word, []).append(phones)
    model = LetterToSound.train(Lexicon.of(training))
    right = sum(guess.phones in truths for word, truths in held_out.items() for guess in model.guess(word))
    assert right >= 0.72 * len(held_out)
