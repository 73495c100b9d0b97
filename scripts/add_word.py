"""Teaches a graph a word: for one request, and then for good. Run it from the top of the repository."""

import numpy as np

from wfst_asr import Decoder, add_words, compile_graph

graph = compile_graph(tokens="examples/tokens.txt", lm="examples/sentences.txt")
scores = np.load("examples/commands.npz")["other"]
word = {"Sis": {"sounds": "sister", "like": "brother"}}

print("before: ", Decoder(graph).decode(scores).text)
print("request:", Decoder(graph).decode(scores, words=word).text)
print("added:  ", Decoder(add_words(graph, word)).decode(scores).text)  # the new graph's save() keeps it
