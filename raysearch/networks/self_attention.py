"""Multi-head self-attention over clips laid end to end, with little padding between them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from raysearch.networks import narrow_heads
from raysearch.networks.encoder import is_for_a_graph, valid_frames

_GROUP_CLIPS = 8
# A CPU compiles a bfloat16 kernel for each new shape, so shapes are kept few.
_TIME_MULTIPLE = 8
# Up to here, `narrow_heads` is faster than torch's fused kernel, and its whole score matrices are small.
_MAX_NARROW_TIME = 192
_MAX_NARROW_HEAD_WIDTH = 24


class Group(NamedTuple):
    clips: int
    time: int
    valid: Tensor  # [clips, 1, 1, time]: false for padding


class Packing:
    """On a CPU, clips are sorted into groups, each padded only to its own longest.

    A GPU or an export gets one group: finding the groups would make the host wait, and a graph needs fixed shapes.
    """

    def __init__(self, lengths: Tensor, time: int) -> None:
        self._shape = lengths.shape[0], time
        self._rows: Tensor | None = None
        if is_for_a_graph(lengths):
            self.groups = [_group(lengths, time)]
            return
        self.groups, rows = [], []
        for clips in lengths.argsort(stable=True).split(_GROUP_CLIPS):
            longest = min(time, -(-int(lengths[clips[-1]]) // _TIME_MULTIPLE) * _TIME_MULTIPLE)
            self.groups.append(_group(lengths[clips], longest))
            rows.append((clips[:, None] * time + torch.arange(longest)).flatten())
        self._rows = torch.cat(rows)

    def pack(self, states: Tensor) -> Tensor:
        """[batch, time, width] to [rows, width]."""
        rows = states.flatten(0, 1)
        return rows if self._rows is None else rows.index_select(0, self._rows)

    def unpack(self, rows: Tensor) -> Tensor:
        """[rows, width] to [batch, time, width], with anything finite in the padding."""
        if self._rows is not None:
            rows = rows.new_zeros(self._shape[0] * self._shape[1], rows.shape[1]).index_copy(0, self._rows, rows)
        return rows.unflatten(0, self._shape)


def _group(lengths: Tensor, time: int) -> Group:
    return Group(lengths.shape[0], time, valid_frames(lengths, time)[:, None, None])


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.inputs, self.output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        nn.init.xavier_uniform_(self.inputs.weight)
        nn.init.zeros_(self.inputs.bias)
        nn.init.zeros_(self.output.bias)

    def forward(self, rows: Tensor, groups: list[Group]) -> Tensor:
        """[rows, width], packed as `groups` says."""
        parts = self.inputs(rows).split([group.clips * group.time for group in groups])
        mixed = [self._attend(part, group) for part, group in zip(parts, groups, strict=True)]
        return self.output(torch.cat(mixed) if len(mixed) > 1 else mixed[0])

    def weights(self, rows: Tensor) -> Tensor:
        """[heads, queries, keys] for the rows of one clip."""
        queries, keys, _ = self.inputs(rows).view(len(rows), 3, self.heads, -1).permute(1, 2, 0, 3)
        return (queries @ keys.mT * self.head_width**-0.5).softmax(-1)

    def _attend(self, projected: Tensor, group: Group) -> Tensor:
        """[clips * time, 3 * width] to [clips * time, width]."""
        small = group.time <= _MAX_NARROW_TIME and self.head_width <= _MAX_NARROW_HEAD_WIDTH
        is_narrow = small and not is_for_a_graph(projected)
        mixed = narrow_heads.attend(projected, group.valid, self.heads) if is_narrow else None
        return self._fused(projected, group) if mixed is None else mixed

    def _fused(self, projected: Tensor, group: Group) -> Tensor:
        # The fast kernels want head widths in eights; zeros add nothing to a dot product.
        split = projected.view(group.clips, group.time, 3, self.heads, -1)
        split = functional.pad(split, (0, -self.head_width % 8))
        if not split.is_cuda:
            split = split.float()  # the CPU's fused kernel is several times slower in bfloat16
        queries, keys, values = split.permute(2, 0, 3, 1, 4)
        with torch.autocast(split.device.type, enabled=False):
            mixed = functional.scaled_dot_product_attention(
                queries, keys, values, group.valid, scale=self.head_width**-0.5
            )
        return mixed[..., : self.head_width].transpose(1, 2).reshape(projected.shape[0], -1).to(projected.dtype)
