"""Stores a tiny sweep of every family as the raysearch on the path writes it: make_example.py ARCHIVE.tar.xz

Run it once for each released format, with that release's checkout as PYTHONPATH.
"""

import csv
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import soundfile
import soxr

ENCODER, COMMIT = "example/whisper-random", "0" * 40
NETWORK = {"features": {"seconds": 0.5, "coefficients": 8}, "training": {"max_epochs": 3, "precision": "float32"}}
AUTOENCODER = {
    "features": {"bands": 8, "seconds": 0.5},
    "model": {"layers": 1, "units": 4, "dimensions": 4},
    "training": {"epochs": 2, "first_checkpoint": 1, "checkpoint_every": 1},
}
CODEBOOK = {"features": {"sample_frames": 200, "dimensions": 4}}
SPACES = {
    "transformer": NETWORK | {"model": {"layers": 1, "width": [8, 12], "ffn_width": 8}},
    "crnn": NETWORK | {"model": {"channels": 4, "units": 4}},
    "resnet": NETWORK | {"model": {"width": 8}},
    "resnest": NETWORK | {"model": {"width": 8}},
    "autoencoder": AUTOENCODER,
    "attention_autoencoder": AUTOENCODER | {"model": AUTOENCODER["model"] | {"alignment_units": 4}},
    "functionals": {
        "features": dict.fromkeys(("quality", "spectral", "mfcc", "mel", "deltas"), False),
        "back_end": {"kind": ["rbf_ridge", "linear_svm"]},
    },
    "audio_words": CODEBOOK | {"model": {"words": 8, "assignments": 2}},
    "fisher_vectors": CODEBOOK | {"model": {"components": 2}},
    "pretrained": {"features": {"encoder": ENCODER}},
}
SWEEP = ("sweep", "corpus/manifest.csv", "--name", "old", "--robustness-grid", "grid.yaml", "--workdir", "runs")
SWEEP += tuple(word for family in SPACES for word in ("--space", f"{family}.yaml"))


def write_corpus(folder: Path) -> None:
    """The audio is stored too, since another processor could round the synthetic voices differently."""
    from raysearch.corpus.synthetic import write_synthetic_corpus

    manifest = write_synthetic_corpus(folder.with_name("full"))
    rows = [row for at, row in enumerate(csv.DictReader(manifest.open())) if at % 10 < 4]
    for row, other in zip(rows[::5], rows[1::5], strict=True):  # Some wrong labels, so that fusion has work to do.
        row["label"] = other["label"]
    folder.mkdir()
    for row in rows:
        samples, rate = soundfile.read(manifest.parent / row["path"])
        row["path"] = f"{Path(row['path']).stem}.wav"
        soundfile.write(folder / row["path"], soxr.resample(samples[4000:10_400], rate, 8000), 8000, "ULAW")
    with (folder / "manifest.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def write_encoder(hub: Path) -> None:
    """Random weights, laid out as the hub's cache, so that the sweep holds no path to them."""
    from transformers import WhisperConfig
    from transformers.models.whisper.modeling_whisper import WhisperEncoder

    model = hub / f"models--{ENCODER.replace('/', '--')}"
    config = WhisperConfig(d_model=12, encoder_layers=1, encoder_ffn_dim=8, max_source_positions=100)
    WhisperEncoder(config).save_pretrained(model / "snapshots" / COMMIT)
    (model / "refs").mkdir()
    (model / "refs" / "main").write_text(COMMIT)


def main(archive: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)

        def raysearch(*arguments: str) -> str:
            environment = os.environ | {"HF_HOME": str(folder / "hugging-face")}
            line = [sys.executable, "-m", "raysearch", *arguments]
            return subprocess.check_output(line, cwd=folder, env=environment, text=True)

        write_corpus(folder / "corpus")
        write_encoder(folder / "hugging-face" / "hub")
        (folder / "grid.yaml").write_text("gain: [-6]\n")
        for family, sections in SPACES.items():
            (folder / f"{family}.yaml").write_text(json.dumps({"family": family, **sections}))
        print(raysearch(*SWEEP, "--trials", "1"))
        (folder / "best.json").write_text(raysearch("best", "old", "--json", "--workdir", "runs"))
        kept = ["corpus", "hugging-face/hub", "runs/sweeps", "best.json", *(p.name for p in folder.glob("*.yaml"))]
        drawn = {"plots", "report.html"}
        with tarfile.open(archive, "w:xz") as tar:
            for name in kept:
                tar.add(folder / name, name, filter=lambda item: None if Path(item.name).name in drawn else item)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
