"""plain_probe.py beside our extraction with the same encoder, and beside a default sweep on its way to that score."""

import json
import math
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks import plain_probe
from benchmarks.default_sweep import watch_sweep
from benchmarks.harness import parser_with_data, print_row, timed
from raysearch.cluster.session import connect
from raysearch.corpus.corpus import Corpus, Indices
from raysearch.corpus.read import read_corpus
from raysearch.corpus.splits import given_partition, inner_folds
from raysearch.evaluation.metrics import measure
from raysearch.features import weights
from raysearch.features.embeddings import Embeddings
from raysearch.features.treated import treated
from raysearch.shards.cache import holding, read_values
from raysearch.shards.prepare import prepare
from raysearch.sweeps.evidence import INNER_FOLDS
from raysearch.sweeps.store import Store
from raysearch.tasks import Scale

PROBE_THAT_KEEPS_ITS_VECTORS = """
import sys, time, numpy
from benchmarks import plain_probe
embed, file = plain_probe.embed, sys.argv.pop()
def kept(*arguments):
    began, vectors = time.perf_counter(), embed(*arguments)
    print(time.perf_counter() - began)
    numpy.save(file, vectors)
    return vectors
plain_probe.embed = kept
plain_probe.main()
"""


def our_vectors(corpus: Corpus, encoder: str, cache: Path) -> tuple[float, np.ndarray]:
    """Like the probe's, the time counts loading the encoder and decoding, but no imports."""
    front_end = treated(Embeddings(weights.pin(encoder)), trim=True)
    with connect():
        prepare(corpus.clips[::20], [treated(Embeddings(weights.pin("openai/whisper-tiny")), False)], cache)
        began = time.perf_counter()
        prepare(corpus.clips, [front_end], cache)
        seconds = time.perf_counter() - began
    by_digest: dict[str, np.ndarray] = {}
    for shard in holding({clip.digest for clip in corpus.clips}, front_end, cache):
        by_digest.update(zip(shard.digests, read_values(shard.uri, None).reshape(len(shard.digests), -1), strict=True))
    return seconds, np.stack([by_digest[clip.digest] for clip in corpus.clips])


def dev_score(corpus: Corpus, vectors: np.ndarray, folds: Sequence[Indices]) -> float:
    """Of the probe's ridge, on the folds that a sweep holds out."""
    task, clips = corpus.task, np.concatenate(folds)
    goals = corpus.targets[:, None] if isinstance(task, Scale) else np.eye(task.outputs)[corpus.targets.astype(int)]
    trains = [np.setdiff1d(clips, fold) for fold in folds]
    outputs = [
        plain_probe.ridge(vectors[train], goals[train], corpus.groups[train], vectors[fold])
        for train, fold in zip(trains, folds, strict=True)
    ]
    return measure(task.default_metric, task, corpus.targets[clips], np.concatenate(outputs))


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--table", default="nemo/manifest.csv", help="relative to data/")
    parser.add_argument("--encoder", default="openai/whisper-base")
    options = parser.parse_args()
    table = options.data / "data" / options.table
    corpus = read_corpus(table)
    folds = inner_folds(corpus, given_partition(corpus), INNER_FOLDS, seed=0)
    with tempfile.TemporaryDirectory() as temporary:
        folder, task = Path(temporary), ["--regression"] * isinstance(corpus.task, Scale)
        line = table, "--encoder", options.encoder, *task, folder / "plain.npy"
        probe_s, printed = timed("-c", PROBE_THAT_KEEPS_ITS_VECTORS, *line)
        plain_s, (our_s, vectors) = json.loads(printed.split()[0]), our_vectors(corpus, options.encoder, folder)
        print_row(
            f"Extraction, {options.table}", baseline=plain_s, ours=our_s, unit="s", ratio=plain_s / our_s, target=2
        )
        goal = dev_score(corpus, np.load(folder / "plain.npy"), folds)
        print_row("Its dev score", baseline=goal, ours=dev_score(corpus, vectors, folds), target="within 0.005")
        last = watch_sweep(table, Store(folder / "runs", "default"), until_dev=goal)[-1]
        reached_s = last.at_s if (last.dev or 0) >= goal else math.inf
        print_row("Time to the probe's dev score", baseline=probe_s, ours=reached_s, unit="s", dev=last.dev)


if __name__ == "__main__":
    main()
