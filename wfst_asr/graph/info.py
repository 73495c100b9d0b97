"""What a graph is and holds."""

from dataclasses import asdict
from typing import Any

import numpy as np

from wfst_asr.graph.graph import Graph
from wfst_asr.graph.packed import find_states
from wfst_asr.graph.pronunciation import GraphemeLexicon, PhoneLexicon
from wfst_asr.io.files import StrPath
from wfst_asr.symbols import SENTENCE_END, SENTENCE_START, UNKNOWN, WILDCARD


def graph_info(graph: Graph | StrPath) -> dict[str, Any]:
    """Return a graph's facts, fit for JSON. One that does not apply is None."""
    graph = graph if isinstance(graph, Graph) else Graph.load(graph)
    lexicon, topology, language, cells = graph.lexicon, graph.topology, graph.language, graph.packed.cells
    is_state = find_states(cells)
    assert is_state is not None
    n_states = int(np.count_nonzero(is_state))
    tokens = lexicon.tokens if isinstance(lexicon, GraphemeLexicon) else None
    listed = lexicon if isinstance(lexicon, PhoneLexicon) else None
    spelled_in = "with a lexicon" if not tokens else "word pieces" if tokens.has_pieces else "characters"
    return {
        "topology": topology.describe(spelled_in),
        "columns": topology.n_columns,
        "blank": tokens and f"{tokens.names[tokens.blank]} (column {tokens.blank})",
        "word_boundary": tokens and (tokens.boundary or None),
        "silence": listed.unit_names()[topology.silence] if listed and topology.silence >= 0 else None,
        "frame_shift": graph.frame_shift,
        "lexicon_words": listed and len(listed.lexicon),
        **language.describe(),
        "words": len(vocabulary(graph)),
        "added_words": len({entry.text for entry in graph.added}),
        "open_vocabulary": language.is_open(graph.defaults),
        "slots": [name[1:] for name in language.slots],
        "free_speech": WILDCARD in language.calls,
        "states": n_states,
        "arcs": len(cells) - n_states,
        "defaults": asdict(graph.defaults),
    }


def vocabulary(graph: Graph) -> list[str]:
    """Return the words that a graph can hear, the added ones last."""
    markers = {"", SENTENCE_START, SENTENCE_END, UNKNOWN, *graph.language.calls}
    added = (entry.text for entry in graph.added if entry.text not in graph.words)
    return [*(word for word in graph.words if word not in markers), *dict.fromkeys(added)]
