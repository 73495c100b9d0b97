"""Our grammars, n-grams and bias lists for neural recognisers."""
