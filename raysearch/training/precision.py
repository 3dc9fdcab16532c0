"""When to compute in bfloat16."""

from contextlib import AbstractContextManager, nullcontext

import torch

from raysearch.devices import has_fast_bf16


def prefers_bf16(device: str, wide: bool) -> bool:
    """`wide`: large matrix products dominate the step. Otherwise a CPU loses more in casts than it gains."""
    return has_fast_bf16(device) and (wide or torch.device(device).type == "cuda")


def autocast(device: str, bf16: bool) -> torch.autocast:
    # A CUDA graph must cast the weights anew at each replay, so the casts cannot be cached.
    kind = torch.device(device).type
    return torch.autocast(kind, torch.bfloat16, enabled=bf16, cache_enabled=kind == "cpu")


def true_float32(device: torch.device) -> AbstractContextManager[None]:
    """Left alone, cuDNN rounds float32 to ten bits."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False) if device.type == "cuda" else nullcontext()
