import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.layers import SplitAttn

from raysearch.families.base import Context
from raysearch.models.composite import Recipe
from raysearch.networks.residual import resnest, resnet
from raysearch.networks.split_attention import SplitAttention
from raysearch.tasks import Scale


@pytest.mark.parametrize(
    ("name", "build"), [("resnest50d", lambda: resnest(50, 64, 2, 1)), ("resnet50", lambda: resnet(50, 64))]
)
def test_paper_size_networks_compute_what_timms_do(name, build):
    torch.manual_seed(0)
    ours, plain = build().eval(), timm.create_model(name, in_chans=1, num_classes=0, zero_init_last=False).eval()
    ours.body.load_state_dict(plain.state_dict())
    frames = torch.randn(2, 32, 36)
    with torch.no_grad():
        expected = plain(frames.mT[:, None].contiguous())
        assert (ours(frames, torch.tensor([32, 32])) - expected).norm() < 1e-4 * expected.norm()


@pytest.mark.parametrize(
    ("family", "depth", "name"), [("resnet", 18, "resnet18.a1_in1k"), ("resnest", 14, "resnest14d.gluon_in1k")]
)
def test_a_pretrained_network_starts_as_timms_on_a_grey_image(family, depth, name, tmp_path, monkeypatch):
    assert name in timm.list_pretrained()
    coloured = timm.create_model(name.partition(".")[0], zero_init_last=False).eval()
    save_file(coloured.state_dict(), tmp_path / "weights")
    monkeypatch.setattr(
        "raysearch.families.resnet.hub_file", lambda hub_name, _: {f"timm/{name}": tmp_path / "weights"}[hub_name]
    )
    recipe = Recipe({"family": family, "model": {"depth": depth, "width": 64, "pretrained": True}})
    context = Context(Scale(), score=None)
    network = recipe.family.network(recipe.config, context.task).eval()
    recipe.family.initialise(network, recipe.config, None, None, context)
    frames = torch.randn(2, 32, 36)
    with torch.no_grad():
        expected = coloured.forward_head(coloured.forward_features(frames.mT[:, None].repeat(1, 3, 1, 1)), True)
        assert (network.encoder(frames, None) - expected).norm() < 1e-4 * expected.norm()
    with pytest.raises(ValueError, match="need width 64"):
        Recipe({"family": family, "model": {"depth": depth, "pretrained": True}}).config  # noqa: B018


@pytest.mark.parametrize(("radix", "cardinality"), [(1, 1), (2, 1), (4, 2)])
def test_split_attention_has_timms_outputs_and_gradients_and_stays_channels_last(radix, cardinality):
    torch.manual_seed(0)
    plain = SplitAttn(16, radix=radix, groups=cardinality, norm_layer=torch.nn.BatchNorm2d).double()
    images = torch.randn(4, 16, 5, 7).double().contiguous(memory_format=torch.channels_last).requires_grad_()
    expected, found = plain(images), SplitAttention(plain)(images)
    assert found.is_contiguous(memory_format=torch.channels_last)
    torch.testing.assert_close(found, expected)
    inputs = [images, *plain.parameters()]
    torch.testing.assert_close(*(torch.autograd.grad(output.square().sum(), inputs) for output in (found, expected)))


def test_bfloat16_gradients_are_sound_for_a_very_short_window():
    torch.manual_seed(0)
    network, frames, gradients = resnet(10, 8).eval(), torch.randn(4, 5, 36), []
    torch.nn.init.ones_(network.body.layer4[0].bn2.weight)  # it starts at zero, which would hide the gradient
    for bf16 in (True, False):
        with torch.autocast("cpu", enabled=bf16):
            total = network(frames, torch.full((4,), 5)).sum()
        gradients.append(torch.autograd.grad(total, network.body.layer4[0].conv1.weight)[0])
    assert (gradients[0] - gradients[1]).norm() < 0.5 * gradients[1].norm()
