"""Works out H and L from what a user has: tokens or a model, and perhaps a lexicon."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from wfst_asr.compile.ctc import lexicon_topology, spelling_topology
from wfst_asr.compile.hmm import described_model, hmm_topology
from wfst_asr.errors import FormatError
from wfst_asr.graph.sounds import Sounds, Spelled, Spoken
from wfst_asr.graph.topology import Topology
from wfst_asr.io.files import StrPath
from wfst_asr.lexicon import LetterToSound, Lexicon, PhoneSet, Tokens, read_lexicon, read_tokens
from wfst_asr.lexicon.tokens import byte_tokens
from wfst_asr.ragged import Ints

if TYPE_CHECKING:
    from wfst_asr.acoustic.model import ModelLike

TokensLike = StrPath | Tokens | Mapping[str, int] | Iterable[str]
LexiconLike = StrPath | Lexicon | Mapping[str, Any]

GMM_SELF_LOOP_SCALE = 0.1  # as in Kaldi's recipes; its chain models, like a described topology, need 1

log = logging.getLogger(__name__)


class Acoustics(NamedTuple):
    kind: str  # "characters", "pieces", "gmm" or "hybrid", which have different defaults
    sounds: Sounds
    topology: Callable[[Ints], Topology]  # given the labels that the vocabulary uses
    frame_shift: float | None = None
    model_id: int | None = None
    adapted: bool = False


def read_acoustics(
    tokens: TokensLike | None,
    model: "ModelLike | None",
    lexicon: LexiconLike | None,
    topology: str | None,
    silence: str | None,
    encoding: str,
    **token_options: Any,
) -> Acoustics:
    if (tokens is None) == (model is None):
        raise FormatError("a graph needs either tokens or a model; give one of --tokens and --model")
    if model is None:
        assert tokens is not None
        if topology in (None, "ctc"):
            return _ctc(read_tokens(tokens, encoding, **token_options), lexicon, silence, encoding)
        return _described(read_tokens(tokens, encoding), str(topology), lexicon, silence, encoding)

    # Graphs of tokens start sooner without these.
    from wfst_asr.acoustic.fingerprint import fingerprint
    from wfst_asr.acoustic.gmm_model import GmmModel
    from wfst_asr.acoustic.hub import token_architecture
    from wfst_asr.acoustic.model import load_model
    from wfst_asr.acoustic.neural import CtcModel

    if token_architecture(model):  # fusion spells any graph anew for such a model, so its own tokens do not matter
        if lexicon is not None or topology is not None:
            raise FormatError(f"{model} writes words by itself; leave out --lexicon and --topology")
        return _ctc(byte_tokens(), None, silence, encoding)

    loaded = load_model(model)
    if isinstance(loaded, CtcModel) and topology in (None, "ctc"):
        token_options["blank"] = loaded.blank if token_options["blank"] is None else token_options["blank"]
        acoustics = _ctc(read_tokens(loaded.tokens, **token_options), lexicon, silence, encoding)
    elif isinstance(loaded, GmmModel) and topology is None:
        phones = PhoneSet(
            loaded.phones, silence, os.fspath(model) if isinstance(model, str | os.PathLike) else "the model"
        )
        chain = loaded.transitions.topology.is_chain
        hmm = hmm_topology(loaded.transitions, loaded.tree, phones, 1 if chain else GMM_SELF_LOOP_SCALE)
        sounds = _spoken(lexicon, phones, encoding)
        acoustics = Acoustics(
            "hybrid" if chain else "gmm",
            sounds,
            lambda _: hmm,
            model_id=fingerprint(loaded),
            adapted=loaded.unadapted_gmms is not None,
        )
    elif topology is None:
        raise FormatError("this model does not say what its columns are; compile with its tokens instead")
    else:
        raise FormatError(f"the model has its own topology, not {topology!r}; leave --topology out")
    return acoustics._replace(frame_shift=loaded.frame_shift)


def _ctc(tokens: Tokens, lexicon: LexiconLike | None, silence: str | None, encoding: str) -> Acoustics:
    kind = "pieces" if tokens.starts_word.any() else "characters"
    if lexicon is None:
        return Acoustics(kind, Spelled(tokens), lambda used: spelling_topology(tokens, used))
    phones = PhoneSet.from_tokens(tokens, silence)
    sounds = _spoken(lexicon, phones, encoding, -1 if tokens.separator is None else tokens.separator)
    return Acoustics(kind, sounds, lambda used: lexicon_topology(tokens, phones, used))


def _described(
    tokens: Tokens, description: str, lexicon: LexiconLike | None, silence: str | None, encoding: str
) -> Acoustics:
    names = [name for name in tokens.names if name not in ("<eps>", "<blank>")]
    phones = PhoneSet(["<eps>", *names], silence, "the token list")
    hmm = hmm_topology(*described_model(description, len(names)), phones, 1)
    return Acoustics("hybrid", _spoken(lexicon, phones, encoding), lambda _: hmm)


def _spoken(source: LexiconLike | None, phones: PhoneSet, encoding: str, separator: int = -1) -> Spoken:
    if source is None:
        raise FormatError("an HMM model hears phones, not letters; give a pronunciation lexicon with --lexicon")
    if isinstance(source, Mapping):
        source = Lexicon.of(source)
    lexicon = source if isinstance(source, Lexicon) else read_lexicon(source, encoding)
    phones.encode_lexicon(lexicon)  # refuses an unknown phone, by word and line
    log.info("Learning letter-to-sound rules from %s words", f"{len(lexicon):,}")
    return Spoken(lexicon, phones, LetterToSound.train(lexicon, phones), separator)
