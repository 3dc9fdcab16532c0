"""A clip played faster or slower, in torch, so that a model that hears several speeds can be exported."""

from functools import cache

from torch import Tensor
from torch.nn import functional
from torchaudio.transforms import Resample


def at_speed(samples: Tensor, speed: float) -> Tensor:
    """[samples]. Pitch and formants move with it, as in another voice. The speed counts to a hundredth."""
    if (hundredths := round(100 * speed)) == 100:
        return samples
    filters = _filters(hundredths)
    stride = hundredths // filters.gcd
    # The library's own forward pass takes the length as a fixed number.
    edged = functional.pad(samples[None, None], (filters.width, filters.width + stride))
    return functional.conv1d(edged, filters.kernel.to(samples.device), stride=stride)[0].mT.flatten()


@cache
def _filters(hundredths: int) -> Resample:
    return Resample(hundredths, 100, "sinc_interp_kaiser", lowpass_filter_width=24)
