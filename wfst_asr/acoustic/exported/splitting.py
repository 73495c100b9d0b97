"""Splits onnx-asr's decoder_joint, so that its LSTM runs once a token and not once a frame."""

from pathlib import Path
from typing import Any

from wfst_asr.acoustic.runtime import session
from wfst_asr.cache import cached
from wfst_asr.errors import UnsupportedError

_PARTS = "decoder.onnx", "joiner.onnx"


def split_decoder_joint(path: Path) -> tuple[Path, Path]:
    """Return a prediction network and a joint network with the inputs and outputs that sherpa-onnx's have."""
    folder = cached("decoder_joint", [path], None, lambda folder: _split(path, folder))
    return folder / _PARTS[0], folder / _PARTS[1]


def _split(path: Path, folder: Path) -> None:
    import onnx

    session(path, small=True)  # refuses a damaged file by name
    model = onnx.load(path)
    graph, constants = model.graph, {each.name for each in model.graph.initializer}
    frame, *history = (each for each in graph.input if each.name not in constants)
    logits, *states = graph.output
    heard = _dependents(graph, {frame.name})
    predicted = _dependents(graph, {each.name for each in history}) - heard
    seam = {name for node in graph.node if heard.intersection(node.output) for name in _reads(node) & predicted}
    if len(seam) != 1:
        raise UnsupportedError(f"{path}: its two networks do not meet in one tensor; use sherpa-onnx's export instead")
    # Both toolkits add [batch, frames, 1, size] to [batch, 1, tokens, size].
    link = onnx.helper.make_tensor_value_info(seam.pop(), onnx.TensorProto.FLOAT, ["batch", None, None, None])
    for name, inputs, outputs in zip(_PARTS, (history, [frame, link]), ([link, *states], [logits]), strict=True):
        given, needed, nodes = {each.name for each in inputs}, {each.name for each in outputs}, []
        for node in reversed(graph.node):
            if (needed - given).intersection(node.output):
                nodes.append(node)
                needed |= _reads(node)
        weights = [each for each in graph.initializer if each.name in needed]
        part = onnx.helper.make_graph(nodes[::-1], name, inputs, outputs, weights)
        onnx.save(
            onnx.helper.make_model(part, opset_imports=model.opset_import, ir_version=model.ir_version), folder / name
        )


def _dependents(graph: Any, names: set[str]) -> set[str]:
    for node in graph.node:  # in topological order
        if names & _reads(node):
            names.update(filter(None, node.output))
    return names


def _reads(node: Any) -> set[str]:
    """Return the tensors that a node reads, in its branches too."""
    return set(node.input).union(*(_reads(inner) for attribute in node.attribute for inner in attribute.g.node))
