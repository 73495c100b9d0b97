"""Which utterances a run takes, and who spoke them."""

import logging
import os
import select
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from wfst_asr.batch.work import gathering_warnings
from wfst_asr.io.inputs import read_inputs
from wfst_asr.io.transcripts import read_utt2spk
from wfst_asr.io.utterance import Utterance

if TYPE_CHECKING:
    from wfst_asr.acoustic.speakers import Grouped

STALL_SECONDS = 0.005


class Shard(NamedTuple):
    """One of several parts, counted from 1. Recordings, else speakers, else utterances are dealt to them in turn."""

    number: int = 1
    of: int = 1

    def select(self, pairs: "Grouped") -> "Grouped":
        turns: dict[str, int] = {}
        n_dealt = 0
        for pair in pairs:
            owner = pair[0].segment[0] if pair[0].segment else pair[0].speaker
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

    @property
    def is_live(self) -> bool:
        """Whether it has raw samples on standard input, which only this process can read, and only once."""
        return "-" in self.inputs and bool(self.sample_rate)

    @property
    def stalled(self) -> Callable[[], bool] | None:
        """If standard input is read, the test of whether it has nothing to give just now."""
        return _stdin_stalled if any(name.rpartition(":")[2] == "-" for name in self.inputs) else None

    def read(self) -> Iterator[Utterance]:
        """Yield the utterances of all shards."""
        return read_inputs(**{name: value for name, value in vars(self).items() if name != "shard"})

    def select(self, utterances: Iterator[Utterance], by_speaker: bool) -> "Grouped":
        """Yield this shard's utterances in order, each with its speaker's group if `by_speaker`."""
        pairs: Grouped = ((utterance, None) for utterance in utterances)
        if by_speaker:
            from wfst_asr.acoustic.speakers import grouped

            pairs = grouped(utterances, self._speaker_sizes())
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

    def _speaker_sizes(self) -> Counter[str]:
        again = self.utt2spk and os.path.isfile(self.utt2spk) and read_utt2spk(self.utt2spk, self.encoding)
        return Counter(again.values() if again else ())


def _stdin_stalled() -> bool:
    try:
        return not select.select([sys.stdin], [], [], STALL_SECONDS)[0]
    except (OSError, ValueError):  # Windows cannot tell
        return True
