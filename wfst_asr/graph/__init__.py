"""The compiled graph: its packed form, its sources and its file."""

from wfst_asr.graph.graph import Graph
from wfst_asr.graph.options import Options

__all__ = ["Graph", "Options"]
