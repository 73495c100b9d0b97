"""Speech decoding with weighted finite-state graphs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wfst_asr.compile import compile_graph
    from wfst_asr.custom import add_words
    from wfst_asr.decoder import Decoder, Stream
    from wfst_asr.errors import FormatError, InputWarning, UnsupportedError, WfstAsrError
    from wfst_asr.evaluate.alignment import Aligner, Alignment
    from wfst_asr.evaluate.explanation import Explanation, explain
    from wfst_asr.evaluate.summary import graph_info
    from wfst_asr.evaluate.tuning import Tuning, tune
    from wfst_asr.graph import Graph, Options
    from wfst_asr.io.inputs import read_inputs
    from wfst_asr.openfst import export_fst, import_fst
    from wfst_asr.result import Phone, Result, Word

# A name is imported when it is first used, so that no program pays for another's libraries.
_MODULES = {
    "compile": ["compile_graph"],
    "custom": ["add_words"],
    "decoder": ["Decoder", "Stream"],
    "errors": ["FormatError", "InputWarning", "UnsupportedError", "WfstAsrError"],
    "evaluate.alignment": ["Aligner", "Alignment"],
    "evaluate.explanation": ["Explanation", "explain"],
    "evaluate.summary": ["graph_info"],
    "evaluate.tuning": ["Tuning", "tune"],
    "graph": ["Graph", "Options"],
    "io.inputs": ["read_inputs"],
    "openfst": ["export_fst", "import_fst"],
    "result": ["Phone", "Result", "Word"],
}

__all__ = [
    "Aligner",
    "Alignment",
    "Decoder",
    "Explanation",
    "FormatError",
    "Graph",
    "InputWarning",
    "Options",
    "Phone",
    "Result",
    "Stream",
    "Tuning",
    "UnsupportedError",
    "WfstAsrError",
    "Word",
    "add_words",
    "compile_graph",
    "explain",
    "export_fst",
    "graph_info",
    "import_fst",
    "read_inputs",
    "tune",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
