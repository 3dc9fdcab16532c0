import os
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile
import torch
from pyarrow.fs import LocalFileSystem
from threadpoolctl import threadpool_info

from raysearch.audio import uris
from raysearch.audio.decode import load
from raysearch.cluster import fleet, session
from raysearch.corpus import probe
from raysearch.corpus.corpus import Clip
from raysearch.corpus.listing import Entry
from raysearch.corpus.probe import probe_entries
from raysearch.errors import RaysearchError
from raysearch.families.base import Hardware
from raysearch.features.front_end import FrontEnd, extract
from raysearch.features.spectral import LogMel, Mfcc
from raysearch.features.treated import with_copies
from raysearch.shards import plan, probing, stages
from raysearch.shards.cache import lacking, needed, read_values, shard_name, shard_rows, shard_table, write_shard
from raysearch.shards.prepare import Prepared, prepare
from raysearch.shards.shared import SharedFeatures

MEL, MFCC = LogMel(), Mfcc()


@dataclass(frozen=True)
class Whereabouts(FrontEnd):
    """Stands in for an encoder, and reports how it was run."""

    wants_gpu = True

    def extract(self, signals):
        import ray
        import torch

        facts = [signals.device == "cuda", len(ray.get_gpu_ids()), torch.get_num_threads()]
        return [np.array([facts], np.float32) for _ in signals.waveforms]


def missing(clips, front_ends, cache):
    return sum(map(len, lacking(needed(clips, front_ends), cache).values()))


@pytest.fixture(scope="module")
def ray():
    """With a GPU that exists only in Ray's accounts, which is enough to test the scheduling."""
    import ray.cloudpickle

    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with mock.patch.object(session, "local_hardware", return_value=Hardware(2, gpus=1)), session.connect():
        yield ray


def record(path, seconds=0.5, seed=0, rate=16_000):
    soundfile.write(path, np.random.default_rng(seed).normal(0, 0.1, int(seconds * rate)), rate)
    return path


def probed(*segments):
    entries = [Entry(path.name, str(path), None, start, end) for path, start, end in segments]
    return [
        Clip(entry.path, entry.path, entry.uri, entry.start_s, entry.end_s, probe.digest, probe.seconds)
        for entry, probe in zip(entries, probe_entries(entries, None), strict=True)
    ]


@pytest.fixture
def clips(tmp_path):
    """Three files, and two segments of a fourth."""
    files = [record(tmp_path / f"{n}.wav", 0.3 + n, n, rate) for n, rate in enumerate([8000, 16_000, 48_000])]
    long = record(tmp_path / "long.flac", 3, 9)
    return probed(*((file, None, None) for file in files), (long, 0.0, 1.0), (long, 1.5, None))


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def read_frames(clips, front_end, cache):
    import ray

    scratch = Path(tempfile.mkdtemp())
    with SharedFeatures(clips, np.zeros(0, int), cache, scratch) as shared:
        frames = ray.get(shared.reference(front_end)).take(np.arange(len(clips)))
    scratch.rmdir()
    return frames


def assert_cached(clips, front_end, cache):
    waveforms = [load(clip.uri, clip.start_s, clip.end_s) for clip in clips]
    expected = extract([front_end], waveforms)[front_end]
    for stored, direct in zip(read_frames(clips, front_end, cache), expected, strict=True):
        np.testing.assert_allclose(stored, direct, atol=front_end.step or 1e-3)


def test_shards_hold_what_the_front_ends_give_in_any_order(ray, clips, cache, capfd, monkeypatch):
    monkeypatch.setattr(plan, "_BATCH_CLIPS", 2)
    heard = []
    assert prepare(clips, [MEL, MFCC], cache, lambda *step: heard.append(step)) == Prepared(10, 0)
    assert (heard[0], heard[-1], len(heard)) == ((0, 10), (10, 10), 4)
    assert tuple(capfd.readouterr()) == ("", "")
    assert_cached(clips, MEL, cache)
    assert_cached([clips[4], clips[0], clips[4]], MFCC, cache)
    assert sorted(pq.read_table(cache / MEL.key)["digest"].to_pylist()) == sorted(clip.digest for clip in clips)


def test_mel_shards_take_two_bytes_a_value_and_lose_nothing(cache):
    frames = extract([MEL], [np.float32(np.r_[np.zeros(8000), 2.0**31 * np.sin(np.arange(80_000))])])[MEL]
    assert frames.values.min() == -100 and frames.values.max() > 200
    shard = cache / shard_name(MEL.key, ["loud"])
    write_shard(shard_table(["loud"], [shard_rows(MEL, frames)]), str(shard))
    np.testing.assert_array_equal(read_values(str(shard), MEL.step), frames[0])
    assert shard.stat().st_size < 2.1 * frames.values.size


def test_only_what_is_missing_is_computed(ray, clips, cache, tmp_path):
    prepare(clips[:2], [MEL], cache)
    assert missing(clips, [MEL, MFCC], cache) == 8
    assert prepare(clips, [MEL, MFCC], cache) == Prepared(8, 2)
    moved = probed((shutil.copy(tmp_path / "0.wav", tmp_path / "copy.wav"), None, None))
    with mock.patch("raysearch.shards.pipeline.run_stages", side_effect=AssertionError):
        assert prepare(clips + moved, [MEL, MFCC], cache) == Prepared(0, 10)


def test_an_edited_file_gets_new_features(ray, clips, cache, tmp_path):
    prepare(clips, [MEL], cache)
    clips[1:2] = probed((record(tmp_path / "1.wav", seed=77), None, None))
    assert prepare(clips, [MEL], cache) == Prepared(1, 4)
    assert_cached(clips, MEL, cache)


def test_a_truncated_shard_is_computed_again(ray, clips, cache):
    prepare(clips, [MEL], cache)
    (shard,) = (cache / MEL.key).iterdir()
    os.truncate(shard, shard.stat().st_size // 2)
    with pytest.raises(RaysearchError, match="lacks"):
        read_frames(clips, MEL, cache)
    assert prepare(clips, [MEL], cache) == Prepared(5, 0)
    assert_cached(clips, MEL, cache)


@pytest.mark.parametrize("byte", [0, 255])
@pytest.mark.parametrize("place", [0.0, 0.5, 0.99])
def test_a_shard_that_was_overwritten_in_part_is_computed_again(ray, clips, cache, place, byte):
    prepare(clips, [MEL], cache)
    (shard,) = (cache / MEL.key).iterdir()
    with shard.open("r+b") as file:
        file.seek(int(place * (shard.stat().st_size - 4096)))
        file.write(bytes([byte]) * 4096)
    assert prepare(clips, [MEL], cache) == Prepared(5, 0)
    assert_cached(clips, MEL, cache)


@pytest.mark.parametrize("name", ["1.wav", "long.flac"])
def test_a_file_that_changed_since_it_was_probed_is_an_error(ray, clips, cache, tmp_path, name):
    record(tmp_path / name, 3, seed=77)
    with pytest.raises(RaysearchError, match=f"^{name}: changed"):
        prepare(clips, [MEL], cache)
    assert missing(clips, [MEL], cache) == 5


def test_on_a_cluster_the_head_reads_the_audio_and_writes_the_shards(ray, clips, cache, tmp_path):
    with mock.patch("raysearch.cluster.session.is_embedded", return_value=False):
        prepare(clips, [MEL], cache)
        assert_cached(clips, MEL, cache)
        (tmp_path / "0.wav").unlink()
        with pytest.raises(RaysearchError, match=r"0\.wav: file not found"):
            prepare(clips, [MFCC], cache)


def rows_of(clips):
    [batch] = plan.plan(clips, needed(clips, [MEL]), slots=1)
    return stages.wanted_rows(batch)


def features_of(rows):
    return stages.feature_rows(rows, {MEL.key: MEL}, "cpu", "run")


def test_a_worker_needs_no_local_file(clips, tmp_path):
    rows = stages.with_local_audio(rows_of(clips), "run")
    shutil.rmtree(tmp_path)
    assert features_of(rows).column("digest").to_pylist() == [clip.digest for clip in clips]


def test_a_worker_reads_and_writes_a_store_itself(ray, clips, cache):
    remote, stored = [replace(clip, uri=f"s3://bucket{clip.uri}") for clip in clips], f"s3://bucket{cache}"
    with mock.patch("raysearch.audio.uris._connect", return_value=(LocalFileSystem(), "")):
        rows = stages.with_local_audio(rows_of(remote), "run")
        stages.write_shards(features_of(rows), stored)
        assert_cached(clips, MEL, stored)
    assert rows.column("file").null_count == rows.column("samples").null_count == 5


def test_workers_probe_a_large_corpus_as_the_driver_would(ray, clips, tmp_path, monkeypatch):
    monkeypatch.setattr(probing, "LEAST_FILES", 1)
    monkeypatch.setattr(probing, "_BATCH_FILES", 2)
    (tmp_path / "text.wav").write_text("not audio")
    entries = [Entry(clip.path, clip.uri, None, clip.start_s, clip.end_s) for clip in clips]
    entries += [Entry(name, str(tmp_path / name)) for name in ("text.wav", "gone\udce9.wav")]
    assert probe_entries(entries, None, probing.prober(lambda: Hardware(2), None)) == probe_entries(entries, None)


def test_an_unchanged_file_is_not_hashed_again_but_one_that_keeps_its_size_and_date_is(tmp_path, monkeypatch):
    monkeypatch.setattr(uris, "_SETTLED_AFTER_NS", -(10**9))
    path, cache = record(tmp_path / "a.wav"), tmp_path / "cache"
    entries, status = [Entry("a.wav", str(path))], path.stat()
    before = probe_entries(entries, cache)
    with mock.patch.object(probe, "opened", side_effect=AssertionError):
        assert probe_entries(entries, cache) == before
    time.sleep(0.02)
    os.utime(record(path, seed=1), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert probe_entries(entries, cache)[0].digest != before[0].digest


@pytest.mark.parametrize("gpus", [0, 1])
def test_an_encoder_runs_on_one_thread_and_on_a_gpu_if_there_is_one(ray, clips, cache, gpus):
    with mock.patch.object(fleet, "try_gpu", lambda: 24 * 10**9), fleet.Fleet(Hardware(2, gpus)) as workers:
        workers.begin_proof()
        workers.await_proof()
        prepare(clips, [Whereabouts(), MEL], cache, fleet=workers)
    assert read_frames(clips, Whereabouts(), cache).values.tolist() == [[gpus, gpus, 1]] * 5
    assert_cached(clips, MEL, cache)


def test_writers_of_one_cache_do_not_disturb_each_other(ray, clips, cache):
    jobs = [rows_of(clips[start:]) for start in (0, 0, 1, 2) * 3]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: stages.write_shards(features_of(rows), str(cache)), jobs))
    assert [path.suffix for path in (cache / MEL.key).iterdir()] == [".parquet"] * 3
    assert_cached(clips, MEL, cache)


def test_half_written_files_are_removed_once_they_are_old(ray, clips, cache):
    (cache / MEL.key).mkdir(parents=True)
    old, fresh = (cache / MEL.key / f"{name}.partial" for name in ("old", "fresh"))
    old.touch(), fresh.touch(), os.utime(old, (0, 0))
    prepare(clips, [MEL], cache)
    assert (old.exists(), fresh.exists()) == (False, True)


def test_features_that_would_not_fit_are_refused_before_any_work(ray, clips, cache):
    with pytest.raises(RaysearchError, match="above the limit"):
        prepare([replace(clips[0], seconds=1e8)], [MEL], cache)
    with (
        mock.patch("shutil.disk_usage", return_value=mock.Mock(free=10**6)),
        pytest.raises(RaysearchError, match="free"),
    ):
        prepare(clips, [MEL], cache)
    assert missing(clips, [MEL], cache) == 5


@pytest.mark.parametrize(("front_end", "most_s", "last_s"), [(LogMel(256, 32, 2), 260, 125), (Whereabouts(), 130, 15)])
def test_batches_are_bounded_and_shrink_towards_the_end(cache, front_end, most_s, last_s):
    clips = [Clip(str(n), "", "", digest=str(n), seconds=3) for n in range(5000)]
    batches = plan.plan(clips, lacking(needed(clips, [front_end]), cache), slots=4)
    assert [clip.digest for batch in batches for clip in batch.clips] == [clip.digest for clip in clips]
    assert max(3 * len(batch.clips) for batch in batches) <= most_s
    assert max(3 * len(batch.clips) for batch in batches[-4:]) <= last_s


def test_a_trial_maps_only_the_shards_that_it_needs_and_each_is_read_once(ray, clips, cache, tmp_path, monkeypatch):
    from raysearch.shards import mapped

    monkeypatch.setattr(plan, "_BATCH_CLIPS", 2)
    trained_on = np.array([1, 3])
    prepare(clips, with_copies([MEL], 1), cache, trained_on=trained_on)
    monkeypatch.setattr(mapped, "read_values", reading := mock.Mock(wraps=read_values))
    with SharedFeatures(clips, trained_on, cache, tmp_path) as shared:
        assert shared.reference(MEL) == shared.reference(LogMel())
        early = ray.get(shared.reference(MEL)).take(np.array([3]))
        later = ray.get(shared.reference(MEL, copies=1)).take(np.array([3, 5 + 3, 5 + 0]))
        assert (reading.call_count, later.lengths[2], later.values.flags.writeable) == (2, 0, False)
        expected = extract(with_copies([MEL], 1), [load(clips[3].uri, 0.0, 1.0)]).values()
        for found, frames in zip((early[0], later[1]), expected, strict=True):
            np.testing.assert_allclose(found, frames[0], atol=MEL.step)
    assert not (tmp_path / "mapped").exists()


def test_a_front_ends_pace_is_measured_on_one_thread_as_a_worker_runs_it():
    threads = set()

    @dataclass(frozen=True)
    class Counting(FrontEnd):
        def extract(self, signals):
            threads.update([torch.get_num_threads(), *(pool["num_threads"] for pool in threadpool_info())])
            return [np.zeros((1, 1), np.float32)]

    before = torch.get_num_threads()
    assert plan.extraction_seconds({Counting(): 100.0}, Hardware(2), is_timed=True) > 0
    assert (threads, torch.get_num_threads()) == ({1}, before)
