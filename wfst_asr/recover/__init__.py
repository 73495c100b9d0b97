"""Recovers a lexicon, phone contexts and an n-gram from the decoding graph that a Kaldi or Vosk model comes with."""
