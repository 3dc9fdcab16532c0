"""Writes a bundle as an ONNX file, once ONNX Runtime has shown that the file predicts as the bundle does."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnxruntime

from raysearch.audio.waveform import SAMPLE_RATE, Waveform
from raysearch.errors import RaysearchError
from raysearch.exporting.graph import INPUT, OneClip, trace
from raysearch.exporting.weights import narrow
from raysearch.files import write_atomically
from raysearch.models.bundle import Bundle
from raysearch.quantities import size_text
from raysearch.tasks import Floats

_CHECKED_S = (0.05, 0.37, 2.3, 23.0)
_TOLERANCE = 0.01


@dataclass
class Exported:
    path: Path
    size_bytes: int
    dev_change: float | None = None
    """What int8 weights add to the sweep's metric."""
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return "\n".join([f"Wrote {self.path} ({size_text(self.size_bytes)}).", *self.notes])


class Graphs:
    """A model's ONNX file as it is `exact`, and as it was `asked` for."""

    def __init__(self, bundle: Bundle, int8: bool) -> None:
        self._bundle, predict = bundle, OneClip(bundle)
        graph = trace(bundle, predict)
        rounded = copy.deepcopy(graph) if int8 else None
        narrow(graph, int8=False)
        self.exact = self.asked = graph.SerializeToString()
        if rounded:
            narrow(rounded, int8=True)
            self.asked = rounded.SerializeToString()
        probes = [_probe(seconds) for seconds in _CHECKED_S]
        expected = [predict.of_waveform(probe) for probe in probes]
        if not np.allclose(run(self.exact, probes), expected, rtol=_TOLERANCE, atol=_TOLERANCE):
            raise RaysearchError(f"{bundle.model.name} cannot be exported: its graph does not predict as it does.")

    def write(self, path: Path) -> Exported:
        write_atomically(path, self.asked)
        exported = Exported(path, len(self.asked))
        if self._bundle.model.calibration.adaptation:
            exported.notes.append("The file takes each clip by itself, so it does not adapt to speakers.")
        return exported


def run(graph: bytes, waveforms: Iterable[Waveform]) -> Floats:
    """[clips, the task's `number_columns`]"""
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return np.array([session.run(None, {INPUT: waveform})[0] for waveform in waveforms], np.float64)


def _probe(seconds: float) -> Waveform:
    """A buzz that swells and glides, in a little noise, between silences."""
    times = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    buzz = (140 * times + 8 * np.sin(3 * times)) % 1 - 0.5
    noise = np.random.default_rng(0).normal(0, 0.01, len(times))
    return np.pad(0.3 * buzz * np.sin(7 * times) ** 2 + noise, 200).astype(np.float32)
