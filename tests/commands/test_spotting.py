import json

import numpy as np
import pytest

from wfst_asr import Decoder, compile_graph
from wfst_asr.errors import FormatError

PHRASES = "lights (on | off) {state} [please]\ncall $contact\nstop"
SPEECH = ["well hello", "lights on", "thanks you are very fine", "call the moon", "stop", "goodbye"]


@pytest.fixture
def decoder(voice):
    return voice.decoder(PHRASES, spot=True, slots={"contact": ["anna", "the moon"]})


def test_each_phrase_has_its_text_tags_and_times(voice, decoder):
    parts = [voice.say(text) for text in SPEECH]
    result, cuts = decoder.decode(np.concatenate(parts)), np.cumsum([0, *map(len, parts)])
    assert [(match.text, match.tags, match.slots) for match in result.matches] == [
        ("lights on", {"state": "on"}, {}),
        ("call the moon", {"contact": "the moon"}, {"contact": "the moon"}),
        ("stop", {}, {}),
    ]
    for match, part in zip(result.matches, (1, 3, 4), strict=True):
        assert match.start_frame == cuts[part]
        assert cuts[part + 1] - 16 <= match.end_frame <= cuts[part + 1] - 12
        assert (match.start, match.end) == pytest.approx((match.start_frame * 0.02, match.end_frame * 0.02))
        assert match.confidence > 0.9
    assert result.text == " ".join(word.text for word in result.words) == "lights on call the moon stop"
    assert len(json.loads(json.dumps(result.to_dict(), allow_nan=False))["matches"]) == 3


def test_phrases_with_nothing_between_them_are_told_apart(voice, decoder):
    result = decoder.decode(voice.say("stop stop lights off please lights on"))
    assert [match.text for match in result.matches] == ["stop", "stop", "lights off please", "lights on"]


@pytest.mark.parametrize("said", ["", "well hello", "lights", "the lights are on", "call the kitchen"])
def test_other_speech_and_half_a_phrase_match_nothing(voice, decoder, said):
    result = decoder.decode(voice.say(said))
    assert (result.matched, result.text, tuple(result.matches), tuple(result.words)) == (False, "", (), ())


def test_part_of_a_word_is_not_spotted_where_the_model_marks_words(voice):
    if voice.kind == "hmm":
        pytest.skip("phones do not tell where words begin")
    decoder = voice.decoder("on\nthe", spot=True)
    assert [match.text for match in decoder.decode(voice.say("upon teeth on")).matches] == ["on"]


def test_a_long_phrase_that_breaks_off_hides_no_later_one(voice):
    decoder = voice.decoder("please remind me to turn off the kitchen lights at noon\nstop", spot=True)
    result = decoder.decode(voice.say("please remind me to turn off the kitchen lights very well stop thanks stop"))
    assert [match.text for match in result.matches] == ["stop", "stop"]


def test_a_wildcard_runs_to_the_next_phrase(voice):
    decoder = voice.decoder("remind me to $* {task}\nstop", spot=True)
    result = decoder.decode(voice.say("well hello remind me to buy some milk stop thanks"))
    assert [(match.text, match.tags) for match in result.matches] == [
        ("remind me to buy some milk", {"task": "buy some milk"}),
        ("stop", {}),
    ]


def test_an_empty_sentence_is_never_spotted(voice):
    result = voice.decoder("[stop]", spot=True).decode(voice.say("hello stop thanks"))
    assert [match.text for match in result.matches] == ["stop"]


def test_spotting_survives_new_pronunciations(voice, decoder):
    result = decoder.decode(voice.say("hello teeth goodbye"), words={"stop": "teeth"})
    assert [match.text for match in result.matches] == ["stop"]


def test_the_threshold_drops_the_worse_phrase(voice):
    graph, clear, blurred = voice.graph("hello\ngoodbye", spot=True), voice.say("hello"), voice.say("goodbye")
    blurred[2:4, -1] = 0.5
    scores = np.concatenate([clear, blurred])
    worse = Decoder(graph).decode(scores).matches[1].mismatch
    assert [match.text for match in Decoder(graph, reject_threshold=worse / 2).decode(scores).matches] == ["hello"]


def test_a_stream_reports_phrases_as_it_goes(voice, decoder):
    scores = np.concatenate([voice.say(text) for text in SPEECH * 8])
    stream, counts, expected = decoder.stream(), [], decoder.decode(scores).matches
    for first in range(0, len(scores), 7):
        stream.accept(scores[first : first + 7])
        so_far = [(match.text, match.start_frame) for match in stream.partial().matches]
        assert so_far == [(match.text, match.start_frame) for match in expected[: len(so_far)]]
        counts.append(len(so_far))
    assert len(expected) == 24
    assert counts[len(counts) // 2] >= 9
    assert stream.finish().matches == expected


def test_an_endpoint_keeps_the_times_of_the_recording(voice, decoder):
    scores = np.concatenate([voice.say(text, 60) for text in SPEECH])
    stream = decoder.stream(endpoint=0.5)
    results = [*stream.accept(scores), stream.finish()]
    found = [(match.text, match.start) for result in results for match in result.matches]
    assert found == [(match.text, match.start) for match in decoder.decode(scores).matches]
    assert len(found) == 3


def test_the_command_line_spots(cli, root, tmp_path):
    (tmp_path / "phrases.txt").write_text("(kitchen | living room | garage) {room}")
    sources = ("--tokens", root / "examples/tokens.txt", "--grammar", tmp_path / "phrases.txt")
    assert cli("compile", *sources, "--spot", "-o", tmp_path / "g.wfst").exit_code == 0
    lines = cli("decode", tmp_path / "g.wfst", root / "examples/commands.npz", "--format", "jsonl").stdout.splitlines()
    rooms = {row["id"]: [match["tags"]["room"] for match in row.get("matches", [])] for row in map(json.loads, lines)}
    assert {key: found for key, found in rooms.items() if found} == {
        "lights": ["kitchen"],
        "blinds": ["living room"],
        "lock": ["garage"],
    }


def test_spotting_needs_a_grammar(root):
    with pytest.raises(FormatError, match="--spot"):
        compile_graph(tokens=root / "examples/tokens.txt", lm=root / "examples/commands.txt", spot=True)
