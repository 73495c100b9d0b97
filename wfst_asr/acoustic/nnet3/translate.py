"""Translates the nodes of an nnet3 network into layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

import numpy as np

from wfst_asr._native import lib
from wfst_asr.acoustic.nnet3.components import KINDS, Kind
from wfst_asr.acoustic.nnet3.file import Component, Descriptor, Nnet, integer, parse_descriptor, real
from wfst_asr.acoustic.nnet3.folder import SCORE_ELSEWHERE
from wfst_asr.acoustic.nnet3.layers import Layer, Value, appended, check_dim, require_dim
from wfst_asr.errors import FormatError, UnsupportedError

MAX_PARAMETERS = 1 << 27  # counted once for each node that uses them


class Translation:
    """`input` is a layer of `feature_dim` features and then the i-vector, and `output` the log-likelihoods."""

    def __init__(self, nnet: Nnet) -> None:
        self._nnet = nnet
        self._descriptors: dict[str, Descriptor | None] = {}
        self._recurrent: dict[Descriptor, Layer] = {}  # read before they are known, and filled in at the end
        dims = {name: self._dim(Descriptor(name)) for name in ("input", "ivector") if self._is_input(name)}
        if "input" not in dims:
            raise FormatError("the network has no node called input; give an acoustic model")
        self.feature_dim, self.input = dims["input"], Layer(lib.NNET_ZEROS, sum(dims.values()))
        self._values = dict(zip(dims, self.input.value.split(*dims.values()), strict=True))
        for name in self._order():
            if name not in self._values:
                with self._blamed(name):
                    self._values[name] = self._node(name)
        filled: set[Descriptor] = set()
        while waiting := [descriptor for descriptor in self._recurrent if descriptor not in filled]:
            for descriptor in waiting:
                value, layer = self._value(descriptor), self._recurrent[descriptor]
                require_dim(value, layer.dim)
                layer.shift, layer.addends = value.bias, value.terms
            filled.update(waiting)
        output = self._values["output"]
        if len(nnet.priors):
            if len(nnet.priors) != output.dim or not ((nnet.priors > 0) & (nnet.priors < np.inf)).all():
                raise FormatError("the priors are not one positive number for each output; copy the model again")
            output = output.scaled(shift=-np.log(nnet.priors))
        self.output = output.layer()

    def _is_input(self, name: str) -> bool:
        return name in self._nnet.nodes and self._nnet.nodes[name].kind == "input-node"

    @contextmanager
    def _blamed(self, name: str) -> Iterator[None]:
        try:
            yield
        except UnsupportedError as error:
            raise UnsupportedError(f"node {name[:40]!r}: {error}; {SCORE_ELSEWHERE}") from error
        except FormatError as error:
            raise FormatError(f"node {name[:40]!r}: {error}") from error

    def _setting(self, name: str, setting: str) -> str:
        if name not in self._nnet.nodes:
            raise FormatError(f"there is no node {name[:40]!r}; copy the model again")
        if setting not in (settings := self._nnet.nodes[name].settings):
            raise FormatError(f"{name[:40]!r} has no {setting}=; copy the model again")
        return settings[setting]

    def _component(self, name: str) -> tuple[Component, Kind]:
        if not (component := self._nnet.components.get(self._setting(name, "component"))):
            raise FormatError("its component is missing; copy the model again")
        if component.kind not in KINDS:
            raise UnsupportedError(f"{component.kind[:40]} is not supported")
        return component, KINDS[component.kind]

    def _order(self) -> list[str]:
        """Return the nodes that the output needs, each after those that it cannot be computed without."""
        needs: dict[str, list[str]] = {}
        waiting, size = ["output"], 0
        while waiting:
            if (name := waiting.pop()) in needs:
                continue
            with self._blamed(name):
                self._setting(name, "name")
                self._descriptors[name] = descriptor = self._descriptor(name)
                read = list(_nodes_in(descriptor)) if descriptor else []
                if self._nnet.nodes[name].kind == "component-node":
                    fields = self._component(name)[0].fields.values()
                    size += sum(np.size(value) for values in fields for value in values)
            if size > MAX_PARAMETERS:
                raise FormatError(f"the network has over {MAX_PARAMETERS:,} parameters; use a smaller one")
            needs[name] = [node for node, optional in read if not optional]
            waiting += [node for node, _ in read]
        try:
            return list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise FormatError(f"node {error.args[1][0][:40]!r} depends on itself; copy the model again") from error

    def _descriptor(self, name: str) -> Descriptor | None:
        match self._nnet.nodes[name].kind:
            case "input-node" if name in self._values:
                return None
            case "component-node" if not self._component(name)[1].reads_input:
                return None
            case "component-node" | "output-node":
                return parse_descriptor(self._setting(name, "input"))
            case "dim-range-node":
                return Descriptor(self._setting(name, "input-node"))
            case kind:
                raise UnsupportedError(f"this {kind[:40]} is not supported")

    def _node(self, name: str) -> Value:
        descriptor = self._descriptors[name]
        value = self._value(descriptor) if descriptor else Value.constant(0, 1)
        match self._nnet.nodes[name].kind:
            case "component-node":
                component, kind = self._component(name)
                value = kind.apply(component, value).compact()
                require_dim(value, kind.output_dim(component))
            case "dim-range-node":
                value = value.columns(integer(self._setting(name, "dim-offset")), integer(self._setting(name, "dim")))
        return value

    def _value(self, descriptor: Descriptor) -> Value:
        match descriptor:
            case (name, ()):
                return self._values[name]
            case ("Append", parts):
                return appended(map(self._value, parts))
            case ("Sum", (first, *others)):
                return sum(map(self._value, others), self._value(first))
            case ("Offset", (inner, (offset, ()))):
                return self._value(inner).at(integer(offset))
            case ("Scale", ((scale, ()), inner)):
                return self._value(inner).scaled(real(scale))
            case ("Const", ((number, ()), (dim, ()))):
                return Value.constant(real(number), integer(dim))
            case ("IfDefined", (("Offset", (inner, (offset, ()))),)):
                return self._optional(inner).at(integer(offset))
            case ("IfDefined", (inner,)):
                return self._optional(inner)
            case ("ReplaceIndex", (inner, ("t", ()), ("0", ()))) if set(_nodes_in(inner)) == {("ivector", False)}:
                return self._value(inner)  # online, each frame has its own
        raise UnsupportedError(f"this use of the descriptor {descriptor.head[:40]} is not supported")

    def _optional(self, descriptor: Descriptor) -> Value:
        if descriptor not in self._recurrent:
            self._recurrent[descriptor] = Layer(lib.NNET_ZEROS, self._dim(descriptor))
        value = self._recurrent[descriptor].value
        return Value([term._replace(optional=True) for term in value.terms], value.bias)

    def _dim(self, descriptor: Descriptor) -> int:
        match descriptor:
            case (name, ()) if self._nnet.nodes[name].kind == "component-node":
                component, kind = self._component(name)
                return check_dim(kind.output_dim(component))
            case (name, ()):
                return check_dim(integer(self._setting(name, "dim")))
            case ("Scale", (_, inner)) | ("Sum" | "Offset" | "IfDefined", (inner, *_)):
                return self._dim(inner)
        raise UnsupportedError(f"the descriptor {descriptor.head[:40]} is not supported inside IfDefined")


def _nodes_in(descriptor: Descriptor, optional: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield the nodes that a descriptor reads, and whether each is inside IfDefined."""
    head, arguments = descriptor
    if not arguments:
        yield head, optional
    match head:
        case "Const":
            arguments = ()
        case "Scale":
            arguments = arguments[1:]
        case "Offset" | "Round" | "ReplaceIndex":
            arguments = arguments[:1]
    for argument in arguments:
        yield from _nodes_in(argument, optional or head in ("IfDefined", "Failover"))
