"""What a device is good at."""

import torch


def has_fast_bf16(device: str) -> bool:
    """Whether the hardware multiplies in bfloat16 itself; emulation is slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device == "cpu" and bool(torch.cpu._is_avx512_bf16_supported())
