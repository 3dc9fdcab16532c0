"""timm's split attention, kept channels-last. Its own forward pass changes the memory layout twice a block."""

from typing import Any

from torch import Tensor, nn


class SplitAttention(nn.Module):
    """Takes over the layers of a `timm.layers.SplitAttn` under their own names, so either loads the other's weights."""

    def __init__(self, timms: Any) -> None:
        super().__init__()
        self.radix, self.rsoftmax = timms.radix, timms.rsoftmax
        self.conv, self.bn0, self.fc1, self.bn1, self.fc2 = timms.conv, timms.bn0, timms.fc1, timms.bn1, timms.fc2

    def forward(self, images: Tensor) -> Tensor:
        """[batch, channels, height, width]"""
        splits = self.bn0(self.conv(images)).relu_()
        batch, _, height, width = splits.shape
        splits = splits.permute(0, 2, 3, 1).reshape(batch, height * width, self.radix, -1)
        pooled = splits.mean(1).sum(1)[..., None, None]
        shares = self.rsoftmax(self.fc2(self.bn1(self.fc1(pooled)).relu_()))
        mixed = (splits * shares.reshape(batch, 1, self.radix, -1)).sum(2)
        return mixed.unflatten(1, (height, width)).permute(0, 3, 1, 2)
