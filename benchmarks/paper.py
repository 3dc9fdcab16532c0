"""Tables II and III of the attention paper, by its own protocol: fit on train, stop on dev, delete MFCC frames."""

from pathlib import Path

import numpy as np

import raysearch
from benchmarks.harness import parser_with_data
from raysearch.api import open_sweep
from raysearch.audio.decode import load
from raysearch.corpus.read import read_corpus
from raysearch.evaluation.metrics import measure
from raysearch.features.frames import Frames
from raysearch.features.front_end import extract
from raysearch.models.composite import Recipe
from raysearch.models.state_file import read_state
from raysearch.records import MAIN_FOLD

SPACES = [f"paper/{family}_{seconds}s" for family in ("transformer", "resnest") for seconds in (1, 3, 5)]
METRICS = ("auc", "f1", "accuracy")
REPEATS = 5


def without_a_block(frames: Frames, share: float, random: np.random.Generator) -> Frames:
    clips = []
    for clip in frames:
        removed = round(share * len(clip))
        first = random.integers(len(clip) - removed + 1)
        clips.append(np.delete(clip, slice(first, first + removed), axis=0))
    return Frames.of(clips)


def main() -> None:
    manifest: Path = parser_with_data(__doc__).parse_args().data / "data/crema-d-hi/manifest.csv"
    results = raysearch.sweep(
        manifest, spaces=SPACES, name="paper", trials=1, metric="accuracy", search_only=True, official_dev=True
    )
    corpus, store = read_corpus(manifest), open_sweep("paper")
    test = corpus.indices("test")
    waveforms, targets = [load(corpus.clips[at].uri) for at in test], corpus.targets[test]
    print("| Space | Frames removed | AUC | F1 | Accuracy |\n|---|---|---|---|---|")
    for row in sorted(results.models, key=lambda row: SPACES.index(row.name)):
        assert row.config is not None and row.trial is not None
        recipe, state = (
            Recipe(row.config),
            read_state(store.trial_path("searched", MAIN_FOLD, f"{row.name}#{row.trial}")),
        )
        model, features = (
            recipe.family.restore(recipe.config, corpus.task, state),
            extract(recipe.front_ends, waveforms),
        )
        for share in (0, 0.15, 0.2):
            repeats = [
                model.predict({key: without_a_block(frames, share, random) for key, frames in features.items()})
                for random in map(np.random.default_rng, range(REPEATS if share else 1))
            ]
            scores = [[measure(metric, corpus.task, targets, outputs) for outputs in repeats] for metric in METRICS]
            cells = [f"{np.mean(each):.3f}" + (f" ± {np.std(each, ddof=1):.3f}" if share else "") for each in scores]
            print(f"| `{row.name}` | {share:.0%} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
