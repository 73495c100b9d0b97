"""Speech decoding with weighted finite-state graphs."""
