"""ResNeSt and ResNet from timm, reading a window of frames as a one-channel image."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from raysearch.networks.encoder import Encoder
from raysearch.networks.split_attention import SplitAttention

_BLOCKS_BY_DEPTH = {
    10: (1, 1, 1, 1),
    14: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    26: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
}
_WITHOUT_BOTTLENECKS = (10, 18, 34)
# Any fewer frames are one column by the last strided convolution, where oneDNN's bfloat16 weight gradient is garbage.
_MIN_FRAMES = 17


class Residual(Encoder):
    """`width` is the first stage's channels, 64 in the published networks; each later stage doubles it."""

    fixed_window = True
    wide = True

    def __init__(self, block: type[nn.Module], depth: int, width: int, **options: Any) -> None:
        from timm.models.resnet import ResNet

        super().__init__()
        channels = tuple(width << stage for stage in range(4))
        self.body = ResNet(block, _BLOCKS_BY_DEPTH[depth], num_classes=0, in_chans=1, channels=channels, **options)
        self.body.to(memory_format=torch.channels_last)
        self.size = self.body.num_features

    def take_image_weights(self, weights: dict[str, Tensor]) -> None:
        """From the same network for colour images. A grey image is three equal colours, so their filters add up."""
        own = self.body.state_dict()
        first = next(iter(own))
        self.body.load_state_dict({name: weights[name] for name in own} | {first: weights[first].sum(1, keepdim=True)})

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        frames = functional.pad(frames, (0, 0, 0, max(0, _MIN_FRAMES - frames.shape[1])))
        # One channel counts as either layout, so only its strides can ask for channels-last.
        return self.body(frames.mT.contiguous()[..., None].permute(0, 3, 1, 2))


def resnest(depth: int, width: int, radix: int, cardinality: int) -> Residual:
    """Depth 50, width 64, radix 2 and cardinality 1 make timm's `resnest50d`."""
    from timm.models.resnest import ResNestBottleneck

    network = Residual(
        ResNestBottleneck,
        depth,
        width,
        stem_type="deep",
        stem_width=width // 2,
        avg_down=True,
        cardinality=cardinality,
        base_width=64 // cardinality,  # the cardinal groups divide the width between them
        block_args={"radix": radix, "avd": True, "avd_first": False},
    )
    for block in [module for module in network.modules() if isinstance(module, ResNestBottleneck)]:
        block.conv2 = SplitAttention(block.conv2)
    return network


def resnet(depth: int, width: int) -> Residual:
    from timm.models.resnet import BasicBlock, Bottleneck

    return Residual(BasicBlock if depth in _WITHOUT_BOTTLENECKS else Bottleneck, depth, width)
