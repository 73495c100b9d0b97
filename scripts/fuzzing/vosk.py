"""Each file that a Vosk folder's graph is recovered from."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from vosk_support import say, true_model, vosk_folder

from fuzzing.readers import CUTS, NOTHING, sample
from fuzzing.runner import Target
from wfst_asr import Decoder, compile_graph

FILES = [
    ("biphone", "ngram", "graph/HCLr.fst", CUTS),
    ("biphone", "ngram", "graph/Gr.fst", CUTS),
    ("biphone", "ngram", "graph/phones/word_boundary.int", NOTHING),
    ("biphone", "plain", "graph/Gr.fst", CUTS),
    ("biphone", "grammar", "graph/Gr.fst", CUTS),
    ("biphone", "static", "graph/HCLG.fst", CUTS),
    ("biphone", "static", "graph/words.txt", NOTHING),
    ("biphone", "static", "rescore/G.carpa", CUTS),
    ("triphone", "static", "graph/HCLG.fst", CUTS),
]


def targets(folder: Path) -> Iterator[Target]:
    for name, graph, file, notices in FILES:
        title = f"{name}-{graph}-{Path(file).name}"
        root, scores = vosk_folder(folder / title, name, graph, "rescore" in file), say(true_model(name), "ab d")

        def decode(_: Path, root: Path = root, scores: object = scores) -> str:
            with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, WFST_ASR_CACHE=empty):
                return Decoder(compile_graph(model=root)).decode(scores, bias=["ab"]).text

        yield sample(root / file, decode, notices)._replace(name=f"vosk/{title}")
