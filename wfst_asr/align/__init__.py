"""Forced alignment of a transcript with its recording."""
