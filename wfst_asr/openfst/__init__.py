"""Graphs from and to OpenFst, the form in which Kaldi and pynini hold them."""

from wfst_asr.openfst.exporting import export_fst
from wfst_asr.openfst.importing import import_fst

__all__ = ["export_fst", "import_fst"]
