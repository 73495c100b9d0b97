"""The options that name outputs. Each output is checked, and claimed from the guard, before any work is done."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from itertools import chain
from pathlib import Path
from typing import Any

import click

from wfst_asr.cli.options import Decorator
from wfst_asr.errors import FormatError
from wfst_asr.io import guard
from wfst_asr.io.archives import parse_target
from wfst_asr.io.files import check_folder, command_words, compression_of, reading, suffix_of
from wfst_asr.io.results import recording_of
from wfst_asr.io.utterance import Utterance

# Suffixes that promise a format. Any other, as in `hyp.1` or `lm.3gram`, promises nothing, and suits every output.
_FORMATS = """txt json jsonl ndjson csv tsv xlsx xml html yaml yml docx parquet pkl zip tar tgz zst 7z
    ctm stm rttm textgrid eaf srt vtt ass ssa sbv ttml lrc lat slf dot svg pdf png jpg jpeg
    ark scp npy npz mat h5 mdl onnx pt safetensors wfst fst far grm jsgf gram grxml abnf arpa klm dict dic
    wav flac mp3 ogg opus m4a mp4 webm mkv raw pcm""".split()  # noqa: SIM905
_LEAD = re.compile(r"^((ark|scp)[a-z,]*:|[^=]*=)")  # before the path in a Kaldi specifier, or in NAME=FILE


def claim(
    path: str, suffixes: Sequence[str], *, compressed: bool = True, edits: str | None = None, side: bool = False
) -> str:
    """Keep the run from reading `path`, and refuse it unless it can be written in the format of one of `suffixes`.

    It may be the input that the command `edits`. A `side` output is one that `-o` does not name.
    """
    if path != "-":
        guard.claim(path)
        if edits:
            guard.allow_replacing(edits)
        if not side:
            guard.refuse_outputs(*_named_inputs())
        _check_suffix(path, suffixes, compressed)
        check_folder(path)
        if os.path.isdir(path) or path.endswith(("/", os.sep)):
            raise FormatError(f"{path}: this is a folder; name a file")
    return path


def _named_inputs() -> Iterator[str | int]:
    """Yield what the other arguments may name, so that the usual slip is refused at once."""
    context = click.get_current_context()
    for parameter in context.command.params:
        if parameter.name == "output" or isinstance(parameter.type, click.Choice):
            continue
        value = context.params[str(parameter.name)]
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, str | Path):
                name = _LEAD.sub("", str(each)).strip()
                yield from (str(each), 0 if name == "-" else name, *(command_words(name) if name.endswith("|") else ()))


def claim_table(path: str) -> str:
    """Claim a table of words. It replaces only another table, since its name is much like that of a user's list."""
    claim(path, ["txt"], side=True)
    if not re.match(rb"\Z|\S+[ \t]0\r?\n", earlier(path, 256)):
        raise FormatError(f"{path}: this is not a table of words, and would be lost; give the table a path of its own")
    return path


def earlier(path: str, size: int) -> bytes:
    """Return the first bytes of what a claimed output would replace."""
    if not os.path.isfile(path):
        return b""
    with guard.suspended(), reading(path) as stream:
        return stream.read(size)


def claim_folder(path: str, suffix: str) -> None:
    """Make the folder that will get a file of this `suffix` for each id."""
    if not os.path.isdir(path):
        _check_suffix(path, [suffix], compressed=False)
        check_folder(path)
    Path(path).mkdir(exist_ok=True)
    for file in Path(path).glob(f"*.{suffix}"):
        guard.claim(file)


def claim_subtitles(path: str, format: str, suffixes: Sequence[str]) -> None:
    """Claim a file, or a folder if `path` names one."""
    if os.path.isdir(path) or path.endswith(("/", os.sep)):
        claim_folder(path, format)
    else:
        claim(path, suffixes)


def making_room(output: str, format: str, utterances: Iterator[Utterance]) -> Iterator[Utterance]:
    """Look ahead, and make `output` a folder if there are several recordings. Return the utterances again."""
    seen: list[Utterance] = []
    for utterance in () if os.path.isdir(output) else utterances:
        seen.append(utterance)
        if recording_of(utterance)[0] != recording_of(seen[0])[0]:
            if output == "-" or suffix_of(output) in (f".{format}", ".txt") or os.path.exists(output):
                raise FormatError(
                    f"{utterance.place}: this is a second recording, and subtitles are for one; "
                    "give `-o FOLDER` to have a file for each"
                )
            claim_folder(output, format)
            break
    return chain(seen, utterances)


def _check_suffix(path: str, suffixes: Sequence[str], compressed: bool) -> None:
    suffix = suffix_of(path)[1:]
    if suffix in _FORMATS and suffix not in map(str.lower, suffixes):
        raise click.UsageError(f"{path}: there is no {suffix} format here; end it in .{' or .'.join(suffixes)}")
    if compression_of(path) and not compressed:
        raise click.UsageError(f"{path}: this output cannot be compressed; end it in .{' or .'.join(suffixes)}")


def choose_format(path: str, format: str | None, formats: Sequence[str]) -> tuple[str, list[str]]:
    """Return `format`, or that of the suffix, or the first of `formats`; and the suffixes that `path` may then have."""
    suffixes = ["txt" if each in ("text", "prose") else each for each in formats]
    if not format:
        return suffix if (suffix := suffix_of(path)[1:]) in formats else formats[0], [
            *dict.fromkeys([*suffixes, "txt"])
        ]
    return format, [*dict.fromkeys([suffixes[formats.index(format)], "txt", *["json", "ndjson"] * (format == "jsonl")])]


def _option(check: Callable[[dict[str, Any]], object], **settings: Any) -> Decorator:
    """Add `-o`, and `check` the command's arguments before it runs."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def checking(**values: Any) -> Any:
            if values["output"] is not None:
                check(values)
            return command(**values)

        return click.option("-o", "--output", **settings)(checking)

    return decorate


def option(*suffixes: str, compressed: bool = True, edits: str = "", **settings: Any) -> Decorator:
    """Add an `-o` for one file, which may be that of the argument `edits`."""
    return _option(
        lambda values: claim(values["output"], suffixes, compressed=compressed, edits=values.get(edits)),
        **{"metavar": "FILE"} | settings,
    )


def graph(edits: str = "", required: bool = True, help: str = "The graph file to write.") -> Decorator:
    return option("wfst", compressed=False, edits=edits, metavar="GRAPH", required=required, help=help)


def _claim_archive(values: dict[str, Any]) -> None:
    path, index, kind = parse_target(values["output"])
    claim(path, ["ark", "txt" if kind == "text" else "npz"], compressed=kind != "npz")
    if index:
        claim(index, ["scp", "txt"])


archive = _option(
    _claim_archive, required=True, metavar="ARCHIVE", help="An .ark or .npz file, -, or a Kaldi specifier."
)
