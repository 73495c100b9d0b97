"""Compiles a hand-written grammar."""

import numpy as np
import pynini

from wfst_asr.compile.acoustics import Acoustics
from wfst_asr.compile.compose import compose
from wfst_asr.compile.wildcard import among_fillers, any_spelling, loop_wildcards
from wfst_asr.errors import FormatError, warn
from wfst_asr.fst import arrays as fst_arrays
from wfst_asr.grammar.model import Grammar
from wfst_asr.graph import Graph
from wfst_asr.graph.build import compose_as_trees
from wfst_asr.graph.defaults import DEFAULTS
from wfst_asr.graph.language import GrammarLanguage, SpottingLanguage
from wfst_asr.graph.packed import CALL, FINAL, ArcList, make_arcs
from wfst_asr.graph.pronunciation import GraphemeLexicon, PronunciationModel, UserPronunciations, Variants
from wfst_asr.lexicon import WordTable
from wfst_asr.symbols import UNKNOWN, WILDCARD, is_slot

_GIVING_UP = 0.5  # in beams: what it costs to leave a spotted phrase unfinished
_DEAREST_CHOICE = 0.5  # in beams, which leaves the other half for the acoustics


def compile_grammar(
    grammar: Grammar, place: str, acoustics: Acoustics, given: UserPronunciations, spot: bool = False
) -> Graph:
    lexicon, defaults = acoustics.lexicon, DEFAULTS[acoustics.kind].grammar
    calls = [word for word in grammar.words if is_slot(word) or word == WILDCARD]
    if UNKNOWN in grammar.words and isinstance(lexicon, GraphemeLexicon):
        raise FormatError(f"{place}: {UNKNOWN} cannot be spelled; for free speech, write {WILDCARD} in its place")
    variants = _variants(grammar, calls, place, lexicon, given)
    (topology, variants), words = acoustics.for_words(variants, is_prose=False), _word_graph(grammar, calls, spot)
    words = _within_reach(words, _DEAREST_CHOICE * defaults.options.beam / defaults.options.lm_weight)
    if WILDCARD in calls:
        words = loop_wildcards(words, calls.index(WILDCARD), defaults.free_word)
    if spot:
        calls += [WILDCARD] * (WILDCARD not in calls)
        giving_up = _GIVING_UP * defaults.spotting_beam / defaults.options.lm_weight
        words = among_fillers(words, calls.index(WILDCARD), defaults.free_word, giving_up)
    spells = WILDCARD in calls and isinstance(lexicon, GraphemeLexicon)  # otherwise context/wildcard.py serves the CALL

    # Determinizing L∘G might never end where G has no deterministic form.
    graph = (compose if grammar.deterministic else compose_as_trees)(words, variants, lexicon.gap, topology)
    language = (SpottingLanguage if spot else GrammarLanguage)(
        words=WordTable.of([*grammar.words, *[UNKNOWN] * spells]),
        calls=tuple(calls),
        spelling=any_spelling(topology.n_labels, defaults.free_letter) if spells else None,
        acceptor=words,
        interpreter=grammar.meaning,
        thresholds=defaults.thresholds,
    )
    return acoustics.graph(topology, graph, language, defaults.spotting_options if spot else defaults.options)


def _variants(
    grammar: Grammar, calls: list[str], place: str, lexicon: PronunciationModel, given: UserPronunciations
) -> Variants:
    """Return the ways to say the grammar's words, and name all that are guessed or have none."""
    spoken = np.array([i for i, word in enumerate(grammar.words) if word not in calls], np.int32)
    variants = lexicon.read_aloud([grammar.words[word] for word in spoken], given)
    if variants.failures:
        others = ", ".join(grammar.words[spoken[i]] for i in list(variants.failures)[1:])
        cause = next(iter(variants.failures.values()))
        raise FormatError(f"{place}: {cause}, in a --words file" + (f"; the same goes for {others}" if others else ""))
    if variants.guessed:
        warn(f"{place}: guessed how to say {', '.join(variants.guessed)}")
    return variants._replace(owners=spoken[variants.owners])


def _word_graph(grammar: Grammar, calls: list[str], spot: bool) -> ArcList:
    table = fst_arrays.Arcs.of(grammar.acceptor)
    if spot and (table.arcs["weight"] >= 0).all():  # a negative cycle would have no cheapest sentence
        # The likeliest phrase costs nothing, so that a longer list is no harder to spot.
        table = fst_arrays.Arcs.of(pynini.push(grammar.acceptor, push_weights=True, remove_total_weight=True))
    start, finals, sources, fst_arcs = table
    arcs = make_arcs(len(sources), fst_arcs["ilabel"] - 1, fst_arcs["weight"], fst_arcs["target"])
    for number, name in enumerate(calls):
        uses = arcs["label"] == grammar.words.index(name)
        arcs["label"][uses], arcs["olabel"][uses] = CALL, number
    ends = np.flatnonzero(finals < np.inf)
    return ArcList(len(finals), start, sources.astype(np.int32), arcs).plus(
        ends, make_arcs(len(ends), FINAL, finals[ends])
    )


def _within_reach(words: ArcList, most: float) -> ArcList:
    """Let no way on from a state cost much over `most` above its cheapest, or it would be pruned before it is heard.

    The word after 400 optional ones costs 277 more than the first of them. The dear ways keep their order.
    """
    arcs, cheapest = words.arcs.copy(), np.full(words.n_states, np.inf)
    np.minimum.at(cheapest, words.sources, arcs["cost"])
    limits = cheapest[words.sources] + most
    dear = arcs["cost"] > limits
    arcs["cost"][dear] = limits[dear] + 0.1 * np.log1p(arcs["cost"][dear] - limits[dear])
    return words._replace(arcs=arcs)
