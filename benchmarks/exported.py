"""Exported models in ONNX Runtime beside `predict`, one clip at a time on one core."""

import json
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch

import raysearch
from benchmarks.harness import parser_with_data, print_row
from raysearch.audio.decode import load
from raysearch.audio.waveform import SAMPLE_RATE

SECONDS = (0.3, 2.5, 7, 20)
CLIPS, REPEATS = 5, 5
RUN_EXPORTED = f"""
import json, sys, timeit, numpy, onnxruntime
one_core = onnxruntime.SessionOptions()
one_core.intra_op_num_threads = 1
session, clips = onnxruntime.InferenceSession(sys.argv[1], one_core), numpy.load(sys.argv[2])
outputs = [session.run(None, dict(waveform=clip))[0].tolist() for clip in clips]
seconds = timeit.repeat(lambda: session.run(None, dict(waveform=clips[0])), number=1, repeat={REPEATS})
print(json.dumps([outputs, min(seconds)]))
"""


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("bundles", nargs="+", type=Path)
    parser.add_argument("--int8", action="store_true")
    parser.add_argument("--python", default=sys.executable, help="one that has only ONNX Runtime and NumPy, say")
    options = parser.parse_args()
    torch.set_num_threads(1)
    speech = np.concatenate([load(str(file)) for file in sorted(options.data.glob("data/crema-d-hi/audio/*"))[::11]])
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "model.onnx"), Path(folder, "clips.npy")
        for bundle in options.bundles:
            exported, model = raysearch.export(bundle, files[0], int8=options.int8), raysearch.load(bundle)
            for seconds in SECONDS:
                clips = [speech[at * 7 * SAMPLE_RATE :][: round(seconds * SAMPLE_RATE)] for at in range(CLIPS)]
                np.save(files[1], clips)
                outputs, our_s = json.loads(subprocess.check_output([options.python, "-Ic", RUN_EXPORTED, *files]))
                expected = model.task.numbers(model.outputs([(clip, SAMPLE_RATE) for clip in clips]))
                plain_s = min(timeit.repeat(partial(model.predict, clips[0], SAMPLE_RATE), number=1, repeat=REPEATS))
                print_row(
                    f"{bundle.name}, {seconds} s",
                    baseline_ms=1000 * plain_s,
                    ours_ms=1000 * our_s,
                    ratio=plain_s / our_s,
                    difference=float(np.abs(outputs - expected).max()),
                    megabytes=exported.size_bytes / 1e6,
                )


if __name__ == "__main__":
    main()
