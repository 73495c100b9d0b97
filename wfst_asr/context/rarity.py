"""How rare a listed word is, by wordfreq's lists of everyday text.

A model that spells writes a common word readily, and makes it up for less than a rare word's bonus. So it earns less.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from wfst_asr.cache import cached
from wfst_asr.graph import Graph
from wfst_asr.graph.language import NGramLanguage
from wfst_asr.graph.pronunciation import GraphemeLexicon
from wfst_asr.ragged import Ints

COMMON_COST = 6.0  # a word's share of its bonus grows from this unigram cost,
LEAST_SHARE = 0.1  # but is never less than this
FOLLOWING_COST = 4.0  # a later word of a phrase counts as so much rarer

_WHOLE_VOCABULARY = 50_000  # an n-gram with fewer words makes each look commoner than it is
_CENTIBEL = math.log(10) / 100  # in nats; wordfreq lists the words of each
_MOST_COST = 13.5  # its lists end a little above this
_OTHER_LANGUAGE = 1.0  # is added to their costs, where the language is not known


def unigram_costs(graph: Graph, words: Sequence[str], known: Ints) -> NDArray[Any]:
    """Return everyday costs or, where they are lower, the n-gram's: its language may have no list.

    `known` has the words' numbers in the graph, or -1.
    """
    costs, language = _everyday_costs(graph, words), graph.language
    if not (isinstance(language, NGramLanguage) and language.has_vocabulary):
        return costs
    own = language.word_costs[known] + max(0, math.log(_WHOLE_VOCABULARY / len(language.words)))
    return np.where(known < 0, costs, np.minimum(costs, own))


def bonus_shares(costs: NDArray[Any], graph: Graph) -> NDArray[Any]:
    """Return the share of its bonus that a word of each unigram cost earns."""
    rare_cost = graph.model_defaults.bias.rare_cost
    assert rare_cost is not None
    return np.minimum(np.maximum((costs - COMMON_COST) / (rare_cost - COMMON_COST), LEAST_SHARE), 1)


def _everyday_costs(graph: Graph, words: Sequence[str]) -> NDArray[np.float32]:
    """Return those of the graph's language, or of any that the model may speak. A rare word's is infinite."""
    lexicon = graph.lexicon
    writes_more_than_english = isinstance(lexicon, GraphemeLexicon) and not "".join(lexicon.tokens.alphabet).isascii()
    keys, costs = _table(graph.locale or (None if writes_more_than_english else "en"))
    wanted = _keys(words)
    places = keys.searchsorted(wanted)
    return np.where(keys.take(places, mode="clip") == wanted, costs.take(places, mode="clip"), np.inf)


def _keys(words: Sequence[str]) -> NDArray[np.uint64]:
    folded = "\n".join(words).casefold().replace("’", "'").encode(errors="replace")
    return np.fromiter(map(xxh3_64_intdigest, folded.split(b"\n")), np.uint64, len(words))


@cache
def _table(locale: str | None) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return sorted keys and their costs. They are kept on disk, since all the lists take a second to read."""
    with np.load(cached("frequencies", [], locale, partial(_write_table, locale)) / "table.npz") as table:
        return table["keys"], table["costs"]


def _write_table(locale: str | None, folder: Path) -> None:
    import langcodes
    import wordfreq

    files, words, costs = wordfreq.available_languages("small"), [""], [math.inf]
    surcharges = dict.fromkeys(files, _OTHER_LANGUAGE) | {"en": 0.0}
    if locale and langcodes.tag_is_valid(locale) and (own := langcodes.closest_supported_match(locale, list(files))):
        surcharges = {own: 0.0}
    for language, surcharge in surcharges.items():
        bands = wordfreq.read_cBpack(files[language])[: int((_MOST_COST - surcharge) / _CENTIBEL)]
        for centibels, band in enumerate(bands):
            words += band
            costs += [surcharge + centibels * _CENTIBEL] * len(band)
    order = np.argsort(costs)
    keys, cheapest = np.unique(_keys(words)[order], return_index=True)
    np.savez(folder / "table.npz", keys=keys, costs=np.array(costs, np.float32)[order[cheapest]])
