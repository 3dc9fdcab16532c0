import shutil
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from raysearch.audio import decode
from raysearch.corpus.read import read_corpus
from raysearch.corpus.waveforms import keeping_waveforms, waveform_of
from raysearch.features.spectral import Mfcc
from raysearch.shards.plan import plan
from raysearch.shards.stages import feature_rows, wanted_rows
from raysearch.sweeps.store import Store


@pytest.fixture
def decodings():
    with mock.patch.object(decode, "_decode", wraps=decode._decode) as counted:
        yield counted


def extracted(clips):
    [batch, *_] = plan(clips, {Mfcc(): {clip.digest for clip in clips}}, 1)
    return feature_rows(wanted_rows(batch), {Mfcc().key: Mfcc()}, "cpu", "run")


def test_checking_extracting_and_reading_share_one_decoding(synthetic, tmp_path, decodings):
    with keeping_waveforms(tmp_path / "kept"):
        clips = read_corpus(synthetic).clips
        features, waveform = extracted(clips[:5]), waveform_of(clips[7])
    assert decodings.call_count == len(clips)
    assert not (tmp_path / "kept").exists()
    assert features == extracted(clips[:5])
    np.testing.assert_array_equal(waveform, waveform_of(clips[7]))


def test_the_first_extraction_keeps_what_an_earlier_command_checked(synthetic, tmp_path, decodings):
    clips = read_corpus(synthetic).clips[:5]
    decodings.reset_mock()
    with keeping_waveforms(tmp_path / "kept"):
        assert extracted(clips) == extracted(clips)
    assert decodings.call_count == len(clips)


def test_nothing_is_kept_once_its_share_of_the_disk_is_used(synthetic, tmp_path, monkeypatch):
    disk = SimpleNamespace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: disk)
    with keeping_waveforms(tmp_path / "kept"):
        disk.free = 899
        assert len(waveform_of(read_corpus(synthetic).clips[0]))
        assert list((tmp_path / "kept").iterdir()) == []


def test_any_sweep_deletes_the_audio_that_a_killed_one_left(tmp_path):
    killed, running, new = (Store(tmp_path, name) for name in ("killed", "running", "new"))
    with running.driving():
        for store in (killed, running):
            store.decoded.mkdir()
        with new.driving():
            assert (killed.decoded.exists(), running.decoded.exists()) == (False, True)
