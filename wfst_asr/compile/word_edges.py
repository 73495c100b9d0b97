"""Flags the letters of H at which words part otherwise than at a separator. search/native/api.h has the flags.

Beside an unspaced script a separator is optional: the search takes one as read where a word needs it, and passes over
one that stands inside a word. A piece in which a word may end is read in parts, so that each word has its own units.
"""

import unicodedata

import numpy as np

from wfst_asr._native import lib
from wfst_asr.lexicon.tokens import Character, Tokens
from wfst_asr.ragged import Ints
from wfst_asr.writing import is_ignorable, is_leading, is_trailing

Row = list[list[int]]  # letters, each with its flags


def needs_flags(tokens: Tokens) -> bool:
    """Tell whether H needs them. With no boundary it does not if each column is a whole word, as a Han character is."""
    if tokens.boundary or not tokens.has_unspaced:
        return tokens.has_unspaced or bool(tokens.ends_word.any())
    return bool(tokens.parts) or tokens.has_bytes or any(unicodedata.category(each) == "Mn" for each in tokens.alphabet)


def flagged_units(tokens: Tokens, silent: set[str]) -> tuple[list[list[int]], Ints]:
    """Return the letters of each unit, in the order of `Tokens.unit_bytes`, and the flags of them all."""
    columns: list[Row] = []
    parts: list[Row] = []
    for column in range(len(tokens)):
        row: Row = []
        for characters in tokens.parts.get(column) or [tokens.characters(column)]:
            start = len(row)
            for character in characters:
                if not _is_silent(character, silent):
                    row += _flagged(tokens, character, row[-1][1] if row else 0)
            if column in tokens.parts:
                parts.append([letter.copy() for letter in row[start:]])
                row[-1][1] += lib.PART * (1 + len(parts))
        columns.append(_with_separators(tokens, column, row))
    if any(row[-1][1] & lib.CLOSES for row in columns if row):
        for row in filter(None, columns):
            row[0][1] |= lib.FIRST
    units = [*columns, [[0, 0]], *parts]
    flags = np.array([flags for row in units for _, flags in row], np.int32)
    return [[letter for letter, _ in row] for row in units], flags


def _is_silent(character: Character, silent: set[str]) -> bool:
    in_bytes = len(character.letters) > 1
    return bool(character.text) and (is_ignorable(character.text) if in_bytes else character.letters in silent)


def _flagged(tokens: Tokens, character: Character, before: int) -> Row:
    row, text = [[letter, 0] for letter in tokens.ids_of(character.letters)], character.text
    if character.is_unspaced or before & lib.CLOSES:
        row[0][1] = lib.MAY_BREAK | lib.BREAKS
    elif text and not tokens.boundary:
        row[0][1] = lib.MAY_BREAK
    if text and character.is_unspaced:
        row[0][1] |= lib.TRAILS * is_trailing(text)
        row[-1][1] |= lib.CLOSES | lib.LEADS * is_leading(text)
    if before & lib.LEADS:
        row[0][1] |= lib.TRAILS
    return row


def _with_separators(tokens: Tokens, column: int, row: Row) -> Row:
    """Add the separators that the column's mark stands for, but where the search would take one as read."""
    if tokens.ends_word[column] and not (row and row[-1][1] & lib.CLOSES):
        if row and column not in tokens.parts:
            row[-1][1] += lib.PART
        return [*row, [0, 0]]
    is_implied = row and row[0][1] & (lib.BREAKS | lib.TRAILS) == lib.BREAKS
    return [[0, 0], *row] if (tokens.starts_word[column] and not is_implied) or column == tokens.separator else row
