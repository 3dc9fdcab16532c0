import csv
import zlib

import numpy as np
import pytest
import soundfile


@pytest.fixture
def record(tmp_path):
    """Writes a short noise below tmp_path. Files of one `sound` hold the same samples; by default each has its own."""

    def write(name, sound=None, seconds=0.02):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(zlib.crc32((sound or name).encode()))
        soundfile.write(path, random.integers(-9_000, 9_000, round(16_000 * seconds), np.int16), 16_000)
        return name

    return write


@pytest.fixture
def rows(record):
    """Ten speakers with one clip of each of three classes: two speakers in test, two in dev."""
    return [
        {
            "path": record(f"audio/s{speaker}_{label}.wav"),
            "label": label,
            "speaker": f"s{speaker}",
            "split": {0: "test", 1: "dev"}.get(speaker // 2, "train"),
        }
        for speaker in range(10)
        for label in ("calm", "müde", "sad")
    ]


@pytest.fixture
def table(tmp_path):
    def write(rows, without=(), name="table.csv", encoding="utf-8", **dialect):
        columns = [column for column in rows[0] if column not in without]
        with (tmp_path / name).open("w", newline="", encoding=encoding) as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore", **dialect)
            writer.writeheader()
            writer.writerows(rows)
        return tmp_path / name

    return write
