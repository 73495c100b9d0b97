import pytest

from wfst_asr import Decoder, Graph
from wfst_asr.context import add_words
from wfst_asr.errors import FormatError

REMINDERS = "remind me to $* {task} [at noon {when}]\nplay $* {song} by $* {artist}\nstop"


@pytest.mark.parametrize(
    ("said", "tags"),
    [
        ("remind me to call", {"task": "call"}),
        ("remind me to buy some milk", {"task": "buy some milk"}),
        ("remind me to buy some milk at noon", {"task": "buy some milk", "when": "noon"}),
        ("remind me to stop at the moon at noon", {"task": "stop at the moon", "when": "noon"}),
        ("play hello goodbye by the moon", {"song": "hello goodbye", "artist": "the moon"}),
    ],
)
def test_free_speech_is_in_the_text_the_words_and_the_tags(voice, said, tags):
    result = voice.decoder(REMINDERS).decode(voice.say(said))
    assert (result.text, result.tags, result.slots) == (said, tags, {})
    assert [word.text for word in result.words] == said.split()
    assert sorted(word.start for word in result.words) == [word.start for word in result.words]


@pytest.mark.parametrize("said", ["remind me to", "play hello by", "thanks very well to buy some milk upon the moon"])
def test_a_wildcard_needs_a_word_and_vouches_for_no_others(voice, said):
    assert not voice.decoder(REMINDERS).decode(voice.say(said)).matched


def test_the_grammars_own_words_win_over_a_wildcard(voice):
    decoder = voice.decoder("call ($contact | $* {other})", slots={"contact": ["anna", "the moon"]})
    assert decoder.decode(voice.say("call the moon")).tags == {"contact": "the moon"}
    assert decoder.decode(voice.say("call the kitchen")).tags == {"other": "the kitchen"}


def test_wildcards_side_by_side_take_a_word_each(voice):
    decoder = voice.decoder("call $* {first} $* {second}")
    assert decoder.decode(voice.say("call the moon")).tags == {"first": "the", "second": "moon"}


def test_a_wildcard_survives_new_pronunciations_and_saving(voice, tmp_path):
    add_words(voice.graph(REMINDERS), {"noon": "teeth"}).save(tmp_path / "g.wfst")
    result = Decoder(Graph.load(tmp_path / "g.wfst")).decode(voice.say("remind me to buy milk at teeth"))
    assert result.tags == {"task": "buy milk", "when": "noon"}


def test_chunks_give_the_same_result_and_partials_show_free_words(voice):
    decoder, scores = voice.decoder(REMINDERS), voice.say("remind me to buy some milk at noon")
    stream, seen = decoder.stream(), set()
    for first in range(0, len(scores), 3):
        stream.accept(scores[first : first + 3])
        seen.add(stream.partial().text)
    assert stream.finish().to_dict() == decoder.decode(scores).to_dict()
    assert "remind me to buy some" in seen


def test_only_a_lexicon_limits_what_can_be_said(voice):
    result = voice.decoder(REMINDERS).decode(voice.say("remind me to buy zucchini"))
    assert (result.tags == {"task": "buy zucchini"}) == ("lexicon" not in voice.sources)


def test_the_unknown_word_is_not_a_wildcard(voice):
    if "lexicon" in voice.sources:
        pytest.skip("a lexicon may have <unk> as a word")
    with pytest.raises(FormatError, match=r"write \$\* in its place"):
        voice.graph('export A = "call <unk> " | "play $* ";', "grm")
