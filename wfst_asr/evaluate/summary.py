"""What a graph is and holds."""

from dataclasses import asdict
from typing import Any

import numpy as np

from wfst_asr.graph import Graph
from wfst_asr.graph.cells import find_states
from wfst_asr.graph.graph import OPEN
from wfst_asr.graph.sounds import Spelled, Spoken
from wfst_asr.graph.topology import Hmm
from wfst_asr.io.files import StrPath
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START, UNKNOWN, WILDCARD, is_slot


def graph_info(graph: Graph | StrPath) -> dict[str, Any]:
    """Return a graph's facts, fit for JSON. One that does not apply is None."""
    graph = graph if isinstance(graph, Graph) else Graph.load(graph)
    sounds, topology, cells = graph.sounds, graph.topology, graph.packed.cells
    is_state = find_states(cells)
    assert is_state is not None
    n_states = int(np.count_nonzero(is_state))
    tokens = sounds.tokens if isinstance(sounds, Spelled) else None
    return {
        "topology": _topology(graph),
        "columns": topology.n_columns,
        "blank": tokens and f"{tokens.names[tokens.blank]} (column {tokens.blank})",
        "word_boundary": tokens and (tokens.boundary or None),
        "silence": sounds.unit_names()[topology.silence]
        if isinstance(sounds, Spoken) and topology.silence >= 0
        else None,
        "frame_shift": graph.frame_shift,
        "lexicon_words": len(sounds.lexicon) if isinstance(sounds, Spoken) else None,
        "language_model": _language_model(graph),
        "composed_order": graph.composed_order if graph.lm else None,
        "ngram_states": graph.lm.n_states if graph.lm else None,
        "words": len(vocabulary(graph)),
        "added_words": len({entry.text for entry in graph.added}),
        "open_vocabulary": bool(graph.spelling) and OPEN in graph.calls and not graph.defaults.closed_vocabulary,
        "slots": [name[1:] for name in graph.calls if is_slot(name)],
        "free_speech": WILDCARD in graph.calls,
        "states": n_states,
        "arcs": len(cells) - n_states,
        "defaults": asdict(graph.defaults),
    }


def vocabulary(graph: Graph) -> list[str]:
    """Return the words that a graph can hear, the added ones last."""
    markers = {SENTENCE_START, SENTENCE_END, UNKNOWN, *graph.calls}
    added = (entry.text for entry in graph.added if entry.text not in graph.words)
    return [*(word for word in graph.words if word not in markers), *dict.fromkeys(added)]


def _topology(graph: Graph) -> str:
    if isinstance(graph.topology, Hmm):
        return f"HMM, {'context-dependent' if graph.topology.n_contexts > 1 else 'context-independent'} phones"
    if isinstance(graph.sounds, Spelled):
        return f"CTC, {'word pieces' if graph.sounds.tokens.starts_word.any() else 'characters'}"
    return "CTC, with a lexicon" if graph.is_ctc else "imported"


def _language_model(graph: Graph) -> str | None:
    if graph.grammar:
        return "grammar, spotted in other speech" if graph.spotting else "grammar"
    return "n-gram, applied in the search" if graph.lm else "n-gram, composed in full" if graph.sounds else None
