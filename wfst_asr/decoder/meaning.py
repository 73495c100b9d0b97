"""What a path through a grammar means, and whether it was said at all."""

from typing import Any

from wfst_asr.decoder.transcriber import Heard, Transcriber
from wfst_asr.search.path import Records


def grammar_fields(
    transcriber: Transcriber, path: Records, heard: list[Heard], spoken: str, complete: bool
) -> dict[str, Any]:
    assert transcriber.interpreter
    meaning = transcriber.interpreter.interpret([(item.symbol, item.text) for item in heard]) if complete else None
    if meaning is None:
        return {"text": "", "matched": False, "nearest": spoken}
    text = meaning.written or spoken
    return {"text": text, "spoken": spoken, "rule": meaning.rule, "tags": meaning.tags, "slots": slot_fields(heard)}


def slot_fields(heard: list[Heard]) -> dict[str, Any]:
    filled: dict[str, list[str]] = {}
    for item in heard:
        if item.slot:
            filled.setdefault(item.slot, []).append(item.text)
    return {slot: texts[0] if len(texts) == 1 else texts for slot, texts in filled.items()}
