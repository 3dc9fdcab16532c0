import numpy as np
import pytest
import torch

from raysearch.features.frames import Frames
from raysearch.networks.encoder import SupervisedNetwork
from raysearch.networks.transformer import Transformer
from raysearch.training.augment import Augmentation
from raysearch.training.batches import DeviceClips, shuffled_batches
from raysearch.training.scoring import Scorer, windows


def counting(lengths):
    """Frames that hold their own position, from 1."""
    return Frames.of([np.arange(1, length + 1, dtype=np.float32)[:, None].repeat(10, 1) for length in lengths])


def predictor(window):
    torch.manual_seed(0)
    return SupervisedNetwork(Transformer(10, window, layers=1, heads=1, width=4, ffn_width=4), 10, 2, window, "none")


@pytest.mark.parametrize("clips", [2, 8, 9, 10, 17])
def test_an_epoch_holds_every_clip_once_and_no_batch_of_one(clips):
    batches = shuffled_batches(np.arange(clips), 8, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(clips))
    assert min(map(len, batches)) > 1


def test_shared_read_only_frames_are_gathered_without_a_copy_of_them():
    frames = counting([2, 5, 3]).take(np.array([2, 0]))
    frames.values.flags.writeable = False
    source = DeviceClips(frames, "cpu")
    padded, lengths = source.padded(torch.tensor([1, 0]), 4)
    assert padded[..., 0].tolist() == [[1, 2, 0, 0], [1, 2, 3, 0]]
    assert lengths.tolist() == [2, 3]
    assert np.shares_memory(source.values.numpy(), frames.values)


def test_windows_cover_every_frame_and_stay_within_the_clip():
    lengths = np.arange(1, 60)
    clips, firsts = windows(lengths, 10)
    for clip, length in enumerate(lengths):
        covered = {first + step for first in firsts[clips == clip] for step in range(min(10, length))}
        assert covered == set(range(length))


def test_a_long_clip_scores_the_mean_of_its_windows():
    network, clip = predictor(10), np.random.default_rng(0).normal(size=(30, 10)).astype(np.float32)
    parts = Scorer(network, Frames.of(np.split(clip, 3)))()
    np.testing.assert_allclose(Scorer(network, Frames.of([clip]))()[0], parts.mean(0), atol=1e-5)


def draw(augmentation, length, window=20):
    source = DeviceClips(counting([length]), "cpu")
    return augmentation.draw(predictor(window), source, torch.zeros(300, dtype=torch.int64), window)


def test_a_long_clip_is_cropped_at_every_place():
    frames, _ = draw(Augmentation(), 25)
    assert set(frames[:, 0, 0].tolist()) == {1, 2, 3, 4, 5, 6}
    assert (frames.diff(dim=1) == 1).all()


def test_cut_removes_one_block_of_at_most_its_share():
    frames, lengths = draw(Augmentation(cut=0.25), 16)
    assert set(lengths.tolist()) == {12, 13, 14, 15, 16}
    for clip, length in zip(frames[..., 0], lengths, strict=True):
        missing = sorted(set(range(1, 17)) - set(clip[:length].tolist()))
        assert len(missing) == 16 - length
        assert (np.diff(missing) == 1).all()
        assert not clip[length:].any()


def test_masks_cover_up_to_their_share_of_the_clip_itself():
    in_time = draw(Augmentation(time_mask=0.5), 8)[0][:, :8, 0]
    in_features = draw(Augmentation(feature_mask=0.2), 8)[0][:, 0]
    assert set((in_time == 0).sum(1).tolist()) == {0, 1, 2, 3, 4}
    assert set((in_features == 0).sum(1).tolist()) == {0, 1, 2}


def test_offset_noise_is_constant_over_a_clip_and_spares_its_padding():
    frames, _ = draw(Augmentation(offset_noise=0.5), 8)
    assert (frames[:, 0] - 1).std() == pytest.approx(0.5, abs=0.03)
    torch.testing.assert_close(frames[:, :8].diff(dim=1), torch.ones(300, 7, 10))
    assert not frames[:, 8:].any()
