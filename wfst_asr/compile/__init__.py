"""From tokens, lexicon and language model to a graph."""
