"""Results as lines of Kaldi text, JSON Lines and CTM. A segment's times are those of its recording."""

import json
from collections.abc import Iterable
from typing import Any

from wfst_asr.io.utterance import Utterance
from wfst_asr.result import Phone, Seconds, Word

_to_json = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def recording_of(utterance: Utterance) -> tuple[str, Seconds]:
    """Return the recording's id, and when the utterance starts in it."""
    return utterance.segment or (utterance.id, 0.0)


def text_line(id: str, text: str) -> str:
    if not text.isprintable():  # a grammar may write a line break
        text = " ".join(text.splitlines())
    return f"{id} {text}\n" if text else f"{id}\n"


def json_line(utterance: Utterance, fields: dict[str, Any]) -> str:
    record: dict[str, Any] = {"id": utterance.id}
    if utterance.segment:
        record["recording"], offset = utterance.segment
        _delay(fields, offset)
    return _to_json(record | fields) + "\n"


def _delay(fields: dict[str, Any], offset: Seconds) -> None:
    for name in ("start", "end"):
        if fields.get(name) is not None:
            fields[name] = round(fields[name] + offset, 6)
    for name in ("words", "phones", "nbest", "matches"):
        for part in fields.get(name, ()):
            _delay(part, offset)


def ctm_lines(utterance: Utterance, units: Iterable[Word | Phone]) -> str:
    """Return `RECORDING 1 START DURATION WORD [CONFIDENCE]` lines. A space within a word becomes `_`."""
    recording, offset = recording_of(utterance)
    lines = []
    for unit in units:
        assert unit.start is not None and unit.end is not None
        confidence = getattr(unit, "confidence", None)
        line = f"{recording} 1 {offset + unit.start:.3f} {unit.end - unit.start:.3f} {unit.text.replace(' ', '_')}"
        lines.append(f"{line}\n" if confidence is None else f"{line} {confidence:.3f}\n")
    return "".join(lines)
