"""`wfst-asr lm`: train, prune, mix, measure and sample n-gram models."""

import json
import logging
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import click

from wfst_asr.cli import options, outputs
from wfst_asr.errors import FormatError, warn
from wfst_asr.io.files import writing
from wfst_asr.io.lists import read_rows
from wfst_asr.io.text import fields
from wfst_asr.lm.arpa import Listable, write_arpa
from wfst_asr.lm.corpus import Corpus
from wfst_asr.lm.estimate import Estimate
from wfst_asr.lm.load import load
from wfst_asr.lm.smoothing import METHODS, Linear
from wfst_asr.symbols import SLOT_PREFIX
from wfst_asr.text import normalizer_for
from wfst_asr.text.prose import Prose

log = logging.getLogger(__name__)


def _numbers(kind: Callable[[str], Any]) -> Callable[..., list[Any]]:
    def parse(ctx: click.Context, parameter: click.Parameter, text: str | None) -> list[Any]:
        try:
            return [kind(part) for part in text.split(",")] if text else []
        except ValueError as error:
            raise click.BadParameter(f"cannot read {text!r}; give numbers as in {parameter.metavar}") from error

    return parse


def _bytes(ctx: click.Context, parameter: click.Parameter, text: str) -> int:
    if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([MGT])(?:I?B)?", text.upper())):
        raise click.BadParameter(f"cannot read {text!r}; give a size such as 500M or 2G")
    return int(float(match[1]) * 1024 ** (2 + "MGT".index(match[2])))


def _filled(entries: list[str], name: str | None) -> list[str]:
    if not entries:
        raise FormatError(f"{name}: the list is empty; give one entry a line")
    return entries


def _keeping(words: Iterable[str], prose: Prose | None) -> Prose | None:
    """Leave the words of a vocabulary as they are written."""
    return prose and Prose(prose.normalizer, set(words).__contains__)


def _save(model: Listable, output: str) -> None:
    write_arpa(model, output)
    log.info("Wrote " + ", ".join(f"{count:,} {order}-grams" for order, count in enumerate(model.counts, 1)))


_output = outputs.option("arpa", "txt", required=True, help="ARPA file to write; may end in .gz, .bz2 or .xz.")
_min_counts = click.option(
    "--min-counts",
    metavar="1,2,2",
    callback=_numbers(int),
    help="Times that an n-gram must be seen to be listed, from unigrams up.",
)
_prose = options.bundle(
    "prose",
    lambda language, verbatim: None if verbatim else Prose(normalizer_for(language)),
    language=click.option("--language", metavar="CODE", help="The language of the text's numbers.  [default: en]"),
    verbatim=click.option("--verbatim", is_flag=True, help="Keep the text's punctuation, digits and capitals."),
)


@click.group("lm")
def command() -> None:
    """Train, prune, mix, measure and sample n-gram models.

    TEXT is prose, or has one sentence a line. A MODEL is an ARPA file, or text to train a default model on.
    """


@command.command()
@click.argument("text", nargs=-1, required=True)
@_output
@click.option("--order", default=3, show_default=True, help="Length of the longest n-grams.")
@click.option("--smoothing", type=click.Choice(list(METHODS)), default="kneser-ney", show_default=True)
@click.option("--weights", metavar="0.7,0.3", callback=_numbers(float), help="For linear smoothing, from bigrams up.")
@_min_counts
@click.option("--vocabulary", metavar="FILE", help="The words to keep, first on each line; others become <unk>.")
@click.option("--max-words", type=click.IntRange(1), help="Keep only this many of the commonest words.")
@click.option("--class", "classes", metavar="NAME=FILE", multiple=True, help="Replace the file's phrases by $NAME.")
@click.option("--memory", default="4G", show_default=True, callback=_bytes, help="The most memory to use.")
@_prose
@options.encoding
def train(
    text: tuple[str, ...],
    output: str,
    order: int,
    smoothing: str,
    weights: list[float],
    min_counts: list[int],
    vocabulary: str | None,
    max_words: int | None,
    classes: tuple[str, ...],
    memory: int,
    prose: Prose | None,
    encoding: str,
) -> None:
    """Train a model on TEXT, which is prose or has one sentence a line."""
    if weights and smoothing != "linear":
        raise click.UsageError("--weights is for --smoothing linear; add that, or leave --weights out")
    method = Linear(weights) if weights else smoothing
    members = {
        SLOT_PREFIX + name: _filled([entry.text for entry in entries], f"--class {name}")
        for name, entries in options.read_named_lists(classes, "--class", encoding).items()
    }
    allowed = None
    if vocabulary:
        allowed = _filled([fields(line)[0] for _, line in read_rows(vocabulary, encoding)], vocabulary)
    corpus = Corpus.read(*text, encoding=encoding, classes=members, memory=memory, prose=_keeping(allowed or (), prose))
    if vocabulary or max_words:
        corpus = corpus.limited(max_words, allowed)
    log.info(f"Read {corpus.counts.sum():,} words and sentence ends")
    _save(Estimate(corpus, order, method, min_counts, memory), output)


@command.command()
@click.argument("model")
@_output
@click.option("--size", type=click.IntRange(1), help="Keep this many n-grams in all.")
@click.option("--threshold", type=click.FloatRange(0), help="Drop n-grams that gain less perplexity, such as 1e-7.")
@click.option("--text", multiple=True, help="Rank n-grams by their counts in this text, not by relative entropy.")
@_min_counts
@click.option("--order", type=click.IntRange(1), help="Drop all longer n-grams first.")
@_prose
@options.encoding
def prune(
    model: str,
    output: str,
    size: int | None,
    threshold: float | None,
    text: tuple[str, ...],
    min_counts: list[int],
    order: int | None,
    prose: Prose | None,
    encoding: str,
) -> None:
    """Make MODEL smaller, by relative entropy or by count."""
    from wfst_asr.lm import prune as pruning

    if min_counts and not text:
        raise click.UsageError("an ARPA file holds no counts; name the training text with --text")
    if threshold is not None and (text or math.isnan(threshold)):
        raise click.UsageError(
            "--threshold is a number for pruning by entropy; with --text, use --min-counts or --size"
        )
    if threshold is None and not (size or min_counts or order):
        raise click.UsageError("say how far to prune, with --size, --threshold, --min-counts or --order")
    ngram = load(model, encoding, prose=prose)
    if size and size < len(ngram.words):
        warn(f"{model}: all {len(ngram.words):,} words stay, which is over --size; train with --max-words for fewer")
    if text:
        ngram = pruning.prune(ngram, order=order) if order else ngram
        corpus = Corpus.read(*text, encoding=encoding, prose=_keeping(ngram.words, prose))
        ngram = pruning.prune_by_count(ngram, corpus, size=size, min_counts=min_counts)
    else:
        ngram = pruning.prune(ngram, size=size, threshold=threshold, order=order)
    _save(ngram, output)


@command.command()
@click.argument("models", nargs=-1, required=True)
@_output
@click.option("--weights", metavar="0.9,0.1", callback=_numbers(float), help="One for each model.  [default: equal]")
@click.option("--dev", metavar="TEXT", multiple=True, help="Learn the weights that best predict this text.")
@click.option("--order", default=3, show_default=True, help="Order of the models that are trained from text.")
@_prose
@options.encoding
def mix(
    models: tuple[str, ...],
    output: str,
    weights: list[float],
    dev: tuple[str, ...],
    order: int,
    prose: Prose | None,
    encoding: str,
) -> None:
    """Interpolate MODELS, each an ARPA file or text, into one."""
    from wfst_asr.lm import mix as mixing

    if weights and dev:
        raise click.UsageError("--dev learns the weights; leave out either it or --weights")
    ngrams = [load(model, encoding, order, prose) for model in models]
    if dev:
        known = [word for ngram in ngrams for word in ngram.words]
        weights = mixing.learn_weights(ngrams, Corpus.read(*dev, encoding=encoding, prose=_keeping(known, prose)))
        log.info("Learnt --weights " + ",".join(f"{weight:.4g}" for weight in weights))
    _save(mixing.mix(ngrams, weights or [1] * len(ngrams)), output)


@command.command()
@click.argument("model")
@click.argument("text", nargs=-1, required=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@_prose
@options.encoding
def perplexity(model: str, text: tuple[str, ...], as_json: bool, prose: Prose | None, encoding: str) -> None:
    """Measure how well MODEL predicts TEXT. Words that it lacks are counted and left out."""
    from wfst_asr.lm import score

    ngram = load(model, encoding, prose=prose)
    result = score.perplexity(ngram, Corpus.read(*text, encoding=encoding, prose=_keeping(ngram.words, prose)))
    if 2 * result.unknown > result.words:
        warn(f"{model} lacks most of the words; check that the text has the model's spelling and punctuation")
    if as_json:
        click.echo(json.dumps({key: None if value == math.inf else value for key, value in result._asdict().items()}))
    else:
        click.echo(
            f"perplexity {result.perplexity:.2f} over {result.sentences:,} sentences and {result.words:,} words "
            f"({result.unknown:,} unknown, {result.impossible:,} impossible)"
        )


@command.command()
@click.argument("model")
@click.option("-n", "--count", type=click.IntRange(0), default=10, show_default=True, help="Number of sentences.")
@click.option("--seed", type=click.IntRange(0), help="Draw the same sentences each time.")
@click.option("--max-length", type=click.IntRange(1), default=200, show_default=True, help="Cut sentences here.")
@outputs.option("txt", default="-", help="File to write.  [default: standard output]")
@options.encoding
def sample(model: str, count: int, seed: int | None, max_length: int, output: str, encoding: str) -> None:
    """Print random sentences from MODEL."""
    from wfst_asr.lm import sample as sampling

    sentences = sampling.sample(load(model, encoding), count, seed, max_length)
    with writing(output) as stream:
        stream.writelines(f"{' '.join(words)}\n".encode() for words in sentences)
