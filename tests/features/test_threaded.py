import numpy as np
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from raysearch.features.embeddings import Embeddings
from raysearch.features.front_end import extract
from raysearch.features.spectral import Mfcc
from raysearch.features.threaded import extract_on_cores, one_blas_thread
from raysearch.features.treated import treated


def test_several_threads_give_each_clip_its_own_features_and_leave_the_libraries_as_they_were(encoder):
    random, front_ends = np.random.default_rng(0), [treated(Mfcc(), trim=True), Embeddings(encoder)]
    clips = [random.normal(0, 0.1, length).astype(np.float32) for length in random.integers(100, 9000, 23)]
    alone = extract(front_ends, clips)
    with threadpool_limits(2):
        before = threadpool_info(), torch.get_num_threads()
        with one_blas_thread(), one_blas_thread():
            shared = extract_on_cores(front_ends, clips, "cpu")
        assert (threadpool_info(), torch.get_num_threads()) == before
    for front_end in front_ends:
        for ours, theirs in zip(shared[front_end], alone[front_end], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-3)
