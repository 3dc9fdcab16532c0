"""Stores a graph's weights in fewer bytes. ONNX Runtime widens them once, when it loads the file."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper
from onnx.helper import make_node

LEARNT = "a network's layer"
"""The note on a node whose weights may be rounded."""
_LEAST_VALUES = 1024


def narrow(model: onnx.ModelProto, int8: bool) -> None:
    """In place: to half precision where that loses nothing, or with `int8` to one byte for every layer's weights."""
    graph, widening, added = model.graph, [], []
    layers = {name: node for node in graph.node if int8 and node.doc_string == LEARNT for name in node.input[1:]}
    for tensor in graph.initializer:
        if tensor.data_type != onnx.TensorProto.FLOAT or np.prod(tensor.dims) < _LEAST_VALUES:
            continue
        name, values = tensor.name, numpy_helper.to_array(tensor)
        if name in layers and values.ndim > 1:
            stored, steps = _in_steps(values, layers[name])
            added.append(numpy_helper.from_array(steps, f"{name}/steps"))
            widening += [_widened(name, f"{name}/wide"), make_node("Mul", [f"{name}/wide", f"{name}/steps"], [name])]
        elif np.abs(values).max() < 2**15 and np.array_equal(stored := values.astype(np.float16), values):
            widening.append(_widened(name, name))
        else:
            continue
        tensor.CopyFrom(numpy_helper.from_array(stored, f"{name}/stored"))
    graph.initializer.extend(added)
    nodes = [*widening, *graph.node]
    graph.ClearField("node")
    graph.node.extend(nodes)


def _widened(name: str, output: str) -> onnx.NodeProto:
    return make_node("Cast", [f"{name}/stored"], [output], to=onnx.TensorProto.FLOAT)


def _in_steps(values: NDArray[Any], layer: onnx.NodeProto) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Each of the layer's outputs has a step of its own."""
    inputs = {"MatMul": (0,), "Conv": tuple(range(1, values.ndim))}.get(layer.op_type, (-1,))
    steps = np.abs(values).max(axis=inputs, keepdims=True).clip(min=1e-30) / np.float32(127)
    return np.rint(values / steps).astype(np.int8), steps
