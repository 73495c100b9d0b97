"""Hand-written grammars."""
