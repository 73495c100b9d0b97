"""Language models fused into neural recognisers: rescoring, and shallow fusion for models that emit token by token."""

from typing import TYPE_CHECKING

from wfst_asr.lazy import lazy_exports

if TYPE_CHECKING:
    from wfst_asr.fusion.decoder import FusionDecoder
    from wfst_asr.fusion.logits import LogitsProcessor
    from wfst_asr.fusion.scorer import Scorer
    from wfst_asr.fusion.transducer import Transducer, beam_search

__all__ = ["FusionDecoder", "LogitsProcessor", "Scorer", "Transducer", "beam_search"]

_MODULES = {
    "decoder": ["FusionDecoder"],
    "logits": ["LogitsProcessor"],
    "scorer": ["Scorer"],
    "transducer": ["Transducer", "beam_search"],
}

__getattr__ = lazy_exports(__name__, _MODULES)
