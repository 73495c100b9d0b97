"""Hidden Markov models: `HMM(MarkovChain(...), Discrete(...))`, or `Gaussians` or `Mixtures`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wfst_asr.hmm.chain import MarkovChain
    from wfst_asr.hmm.discrete import Discrete
    from wfst_asr.hmm.gaussians import Gaussians
    from wfst_asr.hmm.mixtures import Mixtures
    from wfst_asr.hmm.model import HMM

__all__ = ["HMM", "Discrete", "Gaussians", "MarkovChain", "Mixtures"]

# Decoding imports this package only for its trees and topologies, so the rest waits until it is asked for.
_MODULES = dict(zip(__all__, ["model", "discrete", "gaussians", "chain", "mixtures"], strict=True))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
