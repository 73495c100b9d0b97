"""Reads a Kaldi-style data folder into shards, setting aside the utterances that cannot be used."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import log
from pathlib import Path

import numpy as np

from wfst_asr.acoustic.dense_scorer import checked_features
from wfst_asr.acoustic.frontend import FrontEnd
from wfst_asr.acoustic.pipeline import Speaker
from wfst_asr.acoustic.sparse_scorer import Frames
from wfst_asr.acoustic.speakers import readable
from wfst_asr.errors import FormatError
from wfst_asr.hmm.network import bounds
from wfst_asr.io.audio import Audio
from wfst_asr.io.inputs import Utterance, read_inputs
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.io.utterance import Source
from wfst_asr.lexicon import Lexicon, PhoneSet
from wfst_asr.symbols import UNKNOWN
from wfst_asr.train.graphs import Pronunciations, triphones
from wfst_asr.train.shards import SHARD_FRAMES, TrainingSet, TrainingShard, in_parallel

MAX_FRAMES = 12_000  # of one utterance
MAX_FEATURE = 1e5

_HIGHEST_RATE = 16_000
_LEAST_FRAMES_PER_PHONE = 3
_CONFS = [f"{folder}{kind}.conf" for folder in ("", "conf/") for kind in ("mfcc", "fbank")]

_Entry = tuple[str, Speaker, Frames, list[Pronunciations]]


class LexiconLookup:
    """Looks words up once each. A word that the lexicon lacks is counted, and stands as its `<unk>` if it has one."""

    def __init__(self, lexicon: Lexicon, phones: PhoneSet) -> None:
        self._lexicon, self._phones = lexicon, phones
        self._known: dict[str, Pronunciations] = {}
        self.unknown: Counter[str] = Counter()

    def transcript(self, words: Sequence[str]) -> list[Pronunciations]:
        missing = [word for word in words if not self._word(word)]
        self.unknown.update(missing)
        if missing and not self._word(UNKNOWN):
            raise FormatError(f"the lexicon lacks {', '.join(map(repr, dict.fromkeys(missing)))}; add it there")
        return [self._word(word) or self._word(UNKNOWN) for word in words]

    def phones_said(self) -> set[int]:
        return {phone for word in self._known.values() for phones, _ in word for phone in phones}

    def _word(self, word: str) -> Pronunciations:
        if word not in self._known:
            self._known[word] = [
                (self._phones.encode(entry.phones, word, self._lexicon.source), log(entry.probability))
                for entry in self._lexicon.lookup(word)
            ]
        return self._known[word]


@dataclass
class DataFolder:
    """`skipped` gives, by id, why an utterance is in no shard. `digest` takes in all that is in the shards."""

    path: Path
    lookup: LexiconLookup
    silence: int
    front_end: FrontEnd | None = None
    encoding: str = "utf-8"
    allow_commands: bool = False
    skipped: dict[str, str] = field(default_factory=dict)
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def read(self, scratch: Path, jobs: int) -> TrainingSet:
        shards: list[TrainingShard] = []
        for entries in _in_shards(self._usable(jobs)):
            ids, speakers, matrices, transcripts = zip(*entries, strict=True)
            shard = TrainingShard(
                scratch / str(len(shards)), list(ids), list(speakers), bounds(list(map(len, matrices)))
            )
            shard.save("raw", raw := np.concatenate(matrices))
            shard.save_graph(graph := triphones(transcripts, self.silence))
            for part in (raw, shard.frames, repr((ids, shard.turns)).encode(), *graph):
                self.digest.update(bytes(part))
            shards.append(shard)
            if len(shards) % 50 == 0:
                logging.getLogger(__name__).info("Read %d utterances", sum(len(each.ids) for each in shards))
        if not shards:
            example = next((f", such as {id}: {why}" for id, why in self.skipped.items()), "; add some")
            raise FormatError(f"{self.path}: no utterance is usable; {len(self.skipped)} were skipped{example}")
        return TrainingSet(shards, jobs)

    def _usable(self, jobs: int) -> Iterator[tuple[Utterance, Frames, list[Pronunciations]]]:
        """Yield each speaker's utterances together."""
        if not (self.path / "text").is_file():
            raise FormatError(f"{self.path}: there is no file `text`; write one with `UTTERANCE WORD...` lines")
        texts = read_transcripts(self.path / "text", self.encoding)
        utterances = self._utterances(texts)
        self._choose_front_end(utterances)
        dim = self.front_end.dim if self.front_end else self._usual_dim(utterances)
        for utterance, matrix in zip(utterances, in_parallel(self._load, utterances, jobs), strict=True):
            try:
                if isinstance(matrix, FormatError):
                    raise matrix
                words = self.lookup.transcript(texts[utterance.id])
                _check_fit(matrix, dim, words)
                yield utterance, matrix, words
            except FormatError as error:
                self.skipped[utterance.id] = str(error)

    def _utterances(self, texts: dict[str, list[str]]) -> list[Utterance]:
        found: dict[str, Utterance] = {}
        for utterance in read_inputs([self.path], allow_commands=self.allow_commands, encoding=self.encoding):
            if utterance.id not in texts:
                fault = self._load(utterance)  # a damaged archive arrives as an utterance with no transcript
                self.skipped[utterance.id] = str(fault) if isinstance(fault, FormatError) else "`text` lacks it"
            elif found.setdefault(utterance.id, utterance) is not utterance:
                raise FormatError(f"{utterance.place}: this id is also at {found[utterance.id].place}; keep one")
        self.skipped |= {id: "it has no audio or features" for id in texts if id not in found}
        return sorted(found.values(), key=lambda utterance: (_speaker(utterance), utterance.id))

    def _choose_front_end(self, utterances: list[Utterance]) -> None:
        confs = (self.path / name for name in _CONFS if (self.path / name).is_file())
        self.front_end = self.front_end or next(map(FrontEnd.load, confs), None) or default_front_end(utterances)

    def _usual_dim(self, utterances: list[Utterance]) -> int:
        matrices = map(self._load, utterances[:: len(utterances) // 20 + 1])
        widths = Counter(each.shape[1] for each in matrices if not isinstance(each, FormatError) and len(each))
        return max(widths, key=widths.__getitem__, default=0)

    def _load(self, utterance: Utterance) -> Frames | FormatError:
        try:
            return raw_features(utterance.load(), self.front_end)
        except FormatError as error:
            return error


def default_front_end(utterances: Sequence[Utterance]) -> FrontEnd | None:
    """Return MFCCs at the usual rate of a sample of the recordings, or None if the sample holds no audio."""
    sample = readable(utterances[:: len(utterances) // 20 + 1])
    rates = Counter(min(source.rate, _HIGHEST_RATE) for source in sample if isinstance(source, Audio))
    if not rates:
        return None
    return FrontEnd("mfcc", {"use-energy": False, "sample-frequency": rates.most_common(1)[0][0]})


def raw_features(source: Source, front_end: FrontEnd | None) -> Frames:
    if isinstance(source, Audio):
        if front_end is None:
            raise FormatError("it is audio, but the model is one of ready-made features; give it those")
        return front_end.features(source)
    matrix = checked_features(source, source.shape[1])
    if np.abs(matrix).max(initial=0) > MAX_FEATURE:
        raise FormatError(f"a feature is beyond ±{MAX_FEATURE:g}; compute the features again")
    return matrix


def _in_shards(usable: Iterator[tuple[Utterance, Frames, list[Pronunciations]]]) -> Iterator[list[_Entry]]:
    """Cut between speakers where that is possible. A speaker's statistics are whole once all has been yielded."""
    entries: list[_Entry] = []
    size, current = 0, None
    for utterance, matrix, words in usable:
        stats, same = Speaker.of([matrix]).stats, _speaker(utterance) == current
        speaker = entries[-1][1] if same else Speaker(np.zeros_like(stats))
        speaker.stats[:] += stats
        if size >= SHARD_FRAMES * (1.5 if same else 0.75):
            yield entries
            entries, size = [], 0
        entries.append((utterance.id, speaker, matrix, words))
        size, current = size + len(matrix), _speaker(utterance)
    if entries:
        yield entries


def _speaker(utterance: Utterance) -> tuple[bool, str]:
    return utterance.speaker is None, utterance.speaker or utterance.id


def _check_fit(matrix: Frames, dim: int, words: list[Pronunciations]) -> None:
    needed = _LEAST_FRAMES_PER_PHONE * max(1, sum(min(len(phones) for phones, _ in word) for word in words))
    if not len(matrix):
        raise FormatError("it is empty")
    if matrix.shape[1] != dim:
        raise FormatError(f"it has {matrix.shape[1]} features a frame, not {dim}; compute them all alike")
    if not words:
        raise FormatError("its transcript is empty")
    if len(matrix) < needed:
        raise FormatError(f"its transcript needs {needed} frames but it has {len(matrix)}; check the transcript")
    if len(matrix) > MAX_FRAMES:
        raise FormatError(f"it has over {MAX_FRAMES:,} frames; cut it up with a `segments` file")
