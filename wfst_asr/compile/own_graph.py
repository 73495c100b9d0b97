"""The graph that a Vosk or Kaldi folder holds, as one of ours."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from wfst_asr.acoustic.base import AcousticModel
from wfst_asr.compile.acoustics import Acoustics
from wfst_asr.compile.ngram import compile_ngram
from wfst_asr.compile.own_acoustics import cached_for, graph_folder_of, own_acoustics
from wfst_asr.errors import FormatError
from wfst_asr.fst.file import Fst
from wfst_asr.graph import Graph, Options
from wfst_asr.graph.build import compose_as_trees
from wfst_asr.graph.defaults import ngram_options
from wfst_asr.graph.language import Language
from wfst_asr.graph.packed import FINAL, ArcList, make_arcs
from wfst_asr.graph.pronunciation import PhoneLexicon
from wfst_asr.lexicon import WordTable
from wfst_asr.lm.ngram import NGram
from wfst_asr.recover.const_arpa import read_const_arpa
from wfst_asr.recover.folder import GraphFolder
from wfst_asr.recover.ngram import recover_ngram
from wfst_asr.recover.static import static_graph

_MOST_GAIN = 50.0  # in nats. A back-off weight may be above 1, but not by so much.
_WIDENING = 1.25  # of Kaldi's beam, for ours to make as few search errors though it narrows in a crowd and at word ends

log = logging.getLogger(__name__)


def own_graph(model: AcousticModel) -> Graph:
    """Return the graph in a model's `graph_folder`. It is converted once, and then found in the cache.

    Rescoring would take the graph's n-gram off each path and put G.carpa's on, so that one is compiled in its place.
    """
    folder, kind = graph_folder_of(model), model.kind or "hybrid"
    larger = model.rescore_folder and model.rescore_folder / "G.carpa"

    def build(path: Path) -> None:
        _converted(folder, kind, larger).save(path)

    graph = Graph.load(cached_for(folder, "own-graph", kind, build, *filter(None, [larger])))
    options = ngram_options(kind, len(graph.words), static=not graph.language.ngram)
    graph = replace(graph, defaults=_as_configured(options, model.search_options))
    return replace(graph, frame_shift=model.frame_shift, model_id=folder.units.fingerprint, path=str(folder.folder))


def _as_configured(options: Options, conf: Mapping[str, float]) -> Options:
    """Follow Kaldi's options, whose costs are ours over `lm_weight`. A lattice stays wide enough for confidence."""
    weight = 1 / conf["acoustic-scale"] if "acoustic-scale" in conf else options.lm_weight
    scale = weight / options.lm_weight
    return options.replace(
        lm_weight=weight,
        word_bonus=scale * options.word_bonus,
        beam=_WIDENING * weight * conf["beam"] if "beam" in conf else scale * options.beam,
        lattice_beam=max(weight * conf.get("lattice-beam", 0), scale * options.lattice_beam),
        max_active=int(conf.get("max-active", options.max_active)),
    )


def _converted(folder: GraphFolder, kind: str, larger: Path | None) -> Graph:
    hmm, lexicon = own_acoustics(folder, kind)
    acoustics = Acoustics(kind, lexicon, lambda _: hmm)
    log.info("Converting %s, once", larger or folder.language_path)
    if larger:
        return _compiled(read_const_arpa(larger, folder.symbols), str(larger), acoustics)
    if folder.is_static:
        packed, language = static_graph(folder, hmm)
        return Graph(packed, hmm, lexicon, language, kind, ngram_options(kind, len(language.words), static=True))
    if ngram := recover_ngram(folder):
        return _compiled(ngram, str(folder.language_path), acoustics)

    assert isinstance(folder.language, Fst)
    words, names = _word_graph(folder.language, folder)
    variants = lexicon.variants(names, {}, guess=False)
    if not len(variants.owners):
        raise FormatError(f"{folder.language_path}: HCLr.fst has none of its words; keep one model's files together")
    graph, language = compose_as_trees(words, variants, lexicon.gap, hmm), Language(words=WordTable.of(names))
    return acoustics.graph(hmm, graph, language, ngram_options(kind, len(names), static=True))


def _compiled(ngram: NGram, place: str, acoustics: Acoustics) -> Graph:
    """Kaldi leaves out in silence the words that its lexicon lacks, and does not take them for others' other case."""
    assert isinstance(acoustics.lexicon, PhoneLexicon)
    if not min(ngram.cost.min(), ngram.backoff.min()) > -_MOST_GAIN:
        raise FormatError(f"{place}: a weight is far from any probability; copy the file again")
    listed = set(acoustics.lexicon.lexicon.words)
    return compile_ngram(
        ngram.restrict(np.array([word in listed for word in ngram.words])), place, acoustics, {}, False
    )


def _word_graph(fst: Fst, folder: GraphFolder) -> tuple[ArcList, list[str]]:
    labels, words = np.unique(np.r_[0, fst.arcs["olabel"]], return_inverse=True)
    arcs = make_arcs(len(fst.arcs), words[1:] - 1, fst.arcs["weight"], fst.arcs["target"])  # label 0 becomes EPSILON
    graph = ArcList(len(fst.counts), fst.start, np.arange(len(fst.counts), dtype=np.int32).repeat(fst.counts), arcs)
    ends = np.flatnonzero(fst.finals < np.inf)
    graph = graph.only(arcs["cost"] < np.inf).plus(ends, make_arcs(len(ends), FINAL, fst.finals[ends]))
    if missing := set(labels[1:].tolist()) - folder.symbols.keys():
        raise folder.unnamed(min(missing))
    return graph, [folder.symbols[label] for label in labels[1:].tolist()]
