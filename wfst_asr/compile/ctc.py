"""H for a CTC model or a transducer: the labels that each score column spells."""

import unicodedata

import numpy as np

from wfst_asr import ragged
from wfst_asr.errors import UnsupportedError
from wfst_asr.graph.topology import MAX_COLUMNS, Ctc
from wfst_asr.lexicon import PhoneSet, Tokens
from wfst_asr.ragged import Ints


def spelling_topology(tokens: Tokens, used: Ints, kind: type[Ctc]) -> Ctc:
    """Return H where labels are letters, and letter 0 the separator. `used` has the letters of the vocabulary.

    Punctuation that no word has spells nothing, like the special tokens: a model may write it anywhere.
    """
    letters, offsets = tokens.piece_letters
    spelled = np.array(
        [not unicodedata.category(letter).startswith("P") or letter == "'" for letter in tokens.alphabet]
    )
    spelled[used] = True
    rows = [
        [0] * bool(tokens.starts_word[column] or column == tokens.separator) + row[spelled[row]].tolist()
        for column, row in enumerate(np.split(letters, offsets[1:-1]))
    ]
    separator = 0 if tokens.boundary else -1
    return _topology(kind, tokens, rows, len(tokens.alphabet), separator, separator)


def lexicon_topology(tokens: Tokens, phones: PhoneSet, used: Ints, kind: type[Ctc]) -> Ctc:
    """Return H where labels are the columns themselves. `used` has those of the lexicon."""
    separator = -1 if tokens.separator is None else tokens.separator
    silence = separator if phones.silence is None else phones.silence
    ignored = tokens.special.copy()
    ignored[used], ignored[[silence] * (silence >= 0)], ignored[tokens.blank] = False, False, True
    return _topology(
        kind, tokens, [[] if skip else [c] for c, skip in enumerate(ignored)], len(tokens), separator, silence
    )


def _topology(
    kind: type[Ctc], tokens: Tokens, rows: list[list[int]], n_labels: int, separator: int, silence: int
) -> Ctc:
    if len(rows) > MAX_COLUMNS:
        raise UnsupportedError(f"the model has {len(rows):,} tokens; use one with at most {MAX_COLUMNS:,}")
    rows = [*rows, [separator] * (separator >= 0)]
    letters, offsets = ragged.flatten(rows)
    return kind(
        n_columns=len(tokens),
        n_labels=n_labels,
        is_silence=np.array([set(row) <= {separator, silence} for row in rows], np.uint8),
        delay=int(separator < 0),  # with no separator, a word ends within the frame of its last letter
        separator=separator,
        silence=silence,
        blank=tokens.blank,
        letters=letters,
        letter_offsets=offsets,
    )
