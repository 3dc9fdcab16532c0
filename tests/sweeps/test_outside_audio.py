import numpy as np
import pytest
import soundfile

from raysearch.sweeps.inputs import read_inputs
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.store import Store


@pytest.mark.parametrize("kind", ["segments", "unnamed slices", "named slices"])
def test_the_recordings_that_test_clips_were_cut_from_come_in_by_no_other_door(tmp_path, kind):
    random, lines, wholes = np.random.default_rng(0), ["path,start,end,label,split"], ["path,label"]
    (tmp_path / "long").mkdir()
    for number, split in enumerate(["test", "test", "dev", "dev", "train", "train", None]):
        whole, label = random.integers(-9000, 9000, 48_000, np.int16), "ab"[number % 2]
        soundfile.write(tmp_path / f"long/rec{number}.wav", whole, 16_000)
        wholes.append(f"long/rec{number}.wav,{label}")
        for at in range(2) if split else ():
            name = f"rec{number}_seg{at}.wav" if kind == "named slices" else f"{random.bytes(4).hex()}.wav"
            soundfile.write(tmp_path / name, whole[at * 16_000 :][:16_000] // (1 + (kind == "named slices")), 16_000)
            lines.append(
                f"long/rec{number}.wav,{at},{at + 1},{label},{split}"
                if kind == "segments"
                else f"{name},,,{label},{split}"
            )
    (tmp_path / "t.csv").write_text("\n".join(lines))
    (tmp_path / "wholes.csv").write_text("\n".join(wholes))

    options = {"unlabelled": tmp_path / "long", "test_corpora": [tmp_path / "wholes.csv"], "spaces": ["functionals"]}
    inputs = read_inputs(SweepRequest.parse(data=tmp_path / "t.csv", **options), Store(tmp_path / "runs", "s"))
    assert [clip.path[-8:] for clip in inputs.unlabelled] == ["rec4.wav", "rec5.wav", "rec6.wav"]
    assert [clip.path[-8:] for clip in inputs.test_corpora["wholes"].clips] == ["rec6.wav"]
    assert ["were left out" in note for note in inputs.notes] == [True, True]
