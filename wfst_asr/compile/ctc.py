"""H for a CTC model or a transducer: the labels that each score column spells."""

import numpy as np

from wfst_asr import ragged
from wfst_asr.compile.word_edges import flagged_units, needs_flags
from wfst_asr.errors import UnsupportedError
from wfst_asr.graph.topology import MAX_COLUMNS, Ctc
from wfst_asr.lexicon import PhoneSet, Tokens
from wfst_asr.ragged import Ints
from wfst_asr.writing import is_ignorable


def spelling_topology(tokens: Tokens, used: Ints, kind: type[Ctc]) -> Ctc:
    """Return H where labels are letters, and letter 0 the separator. `used` has the letters of the vocabulary.

    Marks that no word has spell nothing, like the special tokens: a model may write them anywhere.
    """
    silent = {letter for letter in tokens.alphabet if is_ignorable(letter) or (letter == "▁" and not tokens.boundary)}
    silent -= {tokens.alphabet[letter] for letter in np.unique(used).tolist()}
    if needs_flags(tokens):
        rows, flags = flagged_units(tokens, silent)
        return _topology(kind, tokens, rows, len(tokens.alphabet), 0, 0, flags)
    unsaid, parts = dict.fromkeys(map(ord, silent)), tokens.starts_word.tolist()
    rows = [
        [0] * (parts[column] or column == tokens.separator) + tokens.ids_of(letters.translate(unsaid))
        for column, letters in enumerate(tokens.letters)
    ]
    separator = 0 if tokens.boundary else -1
    return _topology(kind, tokens, [*rows, [0] * bool(tokens.boundary)], len(tokens.alphabet), separator, separator)


def lexicon_topology(tokens: Tokens, phones: PhoneSet, used: Ints, kind: type[Ctc]) -> Ctc:
    """Return H where labels are the columns themselves. `used` has those of the lexicon."""
    separator = -1 if tokens.separator is None else tokens.separator
    silence = separator if phones.silence is None else phones.silence
    ignored = tokens.special.copy()
    ignored[used], ignored[[silence] * (silence >= 0)], ignored[tokens.blank] = False, False, True
    rows = [[] if skip else [column] for column, skip in enumerate(ignored)]
    return _topology(kind, tokens, [*rows, [separator] * (separator >= 0)], len(tokens), separator, silence)


def _topology(
    kind: type[Ctc],
    tokens: Tokens,
    rows: list[list[int]],
    n_labels: int,
    separator: int,
    silence: int,
    flags: Ints | None = None,
) -> Ctc:
    if len(tokens) > MAX_COLUMNS:
        raise UnsupportedError(f"the model has {len(tokens):,} tokens; use one with at most {MAX_COLUMNS:,}")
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
        letter_flags=flags,
    )
