"""Graphs saved by earlier releases still open, whole. The folders beside this file are never made again."""

from pathlib import Path

import numpy as np
import pytest

from wfst_asr import Decoder, Graph
from wfst_asr.graph.file import VERSION


@pytest.mark.filterwarnings("ignore:.*guessed")
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_saved_graph_decodes_with_all_its_parts(version):
    folder = Path(__file__).with_name(f"format{version}")
    scores = np.load(folder / "scores.npz")

    result = Decoder(folder / "ngram.wfst").decode(scores["ngram"])
    assert (result.text, result.words[0].start) == ("play U2 to zanzibar", 0.02)
    result = Decoder(folder / "grammar.wfst").decode(scores["grammar"], slots={"contact": ["Anna"]})
    assert result.tags == {"intent": "message", "contact": "Anna", "message": "we won"}
    assert Decoder(folder / "triphones.wfst").decode(scores["triphones"], words=["Cab"]).text == "ab Cab"


def test_format_1_gains_successors_and_the_options_that_suit_them():
    old, new = (Graph.load(Path(__file__).with_name(f"format{version}") / "triphones.wfst") for version in (1, 2))
    assert old.topology.successors.tolist() == new.topology.successors.tolist()
    assert (old.defaults.look_ahead, old.defaults.word_share) == (new.defaults.look_ahead, new.defaults.word_share)
