from types import SimpleNamespace

import numpy as np
import soundfile

from raysearch.corpus.read import read_corpus
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.stored_corpus import read_for_sweep


def test_a_sweep_whose_splits_scattered_recordings_keeps_them_and_says_so(tmp_path):
    lines = ["path,start,end,label"]
    for number in range(6):
        soundfile.write(tmp_path / f"{number}.wav", np.random.default_rng(number).normal(0, 0.1, 8000), 16_000)
        lines += [f"{number}.wav,{at / 10},{(at + 1) / 10},{'ab'[number % 2]}" for at in range(5)]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    record = SimpleNamespace(fingerprint=read_corpus(tmp_path / "t.csv", is_format_1=True).fingerprint)
    store = SimpleNamespace(cache=None, has_begun=True, settings=lambda: SimpleNamespace(record=record))
    notes = []
    assert read_for_sweep(SweepRequest.parse(data=tmp_path / "t.csv"), store, notes).fingerprint == record.fingerprint
    assert "ignore recordings" in notes[0]
    assert read_corpus(tmp_path / "t.csv").fingerprint != record.fingerprint
