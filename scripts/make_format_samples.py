"""Saves small graphs in today's format, for tests/compile/test_formats.py. Run it when the format's version rises."""

import sys
from pathlib import Path

import numpy as np

from wfst_asr import add_words, compile_graph
from wfst_asr.graph.file import VERSION

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from search_support import CHARACTERS, frames, ngram, random_model, speak  # noqa: E402

folder = ROOT / "tests" / "compile" / f"format{VERSION}"
folder.mkdir()
model = random_model(np.random.default_rng(0), ["SIL", "a", "b", "c"])
windows = np.lib.stride_tricks.sliding_window_view([0, 1, 2, 3, 4, 2, 3, 1, 0], 3)
columns = np.c_[model.tree.pdfs(windows, 0), model.tree.pdfs(windows, 1)].repeat(2, axis=1).ravel().tolist()

graphs = {
    "ngram": add_words(compile_graph(tokens=CHARACTERS, lm=ngram(), frame_shift=0.02), {"U2": "quiz"}),
    "grammar": compile_graph(tokens=CHARACTERS, grammar=ROOT / "grammars" / "calls.grm"),
    "triphones": compile_graph(
        model=model, lexicon={"ab": "a b", "ca": "c a", "bc": "b c"}, lm=ngram(["ab ca", "ca bc"])
    ),
}
for name, graph in graphs.items():
    graph.save(folder / f"{name}.wfst")
np.savez_compressed(
    folder / "scores.npz",
    ngram=speak("play quiz to zanzibar"),
    grammar=speak("tell anna that we won"),
    triphones=frames(columns, model.transitions.n_pdfs, 60),
)
