"""Options that several subcommands share."""

import click


def _known_encoding(ctx: click.Context, parameter: click.Parameter, name: str) -> str:
    try:
        "a".encode(name)
    except LookupError as error:
        raise click.BadParameter(f"{name!r} is not a text encoding; try utf-8, utf-16, latin-1 or cp1252") from error
    return name


encoding = click.option(
    "--encoding", default="utf-8", show_default=True, callback=_known_encoding, help="Encoding of the text files."
)
