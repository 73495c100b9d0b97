"""Writes ONNX networks, for models whose makers ship only their weights. Import it only to translate one."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Value = str  # the name of a tensor in the network
Operand = Value | ArrayLike | None  # an array becomes a constant; None skips an optional input

_OPSETS, _IR_VERSION = {"": 20, "com.microsoft": 1}, 9
_PAGE = 1 << 16  # weights that start on a page, or on Windows' allocation granule, can be mapped


class OnnxBuilder:
    """Adds operators one by one, and `save` writes them to `path`.

    Large constants go at once into a file beside it, so a network is never whole in memory.
    """

    def __init__(self, path: Path, quantize: bool = True) -> None:
        self._path, self._weights, self._quantize = path, path.with_suffix(".weights"), quantize
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())
        self._weights.unlink(missing_ok=True)

    def input(self, name: str, shape: Sequence[int | str], dtype: DTypeLike = np.float32) -> Value:
        """Declare an input. A dimension that varies has a name in the place of its size."""
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return name

    def output(self, name: str, value: Value, dtype: DTypeLike = np.float32) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _element_type(dtype), None))

    def constant(self, values: ArrayLike) -> Value:
        """Add an array. Doubles become float32, and Python's integers int64."""
        array, name = np.asarray(values), next(self._names)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        if array.nbytes < _PAGE:
            self._constants.append(numpy_helper.from_array(array, name))
            return name
        with open(self._weights, "ab") as file:
            file.write(bytes(-file.tell() % _PAGE))
            place = {"location": self._weights.name, "offset": file.tell(), "length": array.nbytes}
            file.write(np.ascontiguousarray(array).data)
        tensor = TensorProto(name=name, dims=array.shape, data_type=_element_type(array.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in place.items():
            tensor.external_data.add(key=key, value=str(value))
        self._constants.append(tensor)
        return name

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Value:
        """Add an operator, such as `Relu` or `com.microsoft.QuickGelu`, and return its first output."""
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, n_outputs: int, *operands: Operand, **attributes: Any) -> list[Value]:
        domain, _, kind = kind.rpartition(".")
        inputs = ["" if each is None else each if isinstance(each, str) else self.constant(each) for each in operands]
        outputs = list(itertools.islice(self._names, n_outputs))
        self._nodes.append(helper.make_node(kind, inputs, outputs, outputs[0], domain=domain, **attributes))
        return outputs

    def linear(self, x: Value, weight: NDArray[Any], bias: NDArray[Any] | None = None, exact: bool = False) -> Value:
        """Return `x @ weight.T + bias`, for an [outputs, inputs] weight.

        Unless it is `exact`, the weight has 8 bits and a scale for each output, and `x` 8 bits and a scale a call.
        """
        if exact or not self._quantize:
            product = self.op("MatMul", x, weight.T)
            return product if bias is None else self.op("Add", product, bias)
        integers, scales = quantized(weight)
        zeros = np.zeros(len(weight), np.int8)
        return self.op("com.microsoft.DynamicQuantizeMatMul", x, integers.T, scales, zeros, bias)

    def save(self) -> None:
        graph = helper.make_graph(self._nodes, self._path.stem, self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="wfst-asr")
        self._path.write_bytes(model.SerializeToString())


def quantized(weight: NDArray[Any]) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return each row as 8-bit integers, and the scales that take the rows back."""
    scales = (np.maximum(np.abs(weight).max(1), 1e-30) / 127).astype(np.float32)
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
