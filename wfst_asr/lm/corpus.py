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
from wfst_asr.lm.prose import END, SpokenIds, prepared
from wfst_asr.lm.spill import Budget, Spill
from wfst_asr.lm.vocabulary import Block, WordIds, read_blocks
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START, UNKNOWN, is_slot
from wfst_asr.text import normalizer_for
from wfst_asr.text.prose import Prose

ENGLISH = Prose(normalizer_for())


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
        prose: Prose | None = ENGLISH,
    ) -> "Corpus":
        """Read prose, or one sentence a line. With no `prose`, the words are taken as they stand.

        `classes` maps a slot, such as `$city`, to the phrases that it is to replace.
        """
        blocks = (block for path in paths for block in read_blocks(path, encoding))
        return cls.parse(blocks, ", ".join(map(str, paths)), classes, memory, prose)

    @classmethod
    def parse(
        cls,
        blocks: Iterable[Block],
        place: str,
        classes: Mapping[str, Iterable[str]] | None = None,
        memory: int | None = None,
        prose: Prose | None = ENGLISH,
    ) -> "Corpus":
        vocabulary = WordIds()
        vocabulary.tokenize(Block.of(f"{SENTENCE_START} {SENTENCE_END} {UNKNOWN}\n"))
        replacer = Classes(classes, vocabulary, prose) if classes else None

        def tokenize(block: Block) -> Ids:
            budget = Budget(memory).after(8 * block.size, f"a block of {place}")
            ids = vocabulary.tokenize(prepared(block, prose) if prose else block)
            budget.after_vocabulary(len(vocabulary), vocabulary.struct.text_size)
            return ids

        corpus = read = cls._counted(map(tokenize, blocks), vocabulary)
        if prose and _is_prose(corpus.words, prose):
            spoken = SpokenIds(vocabulary, prose, corpus.tokens, corpus.counts)
            corpus = cls._counted(map(spoken, corpus.tokens), vocabulary)
        if replacer:
            corpus = cls._counted((replacer.replace(ids.copy()) for ids in corpus.tokens), vocabulary)
        if not corpus.counts.any():
            raise FormatError(f"{place}: there are no words; give text with one sentence a line")
        corpus = corpus if corpus is read else corpus.limited()
        if spaced := list(filter(re.compile(r"\s").search, corpus.words)):
            warn(
                f"{place}: words with an unusual space in them, such as {spaced[0]!r}, stay whole: {len(spaced):,}; "
                "use plain spaces where words should part"
            )
        return corpus

    @classmethod
    def _counted(cls, blocks: Iterable[Ids], vocabulary: WordIds) -> "Corpus":
        tokens, counts = Spill(), np.zeros(len(vocabulary), np.int64)
        for ids in filter(len, map(_end_sentences, blocks)):
            if len(counts) < len(vocabulary):
                counts = np.pad(counts, (0, len(vocabulary)))
            np.add.at(counts, ids, 1)
            tokens.put(ids)
        return cls(vocabulary.words(), counts[: len(vocabulary)], tokens)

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


def _is_prose(words: list[str], prose: Prose) -> bool:
    """Text with no marks or numbers is as it is spoken already, and so is text of numbers alone."""
    return any(map(prose.shows_in, words)) and not all(word.isdecimal() or is_reserved(word) for word in words)


def _end_sentences(ids: Ids) -> Ids:
    """End a sentence at each line end, <s> and </s>, and leave none empty."""
    ends = ids <= END
    empty = ends.copy()
    empty[1:] &= ends[:-1]
    ids = np.maximum(ids, END)
    return ids[~empty] if empty.any() else ids
