"""OpenFst's files, symbol tables and pynini's FSTs, as arrays."""
