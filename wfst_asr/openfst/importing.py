"""Turns a finished H∘L∘G, such as Kaldi's HCLG.fst or TLG.fst, into a graph. It needs no pynini."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.acoustic.model import ModelLike, load_model
from wfst_asr.acoustic.units import PhoneUnits
from wfst_asr.errors import FormatError, warn
from wfst_asr.fst.file import Fst, parse_fst, read_fst
from wfst_asr.fst.symbols import read_symbols
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.defaults import DEFAULTS
from wfst_asr.graph.graph import MAX_WORDS, agreed_frame_shift
from wfst_asr.graph.language import Language
from wfst_asr.graph.packed import ARC, EPSILON, FINAL, NO_OLABEL, WORD, ArcList, PackedFst, make_arcs, pack
from wfst_asr.graph.successors import with_successors
from wfst_asr.graph.topology import MAX_COLUMNS, Topology
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.io.files import StrPath
from wfst_asr.lexicon import WordTable
from wfst_asr.lexicon.tokens import is_disambiguation
from wfst_asr.ragged import Ints

if TYPE_CHECKING:
    import pynini

COLUMNS, TRANSITION_IDS = "columns", "transition-ids"  # what input labels can be; an export's table is named for it

_BLOCK = 1 << 16  # arcs that are rewritten at a time, within the cache
_MOST_CHARACTERS = 256  # a CTC model with more columns is taken to have word pieces

log = logging.getLogger(__name__)


def import_fst(
    source: "StrPath | pynini.Fst",
    words: StrPath | Mapping[int, str] | Sequence[str] | None = None,
    *,
    model: ModelLike | None = None,
    labels: str | None = None,
    columns: int | None = None,
    frame_shift: float | None = None,
    encoding: str = "utf-8",
) -> Graph:
    """Return the graph of an OpenFst file or a pynini FST. `words` names its output labels, unless it has a table.

    Input `labels` are transition-ids if the `model` is Kaldi's, and otherwise score columns counted from 1.
    """
    if labels not in (None, COLUMNS, TRANSITION_IDS):
        raise FormatError(f"the labels cannot be {labels!r}; give {COLUMNS} or {TRANSITION_IDS}")
    loaded = None if model is None else load_model(model)
    frame_shift = agreed_frame_shift(frame_shift, loaded.frame_shift if loaded else None)
    units = loaded.units if loaded else None
    hmms = units if isinstance(units, PhoneUnits) else None
    names = _names(words, encoding)
    if isinstance(source, str | os.PathLike):
        log.info("Reading %s", place := os.fspath(source))
        fst = read_fst(source)
    else:
        fst = parse_fst(source.write_to_string(), place := "the FST")
    if labels is None and fst.inputs and fst.inputs.name in (COLUMNS, TRANSITION_IDS):
        labels = fst.inputs.name
    sources = np.arange(len(fst.counts), dtype=np.int32).repeat(fst.counts)
    loops = fst.arcs["ilabel"][fst.arcs["target"] == sources]
    loops = loops[loops > 0]
    columns = units.n_columns if units else columns
    if labels == TRANSITION_IDS or (hmms and labels is None):
        if not hmms:
            raise FormatError(f"{place}: its labels are transition-ids; give the Kaldi model's folder with --model")
        column_of = _pdfs(fst, loops, hmms.transitions, place)
    else:
        column_of = _columns(fst, columns, place)
    n_columns = columns or len(column_of) - 1
    if not 0 < n_columns <= MAX_COLUMNS:
        raise FormatError(f"{place}: the model has {n_columns:,} columns; use one with 1 to {MAX_COLUMNS:,}")

    graph, table = _arc_list(fst, sources, column_of, names, place)
    del fst, sources
    from wfst_asr.openfst.cycles import without_epsilon_cycles  # SciPy is slow to load

    graph = without_epsilon_cycles(graph, place)
    log.info("Packing %s states and %s arcs", f"{graph.n_states:,}", f"{len(graph.arcs):,}")
    cells, (start,) = pack(graph, [graph.start], hmm=True)
    if not (cells["label"] == FINAL).any():
        raise FormatError(f"{place}: no path leads to a final state; check the steps that made the FST")
    topology = Topology(n_columns=n_columns, is_silence=np.empty(0, np.uint8))
    kind, defaults = _defaults(loaded, loops, n_columns)
    return Graph(
        PackedFst(cells, int(start), np.empty((0, 1), np.int32)),
        with_successors(topology, cells) if hmms else topology,
        None,
        Language(words=WordTable.of(table)),
        kind,
        defaults,
        frame_shift,
        hmms.fingerprint if hmms else None,
    )


def _names(words: StrPath | Mapping[int, str] | Sequence[str] | None, encoding: str) -> Mapping[int, str] | None:
    if isinstance(words, str | os.PathLike):
        return read_symbols(words, encoding)
    return dict(enumerate(words)) if isinstance(words, Sequence) else words and dict(words)


def _pdfs(fst: Fst, loops: Ints, model: TransitionModel, place: str) -> Ints:
    """Return the column of each transition-id, once sure that the labels are this model's."""
    if (highest := fst.arcs["ilabel"].max(initial=0)) > model.n_ids:
        raise FormatError(
            f"{place}: it has the input label {highest:,}, and the model has {model.n_ids:,} transition-ids; "
            "give the model that it was built for, and remove any disambiguation symbols"
        )
    if not len(loops) and model.is_loop[1:].any():
        raise FormatError(f"{place}: it has no self-loops; give the finished HCLG.fst, which add-self-loops writes")
    # Not all: a word of one HMM state may follow itself.
    if np.count_nonzero(model.is_loop[loops]) < 0.75 * len(loops):
        raise FormatError(
            f"{place}: its self-loops are not the model's; give the model that it was built for, "
            f"or --labels {COLUMNS} if its labels count pdfs from 1"
        )
    return np.r_[EPSILON, model.pdf[1:]].astype(np.int32)


def _columns(fst: Fst, n_columns: int | None, place: str) -> Ints:
    """Return the column of each input label."""
    highest = int(fst.arcs["ilabel"].max(initial=0))
    if highest > (most := n_columns or MAX_COLUMNS):
        raise FormatError(
            f"{place}: it has the input label {highest:,}, for {most:,} score columns at most; "
            "if its labels are Kaldi's transition-ids, give the model's folder with --model"
        )
    if fst.inputs:  # it also lists the columns that no word uses
        listed = (label for label, name in fst.inputs.by_label.items() if not is_disambiguation(name))
        highest = max([highest, *(label for label in listed if label <= MAX_COLUMNS)])
    return np.arange(EPSILON, highest, dtype=np.int32)


def _defaults(model: AcousticModel | None, loops: Ints, n_columns: int) -> tuple[str, Options]:
    """Return the kind of model that the graph is for, and its options."""
    if model and model.kind:
        # Kaldi's decoders have no word bonus, and its graphs need a wider beam than ours.
        gmm = DEFAULTS["gmm"].ngram.replace(word_bonus=0.0, beam=240.0, word_share=1.0)
        return model.kind, gmm if model.kind.endswith("gmm") else DEFAULTS[model.kind].ngram
    if 4 * np.bincount(loops, minlength=1).max() <= len(loops):  # CTC's blank would have a great share of the loops
        return "hybrid", DEFAULTS["hybrid"].ngram
    kind = "characters" if n_columns <= _MOST_CHARACTERS else "pieces"
    return kind, DEFAULTS[kind].ngram.for_closed_vocabulary()


def _arc_list(
    fst: Fst, sources: Ints, column_of: Ints, names: Mapping[int, str] | None, place: str
) -> tuple[ArcList, list[str]]:
    """Rewrite the arcs where they lie. One with a column and a word reads the column, and a new one ends the word."""
    worded = np.flatnonzero(fst.arcs["olabel"])
    table, olabels = _words(fst, fst.arcs["olabel"][worded], names, place)
    worded, olabels = worded[olabels >= 0], olabels[olabels >= 0]
    arcs = fst.arcs.view(ARC)
    for first in range(0, len(arcs), _BLOCK):
        old = fst.arcs[first : first + _BLOCK]
        arcs[first : first + _BLOCK] = make_arcs(len(old), column_of[old["ilabel"]], old["weight"], old["target"])

    emits, n_states = arcs["label"][worded] >= 0, len(fst.finals)
    arcs["label"][worded[~emits]], arcs["olabel"][worded[~emits]] = WORD, olabels[~emits]
    ends, which = np.unique(arcs["target"][worded[emits]] * np.int64(MAX_WORDS) + olabels[emits], return_inverse=True)
    arcs["target"][worded[emits]] = n_states + which
    finals = np.flatnonzero(fst.finals < np.inf)
    added = (
        make_arcs(len(ends), WORD, 0, *np.divmod(ends, MAX_WORDS)),
        make_arcs(len(finals), FINAL, fst.finals[finals]),
    )
    graph = ArcList(n_states, fst.start, sources, arcs)
    if arcs["cost"].max(initial=0) == np.inf:
        graph = graph.only(arcs["cost"] < np.inf)
    return graph.plus(np.r_[n_states : n_states + len(ends), finals], np.r_[added], n_states + len(ends)), table


def _words(fst: Fst, labels: Ints, names: Mapping[int, str] | None, place: str) -> tuple[list[str], Ints]:
    """Return a table of words, and each output label's number in it.

    That is the label less one, so that lattices have the ids of words.txt. A word that the FST lacks is left empty.
    """
    if names is None and fst.outputs is None:
        raise FormatError(f"{place}: it has no table of its words; give the words.txt that goes with it with --words")
    names = fst.outputs.by_label if names is None and fst.outputs else names or {}
    used, which = np.unique(labels, return_inverse=True)
    if missing := [label for label in used.tolist() if label not in names]:
        raise FormatError(f"{place}: no word has its output label {missing[0]}; give the words.txt that goes with it")
    words = {label: names[label] for label in used.tolist() if not is_disambiguation(names[label])}
    if len(words) >= MAX_WORDS:
        raise FormatError(f"{place}: it has {len(used):,} words; use a graph with under {MAX_WORDS:,}")
    if (size := max(words, default=0)) >= MAX_WORDS:
        warn(f"{place}: its word ids reach {size:,}, so lattices number the words anew; read them by their own table")
        numbers, table = {label: number for number, label in enumerate(words)}, list(words.values())
    else:
        numbers, table = {label: label - 1 for label in words}, [words.get(label + 1, "") for label in range(size)]
    return table, np.array([numbers.get(label, NO_OLABEL) for label in used.tolist()], np.int32)[which]
