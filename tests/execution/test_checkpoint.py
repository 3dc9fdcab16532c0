import numpy as np

from raysearch.execution.checkpoint import FileCheckpoint
from raysearch.families.base import ModelState


def test_a_retry_reads_what_the_first_attempt_saved(tmp_path):
    place = str(tmp_path / "checkpoints" / "trial")
    assert FileCheckpoint(place).load() is None
    weights = np.arange(6.0).reshape(2, 3).T
    FileCheckpoint(place).save(ModelState({"epoch": 7}, {"weights": weights}))
    loaded = FileCheckpoint(place).load()
    assert loaded.facts == {"epoch": 7}
    np.testing.assert_array_equal(loaded.arrays["weights"], weights)


def test_a_damaged_checkpoint_means_starting_again(tmp_path):
    (tmp_path / "trial").write_bytes(b"cut off")
    assert FileCheckpoint(str(tmp_path / "trial")).load() is None
