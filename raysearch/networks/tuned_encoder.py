"""A pretrained encoder of which a part goes on learning, with every layer pooled and weighted."""

import torch
from torch import Tensor, nn

from raysearch.networks.encoder import Encoder
from raysearch.networks.pooling import Pooling, PoolingKind
from raysearch.networks.whisper import Whisper, halved

MOST_DEVIATIONS = 5.0
_MEAN_MOMENTUM = 0.1


class TunedEncoder(Encoder):
    """Its `state_dict` holds only what can change. Untrained, it gives the frozen encoder's means and deviations."""

    wide = True
    is_costly = True
    starts_fitted = True
    mean: Tensor
    precision: Tensor

    def __init__(self, body: Whisper, kept: int, unfrozen: int, lora_rank: int, pooling: PoolingKind) -> None:
        """The first `kept` layers stay. The last `unfrozen` of those learn: whole, or by matrices of `lora_rank`."""
        super().__init__()
        if kept < len(body.layers):
            body.layers, body.layer_norm = body.layers[:kept], nn.LayerNorm(body.shape.d_model)
        learning = body.layers[kept - unfrozen :]
        _freeze(body, spared=set() if lora_rank else set(learning.modules()))
        for module in list(learning.modules()) if lora_rank else ():
            for name, child in module.named_children():
                if isinstance(child, nn.Linear):
                    setattr(module, name, _LowRank(child, lora_rank))
        self.body, self.pooling = body, Pooling(pooling, body.shape.d_model)
        if self.pooling.score is not None:
            nn.init.zeros_(list(self.pooling.score.parameters())[-1])
        self.layer_weights = nn.Parameter(torch.zeros(kept + 1))
        self.size = (kept + 1) * self.pooling.size
        self.register_buffer("mean", torch.zeros(self.size))
        self.register_buffer("precision", torch.zeros(self.size))
        self.is_scaled = True

    def forward(self, frames: Tensor, lengths: Tensor) -> Tensor:
        layers = [self.pooling(state.float(), halved(lengths)) for state in self.body.states(frames, lengths)]
        pooled = torch.cat(layers, 1)
        if not self.is_scaled:
            return pooled
        if self.training:
            # Training shifts every clip's vector alike, which would throw the fitted head. So the mean follows it,
            # and no gradient asks for such a shift (as in batch renormalisation: Ioffe, 2017).
            of_batch = pooled.mean(0)
            self.mean.lerp_(of_batch.detach(), _MEAN_MOMENTUM)
            pooled = pooled - (of_batch - of_batch.detach())
        scaled = ((pooled - self.mean) * self.precision).clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return (scaled.unflatten(1, (len(layers), -1)) * self.layer_weights.exp()[:, None]).flatten(1)

    def pretrained_parameters(self) -> list[Tensor]:
        return [parameter for name, parameter in self.body.named_parameters() if ".low_rank." not in name]


class _LowRank(nn.Module):
    """A frozen linear map plus a product of two thin matrices that starts at zero (Hu and others, 2021)."""

    def __init__(self, frozen: nn.Linear, rank: int) -> None:
        super().__init__()
        down, up = nn.Linear(frozen.in_features, rank, bias=False), nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(up.weight)
        self.frozen, self.low_rank = frozen, nn.Sequential(down, up)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.frozen(inputs) + self.low_rank(inputs)


def _freeze(network: nn.Module, spared: set[nn.Module]) -> None:
    """As buffers that are not saved, the weights reach no optimiser, checkpoint or bundle."""
    for module in set(network.modules()) - spared:
        for name, parameter in list(module.named_parameters(recurse=False)):
            delattr(module, name)
            module.register_buffer(name, parameter.detach(), persistent=False)
