"""Softmax attention for narrow heads on a CPU, where passes over the scores cost more than the products.

Time is the last axis throughout, so vector instructions stay full however narrow a head is. The scores are
touched once each way: a row of ones under the values makes their product with the exponentials yield the
softmax's denominators too, and zeroing a padded key's column of values leaves it out of both.
"""

import math
from typing import Any

import torch
from torch import Tensor

# Softmax subtracts the largest score only to stay within floating point's range. Up to this sum it need not.
_MAX_TOTAL = 1e18


def attend(projected: Tensor, valid: Tensor, heads: int) -> Tensor | None:
    """Queries, keys and values [clips * time, 3 * width] to [clips * time, width]; `valid` is [clips, 1, 1, time].

    None if the scores are too large for this method.
    """
    mixed, totals = _Attend.apply(projected, valid.to(projected.dtype), heads)
    least, most = totals.aminmax()
    return mixed if float(least) > 1 / _MAX_TOTAL and float(most) < _MAX_TOTAL else None


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, valid: Tensor, heads: int) -> tuple[Tensor, Tensor]:
        clips, time = valid.shape[0], valid.shape[-1]
        split = projected.view(clips, time, 3, heads, -1).permute(2, 0, 3, 4, 1)
        width = split.shape[3]
        queries, keys = split[:2].contiguous().flatten(1, 2)  # [clips * heads, head width, time]
        values = torch.cat([split[2], valid.expand(-1, heads, 1, -1)], 2).mul_(valid).flatten(0, 1)
        # Torch's exp is the faster in bfloat16, and its exp2 in float32.
        if projected.dtype == torch.bfloat16:
            odds = torch.bmm(keys.mT, queries * width**-0.5).exp_()  # [clips * heads, keys, queries]
        else:
            odds = torch.bmm(keys.mT, queries * (width**-0.5 / math.log(2))).exp2_()
        sums, totals = torch.bmm(values, odds).split([width, 1], 1)
        mixed = sums / totals
        ctx.save_for_backward(queries, keys, values, odds, totals, mixed, valid)
        ctx.mark_non_differentiable(totals)
        return mixed.view(clips, -1, time).mT.flatten(0, 1), totals

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        queries, keys, values, odds, totals, mixed, valid = ctx.saved_tensors
        clips, (_, width, time) = len(valid), mixed.shape
        by_sums = gradients[0].reshape(clips, time, -1).mT.reshape(mixed.shape) / totals
        by_totals = (by_sums * mixed).sum(1, keepdim=True).neg_()
        by_scores = torch.bmm(values.mT, torch.cat([by_sums, by_totals], 1)).mul_(odds)
        result = mixed.new_empty(3, *mixed.shape)
        torch.bmm(keys, by_scores, out=result[0])
        torch.bmm(queries, by_scores.mT, out=result[1])
        torch.bmm(by_sums, odds.mT, out=result[2])
        result[:2] *= width**-0.5
        result[2].view(clips, -1, width, time).mul_(valid)
        return result.view(3, clips, -1, time).permute(1, 3, 0, 2).reshape(clips * time, -1), None, None
