from .decoder import FusionDecoder as FusionDecoder
from .logits import LogitsProcessor as LogitsProcessor
from .scorer import Scorer as Scorer
