"""The Thrax language: its syntax, its evaluation with pynini, and its archives."""
