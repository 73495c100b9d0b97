import html
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from wfst_asr.io.subtitles import LINE_WIDTH, LONGEST, PAUSE, Cue, format_cue, lingering, make_cues


def spoken(text):
    """Each word takes 0.3 s, and each / is a pause of 0.4 s."""
    words, time = [], 0.0
    for word in text.split():
        if word != "/":
            words.append(Cue(time, time + 0.3, word))
        time += 0.4 if word == "/" else 0.3
    return [cue.text for cue in make_cues(words)]


@given(st.lists(st.tuples(st.floats(0, 1.5), st.floats(0.01, 2), st.text("ab.,", min_size=1, max_size=30))))
def test_cues_keep_every_word_within_the_limits_and_never_overlap(parts):
    words, time = [], 0.0
    for gap, length, text in parts:
        words.append(Cue(time + gap, time := time + gap + length, text))
    cues = list(lingering(make_cues(words)))
    assert [text for cue in cues for text in cue.text.split()] == [word.text for word in words]
    assert all(cue.end <= after.start for cue, after in pairwise(cues))
    for cue in cues:
        own, words = words[: len(cue.text.split())], words[len(cue.text.split()) :]
        assert cue.start == own[0].start and own[-1].end <= cue.end <= cue.start + LONGEST + 1e-9
        assert all(after.start - word.end < PAUSE for word, after in pairwise(own))
        assert cue.text.count("\n") <= 1 and max(map(len, cue.text.split("\n"))) <= LINE_WIDTH


def test_cues_break_at_pauses_and_sentences():
    first, second = "we walked along river banks all day", "then we ate bread under some very tall trees until dark"
    for joint, end in ((" / ", ""), (". ", ".")):
        assert [text.replace("\n", " ") for text in spoken(first + joint + second)] == [first + end, second]


def test_lines_are_balanced_and_do_not_end_in_an_article():
    assert spoken("she slowly opened the wooden garden gate again") == [
        "she slowly opened\nthe wooden garden gate again"
    ]


def test_wide_characters_count_twice_and_a_long_word_stays_whole():
    assert spoken("今日は " * 8) == ["今日は 今日は 今日は 今日は\n今日は 今日は 今日は 今日は"]
    assert spoken("x" * 100) == ["x" * 100]


def test_users_text_stays_text():
    cue = Cue(3599.9996, 3661.5, r"<i>AT&T</i> --> {\an8}")
    times, text = format_cue("vtt", 1, cue).strip().split("\n")
    assert times == "01:00:00.000 --> 01:01:01.500"
    assert html.unescape(text) == cue.text and "<" not in text and "-->" not in text
    number, times, text = format_cue("srt", 7, cue).strip().split("\n")
    assert (number, times) == ("7", "01:00:00,000 --> 01:01:01,500")
    assert text.replace("\u2060", "") == cue.text and not any(markup in text for markup in ("<i", "</", "{\\", "-->"))
