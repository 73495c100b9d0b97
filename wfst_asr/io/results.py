"""Results as lines of Kaldi text, JSON Lines and CTM. A segment's times are those of its recording."""

import json
import re
from collections.abc import Iterable
from typing import Any

from wfst_asr.io.text import one_field, one_line
from wfst_asr.io.utterance import Utterance
from wfst_asr.result import Phone, Seconds, Word

_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def recording_of(utterance: Utterance) -> tuple[str, Seconds]:
    """Return the recording's id, and when the utterance starts in it."""
    return utterance.segment or (utterance.id, 0.0)


def text_line(id: str, text: str) -> str:
    return f"{one_field(id)} {one_line(text)}\n" if text else f"{one_field(id)}\n"


def json_line(utterance: Utterance, fields: dict[str, Any]) -> str:
    record: dict[str, Any] = {"id": utterance.id}
    if utterance.segment:
        record["recording"], offset = utterance.segment
        _delay(fields, offset)
    line = _to_json(record | fields)
    if not line.isascii():  # JSON lets these stand for themselves, but many readers end a line at them
        line = line.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
    return line + "\n"


def _delay(fields: dict[str, Any], offset: Seconds) -> None:
    for name in ("start", "end"):
        if fields.get(name) is not None:
            fields[name] = round(fields[name] + offset, 6)
    for name in ("words", "phones", "nbest", "matches"):
        for part in fields.get(name, ()):
            _delay(part, offset)


def ctm_lines(utterance: Utterance, units: Iterable[Word | Phone]) -> str:
    """Return `RECORDING 1 START DURATION WORD [CONFIDENCE]` lines. White space within a field becomes `_`."""
    recording, offset = recording_of(utterance)
    recording = re.sub("^;;", "_;", one_field(recording))  # or the line would be a comment
    lines = []
    for unit in units:
        assert unit.start is not None and unit.end is not None
        confidence = getattr(unit, "confidence", None)
        line = f"{recording} 1 {offset + unit.start:.3f} {unit.end - unit.start:.3f} {one_field(unit.text)}"
        lines.append(f"{line}\n" if confidence is None else f"{line} {confidence:.3f}\n")
    return "".join(lines)
