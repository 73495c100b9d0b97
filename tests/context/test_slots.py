import pytest
from search_support import ngram

from wfst_asr import Decoder, FormatError

pytestmark = pytest.mark.filterwarnings("ignore:.*guessed how to say")

SENTENCES = ["call $contact", "call $contact today", "play $song to $contact", "we went to london"]


@pytest.fixture(params=["grammar", "n-gram", "static n-gram"])
def decoder(request, voice, write):
    if request.param == "grammar":
        return Decoder(voice.compile(grammar=write("g.txt", "\n".join(SENTENCES))))
    return Decoder(voice.compile(lm=ngram(SENTENCES * 2), static=request.param != "n-gram"))


def test_the_result_says_which_entry_filled_which_slot(voice, decoder):
    slots = {"contact": ["Jumbo Fox", "Jumbo", "Quiz"], "song": ["Vague", "U2"]}
    result = decoder.decode(voice("play zap to jumbo fox"), slots=slots, words={"U2": "zap"})
    assert (result.text, result.slots) == ("play U2 to Jumbo Fox", {"song": "U2", "contact": "Jumbo Fox"})
    assert [word.slot for word in result.words] == [None, "song", None, "contact", "contact"]
    assert [word.end_frame for word in result.words] == sorted({word.end_frame for word in result.words})


def test_streams_keep_their_own_lists(voice, decoder):
    prepared, scores = decoder.prepare(slots={"contact": ["QUIZ"]}), voice("call quiz today")
    streams = [decoder.stream(slots={"contact": ["Quiz"]}), decoder.stream(slots=prepared)]
    for row in scores:
        for stream in streams:
            stream.accept(row[None])
    assert [stream.finish().text for stream in streams] == ["call Quiz today", "call QUIZ today"]
    assert decoder.decode(scores).slots == decoder.decode(scores, slots={"contact": []}).slots == {}


def test_weights_share_out_a_slot(voice, decoder):
    for names in ({"Quiz": 1, "QUIZ": 3}, {"Quiz": 3, "QUIZ": 1}):
        assert decoder.decode(voice("call quiz"), slots={"contact": names}).slots["contact"] == max(
            names, key=names.get
        )


def test_a_slot_costs_its_class_and_no_more(voice):
    slotted, whole = (
        voice.compile(lm=ngram([s.replace("$contact", w) for s in SENTENCES])) for w in ("$contact", "fox")
    )
    filled = Decoder(slotted, letter_bonus=2, unigram_discount=0).decode(voice("call fox"), slots={"contact": ["fox"]})
    plain = Decoder(whole, letter_bonus=2, unigram_discount=0).decode(voice("call fox"))
    assert filled.cost == pytest.approx(plain.cost, abs=1e-3)


def test_a_slot_that_the_graph_lacks_is_refused(decoder):
    with pytest.raises(FormatError, match=r"no slot \$city; its slots are .*\$contact"):
        decoder.prepare(slots={"city": ["Paris"]})


def test_an_alias_is_written_as_said_and_tagged_with_its_entrys_value(voice, write):
    decoder = Decoder(voice.compile(grammar=write("g.txt", "call $contact [today]")))
    slots = {"contact": [{"text": "Jumbo Fox", "value": 17, "aliases": ["Quiz"]}, "Vague"]}
    result = decoder.decode(voice("call quiz today"), slots=slots)
    assert (result.text, result.slots, result.tags) == ("call Quiz today", {"contact": "Quiz"}, {"contact": 17})
    assert decoder.decode(voice("call vague"), slots=slots).tags == {"contact": "Vague"}
