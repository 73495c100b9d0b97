"""The sources of the small Vosk folders in recover/samples, which scripts/make_vosk_samples.py builds with Kaldi."""

import shutil
from pathlib import Path

import numpy as np
from search_support import frames, ngram, random_model

from wfst_asr.acoustic.hmm_model import HmmModel
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.hmm.topology import HmmTopology
from wfst_asr.hmm.transitions import TransitionModel

SAMPLES = Path(__file__).parent / "recover" / "samples"
PHONES = ["SIL", *(f"{letter}_{mark}" for letter in "zabcd" for mark in "BEIS")]
SPELLED = "a b c d ab ad ba da ca ac dc cb bd abc bad cab cad dab add dad baa bbc cda dcba acdc abba abcd dabba baccab"

# Each word's probabilities and phones. "abe" and "ab" sound the same.
LEXICON = {word: [(1.0, word)] for word in SPELLED.split()} | {
    "abe": [(1.0, "ab")],
    "cad": [(1.0, "cad"), (0.25, "cd")],
    "[unk]": [(1.0, "z")],
}


def sentences(seed, count):
    rng, words = np.random.default_rng(seed), [word for word in LEXICON if word != "baccab"]
    return [" ".join(rng.choice(words, rng.integers(1, 5))) for _ in range(count)] + words + ["a abe"] * 3


def small_ngram():
    return ngram(sentences(0, 20))


def large_ngram():
    return ngram([*sentences(1, 40), *["a ab", "baccab"] * 9], order=4)


def true_model(name):
    """A chain model that sees the left phone, or one of two states that sees both."""
    rng = np.random.default_rng(0)
    model = random_model(rng, PHONES, *{"biphone": (2, 1, True), "triphone": (3, 1, False)}[name])
    topology = HmmTopology(dict.fromkeys(range(1, len(PHONES) + 1), model.transitions.topology[2]))  # silence's too
    plain = TransitionModel.from_tree(topology, model.tree)
    odds = rng.uniform(0.2, 1, plain.n_ids + 1)
    log_probs = np.log(odds / np.bincount(plain.tuple_index + 1, odds)[plain.tuple_index + 1])
    return HmmModel(PhoneUnits(TransitionModel(topology, plain.tuples, log_probs), model.tree, model.phones))


def marked(phones):
    marks = ["S"] if len(phones) == 1 else ["B", *"I" * (len(phones) - 2), "E"]
    return [f"{phone}_{mark}" for phone, mark in zip(phones, marks, strict=True)]


def say(model, text, margin=30.0):
    """Return scores of words that are spelled in phones, with four frames for each, between silences."""
    names = [name for word in text.split() for name in (["SIL"] if word == "_" else marked(word))]
    ids = [0, 1, *map(model.phones.index, names), 1, 0]
    windows = np.lib.stride_tricks.sliding_window_view(ids, 3)[:, : model.tree.width]
    columns = np.c_[model.tree.pdfs(windows, 0), model.tree.pdfs(windows, 1)]
    repeats = np.resize([1, 3] if model.transitions.topology.is_chain else [2], columns.size)
    return frames(columns.ravel().repeat(repeats).tolist(), model.transitions.n_pdfs, margin)


def vosk_folder(target, name="biphone", graph="ngram", rescore=False):
    """Lay a sample out as Vosk does. Its graph is HCLG.fst, or HCLr.fst with a Gr.fst that is named in `samples`."""
    source, files = SAMPLES / name, {"final.mdl": "am/final.mdl", "word_boundary.int": "graph/phones/word_boundary.int"}
    if graph == "static":
        files |= {"HCLG.fst": "graph/HCLG.fst", "words.txt": "graph/words.txt"}
    else:
        files |= {"HCLr.fst": "graph/HCLr.fst", f"Gr.{graph}.fst": "graph/Gr.fst"}
        files |= {} if graph == "ngram" else {"words.txt": "graph/words.txt"}
    for old, new in (files | ({"G.carpa": "rescore/G.carpa"} if rescore else {})).items():
        (target / new).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / old, target / new)
    (target / "conf").mkdir()
    (target / "conf/model.conf").write_text("--beam=20\n--acoustic-scale=1\n--frame-subsampling-factor=3\n")
    (target / "frame_shift").write_text("0.01")
    return target
