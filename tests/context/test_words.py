import pytest
from search_support import CHARACTERS, Voice, ngram, speak

from wfst_asr import Decoder, FormatError, Graph, InputWarning, add_words, compile_graph

pytestmark = pytest.mark.filterwarnings("ignore:.*guessed how to say")


@pytest.mark.parametrize("static", [False, True])
def test_a_new_word_works_at_once_and_only_for_its_request(voice, static):
    decoder, scores = Decoder(voice.compile(lm=ngram(), static=static)), voice("we went to quizfox today")
    before = decoder.decode(scores).to_dict()
    result = decoder.decode(scores, words=["QuizFox"])
    assert result.text == "we went to QuizFox today"
    assert not any(word.unknown for word in result.words)
    assert decoder.decode(scores).to_dict() == before


def test_new_words_may_begin_end_and_follow_each_other(voice, books):
    assert Decoder(books).decode(voice("jumbo fox x"), words=["Jumbo", "Fox", "X"]).text == "Jumbo Fox X"


def test_a_new_word_costs_what_it_would_in_a_rebuilt_graph(voice):
    """With a unigram, and the word's own probability, no trace of the difference may remain."""
    model, scores = ngram(["the cat sat on the jumbo mat"], order=1), voice("the jumbo cat")
    rebuilt = voice.compile(lm=model)
    lacking = voice.compile(lm=model.restrict([word != "jumbo" for word in model.words]))
    options = {"letter_bonus": 2, "unigram_discount": 0}  # the two graphs' letters and mean costs differ
    result = Decoder(lacking, **options).decode(scores, words={"jumbo": "like mat"})
    assert result.cost == pytest.approx(Decoder(rebuilt, **options).decode(scores).cost, abs=1e-3)


def test_every_variant_gives_the_written_form(voice, books, write):
    words = {"U2": ["quiz", "jumbo"]}
    grammar = voice.compile(grammar=write("g.txt", "play U2\nplay the cat"), words={"U2": "fox"})
    for graph in (books, grammar):
        for said in ("quiz", "jumbo"):
            assert Decoder(graph).decode(voice(f"play {said}"), words=words).text == "play U2"
    assert Decoder(grammar).decode(voice("play fox"), words=words).text == "play U2"
    assert not Decoder(grammar).decode(voice("play quiz")).matched


def test_a_word_that_sounds_like_two_is_one_word_with_their_time():
    result = Decoder(compile_graph(tokens=CHARACTERS, lm=ngram(["play the cat"]))).decode(
        speak("play you two"), words={"U2": "you two"}
    )
    assert [(word.text, word.start_frame, word.end_frame) for word in result.words] == [("play", 1, 8), ("U2", 11, 24)]


def test_a_known_word_keeps_its_own_sound_beside_a_new_one(voice, books):
    decoder = Decoder(books, words={"LONDON": "jumbo"})
    assert [decoder.decode(voice(f"to {said}")).text for said in ("london", "jumbo")] == ["to london"] * 2


def test_a_word_borrows_the_contexts_of_another(voice, books):
    words = {"Town": {"sounds": "quiz", "like": "london"}, "Pet": {"sounds": "quiz", "like": "cat"}}
    decoder = Decoder(books, words=words)
    assert decoder.decode(voice("we went to quiz")).text == "we went to Town"
    assert decoder.decode(voice("the quiz sat")).text == "the Pet sat"


def test_weights_choose_between_homophones(voice, books):
    for weight, text in ((5, "A1"), (0.2, "B2")):
        words = {"A1": {"sounds": "quiz", "weight": weight}, "B2": "quiz"}
        assert Decoder(books).decode(voice("quiz"), words=words).text == text


def test_a_guess_is_named():
    voice = Voice("triphones")
    decoder = Decoder(voice.compile(lm=ngram()))
    with pytest.warns(InputWarning, match="guessed how to say Quizfox$"):
        assert decoder.prepare(words=["Quizfox", "jumbo"]).guessed == ["Quizfox"]
    assert decoder.decode(voice("the zap"), words={"Bolt": "z a p"}).text == "the Bolt"


def test_words_are_saved_in_the_graph_beside_earlier_ones(voice, books, cli, write, tmp_path):
    add_words(books, ["Jumbo"]).save(path := tmp_path / "g.wfst")
    assert cli("add-words", path, write("words.txt", "U2\tquiz\tlike cat\n"), "-o", path).exit_code == 0
    assert Decoder(Graph.load(path)).decode(voice("the quiz fox jumbo"), words=["Fox"]).text == "the U2 Fox Jumbo"


def test_compiling_takes_new_words_too(voice):
    graph = voice.compile(lm=ngram(["play U2", "play the cat"]), words={"U2": "quiz", "Jumbo": None})
    assert Decoder(graph).decode(voice("play quiz jumbo")).text == "play U2 Jumbo"


def test_every_entry_that_cannot_be_used_is_named_by_line(books, write):
    with pytest.warns(UserWarning, match=r"words\.txt:2: '停止'.*words\.txt:4: 'Ж'"):
        graph = add_words(books, write("words.txt", "Jumbo\n停止\nFox\nЖ\n"))
    assert [entry.text for entry in graph.added] == ["Jumbo", "Fox"]
    with pytest.raises(FormatError, match=r"words\.txt:2: .*'停止'"):
        add_words(books, write("words.txt", "Jumbo\nFox\t停止\n"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ({"Fox": "like nothing"}, "which the graph lacks"),
        ({"Fox": -1}, "above 0"),
        ({"Fox": {"as": "x"}}, "sounds, like"),
    ],
)
def test_a_wrong_detail_is_refused(books, words, cause):
    with pytest.raises(FormatError, match=cause):
        Decoder(books).prepare(words=words)


def test_a_grammar_refuses_a_word_that_it_has_no_place_for(voice, write):
    with pytest.raises(FormatError, match="no word 'Fox' and no slot"):
        Decoder(voice.compile(grammar=write("g.txt", "call the cat")), words=["Fox"])
