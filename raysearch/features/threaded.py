"""How a prediction uses this process's cores. A short clip is too little work for a library to share out."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from threading import Lock

from threadpoolctl import threadpool_limits

from raysearch.audio.waveform import Waveform
from raysearch.features.frames import Frames
from raysearch.features.front_end import Features, FrontEnd, extract

_CLIPS_A_TASK = 4
# These settings hold for the whole process, so whoever changes one must be the one to put it back.
_changing_blas, _changing_torch = Lock(), Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy's idle threads spin on the cores that torch's need, which doubles a clip's time."""
    if not _changing_blas.acquire(blocking=False):
        yield
        return
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _changing_blas.release()


def extract_on_cores(front_ends: Sequence[FrontEnd], waveforms: Sequence[Waveform], device: str) -> Features:
    """What `extract` gives. As many threads as torch would use each take clips of their own."""
    tasks = [waveforms[at : at + _CLIPS_A_TASK] for at in range(1, len(waveforms), _CLIPS_A_TASK)]
    if device != "cpu" or len(tasks) < 2:
        return extract(front_ends, waveforms, device)
    parts = [extract(front_ends, waveforms[:1])]  # It loads the libraries and the encoder, once.
    with _threads() as pool:
        parts += pool.map(partial(extract, front_ends), tasks)
    return {front_end: Frames.joined([part[front_end] for part in parts]) for front_end in parts[0]}


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    import torch

    from raysearch.devices import one_thread

    with _changing_torch:
        count = torch.get_num_threads()
        with one_thread(), ThreadPoolExecutor(count, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            yield pool
