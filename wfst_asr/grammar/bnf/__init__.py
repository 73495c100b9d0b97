"""Grammars made of rules that refer to each other by name: JSGF, SRGS and lists of sentences."""
