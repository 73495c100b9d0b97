"""A model knows its own frames, whatever a graph or a user says of them."""

import pytest
from hub_support import CHARACTERS, folder_of
from lattice_support import letter_graph, said

from wfst_asr import Aligner, Decoder, FormatError, compile_graph, explain, import_fst
from wfst_asr.acoustic.model import FunctionModel

MODEL = FunctionModel(lambda scores: scores, frame_shift=0.04)


def test_the_models_frame_shift_wins_over_the_graphs():
    graph, scores = letter_graph(), said("the cat")
    decoder = Decoder(graph, model=MODEL)
    results = decoder.decode(scores), explain(decoder, scores, "the hat").result
    for each in (*results, Aligner(graph, model=MODEL).align(scores, "the cat")):
        assert (graph.frame_shift, each.words[1].start_frame, each.words[1].start) == (0.02, 8, 0.32)


def test_another_frame_shift_than_the_models_is_refused(tmp_path):
    graph, folder = letter_graph(), folder_of(CHARACTERS, tmp_path)
    for call in (
        lambda: Decoder(graph, model=MODEL, frame_shift=0.01),
        lambda: Aligner(graph, model=MODEL, frame_shift=0.01),
        lambda: compile_graph(model=folder, frame_shift=0.01),
        lambda: import_fst(tmp_path / "TLG.fst", model=folder, frame_shift=0.01),
    ):
        with pytest.raises(FormatError, match=r"frames are 0\.0[24] s apart, not 0\.01"):
            call()
    assert compile_graph(model=folder, frame_shift=0.0201).frame_shift == 0.02
