"""A second pass, in which a better language model takes the place of the graph's."""

from wfst_asr.fusion.rescore.rescorer import Rescorer

__all__ = ["Rescorer"]
