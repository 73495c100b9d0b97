"""The first pass that gives each utterance its speaker's statistics."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.errors import FormatError
from wfst_asr.io.utterance import Source, Utterance


def with_speakers(model: AcousticModel, utterances: Iterable[Utterance]) -> Iterator[tuple[Utterance, Speaker | None]]:
    """Pair each utterance, in order, with what `model` learns from all the utterances of its speaker."""
    utterances = iter(utterances)
    rest = []
    for utterance in utterances:
        if model.uses_speakers and utterance.speaker is not None:
            rest = [utterance, *utterances]  # any of them may be this speaker's
        else:
            yield utterance, None
    groups: dict[str | None, list[Utterance]] = {}
    for utterance in rest:
        groups.setdefault(utterance.speaker, []).append(utterance)
    known: dict[str | None, Speaker | None] = {None: None}
    for utterance in rest:
        if utterance.speaker not in known:
            known[utterance.speaker] = model.speaker(readable(groups[utterance.speaker]))
        yield utterance, known[utterance.speaker]


def readable(utterances: Iterable[Utterance]) -> Iterator[Source]:
    """Load the utterances that can be loaded. The others are reported when their turn comes to be scored."""
    for utterance in utterances:
        with suppress(FormatError):
            yield utterance.load()
