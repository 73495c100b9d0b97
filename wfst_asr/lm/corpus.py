"""Sentences as one stream of word ids, from a text file or from integer sequences."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wfst_asr.errors import FormatError, warn
from wfst_asr.io.files import StrPath
from wfst_asr.lm.arrays import Ids, as_ids, batches, renumbering
from wfst_asr.lm.classes import Classes
from wfst_asr.lm.spill import Budget, Spill
from wfst_asr.lm.vocabulary import Block, WordIds, read_blocks
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START, UNKNOWN, is_slot

_END = 1  # the id of </s> in a corpus read from text; only <s> and LINE_END are lower


@dataclass(frozen=True)
class Corpus:
    words: list[str]  # with <s> and </s>
    counts: NDArray[np.int64]  # by word
    tokens: Iterable[Ids]  # each sentence is followed by </s>; this can be iterated many times

    @classmethod
    def read(
        cls,
        *paths: StrPath,
        encoding: str = "utf-8",
        classes: Mapping[str, Iterable[str]] | None = None,
        memory: int | None = None,
    ) -> "Corpus":
        """Read one sentence a line. `classes` maps a slot, such as `$city`, to the phrases that it is to replace."""
        blocks = (block for path in paths for block in read_blocks(path, encoding))
        return cls.parse(blocks, ", ".join(map(str, paths)), classes, memory)

    @classmethod
    def parse(
        cls,
        blocks: Iterable[Block],
        place: str,
        classes: Mapping[str, Iterable[str]] | None = None,
        memory: int | None = None,
    ) -> "Corpus":
        vocabulary, tokens, counts = WordIds(), Spill(), np.zeros(0, np.int64)
        vocabulary.tokenize(Block.of(f"{SENTENCE_START} {SENTENCE_END} {UNKNOWN}\n"))
        replacer = Classes(classes, vocabulary) if classes else None
        for block in blocks:
            budget = Budget(memory).after(8 * block.size, f"a block of {place}")
            ids = vocabulary.tokenize(block)
            ids = _end_sentences(replacer.replace(ids) if replacer else ids)
            budget.after_vocabulary(len(vocabulary), vocabulary.struct.text_size)
            if len(counts) < len(vocabulary):
                counts = np.pad(counts, (0, len(vocabulary)))
            np.add.at(counts, ids, 1)
            tokens.put(ids)
        if not counts.any():
            raise FormatError(f"{place}: there are no words; give text with one sentence a line")
        corpus = cls(vocabulary.words(), counts[: len(vocabulary)], tokens)
        if spaced := list(filter(re.compile(r"\s").search, corpus.words)):
            warn(
                f"{place}: words with an unusual space in them, such as {spaced[0]!r}, stay whole: {len(spaced):,}; "
                "use plain spaces where words should part"
            )
        return corpus.limited() if classes else corpus

    @classmethod
    def from_sequences(cls, ids: ArrayLike, lengths: ArrayLike, words: Sequence[str]) -> "Corpus":
        """Take sequences laid end to end, without <s> and </s>. Their ids index `words`, and are kept."""
        ids, ends = as_ids(ids), np.cumsum(lengths, dtype=np.int64)
        if not len(ends) or np.min(lengths) < 0 or ends[-1] != len(ids) or ((ids < 0) | (ids >= len(words))).any():
            raise ValueError("expected one or more lengths that add up to the number of ids, and ids that index words")
        words = [*words, *(mark for mark in (SENTENCE_START, SENTENCE_END) if mark not in words)]
        tokens = np.insert(ids, ends, words.index(SENTENCE_END))
        return cls(words, np.bincount(tokens, minlength=len(words)), [tokens])

    def limited(self, size: int | None = None, allowed: Collection[str] | None = None) -> "Corpus":
        """Keep the `size` commonest words, of those `allowed` or else of those seen; others become <unk>.

        Slots always stay. An allowed word that the text lacks joins the vocabulary.
        """
        words = list(dict.fromkeys([*self.words, UNKNOWN, *(allowed or ())]))
        counts = np.pad(self.counts, (0, len(words) - len(self.words)))
        listed = set(allowed or ())
        candidates = counts > 0 if allowed is None else np.array([word in listed for word in words])
        keep = np.array([is_reserved(word) for word in words])
        ranked = np.argsort(-counts, kind="stable")
        keep[ranked[(candidates & ~keep)[ranked]][:size]] = True
        new_id = renumbering(keep)
        new_id[~keep] = new_id[words.index(UNKNOWN)]
        tokens = Spill()
        for ids in self.tokens:
            tokens.put(new_id[ids])
        kept = [word for word, stays in zip(words, keep.tolist(), strict=True) if stays]
        return Corpus(kept, np.bincount(new_id, counts).astype(np.int64), tokens)

    def windows(self, order: int) -> Iterator[Ids]:
        """Yield a row for each token: the words before it, filled out with <s>, and then itself."""
        start, end = self.words.index(SENTENCE_START), self.words.index(SENTENCE_END)
        before = np.full(order - 1, end, np.int32)
        for ids in self.tokens:
            for batch in batches(len(ids)):
                tokens, size = np.concatenate([before, ids[batch]]), batch.stop - batch.start
                rows = np.empty((size, order), np.int32)
                rows[:, -1], outside = ids[batch], np.zeros(size, bool)
                for column in reversed(range(order - 1)):
                    outside |= tokens[column : column + size] == end
                    rows[:, column] = np.where(outside, start, tokens[column : column + size])
                yield rows
                before = tokens[size:]


def is_reserved(word: str) -> bool:
    """Tell whether `word` stays in a vocabulary however rare it is."""
    return word in (SENTENCE_START, SENTENCE_END, UNKNOWN) or is_slot(word)


def _end_sentences(ids: Ids) -> Ids:
    """End a sentence at each line end, <s> and </s>, and leave none empty."""
    ends = ids <= _END
    empty = ends.copy()
    empty[1:] &= ends[:-1]
    ids = np.maximum(ids, _END)
    return ids[~empty] if empty.any() else ids
