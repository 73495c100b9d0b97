"""The compiled graph."""
