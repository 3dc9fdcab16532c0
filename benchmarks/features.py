"""Features for a corpus of WAV files: shards against a librosa loop on as many processes.

Both sides start with their processes up and their libraries loaded, decode every file once, and save what they make.
"""

import csv
import importlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.harness import parser_with_data, print_row
from raysearch.audio.decode import load
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.cluster.session import connect, local_hardware
from raysearch.corpus.read import read_unlabelled
from raysearch.features.spectral import LogMel, Mfcc, fft_size
from raysearch.shards.prepare import prepare

WORK: dict[str, tuple[Sequence[Mfcc | LogMel], int]] = {
    "MFCC": ([Mfcc()], 3),
    "nine Mel front ends": ([LogMel(bands, ms, ms // 2) for bands in (128, 160, 256) for ms in (40, 60, 80)], 8),
}
CHUNK_CLIPS = 64


def to_wav(source: Path, folder: Path) -> Path:
    target = folder / f"{source.stem}.wav"
    soundfile.write(target, load(str(source)), SAMPLE_RATE, "PCM_16")
    return target


def librosa_loop(files: Sequence[Path], front_ends: Sequence[Mfcc | LogMel], folder: str) -> None:
    import librosa

    results: list[list[np.ndarray]] = [[] for _ in front_ends]
    for file in files:
        waveform, rate = librosa.load(file, sr=SAMPLE_RATE)
        for result, front_end in zip(results, front_ends, strict=True):
            window, hop = (rate * ms // 1000 for ms in (front_end.window_ms, front_end.hop_ms))
            framing = {"n_fft": fft_size(front_end.window_ms), "win_length": window, "hop_length": hop}
            if isinstance(front_end, Mfcc):
                result.append(librosa.feature.mfcc(y=waveform, sr=rate, n_mfcc=front_end.coefficients, **framing).T)
            else:
                power = librosa.feature.melspectrogram(y=waveform, sr=rate, n_mels=front_end.bands, **framing)
                result.append(librosa.power_to_db(power, top_db=None).T)
    for number, result in enumerate(results):
        np.save(Path(folder) / f"{files[0].stem}-{number}", np.concatenate(result))


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--clips", type=int, help="use only the first of the 7,442")
    options = parser.parse_args()
    table = options.data / "data" / "crema-d" / "emotion.csv"
    with table.open(newline="") as file:
        sources = [table.parent / row["path"] for row in csv.DictReader(file)][: options.clips]

    processes = local_hardware().cpus
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    # One process fills numba's cache first: several at once can spoil it (numba/numba#10128).
    importlib.import_module("librosa.feature.spectral")
    with tempfile.TemporaryDirectory() as audio, multiprocessing.get_context("spawn").Pool(processes) as pool:
        files = pool.map(partial(to_wav, folder=Path(audio)), sources)
        clips = read_unlabelled(audio)

        def baseline(front_ends: Sequence[Mfcc | LogMel], count: int) -> float:
            chunks = [files[at : min(at + CHUNK_CLIPS, count)] for at in range(0, min(count, len(files)), CHUNK_CLIPS)]
            with tempfile.TemporaryDirectory() as folder:
                began = time.perf_counter()
                pool.map(partial(librosa_loop, front_ends=front_ends, folder=folder), chunks, chunksize=1)
                return time.perf_counter() - began

        def ours(front_ends: Sequence[Mfcc | LogMel], count: int) -> float:
            with tempfile.TemporaryDirectory() as cache:
                began = time.perf_counter()
                prepare(clips[:count], front_ends, Path(cache))
                return time.perf_counter() - began

        def warmed_up(side: Callable[..., float], front_ends: Sequence[Mfcc | LogMel]) -> float:
            os.sync()  # Neither side pays for what was written before it.
            side(front_ends, CHUNK_CLIPS * processes)
            return side(front_ends, len(files))

        with connect():
            for name, (front_ends, target) in WORK.items():
                plain_s, our_s = (warmed_up(side, front_ends) for side in (baseline, ours))
                work = f"{name}, {len(files):,} WAV clips"
                print_row(work, baseline=plain_s, ours=our_s, unit="s", ratio=plain_s / our_s, target=target)


if __name__ == "__main__":
    main()
