"""When to compute in bfloat16."""

import torch


def has_fast_bf16(device: str) -> bool:
    """Whether the hardware multiplies in bfloat16 itself; emulation is slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return torch.cpu._is_avx512_bf16_supported()


def prefers_bf16(device: str, wide: bool) -> bool:
    """`wide`: large matrix products dominate the step. Otherwise a CPU loses more in casts than it gains."""
    return has_fast_bf16(device) and (wide or torch.device(device).type == "cuda")


def autocast(device: str, bf16: bool) -> torch.autocast:
    # A CUDA graph must cast the weights anew at each replay, so the casts cannot be cached.
    kind = torch.device(device).type
    return torch.autocast(kind, torch.bfloat16, enabled=bf16, cache_enabled=kind == "cpu")
