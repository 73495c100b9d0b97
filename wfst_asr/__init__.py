"""Speech decoding with weighted finite-state graphs."""

from typing import TYPE_CHECKING

from wfst_asr.lazy import lazy_exports

if TYPE_CHECKING:
    from wfst_asr.compile import compile_graph
    from wfst_asr.context import add_words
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

_MODULES = {
    "compile": ["compile_graph"],
    "context": ["add_words"],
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

__getattr__ = lazy_exports(__name__, _MODULES)
