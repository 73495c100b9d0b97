"""Thrax's operators and built-in functions. The evaluator holds their callers to the annotations."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import pynini

from wfst_asr.fst.arrays import Arcs, has
from wfst_asr.grammar.interpreter import character, decode
from wfst_asr.grammar.optimize import optimize as optimize_fst
from wfst_asr.grammar.thrax.cdrewrite import cdrewrite
from wfst_asr.grammar.thrax.machine import Machine, Misuse, beside, check_size, through

Mode: TypeAlias = Literal["byte", "utf8"] | pynini.SymbolTable
Sort = Literal["left", "right", "both"]

BUILT_IN: dict[str, Callable[..., Any]] = {}


def built_in(*names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        BUILT_IN.update(dict.fromkeys(names, function))
        return function

    return register


def table_of(mode: Mode) -> pynini.SymbolTable | None:
    return None if isinstance(mode, str) else mode


def string(text: str, mode: Mode = "byte") -> Machine:
    try:
        return Machine(pynini.accep(text, token_type=mode), table_of(mode), table_of(mode))
    except pynini.FstStringCompilationError:
        if isinstance(mode, str):
            raise Misuse(r"the string's square brackets do not pair up; write a plain one as \[ or \]") from None
        unknown = next((symbol for symbol in text.split(" ") if not mode.member(symbol)), text)
        raise Misuse(f"{unknown!r} is not in the symbol table {mode.name()}; add it there") from None


def weighted(machine: Machine, weight: str) -> Machine:
    try:
        cost = float(weight)
    except ValueError:
        cost = math.nan
    if not cost > -math.inf:
        raise Misuse(f"the weight {weight!r} is not a number; write it as in <1.5>")
    return machine._replace(fst=machine.fst + pynini.accep("", cost))


def repeat(machine: Machine, least: int, most: int) -> Machine:
    """As in Thrax, a `most` of 0 sets no limit."""
    if most and least > most:
        raise Misuse(f"the bounds {least} and {most} are reversed; swap them")
    check_size(machine.fst.num_states() * max(least, most))
    return machine._replace(fst=pynini.closure(machine.fst, least, most))


def join(operation: Literal["concat", "union"], parts: list[Machine]) -> Machine:
    check_size(sum(part.fst.num_states() for part in parts))
    if operation == "union":
        return beside(pynini.union(*(part.fst for part in parts)), *parts)
    fsts = [part.fst for part in parts]
    while len(fsts) > 1:  # by halves, since each concatenation passes over all of its left side
        fsts = [fsts[i] + fsts[i + 1] if i + 1 < len(fsts) else fsts[i] for i in range(0, len(fsts), 2)]
    return beside(fsts[0], *parts)


@built_in("Concat", "ConcatDelayed")
def concat(left: Machine, right: Machine) -> Machine:
    return join("concat", [left, right])


@built_in("Union", "UnionDelayed")
def union(left: Machine, right: Machine) -> Machine:
    return join("union", [left, right])


@built_in("Compose")
def compose(left: Machine, right: Machine, sort: Sort = "right") -> Machine:
    return through(pynini.compose(left.fst, right.fst), left, right)


@built_in("Rewrite")
def rewrite(left: Machine, right: Machine) -> Machine:
    return through(pynini.cross(left.fst, right.fst), left, right)


@built_in("Difference")
def difference(left: Machine, right: Machine) -> Machine:
    if not (has(left.fst, pynini.ACCEPTOR) and has(right.fst, pynini.ACCEPTOR | pynini.UNWEIGHTED)):
        raise Misuse("a difference needs acceptors, the second with no weights; use Project and RmWeight on them")
    return beside(pynini.difference(left.fst, right.fst), left, right)


@built_in("LenientlyCompose")
def leniently_compose(left: Machine, right: Machine, sigma_star: Machine) -> Machine:
    return through(pynini.leniently_compose(left.fst, right.fst, sigma_star.fst), left, right)


def _unary(name: str, operation: Callable[[pynini.Fst], pynini.Fst]) -> None:
    @built_in(name)
    def apply(machine: Machine) -> Machine:
        return machine._replace(fst=operation(machine.fst))


_unary("Determinize", pynini.determinize)
_unary("Expand", lambda fst: fst)
_unary("Minimize", lambda fst: pynini.minimize(fst, allow_nondet=True))
_unary("Reverse", pynini.reverse)
_unary("RmEpsilon", pynini.rmepsilon)
_unary("RmWeight", lambda fst: pynini.arcmap(fst, map_type="rmweight"))


@built_in("Optimize")
def optimize(machine: Machine) -> Machine:
    return machine._replace(fst=optimize_fst(machine.fst))


@built_in("ArcSort")
def arc_sort(machine: Machine, side: Literal["input", "output"]) -> Machine:
    return machine._replace(fst=pynini.arcsort(machine.fst, "ilabel" if side == "input" else "olabel"))


@built_in("Invert")
def invert(machine: Machine) -> Machine:
    return Machine(pynini.invert(machine.fst), machine.outputs, machine.inputs, machine.pushdown)


@built_in("Project")
def project(machine: Machine, side: Literal["input", "output"]) -> Machine:
    table = machine.inputs if side == "input" else machine.outputs
    return Machine(pynini.project(machine.fst, side), table, table, machine.pushdown)


@built_in("CDRewrite")
def cd_rewrite(
    change: Machine,
    left: Machine,
    right: Machine,
    sigma_star: Machine,
    direction: Literal["ltr", "rtl", "sim"] = "ltr",
    mode: Literal["obl", "opt"] = "obl",
) -> Machine:
    if not all(has(part.fst, pynini.ACCEPTOR | pynini.UNWEIGHTED) for part in (left, right, sigma_star)):
        raise Misuse("CDRewrite's contexts and alphabet must be acceptors with no weights; use Project and RmWeight")
    fst = cdrewrite(change.fst, [left.fst, right.fst, sigma_star.fst], direction, mode)
    return beside(fst, sigma_star, change)


@built_in("Replace")
def replace(names: Machine, root: Machine, *others: Machine) -> Machine:
    path = pynini.rmepsilon(names.fst)
    labels = Arcs.of(path.topsort()).arcs["ilabel"].tolist() if has(path, pynini.STRING) else []
    if len(labels) != 1 + len(others):
        raise Misuse('Replace first needs one symbol for each FST that follows; write them as in "[ROOT][NAME]"')
    fsts = dict(zip(labels, (part.fst for part in (root, *others)), strict=True))
    calls = {label: set(Arcs.of(fst).arcs["olabel"].tolist()) & set(fsts) for label, fst in fsts.items()}
    while leaves := [label for label, callees in calls.items() if not callees & set(calls)]:
        calls = {label: callees for label, callees in calls.items() if label not in leaves}
    if calls:
        raise Misuse("Replace's rules refer to each other in a circle, which no FST can hold; use a repeat instead")
    return beside(pynini.replace(list(fsts.items()), call_arc_labeling="neither"), root, *others)


def _label_pairs(machine: Machine) -> list[tuple[int, int]]:
    return [(left, right) for left, right, *_ in Arcs.of(machine.fst).arcs.tolist() if left and right]


@built_in("PdtCompose")
def pdt_compose(
    left: Machine,
    right: Machine,
    parentheses: Machine,
    side: Literal["left_pdt", "right_pdt"] = "right_pdt",
    sort: Sort = "both",
) -> Machine:
    pairs = pynini.PdtParentheses()
    for pair in _label_pairs(parentheses):
        pairs.add_pair(*pair)
    fst = pynini.pdt_compose(left.fst, right.fst, pairs, left_pdt=side == "left_pdt")
    return through(fst, left, right)._replace(pushdown=True)


@built_in("MPdtCompose")
def mpdt_compose(
    left: Machine,
    right: Machine,
    parentheses: Machine,
    assignments: Machine,
    side: Literal["left_mpdt", "right_mpdt"] = "right_mpdt",
    sort: Sort = "both",
) -> Machine:
    triples, stacks = pynini.MPdtParentheses(), dict(_label_pairs(assignments))
    for opening, closing in _label_pairs(parentheses):
        if opening not in stacks:
            raise Misuse("a left parenthesis has no stack; give it one among the assignments")
        triples.add_triple(opening, closing, stacks[opening])
    fst = pynini.mpdt_compose(left.fst, right.fst, triples, left_mpdt=side == "left_mpdt")
    return through(fst, left, right)._replace(pushdown=True)


def _outputs(machine: Machine) -> Machine:
    said = project(machine, "output")
    said.fst.rmepsilon()
    return said


def _example(outputs: Machine) -> str:
    if outputs.fst.num_states() == 0:
        return "nothing"
    labels = [label for label in pynini.shortestpath(outputs.fst).paths().olabels() if label]
    if outputs.outputs:
        return repr(" ".join(map(outputs.outputs.find, labels)))
    generated = dict(pynini.generated_symbols())
    return repr(
        decode("".join(f"[{generated[label]}]" if label in generated else character(label) for label in labels))
    )


@built_in("AssertEqual")
def assert_equal(actual: Machine, expected: Machine, mode: Mode = "byte") -> Machine:
    """Holds if the two have a cheapest output in common, or neither has any."""
    found, wanted = (
        side._replace(fst=pynini.arcmap(pynini.determinize(side.fst).prune(weight=0), map_type="rmweight"))
        for side in map(_outputs, (actual, expected))
    )
    if (found.fst.num_states() or wanted.fst.num_states()) and not (found.fst @ wanted.fst).num_states():
        raise Misuse(f"AssertEqual found {_example(found)}, not {_example(wanted)}; correct the rule or the test")
    return found


@built_in("AssertNull")
def assert_null(actual: Machine) -> Machine:
    if (found := _outputs(actual)).fst.num_states():
        raise Misuse(f"AssertNull found {_example(found)}; correct the rule or the test")
    return found


@built_in("AssertEmpty")
def assert_empty(actual: Machine) -> Machine:
    if (found := _outputs(actual)).fst.num_states() != 1 or found.fst.num_arcs(0):
        raise Misuse(f"AssertEmpty found {_example(found)}, not the empty string alone; correct the rule or the test")
    return found
