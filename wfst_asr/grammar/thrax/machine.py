"""The FSTs that Thrax expressions stand for."""

from typing import NamedTuple

import pynini

from wfst_asr.fst.arrays import has
from wfst_asr.grammar.source import MAX_STATES


class Misuse(Exception):
    """An operation was given what it cannot take. The evaluator adds the place."""


class Machine(NamedTuple):
    """An FST, never changed once made. Symbol tables travel beside it, since Thrax lets any two FSTs meet."""

    fst: pynini.Fst
    inputs: pynini.SymbolTable | None = None
    outputs: pynini.SymbolTable | None = None
    pushdown: bool = False

    @classmethod
    def of(cls, fst: pynini.Fst) -> "Machine":
        """Take over an FST from elsewhere, with its symbol tables."""
        if fst.arc_type() != "standard":
            raise Misuse(f"the FST has {fst.arc_type()} arcs; convert it to standard (tropical) arcs")
        if fst.start() < pynini.NO_STATE_ID or not fst.verify():  # verify() would follow such a start
            raise Misuse("the FST is damaged; make it again")
        inputs, outputs = (table and table.copy() for table in (fst.input_symbols(), fst.output_symbols()))
        if outputs is None and has(fst, pynini.ACCEPTOR):
            outputs = inputs
        return cls(fst.copy().set_input_symbols(None).set_output_symbols(None), inputs, outputs)


def beside(fst: pynini.Fst, *parts: Machine) -> Machine:
    """Describe `fst`, which reads and writes what its parts do."""
    inputs = next((part.inputs for part in parts if part.inputs), None)
    outputs = next((part.outputs for part in parts if part.outputs), None)
    return Machine(fst, inputs, outputs, any(part.pushdown for part in parts))


def through(fst: pynini.Fst, left: Machine, right: Machine) -> Machine:
    """Describe `fst`, which reads as `left` does and writes as `right` does."""
    return Machine(fst, left.inputs, right.outputs, left.pushdown or right.pushdown)


def check_size(states: int) -> None:
    if states > MAX_STATES:
        raise Misuse(f"this needs more than {MAX_STATES:,} states; optimize its parts, or repeat them less")
