"""Brings the settings and arrays of an older graph file up to the present format."""

from typing import Any

import numpy as np

from wfst_asr.graph.file import Groups
from wfst_asr.graph.language import GrammarLanguage, Language, NGramLanguage, SpottingLanguage
from wfst_asr.graph.packed import ARC
from wfst_asr.graph.successors import with_all_successors
from wfst_asr.graph.topology import Hmm

_OLD_ARC = np.dtype([("label", "i4"), ("cost", "f4"), ("target", "i4"), ("mark", "i4")])
_RENAMED = {"is_pause": "is_silence", "pause": "silence", "pause_cost": "silence_cost"}


def migrate(version: int, settings: dict[str, Any], groups: Groups) -> None:
    if version < 3:
        _rename(settings, groups)
        settings["language"], settings["language_settings"] = _language(settings, groups)
        settings["kind"] = _kind(settings, groups)
        if "tokens" in (settings["lexicon"] or ()):
            settings["lexicon"]["tokens"]["legacy"] = True
    if version < 2:
        _add_successors(settings, groups)


def _rename(settings: dict[str, Any], groups: Groups) -> None:
    for group, name in (("graph", "cells"), ("grammar", "arcs")):
        if name in groups[group] and groups[group][name].dtype == _OLD_ARC:
            groups[group] = {**groups[group], name: groups[group][name].view(ARC)}
    groups["topology"] = {_RENAMED.get(name, name): array for name, array in groups["topology"].items()}
    settings["topology_settings"] = {_RENAMED.get(name, name): value for name, value in settings["topology"].items()}
    settings.update(topology=settings["kind"], lexicon=settings["sounds"], pronunciations=settings["given"])


def _language(settings: dict[str, Any], groups: Groups) -> tuple[str, dict[str, Any]]:
    own = {"calls": settings["calls"], "composed_order": settings.get("composed_order", 1)}
    if not settings["grammar"]:
        return (NGramLanguage if settings["lexicon"] else Language).name, own
    own["n_states"], own["start"] = settings["grammar"]
    own["thresholds"] = groups["meaning"]["tolerance"].tolist()
    return (SpottingLanguage if settings["spotting"] else GrammarLanguage).name, own


def _kind(settings: dict[str, Any], groups: Groups) -> str:
    """Return the kind of model, which these formats imply but do not state."""
    if settings["topology"] == "ctc":
        has_pieces = len(groups["topology"]["letters"]) > 2 * settings["topology_settings"]["n_columns"]
        return "pieces" if has_pieces else "characters"
    return "gmm" if settings["defaults"]["lm_weight"] > 5 else "hybrid"


def _add_successors(settings: dict[str, Any], groups: Groups) -> None:
    """Format 1 has none, and its options prune word ends before any look-ahead is added to their costs."""
    options = settings["defaults"]
    if settings["topology"] != Hmm.name:
        options["look_ahead"] = 0
        return
    topology = with_all_successors(Hmm.from_parts(settings["topology_settings"], groups["topology"]))
    settings["topology_settings"], groups["topology"] = topology.parts()
    if options.get("look_ahead") and options["word_share"] < 0.85:
        options.update(look_ahead=16, word_share=0.85)
