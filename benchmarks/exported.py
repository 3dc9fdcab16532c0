"""Exported models in ONNX Runtime beside `predict`, one clip at a time on one core."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch

import raysearch
from benchmarks.harness import parser_with_data, print_row
from raysearch.audio.decode import load
from raysearch.audio.waveform import SAMPLE_RATE

SECONDS = (0.3, 2.5, 7, 20)
CLIPS = 5


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("bundles", nargs="+", type=Path)
    parser.add_argument("--int8", action="store_true")
    options, one_core = parser.parse_args(), onnxruntime.SessionOptions()
    one_core.intra_op_num_threads = 1
    torch.set_num_threads(1)
    speech = np.concatenate([load(str(file)) for file in sorted(options.data.glob("data/crema-d-hi/audio/*"))[::11]])
    for bundle in options.bundles:
        with tempfile.TemporaryDirectory() as folder:
            exported = raysearch.export(bundle, Path(folder, "model.onnx"), int8=options.int8)
            session, model = onnxruntime.InferenceSession(exported.path, one_core), raysearch.load(bundle)
        for seconds in SECONDS:
            clips = [speech[at * 7 * SAMPLE_RATE :][: round(seconds * SAMPLE_RATE)] for at in range(CLIPS)]
            ours = [partial(session.run, None, {"waveform": clip}) for clip in clips]
            theirs = [partial(model.predict, clip, SAMPLE_RATE) for clip in clips]
            expected = model.task.numbers(model.outputs([(clip, SAMPLE_RATE) for clip in clips]))
            difference = float(np.abs(np.array([call()[0] for call in ours]) - expected).max())
            ms = [1000 * min(timeit.repeat(calls[0], number=1, repeat=3)) for calls in (theirs, ours)]
            figures = {"baseline_ms": ms[0], "ours_ms": ms[1], "ratio": ms[0] / ms[1], "difference": difference}
            print_row(f"{bundle.name}, {seconds} s", **figures, megabytes=exported.size_bytes / 1e6)


if __name__ == "__main__":
    main()
