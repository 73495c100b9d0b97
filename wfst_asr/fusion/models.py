"""Finds the model that emits tokens which a folder or a name stands for."""

import os
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from wfst_asr.acoustic.hub import TRANSDUCERS, WHISPER, token_architecture
from wfst_asr.errors import UnsupportedError

if TYPE_CHECKING:
    from wfst_asr.fusion.hypotheses import Hypothesis
    from wfst_asr.fusion.scorer import Scorer, State
    from wfst_asr.fusion.vocabulary import Vocabulary
    from wfst_asr.io.audio import Samples


class TokenModel(ABC):
    """A recogniser that hears a window of audio and emits tokens. Threads may share it."""

    vocabulary: "Vocabulary"
    sample_rate: int
    frame_shift: float
    window: float = 30.0  # the most seconds that it hears at once
    defaults: ClassVar[dict[str, Any]] = {}  # its own options, where the scorer's do not suit it
    needs_audio, uses_speakers = True, False

    @abstractmethod
    def search(self, samples: "Samples", scorer: "Scorer", state: "State", last: bool) -> list["Hypothesis"]:
        """Return at least one hypothesis for a window, the best first."""


def emits_tokens(model: Any) -> bool:
    return isinstance(model, TokenModel) or token_architecture(model) is not None


def load_token_model(model: Any, language: str | None = None, ilm_weight: float | None = None) -> TokenModel:
    kind = token_architecture(model)
    if language is not None and kind != WHISPER:
        raise UnsupportedError("only a Whisper model that is given by name takes a language; leave it out")
    if ilm_weight is not None and kind not in TRANSDUCERS:
        raise UnsupportedError("only a transducer that is given by name takes an internal LM's weight; leave it out")
    if isinstance(model, TokenModel):
        return model
    if kind is None:
        raise UnsupportedError(f"{model}: this is no Whisper or Parakeet transducer; try openai/whisper-base")
    if kind == WHISPER:
        from wfst_asr.fusion.whisper import Whisper

        return Whisper(os.fspath(model), language)
    from wfst_asr.fusion.parakeet import Parakeet

    return Parakeet(os.fspath(model), kind, ilm_weight)
