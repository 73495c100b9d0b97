"""Which utterances a run takes, and who spoke them."""

import logging
import os
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wfst_asr.batch.work import gathering_warnings
from wfst_asr.io.inputs import read_inputs
from wfst_asr.io.transcripts import read_utt2spk
from wfst_asr.io.utterance import Utterance

Group = list[Utterance]  # all that one speaker says


class Shard(NamedTuple):
    """One of several parts, counted from 1. Recordings, else speakers, else utterances are dealt to them in turn."""

    number: int = 1
    of: int = 1

    def select(self, pairs: Iterable[tuple[Utterance, Group | None]]) -> Iterator[tuple[Utterance, Group | None]]:
        turns: dict[str, int] = {}
        n_dealt = 0
        for pair in pairs:
            owner = pair[0].segment[0] if getattr(pair[0], "segment", None) else pair[0].speaker
            turn = n_dealt if owner is None else turns.setdefault(owner, n_dealt)
            n_dealt += turn == n_dealt
            if turn % self.of == self.number - 1:
                yield pair


WHOLE = Shard()


@dataclass(frozen=True)
class Corpus:
    """The arguments of `read_inputs`, and the part of them to take."""

    inputs: Sequence[str]
    utt2spk: str | None = None
    sample_rate: int | None = None
    allow_commands: bool = False
    encoding: str = "utf-8"
    prefer_audio: bool = False
    shard: Shard = WHOLE

    def read(self) -> Iterator[Utterance]:
        """Yield the utterances of all shards."""
        return read_inputs(**{name: value for name, value in vars(self).items() if name != "shard"})

    def select(self, utterances: Iterator[Utterance], by_speaker: bool) -> Iterator[tuple[Utterance, Group | None]]:
        """Yield this shard's utterances in order, each with its speaker's group if `by_speaker`."""
        pairs = self._grouped(utterances) if by_speaker else ((utterance, None) for utterance in utterances)
        return self.shard.select(pairs) if self.shard.of > 1 else pairs

    def count(self) -> int | None:
        """Return the size of this shard; None unless the inputs are quick and safe to read a second time."""
        names = [name.rpartition(":")[2] for name in (*self.inputs, *filter(None, [self.utt2spk]))]
        if not all(os.path.isdir(x) or (os.path.isfile(x) and not x.endswith((".gz", ".bz2", ".xz"))) for x in names):
            return None
        logging.disable(logging.INFO)
        try:
            with gathering_warnings():
                return sum(1 for _ in self.select(self.read(), False))
        finally:
            logging.disable(logging.NOTSET)

    def _grouped(self, utterances: Iterator[Utterance]) -> Iterator[tuple[Utterance, Group | None]]:
        """Hold an utterance back until its speaker has said all that utt2spk lists, or the input ends."""
        listed = self.utt2spk and os.path.isfile(self.utt2spk) and read_utt2spk(self.utt2spk, self.encoding)
        sizes = Counter(listed.values() if listed else ())
        del listed
        unfinished: dict[str, Group] = defaultdict(list)
        waiting: deque[tuple[Utterance, Group | None]] = deque()
        for utterance in utterances:
            group = None
            if utterance.speaker is not None:
                (group := unfinished[utterance.speaker]).append(utterance)
                if len(group) == sizes[utterance.speaker]:
                    del unfinished[utterance.speaker]
            waiting.append((utterance, group))
            while waiting and waiting[0][0].speaker not in unfinished:
                yield waiting.popleft()
        while waiting:
            yield waiting.popleft()
