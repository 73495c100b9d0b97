"""`wfst-asr explain`"""

import json
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from wfst_asr.batch import Inputs
from wfst_asr.cli import corpus, decoding, options, outputs
from wfst_asr.errors import FormatError

if TYPE_CHECKING:
    from wfst_asr.evaluate.explanation import Explanation
    from wfst_asr.evaluate.forced_path import CostedPath, CostedWord


@click.command("explain")
@options.graph
@click.option("--expected", required=True, metavar="SENTENCE", help="What was said, written as it is spoken.")
@click.option("--id", "key", metavar="ID", help="The utterance, if INPUT has several.")
@click.option(
    "--picture",
    metavar="FILE",
    help="Draw the scores with both alignments, as .png, .svg or .pdf.",
)
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object.")
@options.model
@options.language
@decoding.lists
@options.frame_shift
@decoding.search
@corpus.inputs
def command(
    graph: str | None,
    expected: str,
    key: str | None,
    picture: str | None,
    as_json: bool,
    model: str | None,
    language: str | None,
    lists: decoding.ListFiles,
    frame_shift: float | None,
    search: dict[str, Any],
    inputs: Inputs,
) -> None:
    """Tell why a sentence was not heard: the vocabulary, the language model, the acoustics or the beam."""
    from wfst_asr.acoustic.speakers import readable
    from wfst_asr.decoder import Decoder
    from wfst_asr.evaluate.explanation import explain
    from wfst_asr.evaluate.picture import check_format

    if picture:
        outputs.claim(picture, [check_format(picture)], side=True)
    decoder = Decoder(graph, model=model, language=language, frame_shift=frame_shift, **search)
    utterances = list(inputs.for_model(decoder.model).read())
    chosen = [utterance for utterance in utterances if key in (None, utterance.id)]
    if len(chosen) != 1:
        if len(utterances) == 1:
            utterances[0].load()  # an input that cannot be read says why
        cause = f"{len(chosen)} utterances" + (f" with the id {key!r}" if key else "")
        example = f", such as {utterances[0].id}" if utterances else ""
        raise FormatError(f"{inputs.names[0]}: there are {cause}; name one with --id{example}")
    utterance, speaker = chosen[0], None
    if decoder.model and utterance.speaker is not None:
        speaker = decoder.model.speaker(readable(u for u in utterances if u.speaker == utterance.speaker))
    request = lists.read(inputs.encoding)
    try:
        explanation = explain(decoder, utterance, expected, speaker=speaker, **request)
    except FormatError as error:
        raise FormatError(utterance.explain(error)) from None
    click.echo(json.dumps(_fields(explanation), ensure_ascii=False) if as_json else "\n".join(_lines(explanation)))
    if picture:
        explanation.draw(picture)


def _fields(explanation: "Explanation") -> dict[str, Any]:
    def path(found: "CostedPath") -> dict[str, Any]:
        return {"cost": found.cost if found.cost < math.inf else None, "words": [w._asdict() for w in found.words]}

    differences = [difference._asdict() for difference in explanation.differences]
    paths = {"expected": path(explanation.expected), "heard": path(explanation.heard)}
    return {"text": explanation.result.text, "cause": explanation.cause, "differences": differences, **paths}


def _lines(explanation: "Explanation") -> Iterator[str]:
    width = max([8, *(len(word.text) for row in explanation.rows for word in row if word)])
    shift = explanation.frame_shift

    def cells(text: str, acoustic: float | None = None, graph: float | None = None) -> str:
        return f"{text:<{width}}" + "".join(" " * 9 if cost is None else f"{cost:9.1f}" for cost in (acoustic, graph))

    def total(words: "list[CostedWord]") -> str:
        graph = None if any(word.graph is None for word in words) else sum(word.graph or 0 for word in words)
        return cells("total", sum(word.acoustic for word in words), graph)

    heading = "   ".join(f"{side:<{width}} acoustic    graph" for side in ("expected", "heard"))
    yield f"{'time' if shift else 'frame':>7}    {heading}"
    for row in explanation.rows:
        frame = next(word.start_frame for word in row[::-1] if word)
        mark = " " if row[0] and row[1] and row[0].text.casefold() == row[1].text.casefold() else "*"
        sides = "   ".join(cells(word.text, word.acoustic, word.graph) if word else cells("-") for word in row)
        yield f"{f'{frame * shift:.2f}' if shift else frame:>7}  {mark} {sides}".rstrip()
    yield f"{'':11}{total(explanation.expected.words)}   {total(explanation.heard.words)}"
    yield ""
    if not explanation.differences:
        yield "The sentence was heard."
    for difference in explanation.differences:
        expected, heard = (repr(text) if text else "nothing" for text in difference[:2])
        yield f"Expected {expected}, heard {heard}. Cause: {difference.cause}."
        yield f"  {difference.reason[0].upper()}{difference.reason[1:]}."
