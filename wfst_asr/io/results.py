"""Results as lines of Kaldi text, prose, JSON Lines and CTM. A segment's times are those of its recording."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from wfst_asr.io.subtitles import ends_sentence
from wfst_asr.io.text import one_field, one_line
from wfst_asr.io.turns import Turn
from wfst_asr.io.utterance import Utterance
from wfst_asr.result import Phone, Seconds, Word
from wfst_asr.writing import join_words

PARAGRAPH_WORDS = 80  # after so many, a paragraph ends with its sentence or turn; after twice as many, at once
PARAGRAPH_PAUSE: Seconds = 2.0
PROSE_WIDTH = 80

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


def ctm_lines(utterance: Utterance, units: Iterable[Word | Phone], channel: str = "1") -> str:
    """Return `RECORDING CHANNEL START DURATION WORD [CONFIDENCE]` lines. White space within a field becomes `_`."""
    recording, offset = recording_of(utterance)
    recording = re.sub("^;;", "_;", one_field(recording))  # or the line would be a comment
    lines = []
    for unit in units:
        assert unit.start is not None and unit.end is not None
        confidence = getattr(unit, "confidence", None)
        line = f"{recording} {channel} {offset + unit.start:.3f} {unit.end - unit.start:.3f} {one_field(unit.text)}"
        lines.append(f"{line}\n" if confidence is None else f"{line} {confidence:.3f}\n")
    return "".join(lines)


def turns_ctm(utterance: Utterance, turns: Sequence[Turn], phones: bool) -> str:
    """Return the lines of all speakers in order of time, each with its speaker as its channel."""
    channels = {turn.speaker: turn.result.words for turn in turns}
    units: list[tuple[Word | Phone, str]] = [
        (unit, speaker)
        for speaker, words in channels.items()
        for word in words
        for unit in (word.phones if phones else [word])
    ]
    units.sort(key=lambda pair: pair[0].start_frame)
    return "".join(ctm_lines(utterance, [unit], speaker) for unit, speaker in units)


def turn_line(id: str, utterance: Utterance, turn: Turn, phones: bool) -> str:
    """Return a turn's JSON. Of a result's fields, a part of it has only the text and the words."""
    fields: dict[str, Any] = {
        "channel": turn.channel,
        "speaker": turn.speaker,
        "start": turn.words[0].start,
        "end": turn.words[-1].end,
    }
    if turn.is_whole:
        fields |= turn.result.to_dict(phones)
    else:
        words = [{name: value for name, value in word._asdict().items() if name != "phones"} for word in turn.words]
        for entry, word in zip(words, turn.words, strict=True) if phones else ():
            entry["phones"] = [phone._asdict() for phone in word.phones]
        fields |= {"text": turn.text, "words": words}
    return json_line(utterance._replace(id=id, segment=recording_of(utterance)), fields)


def prose(utterance: Utterance, turns: Sequence[Turn], *, titled: bool = True, labelled: bool = False) -> str:
    """Return paragraphs for people to read, each headed by its time and, if `labelled`, its speaker."""
    paragraphs: list[tuple[str, list[Word]]] = []
    for turn in turns:
        for word in turn.words:
            if not paragraphs or paragraphs[-1][0] != turn.speaker or _ends(paragraphs[-1][1], word, turn):
                paragraphs.append((turn.speaker, []))
            paragraphs[-1][1].append(word)
    blocks = [one_line(utterance.id)] * titled
    for speaker, words in paragraphs:
        minutes, seconds = divmod(int(recording_of(utterance)[1] + (words[0].start or 0)), 60)
        head = f"[{minutes // 60}:{minutes % 60:02}:{seconds:02}]" + f" {speaker}:" * labelled
        text = one_line(f"{head} {join_words(word.text for word in words)}")
        blocks.append(textwrap.fill(text, PROSE_WIDTH, break_long_words=False, break_on_hyphens=False))
    return "".join(f"{block}\n\n" for block in blocks)


def _ends(paragraph: Sequence[Word], after: Word, turn: Turn) -> bool:
    if (after.start or 0) - (paragraph[-1].end or 0) >= PARAGRAPH_PAUSE or len(paragraph) >= 2 * PARAGRAPH_WORDS:
        return True
    return len(paragraph) >= PARAGRAPH_WORDS and (after is turn.words[0] or ends_sentence(paragraph[-1].text))
