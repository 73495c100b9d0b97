"""Lattices of words: alternatives, confidence and export."""

from wfst_asr.lattice.lattice import Lattice, Sentence

__all__ = ["Lattice", "Sentence"]
