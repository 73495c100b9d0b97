"""Hidden Markov models: `HMM(MarkovChain(...), Discrete(...))`, or `Gaussians` or `Mixtures`."""

from typing import TYPE_CHECKING

from wfst_asr.lazy import lazy_exports

if TYPE_CHECKING:
    from wfst_asr.hmm.chain import MarkovChain
    from wfst_asr.hmm.discrete import Discrete
    from wfst_asr.hmm.gaussians import Gaussians
    from wfst_asr.hmm.mixtures import Mixtures
    from wfst_asr.hmm.model import HMM

__all__ = ["HMM", "Discrete", "Gaussians", "MarkovChain", "Mixtures"]

# Decoding imports this package only for its trees and topologies, so the rest waits until it is asked for.
_MODULES = {
    "chain": ["MarkovChain"],
    "discrete": ["Discrete"],
    "gaussians": ["Gaussians"],
    "mixtures": ["Mixtures"],
    "model": ["HMM"],
}

__getattr__ = lazy_exports(__name__, _MODULES)
