"""The lexicon that a graph was made with."""

from collections.abc import Iterator

import numpy as np

from wfst_asr.errors import FormatError
from wfst_asr.lexicon import Lexicon, Pronunciation
from wfst_asr.recover.folder import GraphFolder

MAX_WORD_PHONES = 1000

_LEAST_PROBABILITY = 0.01  # probabilities are rounded to this, as determinization rounds costs


def recover_lexicon(folder: GraphFolder) -> Lexicon:
    """Return the words of a graph, in phones without their positions.

    HCLr.fst also shows how likely each variant is. In HCLG.fst that cannot be told from the language model's costs.
    """
    if not (entries := list(_pronunciations(folder))):
        raise FormatError(f"{folder.path}: none of its paths has a word; keep the files of one model together")
    return Lexicon.of(entries, str(folder.path))


def _pronunciations(folder: GraphFolder) -> Iterator[Pronunciation]:
    _, prefixes, _, ends = folder.word_paths
    ends = ends[np.unique(ends["word"].astype(np.int64) << 32 | ends["prefix"], return_index=True)[1]]
    costs = np.zeros(len(ends)) if folder.is_static else ends["cost"].astype(float)
    order = np.lexsort((costs.round(2), ends["word"]))
    _, firsts, owners = np.unique(ends["word"][order], return_index=True, return_inverse=True)
    probabilities = np.exp(costs[order][firsts][owners] - costs[order]).round(2).clip(_LEAST_PROBABILITY, 1)

    plain = [name[:-2] for name in folder.phones]
    spellings: list[tuple[str, ...]] = [()]
    for shorter, phone in zip(*prefixes[1:, :2].T.tolist(), strict=True):
        if len(spellings[shorter]) == MAX_WORD_PHONES:
            raise FormatError(f"{folder.path}: a word has over {MAX_WORD_PHONES:,} phones; copy the file again")
        spellings.append((*spellings[shorter], plain[phone]))
    words, said = ends["word"][order].tolist(), ends["prefix"][order].tolist()
    for word, prefix, probability in zip(words, said, probabilities.tolist(), strict=True):
        if word in folder.names:
            yield Pronunciation(folder.names[word], spellings[prefix], probability)
        elif folder.is_static:  # a plain Gr.fst, though, names only the words that it has
            raise folder.unnamed(word)
