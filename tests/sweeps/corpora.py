"""Small spaces of every family, and altered copies of a manifest."""

import csv
import json

NETWORK = {"waveform": {"copies": 2}, "features": {"seconds": 1}, "training": {"max_epochs": 2}}
AUTOENCODER = {
    "features": {"bands": 16, "seconds": 1, "clip_below_db": [-50, -70]},
    "model": {"layers": 1, "units": 8, "dimensions": 8},
    "training": {"epochs": 2, "first_checkpoint": 1, "checkpoint_every": 1},
}
CODEBOOK = {"features": {"sample_frames": 500, "dimensions": 8}}
SPACES = {
    "transformer": NETWORK | {"model": {"layers": 1, "width": 16}},
    "crnn": NETWORK | {"model": {"channels": 8, "units": 8}},
    "resnet": NETWORK | {"model": {"width": 8}},
    "resnest": NETWORK | {"model": {"width": 8}},
    "autoencoder": AUTOENCODER,
    "attention_autoencoder": AUTOENCODER | {"features": {"bands": 16, "seconds": 1}},
    "functionals": {"features": {"mel": False, "mfcc": False}},
    "audio_words": CODEBOOK | {"model": {"words": 16, "assignments": 2}},
    "fisher_vectors": CODEBOOK | {"model": {"components": 2}},
}


def write_spaces(folder, spaces):
    for family, sections in spaces.items():
        (folder / f"{family}.yaml").write_text(json.dumps({"family": family, **sections}))
    return [folder / f"{family}.yaml" for family in spaces]


def relabel(manifest, target, change):
    """A copy of a manifest whose rows have been through `change`."""
    rows = [change(row | {"path": str(manifest.parent / row["path"])}) for row in csv.DictReader(manifest.open())]
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return target


def noisy_with_splits(row):
    """A quarter of the labels are wrong, so that no model is perfect and fusion has something to do."""
    voice, is_wrong = int(row["speaker"][-2:]), sum(row["path"].rsplit("/")[-1].encode()) % 4 == 0
    split = {0: "test", 1: "dev"}.get(voice % 4, "train")
    return row | {"split": split, "label": "other" if is_wrong else row["label"], "side": "ab"[voice > 6]}
