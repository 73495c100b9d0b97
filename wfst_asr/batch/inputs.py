"""Which utterances a run takes, and who spoke them."""

import logging
import os
import select
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING

import xxhash

from wfst_asr.batch.work import gathering_warnings
from wfst_asr.io.files import compression_of
from wfst_asr.io.guard import refuse_outputs
from wfst_asr.io.inputs import MICROPHONE, read_inputs
from wfst_asr.io.text import one_field
from wfst_asr.io.transcripts import read_utt2spk
from wfst_asr.io.utterance import Utterance

if TYPE_CHECKING:
    from wfst_asr.acoustic.base import AcousticModel
    from wfst_asr.acoustic.speakers import Grouped

STALL_SECONDS = 0.005


@dataclass(frozen=True)
class Inputs:
    """The arguments of `read_inputs`, and the shard of them to take: K of N, counted from 1."""

    names: Sequence[str]
    utt2spk: str | None = None
    sample_rate: int | None = None
    allow_commands: bool = False
    encoding: str = "utf-8"
    prefer_audio: bool = False
    shard: tuple[int, int] = (1, 1)

    def for_model(self, model: "AcousticModel | None") -> "Inputs":
        return replace(self, prefer_audio=True) if model and model.needs_audio else self

    @property
    def is_live(self) -> bool:
        """Whether it has raw samples on standard input, which only this process can read, and only once."""
        return "-" in self.names and bool(self.sample_rate)

    @property
    def has_microphone(self) -> bool:
        return any(name.startswith(MICROPHONE) for name in self.names)

    @property
    def stalled(self) -> Callable[[], bool] | None:
        """If standard input is read, the test of whether it has nothing to give just now."""
        return _stdin_stalled if any(name.rpartition(":")[2] == "-" for name in self.names) else None

    def read(self) -> Iterator[Utterance]:
        """Yield the utterances of all shards. One whose id came before is unreadable, and one in an output ends all."""
        options = {name: value for name, value in vars(self).items() if name not in ("names", "shard")}
        return _checked(read_inputs(self.names, **options))

    def select(self, utterances: Iterator[Utterance], by_speaker: bool) -> "Grouped":
        """Yield this shard's utterances in order, each with its speaker's group if `by_speaker`."""
        pairs: Grouped = ((utterance, None) for utterance in utterances)
        if by_speaker:
            from wfst_asr.acoustic.speakers import grouped

            pairs = grouped(utterances, self._speaker_sizes())
        return _dealt(pairs, *self.shard) if self.shard[1] > 1 else pairs

    def count(self) -> int | None:
        """Return the size of this shard; None unless the inputs are quick and safe to read a second time."""
        with self._read_again() as utterances:
            return None if utterances is None else sum(1 for _ in utterances)

    def first(self, count: int) -> list[Utterance] | None:
        """Return the first utterances that a model of audio would get; None as for `count`."""
        with replace(self, prefer_audio=True)._read_again() as utterances:
            return None if utterances is None else list(islice(utterances, count))

    @contextmanager
    def _read_again(self) -> Iterator[Iterator[Utterance] | None]:
        names = [name.rpartition(":")[2] for name in (*self.names, *filter(None, [self.utt2spk]))]
        if self.has_microphone or any(map(_comes_once, names)):
            yield None
            return
        logging.disable(logging.INFO)
        try:
            with gathering_warnings():
                yield (utterance for utterance, _ in self.select(self.read(), False))
        finally:
            logging.disable(logging.NOTSET)

    def _speaker_sizes(self) -> Counter[str]:
        again = self.utt2spk and os.path.isfile(self.utt2spk) and read_utt2spk(self.utt2spk, self.encoding)
        return Counter(again.values() if again else ())


def _comes_once(name: str) -> bool:
    if name.strip() == "-" or name.rstrip().endswith("|") or compression_of(name):
        return True
    return os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))


def _checked(utterances: Iterator[Utterance]) -> Iterator[Utterance]:
    ids = _IdSet()
    files: tuple[str, ...] = ()
    for utterance in utterances:
        if utterance.files != files:
            refuse_outputs(*(files := utterance.files))
        if not (utterance.is_unreadable or ids.add(utterance.id)):
            message = f"{utterance.place}: the id {utterance.id!r} came before; give each utterance its own"
            utterance = utterance._replace(load=Utterance.unreadable(utterance.id, utterance.place, message).load)
        yield utterance


class _IdSet:
    """Holds a 12-byte digest of each id. A `set` takes over 100 bytes for each, or a gigabyte for ten million."""

    def __init__(self) -> None:
        self._buckets = [bytearray() for _ in range(4096)]

    def add(self, id: str) -> bool:
        """Return whether it is new, in the form in which outputs write it."""
        digest = xxhash.xxh3_128_digest(one_field(id).encode("utf-8", "replace"))
        bucket, rest = self._buckets[digest[0] << 4 | digest[1] & 15], digest[4:]
        if is_new := rest not in bucket:
            bucket += rest
        return is_new


def _dealt(pairs: "Grouped", shard: int, n_shards: int) -> "Grouped":
    """Deal recordings, else speakers, else utterances to the shards in turn, and yield one shard's."""
    turns: dict[str, int] = {}
    n_dealt = 0
    for pair in pairs:
        owner = pair[0].segment[0] if pair[0].segment else pair[0].speaker
        turn = n_dealt if owner is None else turns.setdefault(owner, n_dealt)
        n_dealt += turn == n_dealt
        if turn % n_shards == shard - 1:
            yield pair


def _stdin_stalled() -> bool:
    try:
        return not select.select([sys.stdin], [], [], STALL_SECONDS)[0]
    except (OSError, ValueError):  # Windows cannot tell
        return True
