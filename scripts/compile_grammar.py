"""Compile a grammar for a CTC model's tokens.

python scripts/compile_grammar.py grammars/home.grm examples/tokens.txt home.wfst
"""

import argparse

from wfst_asr import compile_graph

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("grammar", help="a Thrax, JSGF or SRGS file")
parser.add_argument("tokens", help="the token of each column of the scores")
parser.add_argument("graph", help="the file to write")
args = parser.parse_args()

graph = compile_graph(tokens=args.tokens, grammar=args.grammar)
graph.save(args.graph)
print(graph)
