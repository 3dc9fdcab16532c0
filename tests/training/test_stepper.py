import copy
import subprocess
import sys

import pytest
import torch
from torch import nn

from raysearch.training.optimiser import adamw
from raysearch.training.stepper import Stepper

ONE_STEP = """
import sys, torch
import raysearch.networks.crnn, raysearch.networks.residual, raysearch.networks.transformer
from raysearch.training.trainer import adamw, Stepper
weight = torch.ones(1, requires_grad=True)
Stepper(weight.sum, adamw([weight], 0.1), max_gradient_norm=1).step()
print(*{"pydantic", "timm"} & set(sys.modules))
"""


def test_steps_match_a_plain_loop_with_adamw_and_clipping():
    torch.manual_seed(0)
    ours = nn.Sequential(nn.Conv2d(3, 4, 2), nn.Tanh(), nn.Conv2d(4, 1, 2))
    plain = copy.deepcopy(ours)
    ours.to(memory_format=torch.channels_last)
    stepper = Stepper(lambda x: ours(x).square().mean(), adamw(ours.parameters(), 0.01, 0.1), max_gradient_norm=0.2)
    optimiser, losses = torch.optim.AdamW(plain.parameters(), 0.01, weight_decay=0.1), []
    for batch in torch.randn(6, 5, 3, 4, 4):
        stepper.step(batch)
        optimiser.zero_grad()
        loss = plain(batch).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.2)
        optimiser.step()
        losses.append(loss.item())
    assert stepper.mean_loss() == pytest.approx(sum(losses) / 6, rel=1e-5)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_a_loss_that_is_not_finite_raises_at_the_end_of_the_epoch():
    weight = torch.ones(1, requires_grad=True)
    stepper = Stepper(lambda factor: weight.sum() * factor, adamw([weight], 0.1))
    stepper.step(torch.inf)
    stepper.step(1.0)
    with pytest.raises(FloatingPointError):
        stepper.mean_loss()


def test_training_imports_neither_pydantic_nor_timm():
    assert subprocess.check_output([sys.executable, "-c", ONE_STEP], text=True).split() == []
