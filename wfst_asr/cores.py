"""How many cores a job takes by default."""

import os
import sys


def usable_cores() -> int:
    """Return how many cores this process may run on: under `taskset` or Slurm, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
