from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from search_support import CHARACTERS, frames, ngram, speak
from transducer_support import Echo, echo_model, frames_of

from wfst_asr import Decoder, FormatError, compile_graph, ragged
from wfst_asr.search.request import Phrases

pytestmark = pytest.mark.filterwarnings("ignore:.*guessed how to say")


@pytest.fixture(scope="module", params=[False, True], ids=["side n-gram", "static"])
def decoder(request):
    return Decoder(compile_graph(tokens=CHARACTERS, lm=ngram(), static=request.param, frame_shift=0.02))


@pytest.mark.parametrize("listed", ["mat", "Zat"])
def test_a_listed_word_wins_a_close_call_known_or_not(voice, books, listed):
    scores = np.maximum(voice("to sat"), voice(f"to {listed}") - 2)
    assert Decoder(books).decode(scores).text == "to sat"
    assert Decoder(books).decode(scores, bias={listed: 2}).text == f"to {listed}"


def test_nothing_appears_over_silence_or_other_speech(voice, books):
    decoder, bias = Decoder(books), ["a", "Fox", "new york city", "Quizfox Jumbo Vague Fox", "all"]
    assert decoder.decode(voice("").repeat(40, axis=0), bias=bias).text == ""
    assert decoder.decode(voice("they sat on the mat"), bias=bias).text == "they sat on the mat"


@pytest.mark.parametrize("text", ["new york", "new york is a city", "new new york"])
def test_an_unfinished_phrase_gives_its_bonus_back(voice, books, text):
    decoder = Decoder(books)
    result = decoder.decode(voice(text), bias=["new york city"])
    assert (result.text, result.cost) == (text, pytest.approx(decoder.decode(voice(text)).cost, abs=1e-3))


def test_overlapping_phrases_each_earn_their_bonus(decoder):
    plain, long, short, both = (
        decoder.decode(speak("a b c"), bias=bias).cost for bias in (None, ["a b c"], ["b c"], ["a b c", "b c"])
    )
    assert long < short < plain
    assert both - plain == pytest.approx((long - plain) + (short - plain), abs=1e-3)


@given(
    st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=4), max_size=6, unique_by=tuple),
    st.lists(st.integers(0, 3)),
)
def test_the_total_is_the_sum_over_every_occurrence(phrases, words):
    rows, offsets = ragged.flatten(phrases)
    shares = np.linspace(-2, 5, len(rows), dtype=np.float32)
    automaton, state, total = Phrases(rows, offsets, shares), 0, 0.0
    for word in [*words, -1]:
        bonus, state = automaton.advance(state, word)
        total += bonus
    counts = [sum(words[i : i + len(phrase)] == phrase for i in range(len(words))) for phrase in phrases]
    assert total == pytest.approx(
        sum(n * shares[offsets[i] : offsets[i + 1]].sum() for i, n in enumerate(counts)), abs=1e-3
    )


def test_the_bonus_acts_before_pruning_in_partial_final_and_nbest(decoder):
    scores = speak("call bauchelevent today", doubt={5: {"F": 7.5}})
    assert decoder.decode(scores).text == "call bauchelevent today"
    stream = decoder.stream(bias=["Fauchelevent"])
    stream.accept(scores)
    assert (
        stream.partial().text == stream.finish().text == stream.finish().nbest(3)[0].text == "call Fauchelevent today"
    )


@pytest.mark.parametrize("lm", [None, ngram()], ids=["no n-gram", "a small n-gram"])
def test_a_common_word_needs_more_evidence_than_a_rare_one_of_its_length(lm):
    decoder = Decoder(compile_graph(tokens=CHARACTERS, lm=lm))
    for word, doubt, is_heard in (("people", 5, False), ("people", 0.3, True), ("peeple", 5, True)):
        scores = speak(f"z{word[1:]}", doubt={0: {"P": doubt}})
        assert (decoder.decode(scores, bias=[word]).text.lower() == word) == is_heard


def test_a_phrase_of_common_words_is_rarer_than_they_are():
    decoder, scores = Decoder(compile_graph(tokens=CHARACTERS)), speak("little zeople", doubt={7: {"P": 3}})
    assert decoder.decode(scores, bias=["little", "people"]).text.lower() == "little zeople"
    assert decoder.decode(scores, bias=["little people"]).text.lower() == "little people"


@pytest.mark.parametrize(
    ("letters", "language", "is_common"),
    [("", None, False), ("", "de", True), ("Ä", None, True), ("Ä", "en-GB", False), ("Ä", "german", True)],
)
def test_how_common_a_word_is_follows_the_language_or_else_the_models_letters(letters, language, is_common):
    tokens = [*CHARACTERS, *letters]
    decoder, scores = (
        Decoder(compile_graph(tokens=tokens, language=language)),
        speak("zerden", tokens, doubt={0: {"W": 5}}),
    )
    assert decoder.decode(scores, bias=["werden"]).text.lower() == ("zerden" if is_common else "werden")


def test_weights_scale_the_bonus(decoder):
    scores = speak("call the cat", doubt={9: {"Z": 5}})
    heard = [decoder.decode(scores, bias={"Zat": weight}).text for weight in (0, 0.1, 3)]
    assert heard == ["call the cat", "call the cat", "call the Zat"]


def test_the_first_letters_of_a_long_list_cannot_crowd_out_the_words_that_are_spelled():
    rng, text = np.random.default_rng(0), "but such a queer thing never happens " * 2
    entries = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 9)) for _ in range(3000)]
    decoder = Decoder(compile_graph(model=(model := echo_model()), lm=ngram()), model=model, max_active=1)
    result = decoder.decode(frames_of(text.strip(), margin=4), bias=entries)
    assert (result.complete, result.text) == (True, text.strip())


def test_a_negative_weight_suppresses_even_if_the_word_could_be_spelled_out(decoder):
    assert decoder.decode(speak("the cat sat", doubt={4: {"M": 5}}), bias={"cat": -1}).text == "the mat sat"
    assert "zap" not in decoder.decode(speak("the zap sat"), bias={"zap": -1}).text.split()
    assert decoder.decode(speak("call the cat"), bias={"the mat": -1}).text == "call the cat"


@pytest.mark.parametrize("bias", [{"call": ["Zoe"]}, ["call -> Zoe"]])
def test_a_carrier_switches_a_list_on(decoder, bias):
    assert decoder.decode(speak("call joe", doubt={5: {"Z": 4}}), bias=bias).text == "call Zoe"
    assert decoder.decode(speak("play joe", doubt={5: {"Z": 4}}), bias=bias).text == "play joe"


def test_case_is_adapted_and_unknown_units_are_named(decoder):
    assert decoder.decode(speak("to london"), bias=["LONDON"]).text == "to london"
    with pytest.warns(UserWarning, match=r"in 'Ж2', .* cannot be spelled.*Also.*'停止'.*used without them"):
        assert decoder.decode(speak("play fox"), bias=["Fox", "Ж2", "go 停止"]).text == "play Fox"
    with pytest.raises(FormatError, match="'停止' cannot be spelled"):
        decoder.prepare(bias=["停止"])
    assert decoder.decode(speak("artoo"), bias=["r2d2"], words={"R2D2": "artoo"}).text == "R2D2"


def test_biasing_stays_on_after_a_match_and_an_endpoint(decoder):
    said, pause = speak("joe sat on joe", doubt={0: {"Z": 3}, 11: {"Z": 3}}), frames([0] * 50, len(CHARACTERS))
    stream = decoder.stream(bias=decoder.prepare(bias=["Zoe"]), endpoint=0.5)
    results = [*stream.accept(np.r_[said, pause, said]), stream.finish()]
    assert [result.text for result in results] == ["Zoe sat on Zoe"] * 2


def test_a_grammar_is_biased_within_its_own_sentences(write):
    decoder = Decoder(compile_graph(tokens=CHARACTERS, grammar=write("g.txt", "the (cat|mat)")))
    scores = speak("the cat", doubt={4: {"M": 1}})
    assert (decoder.decode(scores).text, decoder.decode(scores, bias=["mat"]).text) == ("the cat", "the mat")
    with pytest.raises(FormatError, match="the grammar has no word 'Fox'"):
        decoder.prepare(bias=["Fox"])


def test_a_prepared_list_serves_only_its_own_graph(decoder):
    with pytest.raises(FormatError, match="another graph"):
        Decoder(compile_graph(tokens=CHARACTERS, lm=ngram())).decode(speak("a"), bias=decoder.prepare(bias=["Zoe"]))


def bonus(decoder, text, bias, **lists):
    scores = speak(text)
    return decoder.decode(scores, **lists).cost - decoder.decode(scores, bias=bias, **lists).cost


@pytest.mark.parametrize("text", ["london", "new york"])
def test_the_bonus_is_the_same_at_every_lm_weight(voice, books, text):
    scores, decoders = voice(text), [Decoder(books, lm_weight=weight) for weight in (0.1, 0.5, 1.5)]
    first, *others = (each.decode(scores).cost - each.decode(scores, bias=[text]).cost for each in decoders)
    assert first > 1 and others == pytest.approx([first, first], abs=1e-2)


@pytest.fixture(scope="module")
def free():
    return Decoder(compile_graph(tokens=CHARACTERS))


def test_each_further_letter_earns_less(free):
    steps = np.diff([bonus(free, "abcdefghijkl"[:n], ["abcdefghijkl"[:n]]) for n in (3, 6, 9, 12)])
    assert (steps > 0).all() and (np.diff(steps) < -0.1).all()


def test_short_words_in_a_row_earn_less_than_one_long_word(free):
    assert bonus(free, "on the way", ["on the way"]) < bonus(free, "ontheway", ["ontheway"]) - 1


def test_an_entry_earns_only_what_its_shortest_sound_deserves(free):
    def gain(*sounds):
        scores, words = speak("see you"), {"CU": [{"sounds": each, "weight": 1e-20} for each in sounds]}
        return free.decode(scores).cost - free.decode(scores, bias=["CU"], words=words).cost

    assert gain("see you") == pytest.approx(bonus(free, "cu", ["cu"]), abs=1e-2)  # it may also be spelled


def test_each_entry_of_a_long_list_earns_less(free):
    others = ["".join(letters) for letters in product("qxzjv", repeat=5)]
    alone, usual, crowded = (bonus(free, "london", ["london", *others[:n]]) for n in (0, 99, 3000))
    assert alone == pytest.approx(usual) and 0 < crowded < 0.9 * usual


def test_the_start_of_a_phrase_does_not_prune_what_was_said(free):
    scores = speak("joe brown sat", doubt={0: {"Z": 3}}, margin=90)
    assert free.decode(scores, bias={"zoe brown junior": 3}).text == "JOE BROWN SAT"


def test_a_listed_word_may_have_a_letter_from_beyond_the_beam(decoder):
    scores = speak("call faucheleqent", margin=60, doubt={13: {"V": decoder.options.beam + 3}})
    assert decoder.decode(scores, bias=["Fauchelevent"]).text == "call Fauchelevent"


def test_the_start_of_a_phrase_does_not_take_a_transducers_contexts():
    scores = np.maximum(frames_of("joe brown is", 90), frames_of("zoe brown is", 90) - 3)
    assert Decoder(model=echo_model()).decode(scores, bias={"zoe brown junior": 2}).text == "joe brown is"


def test_letters_that_are_emitted_for_a_promise_do_not_make_a_transducers_pause_deafness():
    noise = frames_of("wxyzwxyz", 60) - 1.5  # near enough to the blank for a promise to make up for it
    noise[:, Echo.blank] = 60
    scores = np.r_[frames_of("go", 60), noise]
    assert Decoder(model=echo_model()).decode(scores, bias=["wxyzwxyzqq"]).text == "go"
