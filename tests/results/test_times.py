from dataclasses import replace

import numpy as np
import pytest
from lattice_support import LETTERS, PHONES, compiled, letter_graph, said, sounds, tiny_graph

from wfst_asr import Decoder, Phone


@pytest.mark.parametrize("shift", [0.02, 0.08, 1 / 75])
def test_times_follow_each_words_own_letters_and_the_frame_shift(shift, tmp_path):
    """The grammar knows its second word from the first letter on, and the n-gram knows none until its end."""
    (tmp_path / "one.txt").write_text("the cat sat\ncall the cat\n")
    for graph in (letter_graph(), compiled(tokens=LETTERS, grammar=tmp_path / "one.txt")):
        words = Decoder(graph, frame_shift=shift).decode(said("___the____ __cat sat__")).words
        assert [(word.start_frame, word.end_frame) for word in words] == [(6, 11), (26, 31), (34, 39)]
        assert [word.start for word in words] == pytest.approx([6 * shift, 26 * shift, 34 * shift], abs=1e-6)
        assert [phone[3:] for phone in words[1].phones] == [(26, 27), (28, 29), (30, 31)]


def test_an_hmms_words_leave_out_the_silence_between_them():
    frames = ["SIL"] * 3 + ["x"] * 2 + ["z"] * 4 + ["SIL"] * 5 + ["y"] * 3 + ["x"] * 2 + ["SIL"]
    scores = np.where(np.array(frames)[:, None] == PHONES, 0, -30).astype(np.float32)
    first, *others = Decoder(tiny_graph("hmm")).decode(scores).words
    assert first[:5] == ("ab", 0.06, 0.18, 3, 9)
    assert first.phones == (Phone("x", 0.06, 0.1, 3, 5), Phone("z", 0.1, 0.18, 5, 9))
    assert (others[0].start_frame, others[-1].end_frame) == (14, 19)


def test_a_piece_that_begins_a_word_belongs_to_that_word():
    tokens, pieces = sounds("pieces")["tokens"], ["<pad>", "▁a", "<pad>", "<pad>", "▁b", "<pad>", "a", "<pad>"]
    scores = np.where(np.array(pieces)[:, None] == tokens, 0, -30).astype(np.float32)
    words = Decoder(tiny_graph("pieces")).decode(scores).words
    assert [(word.text, word.start_frame, word.end_frame) for word in words] == [("a", 1, 2), ("ba", 4, 7)]


def test_a_phrase_is_timed_word_by_word_only_if_it_is_said_so():
    decoder = Decoder(letter_graph(), words={"New York": None, "U2": "you two"})
    words = decoder.decode(said("call new york you two")).words
    assert [(w.text, w.start_frame, w.end_frame) for w in words[1:]] == [
        ("New", 10, 15),
        ("York", 18, 25),
        ("U2", 28, 41),
    ]
    assert words[1].confidence == words[2].confidence


def test_without_a_frame_shift_there_are_frames_but_no_seconds():
    (word,) = Decoder(replace(letter_graph(), frame_shift=None)).decode(said("_cat")).words
    assert word[:5] == ("cat", None, None, 2, 7)
