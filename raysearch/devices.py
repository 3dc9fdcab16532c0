"""What a device is good at."""

import gc
import timeit
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

from raysearch.errors import first_line

_GPU_GFLOPS, _BFLOAT16_CORE_GFLOPS, _CORE_GFLOPS = 5_000.0, 220.0, 70.0
_SUSTAINED_SHARE, _SUSTAINED_SHARE_IN_BFLOAT16 = 0.7, 0.6
"""Of the pace of a bare matrix product."""


def has_fast_bf16(device: str) -> bool:
    """Whether the hardware multiplies in bfloat16 itself; emulation is slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    is_allowed = torch.backends.cpu.get_cpu_capability() == "AVX512"  # ATEN_CPU_CAPABILITY=avx2 turns it off.
    return device == "cpu" and is_allowed and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def gpu_problem() -> str | None:
    """Why this process cannot use its GPU. On a card that is too old torch finds it, and every kernel fails."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ones = torch.ones(1, 8, 8, device="cuda")
            torch.nn.functional.conv1d(ones @ ones, ones).sum().item()
    except (RuntimeError, AssertionError) as error:  # A build without CUDA asserts.
        return first_line(error)[:300]
    return None


def free_gpu_memory() -> None:
    """Others share the card."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


@contextmanager
def one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def encoder_gflops(cpus: int, gpus: int, is_timed: bool) -> float:
    """What all the workers sustain on an encoder. Untimed, it does not depend on what else a machine is doing."""
    if gpus:
        return gpus * _GPU_GFLOPS
    if is_timed:
        return cpus * (_SUSTAINED_SHARE_IN_BFLOAT16 if has_fast_bf16("cpu") else _SUSTAINED_SHARE) * _core_gflops()
    return cpus * (_BFLOAT16_CORE_GFLOPS if has_fast_bf16("cpu") else _CORE_GFLOPS)


@cache
def _core_gflops() -> float:
    """How fast one core of this machine multiplies matrices of an encoder's size, measured in a tenth of a second."""
    kind = torch.bfloat16 if has_fast_bf16("cpu") else torch.float32
    frames, weights = torch.ones(128, 768, dtype=kind), torch.ones(2048, 768, dtype=kind)
    with one_thread():
        seconds = timeit.repeat(lambda: torch.nn.functional.linear(frames, weights), number=1, repeat=15)
    return 2 * len(frames) * weights.numel() / min(seconds) / 1e9
