"""Hand-written grammars."""

from pathlib import Path

LIBRARY = Path(__file__).with_name("library")  # the ready-made grammars
