"""Loads a grammar of any format."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from wfst_asr.errors import UnsupportedError, require
from wfst_asr.grammar.budget import OverBudget, within_budget

if TYPE_CHECKING:
    import pynini

    from wfst_asr.grammar.model import Grammar
    from wfst_asr.grammar.rules import Rules
    from wfst_asr.io.files import StrPath

T = TypeVar("T")

MAX_SECONDS = 3600


def load_grammar(
    source: StrPath | pynini.Fst, rule: str | None = None, *, invert: bool = False, encoding: str = "utf-8"
) -> Grammar:
    """Compile a Thrax grammar or archive, a JSGF or SRGS grammar, a list of sentences, or an FST.

    `rule` names a rule, or several with commas between. `invert` is for rules that run from written to spoken.
    """
    require("pynini", "compiling a grammar")
    from wfst_asr.grammar.model import Grammar

    read = _reader(source, rule, encoding)
    return guarded(source, lambda: Grammar.from_rules(read().inverted() if invert else read()))


def guarded(source: StrPath | pynini.Fst, work: Callable[[], T]) -> T:
    """Run a compilation so that neither an endless step nor a damaged FST can take this process with it."""
    try:
        return within_budget(work, seconds=MAX_SECONDS)
    except OverBudget as error:
        origin = source if isinstance(source, str | os.PathLike) else "the FST"
        raise UnsupportedError(
            f"{origin}: cannot be compiled, as {error}; look for a damaged FST, or an endless Determinize"
        ) from error


def _reader(source: StrPath | pynini.Fst, rule: str | None, encoding: str) -> Callable[[], Rules]:
    from wfst_asr.grammar.thrax.load import read_thrax

    return partial(read_thrax, Path(source), rule, encoding)
