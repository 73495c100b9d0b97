"""Files: text, Kaldi archives, NumPy files, audio and transcripts."""
