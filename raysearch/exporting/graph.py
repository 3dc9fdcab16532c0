"""Traces a model, from the waveform on, into an ONNX graph. The code that is traced is the code that predicts."""

import json
import logging
import math
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor

from raysearch.audio.trim import trimmed
from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.exporting.weights import LEARNT
from raysearch.features.frames import Frames
from raysearch.features.front_end import Traceable
from raysearch.features.treated import bare, is_trimmed
from raysearch.models.bundle import Bundle
from raysearch.models.composite import Composite, Runner, singles
from raysearch.tasks import Tags

INPUT, OUTPUT = "waveform", "outputs"
_TRIMMED = "trimmed"
_EXAMPLE_S = 61.3
"""Several of any model's windows. The tracer would take a count of one for a fixed number."""


def obstacles(bundle: Bundle) -> list[str]:
    """The members that cannot be exported."""
    return [
        single.name
        for single in singles([bundle.model])
        if not single.recipe.family.exports
        or not all(bare(front_end.unpacked(bundle.folder)).traceable() for front_end in single.recipe.front_ends)
    ]


def trace(bundle: Bundle, predict: "OneClip") -> onnx.ModelProto:
    names = [_TRIMMED if is_cut else INPUT for is_cut in predict.trims]
    graph = _traced(predict, names, OUTPUT)
    if _TRIMMED in names:
        # The tracer reasons badly about a length that depends on the samples, so that part is traced by itself.
        graph = _preceded(graph, _traced(trimmed, [INPUT], _TRIMMED))
    onnx.helper.set_model_props(graph, _metadata(bundle))
    return graph


class OneClip:
    """For a bundle without `obstacles`. It takes the waveform, the trimmed waveform or both, as `trims` says."""

    def __init__(self, bundle: Bundle) -> None:
        self._model: Composite = bundle.model
        self._task, self._runner = bundle.task, Runner(bundle.task)
        self._front_ends = {each: steps for each in bundle.front_ends if (steps := bare(each).traceable())}
        self.trims = sorted({is_trimmed(front_end) for front_end in self._front_ends})

    def __call__(self, *waveforms: Tensor) -> Any:
        features = {
            front_end: _frames(steps, waveforms[self.trims.index(is_trimmed(front_end))])
            for front_end, steps in self._front_ends.items()
        }
        numbers: Any = self._task.numbers(self._runner.predict(self._model, features))
        return numbers[0].float()

    @torch.no_grad()
    def of_waveform(self, waveform: Waveform) -> Any:
        return self(*(torch.from_numpy(trimmed(waveform) if is_cut else waveform) for is_cut in self.trims)).numpy()


def _frames(steps: Traceable, samples: Tensor) -> Frames:
    """A length that varies from clip to clip is left out: it must be read from the tensor."""
    values: Any = steps(samples)
    lengths = [length for length in values.shape[:1] if isinstance(length, int)]
    return Frames(values, np.zeros(1, np.int64), np.array(lengths, np.int64))


class _AsModule(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self._function = function

    def forward(self, waveforms: list[Tensor]) -> Tensor:
        return self._function(*waveforms)


@torch.no_grad()
def _traced(function: Callable[..., Any], inputs: Sequence[str], output: str) -> onnx.ModelProto:
    examples = [torch.ones(round(_EXAMPLE_S * SAMPLE_RATE) + at) for at in range(len(inputs))]
    function(*(example[:SAMPLE_RATE] for example in examples))  # Weights and filters must be loaded before the trace.
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _AsModule(function).eval(),
                (examples,),
                input_names=inputs,
                output_names=[output],
                dynamic_shapes=([{0: torch.export.Dim.DYNAMIC}] * len(inputs),),
                verbose=False,
            )
    finally:
        logging.disable(logging.NOTSET)
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        node.doc_string = LEARNT if _is_a_layer(node) else ""
    # Shapes that the tracer inferred need not hold for short clips, and its notes name this machine's files.
    graph.graph.ClearField("value_info")
    for part in (graph.graph, *graph.graph.node, *graph.graph.input, *graph.graph.output, *graph.graph.initializer):
        part.ClearField("metadata_props")
    for name, value in zip(inputs, graph.graph.input, strict=True):
        value.type.tensor_type.shape.dim[0].dim_param = "samples" if name == INPUT else name
    return graph


def _is_a_layer(node: onnx.NodeProto) -> bool:
    """Filterbanks and back ends are products too, but not torch's linear layers."""
    is_linear = any("target=torch.ops.aten.linear" in note.value for note in node.metadata_props)
    return node.op_type in ("Conv", "Gemm", "LSTM", "GRU") or (node.op_type == "MatMul" and is_linear)


def _preceded(graph: onnx.ModelProto, trimming: onnx.ModelProto) -> onnx.ModelProto:
    """In place, since a copy of an encoder's weights would be large."""
    first, rest = onnx.compose.add_prefix_graph(trimming.graph, "trim/", rename_inputs=False), graph.graph
    nodes = [*first.node, onnx.helper.make_node("Identity", [first.output[0].name], [_TRIMMED]), *rest.node]
    rest.ClearField("node")
    rest.node.extend(nodes)
    rest.initializer.extend(first.initializer)
    rest.ClearField("input")
    rest.input.extend(first.input)
    return graph


def _metadata(bundle: Bundle) -> dict[str, str]:
    task, log_odds = bundle.task, bundle.model.calibration.rule.clip_threshold
    facts: dict[str, object] = {
        "classes": task.tags if isinstance(task, Tags) else task.classes,
        "columns": task.number_columns,
        "sample_rate": SAMPLE_RATE,
        "raysearch": version("raysearch"),
    }
    if task.positive:
        facts |= {"positive": task.positive, "threshold": (1 + math.tanh(log_odds / 2)) / 2}
    return {name: json.dumps(fact, ensure_ascii=False) for name, fact in facts.items()}
