"""One module a benchmark, run by scripts/benchmark."""
