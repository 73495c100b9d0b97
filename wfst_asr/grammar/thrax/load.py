"""Takes the rules to decode from a Thrax grammar, an archive or a single FST."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pynini

from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.grammar.arcs import Arcs
from wfst_asr.grammar.rules import Rules, Side, choose_rules
from wfst_asr.grammar.source import Place
from wfst_asr.grammar.thrax.files import Archive, read_fst
from wfst_asr.grammar.thrax.machine import Machine, Misuse
from wfst_asr.grammar.thrax.modules import Project

ROOT = "ROOT"
_PARENTHESES = "PARENS"  # the name under which Thrax grammars export the brackets of their pushdown rules


def read_thrax(path: Path, rule: str | None, encoding: str, thorough: bool = False) -> Rules:
    """Evaluate what the rule needs and the file's assertions or, if `thorough`, every rule of every file."""
    project = Project(encoding)
    module = project.module(path)
    if thorough:
        for each in list(project.modules.values()):
            each.evaluate_all()
    module.run_assertions()
    return _choose(str(path), module, rule, project.strings)


def read_archive(path: Path, rule: str | None) -> Rules:
    return _choose(str(path), Archive(path), rule)


def read_single(fst: Path | pynini.Fst, rule: str | None) -> Rules:
    """`rule` only gives the FST a name."""
    if isinstance(fst, Path):
        return _choose(str(fst), {rule or fst.stem: read_fst(fst)}, None)
    try:
        return _choose("the FST", {rule or ROOT: Machine.of(fst)}, None)
    except Misuse as error:
        raise FormatError(str(error)) from None


def _choose(
    origin: str, exports: Mapping[str, Machine], rule: str | None, strings: Sequence[tuple[str, Place]] = ()
) -> Rules:
    if rule and "$" in rule:  # how Thrax's own programs name a pushdown rule with its brackets
        raise _pushdown(origin, rule.partition("$")[0])
    default = [name for name in exports if len(exports) == 1 or name.upper() == ROOT][:1]
    machines = {name: exports[name] for name in choose_rules(origin, rule, exports, default)}
    brackets = set()
    if _PARENTHESES in exports:
        brackets = _labels(exports[_PARENTHESES]) & set(dict(pynini.generated_symbols())) - {0}
    for name, machine in machines.items():
        if machine.pushdown or (brackets and brackets & _labels(machine)):
            raise _pushdown(origin, name)
    sides = [(Side.of(machine.inputs), Side.of(machine.outputs)) for machine in machines.values()]
    if any(pair != sides[0] for pair in sides):
        raise FormatError(f"{origin}: the rules {rule} have different symbol tables; choose one of them")
    return Rules(origin, {name: machine.fst for name, machine in machines.items()}, *sides[0], strings)


def _labels(machine: Machine) -> set[int]:
    arcs = Arcs.of(machine.fst).arcs
    return set(np.union1d(arcs["ilabel"], arcs["olabel"]).tolist())


def _pushdown(origin: str, name: str) -> UnsupportedError:
    return UnsupportedError(
        f"{origin}: rule {name} is a pushdown rule, which a finite graph cannot hold; write it with repeats or Replace"
    )
