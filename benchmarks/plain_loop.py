"""The training loop of plain_sweep.py, without Ray: eager, float32, batches from the host."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

BATCH = 32


def plain_epochs(
    model: nn.Module,
    train_x: Tensor,
    train_y: Tensor,
    dev_x: Tensor,
    dev_y: Tensor,
    *,
    epochs: int,
    learning_rate: float,
    device: str = "cpu",
) -> Iterator[float]:
    """Yields each epoch's dev accuracy."""
    optimizer = torch.optim.Adam(model.to(device).parameters(), learning_rate)
    for _ in range(epochs):
        model.train()
        for x, y in DataLoader(TensorDataset(train_x, train_y), BATCH, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x.to(device)), y.to(device)).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            accuracy = (model(dev_x.to(device)).argmax(1) == dev_y.to(device)).float().mean().item()
        yield accuracy
