"""Compiles a hand-written grammar."""

from typing import Any

import numpy as np

from wfst_asr.compile.acoustics import Acoustics
from wfst_asr.compile.compose import compose
from wfst_asr.errors import FormatError, warn
from wfst_asr.grammar import arcs as fst_arrays
from wfst_asr.grammar.model import Grammar
from wfst_asr.graph.build import assemble, grow_words
from wfst_asr.graph.cells import CALL, FINAL, ArcList, make_arcs
from wfst_asr.graph.sounds import Given
from wfst_asr.lexicon import WordTable
from wfst_asr.symbols import WILDCARD, is_slot


def compile_grammar(grammar: Grammar, place: str, acoustics: Acoustics, given: Given) -> dict[str, Any]:
    """Return the parts of a `Graph` that come from a grammar."""
    calls = [word for word in grammar.words if is_slot(word) or word == WILDCARD]
    spoken = np.array([i for i, word in enumerate(grammar.words) if word not in calls], np.int32)
    sounds = acoustics.sounds
    variants = sounds.variants([grammar.words[word] for word in spoken], given)
    if variants.failures:
        others = ", ".join(grammar.words[spoken[i]] for i in list(variants.failures)[1:])
        cause = next(iter(variants.failures.values()))
        raise FormatError(f"{place}: {cause}, in a --words file" + (f"; the same goes for {others}" if others else ""))
    if variants.guessed:
        warn(f"{place}: guessed how to say {', '.join(variants.guessed)}")
    variants = variants._replace(owners=spoken[variants.owners])

    topology, words = acoustics.topology(variants.labels), _word_graph(grammar, calls)
    # Determinizing L∘G might never end where G has no deterministic form.
    graph = (compose if grammar.deterministic else grow_words)(words, variants, sounds.gap, topology)
    return {
        "packed": assemble(graph, topology),
        "topology": topology,
        "words": WordTable.of(grammar.words),
        "calls": tuple(calls),
        "grammar": words,
        "meaning": grammar.meaning.to_arrays(),
    }


def _word_graph(grammar: Grammar, calls: list[str]) -> ArcList:
    start, finals, sources, fst_arcs = fst_arrays.Arcs.of(grammar.acceptor)
    arcs = make_arcs(len(sources), fst_arcs["ilabel"] - 1, fst_arcs["weight"], fst_arcs["target"])
    for number, name in enumerate(calls):
        uses = arcs["label"] == grammar.words.index(name)
        arcs["label"][uses], arcs["mark"][uses] = CALL, number
    ends = np.flatnonzero(finals < np.inf)
    return ArcList(len(finals), start, sources.astype(np.int32), arcs).plus(
        ends, make_arcs(len(ends), FINAL, finals[ends])
    )
