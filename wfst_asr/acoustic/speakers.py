"""The first pass that gives each utterance its speaker's statistics."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, tee

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.errors import FormatError
from wfst_asr.io.utterance import Source, Utterance

Group = list[Utterance]  # all that one speaker says
Grouped = Iterator[tuple[Utterance, Group | None]]


def with_speakers(
    model: AcousticModel | None, utterances: Iterable[Utterance]
) -> Iterator[tuple[Utterance, Speaker | None]]:
    """Pair each utterance, in order, with what `model` learns from all the utterances of its speaker."""
    if not (model and model.uses_speakers):
        return ((utterance, None) for utterance in utterances)
    return measured(grouped(utterances, {}), lambda groups: (model.speaker(readable(group)) for group in groups))


def grouped(utterances: Iterable[Utterance], sizes: Mapping[str, int]) -> Grouped:
    """Pair each utterance with its group. It is held back until the group has its size, or the input ends."""
    unfinished: dict[str, Group] = defaultdict(list)
    waiting: deque[tuple[Utterance, Group | None]] = deque()
    for utterance in utterances:
        group = None
        if utterance.speaker is not None:
            (group := unfinished[utterance.speaker]).append(utterance)
            if len(group) == sizes.get(utterance.speaker):
                del unfinished[utterance.speaker]
        waiting.append((utterance, group))
        while waiting and waiting[0][0].speaker not in unfinished:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def measured(
    pairs: Grouped, measure: Callable[[Iterator[Group]], Iterator[Speaker | None]]
) -> Iterator[tuple[Utterance, Speaker | None]]:
    """Put statistics in the place of each group. `measure` gets each group once, and may read ahead."""
    for utterance, group in pairs:
        if group:
            break
        yield utterance, None
    else:
        return
    ahead, behind = tee(chain([(utterance, group)], pairs))
    speakers = measure(_distinct(ahead))
    known: dict[int, tuple[Speaker | None, Group]] = {}
    for utterance, group in behind:
        if group and id(group) not in known:
            known[id(group)] = next(speakers), group
        yield utterance, known[id(group)][0] if group else None
        if group and utterance is group[-1]:
            del known[id(group)]


def _distinct(pairs: Grouped) -> Iterator[Group]:
    met: dict[int, Group] = {}
    for utterance, group in pairs:
        if group and id(group) not in met:
            yield met.setdefault(id(group), group)
        if group and utterance is group[-1]:
            del met[id(group)]


def readable(utterances: Iterable[Utterance]) -> Iterator[Source]:
    """Load the utterances that can be loaded. The others are reported when their turn comes to be scored."""
    for utterance in utterances:
        with suppress(FormatError):
            yield utterance.load()
