import numpy as np
import pandas as pd
import pytest
from scipy.io import arff

from raysearch.corpus.corpus import Clip
from raysearch.errors import RaysearchError
from raysearch.reporting.embedding_files import write_embeddings
from raysearch.tasks import Classes

TASK = Classes(("calm", "very angry"))
CLIPS = [Clip("0", "a.wav", "", label="very angry"), Clip("1", "a.wav", "", label="calm"), Clip("2", "it's.wav", "")]
VECTORS = np.random.default_rng(0).normal(size=(3, 2)).astype(np.float32)
META = ["filename", "chunk_nr", "label_nominal", "label_numeric"]


def written(path):
    write_embeddings(path, TASK, CLIPS, VECTORS)
    return path


def test_csv_has_audeeps_columns_and_every_digit(tmp_path):
    table = pd.read_csv(written(tmp_path / "e.csv"))
    assert list(table) == [*META, "feature_0", "feature_1"]
    assert table.chunk_nr.tolist() == [0, 1, 0]
    assert table.label_numeric.tolist()[:2] == [1, 0]
    np.testing.assert_array_equal(table.iloc[:, 4:].to_numpy(np.float32), VECTORS)


def test_parquet_holds_one_vector_a_clip(tmp_path):
    table = pd.read_parquet(written(tmp_path / "e.parquet"))
    assert table.filename.tolist() == [clip.path for clip in CLIPS]
    np.testing.assert_array_equal(np.stack(table.features), VECTORS)


def test_arff_is_read_by_scipy(tmp_path):
    path = written(tmp_path / "e.arff")
    assert r"'it\'s.wav',0,?,?," in path.read_text()
    # SciPy reads no string attributes.
    path.write_text(path.read_text().replace("filename string", "filename {'a.wav','b.wav'}").replace(r"it\'s", "b"))
    rows, meta = arff.loadarff(path)
    assert meta.names() == [*META, "feature_0", "feature_1"]
    assert rows["label_nominal"].tolist() == [b"very angry", b"calm", b"?"]
    np.testing.assert_array_equal(rows["feature_1"].astype(np.float32), VECTORS[:, 1])


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(RaysearchError, match=r"\.arff"):
        written(tmp_path / "e.txt")
