"""What the ABNF and XML forms of SRGS have in common."""

import re
from dataclasses import dataclass, field

from wfst_asr.grammar.bnf.expansions import Expansion, Repeat
from wfst_asr.grammar.source import Fault


@dataclass
class Form:
    """A file as parsed: `settings` has its language, mode, root, base and tag-format, each with its offset."""

    media_type: str
    settings: dict[str, tuple[str, int]] = field(default_factory=dict)
    rules: list[tuple[str, Expansion, bool, int]] = field(default_factory=list)

    def get(self, setting: str, default: str = "") -> str:
        return self.settings.get(setting, (default, 0))[0]


def repeat(item: Expansion, bounds: str, probability: str | None, offset: int) -> Repeat:
    if not (counts := re.fullmatch(r"\s*([0-9]{1,9})\s*(-\s*([0-9]{1,9})?\s*)?", bounds)):
        raise Fault(offset, f"{bounds!r} is not a repeat; write it as in 3, 0-1 or 1-")
    least = int(counts[1])
    most = int(counts[3]) if counts[3] else None if counts[2] else least
    if most is not None and most < least:
        raise Fault(offset, f"the bounds {least} and {most} are reversed; swap them")
    return Repeat(item, least, most, 0.5 if probability is None else number(probability, 1, "probability", offset))


def number(text: str, most: float, what: str, offset: int) -> float:
    if not re.fullmatch(r"\s*([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?\s*", text) or float(text) > most:
        raise Fault(offset, f"{text!r} is not a {what}; write it as in 0.25")
    return float(text)
