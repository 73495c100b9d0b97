"""How many threads a network takes, whether ONNX Runtime or torch runs it."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_VARIABLE = "OMP_NUM_THREADS"  # both read it when they load a network, or are loaded


@contextmanager
def taking(count: int | None) -> Iterator[None]:
    """Give networks that are loaded in the block `count` threads. With None, they choose."""
    with ExitStack() as stack:
        if count:
            usual = os.environ.get(_VARIABLE)
            stack.callback(lambda: os.environ.update({_VARIABLE: usual}) if usual else os.environ.pop(_VARIABLE))
            os.environ[_VARIABLE] = str(count)
            if torch := sys.modules.get("torch"):
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(count)
        yield
