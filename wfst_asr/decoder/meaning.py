"""What a path through a grammar means, and whether it was said at all."""

import math
from itertools import groupby
from typing import Any, NamedTuple

from wfst_asr.decoder.heard import Heard
from wfst_asr.decoder.mismatch import match_confidence
from wfst_asr.decoder.transcriber import Transcriber
from wfst_asr.result import Seconds
from wfst_asr.search.path import Records


class Match(NamedTuple):
    """One of a grammar's phrases, spotted in longer speech. Its fields mean what a `Result`'s and a `Word`'s do."""

    start: Seconds | None
    end: Seconds | None
    start_frame: int
    end_frame: int
    confidence: float
    mismatch: float
    text: str
    spoken: str
    rule: str
    tags: dict[str, Any]
    slots: dict[str, Any]


def grammar_fields(
    transcriber: Transcriber, path: Records, heard: list[Heard], spoken: str, complete: bool, first_frame: int = 0
) -> dict[str, Any]:
    """Return the fields of a `Result` that a grammar sets."""
    if transcriber.graph.spotting:
        return _spotted_fields(transcriber, path, heard, spoken, first_frame)
    meaning = _meaning(transcriber, heard, spoken) if complete and heard else None
    if meaning is None:
        return _refused(_completed(transcriber, path, heard, spoken), math.inf)
    mismatch = transcriber.gauge.sentence(path, heard)
    if not mismatch <= transcriber.network.options.reject_threshold:
        return _refused(meaning["text"], mismatch)
    return meaning | {"mismatch": mismatch}


def slot_fields(heard: list[Heard]) -> dict[str, Any]:
    filled: dict[str, list[str]] = {}
    for item in heard:
        if item.slot and item.text:
            filled.setdefault(item.slot, []).append(item.text)
    return {slot: texts[0] if len(texts) == 1 else texts for slot, texts in filled.items()}


def _meaning(transcriber: Transcriber, heard: list[Heard], spoken: str) -> dict[str, Any] | None:
    meaning = transcriber.interpret(heard)
    if meaning is None:
        return None
    text = meaning.written or spoken
    return {"text": text, "spoken": spoken, "rule": meaning.rule, "tags": meaning.tags, "slots": slot_fields(heard)}


def _refused(nearest: str, mismatch: float) -> dict[str, Any]:
    confidence = match_confidence(mismatch)
    return {"text": "", "matched": False, "nearest": nearest, "mismatch": mismatch, "confidence": confidence}


def _completed(transcriber: Transcriber, path: Records, heard: list[Heard], spoken: str) -> str:
    """Return the shortest sentence that begins as the path does, or nothing if the path passes over silence."""
    begun = transcriber.labels_of(path, heard[-1].spans[-1].last if heard else 0, len(path))
    if not heard and not begun and transcriber.gauge.sentence(path, heard) <= 1:
        return ""
    ending = transcriber.sentences.ending([item.symbol for item in heard], begun)
    meaning = transcriber.interpret([*heard, *(Heard(word, word, []) for word in ending)])
    return (meaning and meaning.written) or " ".join(filter(None, [spoken, *ending]))


def _spotted_fields(
    transcriber: Transcriber, path: Records, heard: list[Heard], spoken: str, first_frame: int
) -> dict[str, Any]:
    matches, shift = [], transcriber.frame_shift
    for _, group in groupby((item for item in heard if item.phrase is not None), lambda item: item.phrase):
        phrase = list(group)
        if meaning := _meaning(transcriber, phrase, " ".join(item.text for item in phrase if item.text)):
            first, last = first_frame + phrase[0].spans[0].start, first_frame + phrase[-1].spans[-1].end
            start, end = (round(frame * shift, 6) if shift else None for frame in (first, last))
            mismatch = transcriber.gauge.phrase(path, phrase)
            matches.append(Match(start, end, first, last, match_confidence(mismatch), mismatch, **meaning))
    if not matches:
        return _refused("", math.inf)
    worst = max(matches, key=lambda match: match.mismatch)
    fields = {"spoken": spoken, "mismatch": worst.mismatch, "confidence": worst.confidence, "matches": tuple(matches)}
    return fields | {"text": " ".join(match.text for match in matches)}
