"""From the search's backpointers to a result: words, times, a grammar's verdict and the alternatives."""
