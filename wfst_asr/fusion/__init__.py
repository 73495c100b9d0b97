"""Language models fused into neural recognisers: rescoring, and shallow fusion for models that emit token by token."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wfst_asr.fusion.decoder import FusionDecoder
    from wfst_asr.fusion.logits import LogitsProcessor
    from wfst_asr.fusion.scorer import Scorer
    from wfst_asr.fusion.transducer import Transducer, beam_search

__all__ = ["FusionDecoder", "LogitsProcessor", "Scorer", "Transducer", "beam_search"]

_MODULES = dict(zip(__all__, ["decoder", "logits", "scorer", "transducer", "transducer"], strict=True))


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
