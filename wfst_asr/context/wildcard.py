"""Free speech for a graph with a lexicon. One subgraph serves all of a grammar's wildcards, so its file holds none."""

import numpy as np

from wfst_asr import ragged
from wfst_asr.context.lists import FIRST_SLOT, PreparedList, entry_tree, subgraph_of
from wfst_asr.graph import Graph
from wfst_asr.graph.graph import MAX_WORDS
from wfst_asr.graph.language import EntryCosts
from wfst_asr.graph.packed import RETURN, Cells, make_arcs, no_arcs, pack
from wfst_asr.graph.pronunciation import PhoneLexicon, Variants
from wfst_asr.symbols import WILDCARD

LETTER_COST = 1.0  # shorter words are commoner, which is all that a lexicon tells of their odds
PHONE_COST = 1.3  # in the speech between spotted phrases


def wildcard_words(graph: Graph) -> dict[int, PreparedList]:
    """Return, by its number, the list that takes a word of free speech, if the graph needs one."""
    if WILDCARD not in graph.language.calls or not isinstance(graph.lexicon, PhoneLexicon):
        return {}
    number, lexicon = FIRST_SLOT + graph.language.calls.index(WILDCARD), graph.lexicon.lexicon
    variants = _all_variants(graph.lexicon)
    if WILDCARD not in graph.words:  # it only passes over speech, and has no need of the words
        return {
            number: PreparedList([""], subgraph_of(graph, WILDCARD, _phone_loop(graph, variants, number * MAX_WORDS)))
        }
    words = lexicon.words.tolist()
    costs = LETTER_COST * np.array([len(word) for word in words])
    costs += np.logaddexp.reduce(-costs)
    olabels = number * MAX_WORDS + np.arange(len(costs), dtype=np.int32)
    tree = entry_tree(graph, variants, olabels, EntryCosts(0, costs, costs))
    return {number: PreparedList(words, subgraph_of(graph, WILDCARD, pack(tree, [0])[0]))}


def _all_variants(model: PhoneLexicon) -> Variants:
    lexicon = model.lexicon
    labels, offsets = model.phones.encode_lexicon(lexicon), lexicon.unit_offsets
    ended = (labels[offsets[1:] - 1] == model.separator) & (np.diff(offsets) > 1)
    labels, offsets = np.delete(labels, offsets[1:][ended] - 1), ragged.offsets_from(np.diff(offsets) - ended)
    owners = np.repeat(np.arange(len(lexicon), dtype=np.int32), np.diff(lexicon.variant_offsets))
    return Variants(owners, labels, offsets, -np.log(np.maximum(lexicon.probabilities, 1e-30)), {}, [])


def _phone_loop(graph: Graph, variants: Variants, olabel: int) -> Cells:
    """Return any phones that stand inside words, and then one that ends a word."""
    labels, offsets, separator = variants.labels, variants.offsets, graph.topology.separator
    last = np.unique(labels[offsets[1:] - 1])
    inner = np.unique(np.delete(labels, np.r_[offsets[:-1], offsets[1:] - 1]))
    loop = no_arcs(3).plus(0, make_arcs(len(inner), inner, PHONE_COST, 0))
    loop = loop.plus(0, make_arcs(len(last), last, PHONE_COST, 1 if separator >= 0 else 2))
    return pack(loop.plus(1, make_arcs(1, separator, 0, 2)).plus(2, make_arcs(1, RETURN, 0, 0, olabel)), [0])[0]
