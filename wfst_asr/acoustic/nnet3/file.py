"""Reads the network in a final.mdl, binary or text: its nodes, their descriptors, and its components' fields."""

import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wfst_asr.errors import FormatError, UnsupportedError
from wfst_asr.hmm.transitions import TransitionModel
from wfst_asr.io.kaldi_objects import KaldiReader, reading_object

MAX_NODES = 4096
MAX_LINE_BYTES = 1 << 14
MAX_NESTING = 32
MAX_FIELDS = 100

_INTEGER_LISTS = ("<TimeOffsets>", "<RequiredTimeOffsets>", "<ColumnMap>")
_SETTING = re.compile(r"\s+([a-z-]+)=")
_WORD = re.compile(r"[(),]|[^\s(),]+")


class Descriptor(NamedTuple):
    """A call such as `Offset(input, -1)`. A node's name or a number has no arguments."""

    head: str
    arguments: tuple["Descriptor", ...] = ()


class Node(NamedTuple):
    kind: str  # such as component-node
    settings: dict[str, str]


class Component(NamedTuple):
    """The values after each tag. A binary number stays as bytes, since the file does not say what type it has."""

    kind: str
    fields: dict[str, list[Any]]

    def _value(self, tag: str, *types: type) -> Any:
        values = self.fields.get(f"<{tag}>")
        if not (values and isinstance(values[0], types)):
            raise FormatError(f"<{tag}> is missing or damaged; copy the model again")
        return values[0]

    def has(self, tag: str) -> bool:
        return f"<{tag}>" in self.fields

    def flag(self, tag: str) -> bool:
        """Kaldi writes some flags as T or F, and others by the tag alone."""
        return self.has(tag) and (not self.fields[f"<{tag}>"] or self._value(tag, str) == "T")

    def integer(self, tag: str) -> int:
        value = self._value(tag, bytes, str)
        return int.from_bytes(value, "little", signed=True) if isinstance(value, bytes) else integer(value)

    def real(self, tag: str) -> float:
        value = self._value(tag, bytes, str)
        return real(struct.unpack("<f" if len(value) == 4 else "<d", value)[0] if isinstance(value, bytes) else value)

    def integers(self, tag: str) -> list[int]:
        return list(self._value(tag, list))

    def array(self, tag: str) -> NDArray[np.float32]:
        array = np.asarray(self._value(tag, np.ndarray), np.float32)
        if not np.isfinite(array).all():
            raise FormatError(f"<{tag}> has a NaN or an infinity; train or copy the model again")
        return array

    def vector(self, tag: str) -> NDArray[np.float32]:
        return self.array(tag).ravel()

    def matrix(self, tag: str) -> NDArray[np.float32]:
        if (array := self.array(tag)).ndim != 2 or not array.size:
            raise FormatError(f"<{tag}> is not a matrix; copy the model again")
        return array


class Nnet(NamedTuple):
    nodes: dict[str, Node]
    components: dict[str, Component]
    priors: NDArray[Any]  # empty for a chain model


def read_nnet(path: Path) -> Nnet:
    with reading_object(path) as reader:
        TransitionModel.read(reader)
        if reader.at_end() or reader.expect("<Nnet3>", "<Nnet>") == "<Nnet>":
            raise UnsupportedError(
                f"{path}: this has neither Gaussians nor an nnet3 network; write its scores with the toolkit that "
                "trained it, and decode those without --model"
            )
        nodes = _read_nodes(reader)
        reader.expect("<NumComponents>")
        if (count := reader.count()) > MAX_NODES:
            raise reader.error(f"the network has {count:,} components, and {MAX_NODES:,} are allowed")
        components = dict(_read_named_component(reader) for _ in range(count))
        reader.expect("</Nnet3>")
        for tag in ("<LeftContext>", "<RightContext>"):  # worked out anew, as Kaldi does
            reader.expect(tag)
            reader.integer()
        reader.expect("<Priors>")
        return Nnet(nodes, components, reader.vector())


def _read_nodes(reader: KaldiReader) -> dict[str, Node]:
    """Read the lines of configuration, which are text even in a binary file, up to an empty one."""
    nodes: dict[str, Node] = {}
    reader.at_end()
    while line := reader.stream.readline(MAX_LINE_BYTES).decode("utf-8", "replace").strip():
        kind, *words = _SETTING.split(line)
        settings = dict(zip(words[::2], words[1::2], strict=True))
        if not (kind.endswith("-node") and "name" in settings) or settings["name"] in nodes:
            raise reader.error(f"{line[:40]!r} does not describe a new node")
        if len(nodes) == MAX_NODES:
            raise reader.error(f"the network has over {MAX_NODES:,} nodes")
        nodes[settings["name"]] = Node(kind, settings)
    return nodes


def _read_named_component(reader: KaldiReader) -> tuple[str, Component]:
    reader.expect("<ComponentName>")
    name, tag = reader.token(), reader.token()
    try:
        return name, read_component(reader, tag)
    except FormatError as error:
        cause, _, fix = str(error).rpartition(";")
        raise FormatError(f"{cause}, in the {tag[:40]!r} called {name[:40]!r};{fix}") from error


def read_component(reader: KaldiReader, tag: str) -> Component:
    """Read all that follows an opening tag, up to its closing one."""
    kind = tag.strip("<>")
    fields: dict[str, list[Any]] = {tag: []}
    for _ in range(MAX_FIELDS):
        if (reader.binary or not reader.at_end()) and reader.next_byte() != b"<":
            fields[tag].append(_read_value(reader, kind, tag))
        elif (tag := reader.token()) == f"</{kind}>":
            return Component(kind, fields)
        else:
            fields[tag] = []
    raise reader.error(f"there are over {MAX_FIELDS} fields")


def _read_value(reader: KaldiReader, kind: str, tag: str) -> Any:
    if tag in _INTEGER_LISTS:
        return reader.integer_list().tolist()
    if tag == "<Offsets>" and kind == "TimeHeightConvolutionComponent":  # pairs, end to end
        if reader.binary:
            return np.frombuffer(reader.raw(8 * reader.count()), "<i4").tolist()
        return [reader.parse_integer(word) for word in reader.bracketed().decode("latin-1").replace(",", " ").split()]
    first = reader.next_byte()
    if not reader.binary:
        return reader.array() if first == b"[" else reader.token()
    if first in (b"\4", b"\10"):
        return reader.raw(reader.raw(1)[0])
    if first in (b"T", b"F"):  # a flag has no space after it, and the name of a float matrix begins with the same byte
        reader.raw(1)
        if reader.next_byte() not in (b"M", b"V"):
            return first.decode()
        reader.stream.seek(-1, 1)
    return reader.array()


def parse_descriptor(text: str) -> Descriptor:
    words = [*_WORD.findall(text), ""][::-1]
    malformed = FormatError(f"{text[:60]!r} is not a descriptor; copy the model again")

    def parse(depth: int) -> Descriptor:
        if (head := words.pop()) in ("(", ")", ",", "") or depth > MAX_NESTING:
            raise malformed
        if words[-1] != "(":
            return Descriptor(head)
        arguments: list[Descriptor] = []
        while (mark := words.pop()) != ")":
            if mark != ("," if arguments else "("):
                raise malformed
            arguments.append(parse(depth + 1))
        return Descriptor(head, tuple(arguments))

    descriptor = parse(0)
    if words != [""]:
        raise malformed
    return descriptor


def integer(text: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", text):
        raise FormatError(f"{text[:30]!r} is not a whole number; copy the model again")
    return int(text)


def real(value: str | float) -> float:
    try:
        if abs(number := float(value)) < 1e30:
            return number
    except ValueError:
        pass
    raise FormatError(f"{str(value)[:30]!r} is not a usable number; copy the model again")
