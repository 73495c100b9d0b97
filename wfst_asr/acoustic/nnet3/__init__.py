"""Kaldi's nnet3 networks, chain and cross-entropy, in Kaldi's folders and in Vosk's."""
