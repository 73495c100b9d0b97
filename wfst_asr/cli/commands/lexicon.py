"""`wfst-asr lexicon`."""

import logging
from collections import Counter
from collections.abc import Iterable

import click

from wfst_asr.cli import options, outputs
from wfst_asr.errors import FormatError, warn
from wfst_asr.io.lists import Entry, as_entries, read_words
from wfst_asr.io.text import fields, read_lines
from wfst_asr.io.transcripts import read_transcripts
from wfst_asr.lexicon import LetterToSound, Pronunciation, read_lexicon
from wfst_asr.lexicon.editing import add_words, merge
from wfst_asr.lexicon.g2p import MAX_VARIANTS
from wfst_asr.lexicon.pronouncer import guess_each
from wfst_asr.lexicon.writer import LineFormat, write_lexicon
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START, UNKNOWN

log = logging.getLogger(__name__)

_SUFFIXES = ("dict", "dic", "txt", "tsv")

_lexicon = click.argument("path", metavar="LEXICON")
_words = click.argument("words", nargs=-1, metavar="[WORD]...")
_words_file = click.option("--words", "words_file", metavar="FILE", help="Take words from this list, one a line.")


@click.group()
def command() -> None:
    """Look up, guess, add and merge pronunciations, and check coverage."""


@command.command()
@_lexicon
@_words
@_words_file
@options.encoding
def lookup(path: str, words: tuple[str, ...], words_file: str | None, encoding: str) -> None:
    """Show the pronunciations that LEXICON has for each WORD, in any case."""
    entries, lexicon = _entries(words, words_file, encoding), read_lexicon(path, encoding)
    _show(variant for entry in entries for variant in lexicon.lookup(entry.text))
    if unknown := [entry.text for entry in entries if entry.text not in lexicon]:
        raise FormatError(f"{path} lacks {', '.join(map(repr, unknown))}; try `wfst-asr lexicon guess`")


@command.command()
@_lexicon
@_words
@_words_file
@click.option("-n", "--variants", type=click.IntRange(1, MAX_VARIANTS), default=1, help="Most guesses for a word.")
@options.encoding
def guess(path: str, words: tuple[str, ...], words_file: str | None, variants: int, encoding: str) -> None:
    """Guess how each WORD is said, with letter-to-sound rules learned from LEXICON."""
    entries, model = _entries(words, words_file, encoding), LetterToSound.train(read_lexicon(path, encoding))
    guesses = guess_each(model, [entry.text for entry in entries], variants)
    _show(variant for found in guesses for variant in found)
    failed = [entry for entry, found in zip(entries, guesses, strict=True) if not found]
    for entry in failed:
        warn(f"{entry.place}: {entry.text!r} cannot be guessed: {model.why_not(entry.text)}")
    if failed:
        raise FormatError(f"{len(failed):,} of {len(entries):,} words were not guessed; write them as they sound")


@command.command()
@_lexicon
@_words
@_words_file
@click.option("--as", "sounds", multiple=True, help="Phones, or words that sound the same; repeat it for variants.")
@outputs.option(*_SUFFIXES, edits="path", help="Write here, and leave LEXICON as it is.")
@options.encoding
def add(
    path: str, words: tuple[str, ...], words_file: str | None, sounds: tuple[str], output: str | None, encoding: str
) -> None:
    """Append each WORD to LEXICON, guessing its phones unless they are given, and show the new entries."""
    if sounds and (len(words) != 1 or words_file):
        raise click.UsageError("--as describes one WORD; for several, use --words with a tab after each word")
    entries = _entries(words, words_file, encoding)
    entries = [entries[0]._replace(sounds=variant) for variant in sounds] or entries
    added = add_words(path, entries, output or path, encoding)
    if (output or path) != "-":
        _show(added)


@command.command("merge")
@click.argument("paths", nargs=-1, required=True, metavar="LEXICON...")
@click.option("--prefer-first", is_flag=True, help="Take each word only from the first lexicon that has it.")
@outputs.option(*_SUFFIXES, default="-", help="Write here, not to standard output.")
@options.encoding
def merge_command(paths: tuple[str, ...], prefer_first: bool, output: str, encoding: str) -> None:
    """Join lexicons of any formats into one, in UTF-8, with every variant of every word."""
    merged = merge([read_lexicon(path, encoding) for path in paths], prefer_first)
    write_lexicon(merged, output)
    log.info("Wrote %s words with %s pronunciations", f"{len(merged):,}", f"{len(merged.probabilities):,}")


@command.command()
@_lexicon
@click.argument("text")
@click.option("--ids", is_flag=True, help="TEXT holds transcripts, whose lines start with an id.")
@options.encoding
def coverage(path: str, text: str, ids: bool, encoding: str) -> None:
    """List the words of TEXT, or of an ARPA model, that LEXICON lacks, commonest first and with their counts."""
    lexicon, counts = read_lexicon(path, encoding), _count_words(text, ids, encoding)
    missing = Counter({word: count for word, count in counts.items() if word not in lexicon})
    click.echo("".join(f"{word}\t{count}\n" for word, count in missing.most_common()), nl=False)
    sizes = {len(counts): ("distinct", len(missing))}
    sizes.setdefault(counts.total(), ("running", missing.total()))
    for total, (what, lacking) in sizes.items():
        log.info(f"Covers {total - lacking:,} of {total:,} {what} words ({1 - lacking / total:.2%})")


def _entries(words: tuple[str, ...], words_file: str | None, encoding: str) -> list[Entry]:
    if not words and not words_file:
        raise click.UsageError("give a WORD, or a list with --words")
    return as_entries(words, "WORD") + (read_words(words_file, encoding) if words_file else [])


def _show(entries: Iterable[Pronunciation]) -> None:
    entries = list(entries)
    click.echo(LineFormat.fitting(entries).text(entries), nl=False)


def _count_words(path: str, ids: bool, encoding: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    lines = (line for _, line in read_lines(path, encoding))
    for words in read_transcripts(path, encoding).values() if ids else map(fields, lines):
        if words == ["\\data\\"] and path != "-":
            from wfst_asr.lm.arpa import read_arpa

            counts = Counter(read_arpa(path, encoding).words)
            break
        counts.update(words)
    for symbol in (SENTENCE_START, SENTENCE_END, UNKNOWN):
        del counts[symbol]
    if not counts:
        raise FormatError(f"{path}: there are no words; give text, transcripts or an ARPA model")
    return counts
