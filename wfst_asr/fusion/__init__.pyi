from .decoder import FusionDecoder as FusionDecoder
from .logits import LogitsProcessor as LogitsProcessor
from .scorer import Scorer as Scorer
from .transducer import Transducer as Transducer
from .transducer import beam_search as beam_search
