"""What `scripts/fuzz` damages, how, and what it then expects."""

from pathlib import Path

from fuzzing import graphs, nnet3, readers, vosk
from fuzzing.runner import Target


def targets(folder: Path) -> list[Target]:
    """Write a small sound sample of each format into `folder`."""
    return [*readers.targets(folder), *graphs.targets(folder), *nnet3.targets(folder), *vosk.targets(folder)]
