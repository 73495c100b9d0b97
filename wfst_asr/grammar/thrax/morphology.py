"""Thrax's built-in functions for features and paradigms. A feature's value is the generated symbol `[name=value]`."""

import pynini

from wfst_asr.fst.arrays import Arcs, has
from wfst_asr.grammar.thrax.functions import (
    built_in,
    compose,
    difference,
    invert,
    join,
    optimize,
    project,
    string,
    union,
)
from wfst_asr.grammar.thrax.machine import Machine, Misuse


def _sequence(choices: list[list[str]]) -> Machine:
    steps = [join("union", [string(f"[{symbol}]") for symbol in symbols]) for symbols in choices]
    return optimize(join("concat", steps))


def _features(machine: Machine) -> dict[str, list[str]]:
    """Return the symbols of each feature of a Feature or Category, in its order."""
    generated = dict(pynini.generated_symbols())
    features: dict[str, list[str]] = {}
    fst = optimize(machine).fst
    labels = Arcs.of(fst.topsort()).arcs["ilabel"].tolist() if has(fst, pynini.ACYCLIC | pynini.ACCEPTOR) else []
    for symbol in (generated.get(label, "") for label in labels):
        features.setdefault(symbol.partition("=")[0] if "=" in symbol else "", []).append(symbol)
    if not features or "" in features or len(features) != fst.num_states() - 1:
        raise Misuse("this is not a feature or a category; make it with Feature or Category")
    return features


@built_in("Feature")
def feature(name: str, first: str, *others: str | pynini.SymbolTable) -> Machine:
    values = [first, *others]
    if others and (not isinstance(others[-1], str) or others[-1] in ("byte", "utf8")):
        values.pop()
    return _sequence([[f"{name}={value}" for value in values]])


@built_in("Category")
def category(first: Machine, *others: Machine) -> Machine:
    features = sorted(item for part in (first, *others) for item in _features(part).items())
    return _sequence([symbols for _, symbols in features])


@built_in("FeatureVector")
def feature_vector(category: Machine, *settings: str) -> Machine:
    features = _features(category)
    for setting in settings:
        name = setting.partition("=")[0]
        if setting not in features.get(name, ()):
            raise Misuse(
                f"{setting!r} is not in the category, or its feature is set twice; write it as 'feature=value'"
            )
        features[name] = [setting]
    return _sequence(list(features.values()))


def _analyses(paradigm: Machine, stems: Machine, stemmer: Machine, deleter: Machine) -> Machine:
    forms = project(compose(stems, invert(compose(paradigm, stemmer))), "output")
    return invert(compose(forms, deleter))


@built_in("Analyzer")
def analyzer(paradigm: Machine, stems: Machine, stemmer: Machine, deleter: Machine) -> Machine:
    return optimize(_analyses(paradigm, stems, stemmer, deleter))


@built_in("Tagger")
def tagger(paradigm: Machine, stems: Machine, stemmer: Machine, deleter: Machine, boundary_deleter: Machine) -> Machine:
    return optimize(compose(_analyses(paradigm, stems, stemmer, deleter), boundary_deleter))


@built_in("ParadigmReplace")
def paradigm_replace(paradigm: Machine, old_forms: Machine, new_forms: Machine) -> Machine:
    return optimize(union(difference(paradigm, old_forms), new_forms))
