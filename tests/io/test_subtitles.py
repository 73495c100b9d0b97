import html
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wfst_asr.io.subtitles import (
    FLASH,
    GAP,
    LINE_WIDTH,
    LINGER,
    LONG_PAUSE,
    LONGEST,
    Cue,
    ends_sentence,
    format_cue,
    lingering,
    make_cues,
)


def spoken(text):
    """Each word takes 0.3 s, and each / is a pause of 0.4 s."""
    words, time = [], 0.0
    for word in text.split():
        if word != "/":
            words.append(Cue(time, time + 0.3, word))
        time += 0.4 if word == "/" else 0.3
    return [cue.text for cue in make_cues(words)]


@given(st.lists(st.tuples(st.floats(0, 2.5), st.floats(0, 2), st.text("ab.,", min_size=1, max_size=30))), st.booleans())
def test_cues_keep_every_word_within_the_limits_and_never_overlap(parts, labelled):
    words, time = [], 0.0
    for gap, length, text in parts:
        words.append(Cue(time + gap, time := time + gap + length, text, "A" * labelled))
    cues = list(lingering(make_cues(words)))
    assert [text for cue in cues for text in cue.text.split()] == [word.text for word in words]
    assert all(cue.end <= after.start for cue, after in pairwise(cues))
    for cue in cues:
        own, words = words[: len(cue.text.split())], words[len(cue.text.split()) :]
        assert cue.start >= own[0].start and FLASH - 1e-9 <= cue.end - cue.start <= LONGEST + 1e-9
        assert all(after.start - word.end < LONG_PAUSE for word, after in pairwise(own))
        lines = format_cue("srt", 1, cue).strip().split("\n")[2:]
        assert len(lines) <= 2 and max(map(len, lines)) <= LINE_WIDTH


def test_cues_start_with_their_words_even_if_those_have_no_length():
    text = "This is the first of three sentences. It has no long words at all. Nor has the last of them, as you see."
    words = [Cue(0.35 * i, 0.35 * i, word) for i, word in enumerate(text.split())]
    cues = list(lingering(make_cues(words)))
    assert [cue.start for cue in cues] == [words[i].start for i in (0, 7, 14)]
    assert [after.start - cue.end for cue, after in pairwise(cues)] == pytest.approx([GAP, GAP])
    assert cues[-1].end == pytest.approx(words[-1].start + LINGER)


def test_no_word_is_left_alone_unless_it_is_a_sentence():
    assert spoken("we walked along the river all / / / day") == ["we walked along the river all day"]
    assert spoken("we walked along the river / / / all day") == ["we walked along the river", "all day"]
    assert spoken("We walked along the river. / / / Good.") == ["We walked along the river.", "Good."]


def test_a_title_ends_no_sentence():
    cues = spoken("All the long afternoon we waited for Mr. Brown, who was to bring the keys of the old house.")
    assert not any(line.endswith("Mr.") for cue in cues for line in cue.split("\n"))
    assert ends_sentence('no."') and not any(map(ends_sentence, ("etc.", "J.", "U.S.")))


def test_an_interruption_waits_until_the_cue_before_can_be_read():
    long, short = Cue(0, 4, "a sentence of fifty characters, which takes a while", "A"), Cue(0.5, 0.8, "Yes.", "B")
    first, second = lingering([long, short])
    assert first.end == pytest.approx(2, abs=0.1) and first.end <= second.start < second.end
    assert format_cue("vtt", 1, second).endswith("\n<v B>Yes.\n\n")


def test_cues_break_at_pauses_and_sentences():
    first, second = "we walked along river banks all day", "then we ate bread under some very tall trees until dark"
    for joint, end in ((" / ", ""), (". ", ".")):
        assert [text.replace("\n", " ") for text in spoken(first + joint + second)] == [first + end, second]


def test_lines_are_balanced_and_do_not_end_in_an_article():
    assert spoken("she slowly opened the wooden garden gate again") == [
        "she slowly opened\nthe wooden garden gate again"
    ]


def test_wide_characters_count_twice_and_a_long_word_stays_whole():
    assert spoken("今日は " * 8) == ["今日は" * 4 + "\n" + "今日は" * 4]
    assert spoken("x" * 100) == ["x" * 100]


def test_users_text_stays_text():
    cue = Cue(3599.9996, 3661.5, r"<i>AT&T</i> --> {\an8}")
    times, text = format_cue("vtt", 1, cue).strip().split("\n")
    assert times == "01:00:00.000 --> 01:01:01.500"
    assert html.unescape(text) == cue.text and "<" not in text and "-->" not in text
    number, times, text = format_cue("srt", 7, cue).strip().split("\n")
    assert (number, times) == ("7", "01:00:00,000 --> 01:01:01,500")
    assert text.replace("\u2060", "") == cue.text and not any(markup in text for markup in ("<i", "</", "{\\", "-->"))
