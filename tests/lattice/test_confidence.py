import math
import pickle

import numpy as np
import pytest
from lattice_support import LETTERS, WIDE, compiled, letter_graph, noise, said, tiny_graph

from wfst_asr import Decoder, export_fst, import_fst
from wfst_asr.lattice.confidence import FEATURES


def every_path(arcs, node=0):
    if node == arcs["target"][-1]:
        yield []
    for index in np.flatnonzero(arcs["source"] == node):
        yield from ([index, *rest] for rest in every_path(arcs, arcs["target"][index]))


@pytest.mark.parametrize("seed", range(6))
def test_posteriors_are_sums_over_every_path(seed):
    decoder = Decoder(tiny_graph("characters"), closed_vocabulary=True, **WIDE | {"lattice_beam": 5})
    lattice = decoder.decode(noise(seed, 12, 4)).lattice
    paths, best = [lattice.arcs[path] for path in every_path(lattice.arcs)], next(lattice.paths())
    weights = np.exp([-lattice.cost(path) for path in paths])
    assert len(paths) > 3
    for word, features in zip(best[:-1], lattice.calibration.features(lattice.arcs, best), strict=True):
        posterior = 0
        for path, weight in zip(paths, weights / weights.sum(), strict=True):
            overlaps = np.minimum(path["end"], word["end"]) - np.maximum(path["start"], word["start"])
            shorter = np.minimum(path["end"] - path["start"], word["end"] - word["start"])
            posterior += weight * np.sum((path["word"] == word["word"]) & (2 * overlaps >= shorter))
        posterior = min(posterior, 1)
        assert features[FEATURES.index("odds")] == pytest.approx(
            math.log((posterior + 1e-3) / (1.001 - posterior)), abs=1e-3
        )


def test_confidence_falls_as_a_rival_draws_level_and_spares_far_words():
    decoder = Decoder(letter_graph())
    results = [decoder.decode(said("the cat sat on the mat", doubts={4: ("h", cost)})) for cost in (14, 4, 2, 0)]
    doubted, far = ([result.words[i].confidence for result in results] for i in (1, 5))
    assert doubted == sorted(set(doubted), reverse=True)
    assert doubted[0] > 0.95
    assert doubted[-1] < 0.8
    assert max(far) == min(far)
    assert results[-1].confidence == pytest.approx(np.mean([word.confidence for word in results[-1].words]), abs=1e-4)


def test_confidence_follows_the_language_models_weight():
    scores = said("the cat sat", doubts={4: ("b", 0)})
    weak, strong = (Decoder(letter_graph(), lm_weight=weight).decode(scores).words[1] for weight in (0.01, 1))
    assert (weak.text, strong.text) == ("cat", "cat")
    assert weak.confidence < strong.confidence - 0.1


def test_an_hmms_confidence_does_not_depend_on_the_scale_of_its_scores():
    scores, found = noise(0, 30, 4), []
    for scale in (2, 16):
        decoder = Decoder(tiny_graph("hmm"), lm_weight=scale, beam=30 * scale, lattice_beam=8 * scale)
        found.append([word.confidence for word in decoder.decode(scale * scores).words])
    assert len(set(found[0])) > 2
    assert found[0] == pytest.approx(found[1], abs=0.01)


def test_a_wide_lattice_beam_does_not_change_confidence_much():
    scores = said("the cat sat on the mat", seed=1, doubts={4: ("h", 2)})
    usual, wide = (Decoder(letter_graph(), beam=30, lattice_beam=beam).decode(scores).words for beam in (8, 30))
    assert [word.confidence for word in usual] == pytest.approx([word.confidence for word in wide], abs=0.01)


def test_a_command_that_sounds_like_two_is_doubted(tmp_path):
    (tmp_path / "calls.txt").write_text("call tom\ncall tim\n")
    decoder = Decoder(compiled(tokens=LETTERS, grammar=tmp_path / "calls.txt"))
    clear, torn = (decoder.decode(said("call tom", doubts={6: ("i", cost)})) for cost in (14, 0.1))
    assert clear.confidence > 0.85 > 0.7 > torn.confidence
    assert torn.words[0].confidence > torn.words[1].confidence


def test_an_imported_graph_has_alternatives_and_confidence_but_no_times(tmp_path):
    (tmp_path / "calls.txt").write_text("call tom\ncall tim\n")
    fst = export_fst(compiled(tokens=LETTERS, grammar=tmp_path / "calls.txt"))
    decoder = Decoder(import_fst(fst, columns=len(LETTERS), frame_shift=0.02))
    result = decoder.decode(said("call tom ", doubts={6: ("i", 0.5)}))
    assert [each.text for each in pickle.loads(pickle.dumps(result)).nbest(3)] == ["call tom", "call tim"]
    assert result.words[0].confidence > 0.8 > result.words[1].confidence
    assert result.words[0].start is None
