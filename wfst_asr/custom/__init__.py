"""New words, slots and bias phrases."""
