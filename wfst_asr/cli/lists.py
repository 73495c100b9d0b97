"""The options that give a search its bias phrases, new words and slot entries."""

from collections.abc import Callable
from typing import Any

import click

_PARAMETERS = (
    click.option("--bias", metavar="FILE", help="Phrases to favour, one a line; or a list for each utterance."),
    click.option("--words", metavar="FILE", help="New words: one a line, and after a tab how it sounds."),
    click.option("--slot", multiple=True, metavar="NAME=FILE", help="The entries of the slot $NAME; may be repeated."),
)


def options(command: Callable[..., Any]) -> Callable[..., Any]:
    for parameter in reversed(_PARAMETERS):
        command = parameter(command)
    return command


def read(given: dict[str, Any]) -> dict[str, Any]:
    """Return `bias`, `words` and `slots`, each None if it was not given."""
    from wfst_asr.io.lists import read_bias, read_list, read_words

    encoding = given["encoding"]
    slots: dict[str, list[Any]] = {}
    for pair in given["slot"]:
        name, _, path = pair.partition("=")
        if not (name and path):
            raise click.UsageError(f"--slot {pair} is not NAME=FILE; write, say, --slot contact=names.txt")
        slots.setdefault(name.removeprefix("$"), []).extend(read_list(path, encoding))
    return {
        "bias": read_bias(given["bias"], encoding) if given["bias"] else None,
        "words": read_words(given["words"], encoding) if given["words"] else None,
        "slots": slots or None,
    }
