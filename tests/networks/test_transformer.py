import pytest
import torch
from torch import nn
from torch.nn import functional

from raysearch.networks import narrow_heads
from raysearch.networks.dropout import Dropout
from raysearch.networks.encoder import valid_frames
from raysearch.networks.feed_forward import FeedForward
from raysearch.networks.pooling import Pooling
from raysearch.networks.transformer import Transformer

NAMES = {
    "attention.inputs.": "self_attn.in_proj_",
    "attention.output.": "self_attn.out_proj.",
    "ffn.0.": "linear1.",
    "ffn.2.": "linear2.",
    "attention_norm.": "norm1.",
    "ffn_norm.": "norm2.",
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def torch_layer(layer, heads):
    plain = nn.TransformerEncoderLayer(36, heads, 20, dropout=0, batch_first=True)
    weights = layer.state_dict()
    plain.load_state_dict({new + end: weights[old + end] for old, new in NAMES.items() for end in ("weight", "bias")})
    return plain


@pytest.mark.parametrize(
    ("heads", "time", "loudness"),
    [(2, 30, 1), (4, 30, 1), (12, 30, 1), (1, 30, 1), (12, 200, 1), (3, 30, 30)],
    ids=["2 heads", "odd head width", "12 heads", "wide head", "long window", "huge scores"],
)
def test_packed_transformer_matches_torchs_encoder_in_outputs_and_gradients(heads, time, loudness):
    network = Transformer(7, time, layers=2, heads=heads, width=36, ffn_width=20, dropout=0)
    lengths = torch.tensor([time, 1, *torch.randint(1, time, (17,))])
    valid = valid_frames(lengths, time)
    frames = (loudness * torch.randn(19, time, 7) * valid[..., None]).requires_grad_()
    states = network.project(frames) + network.positions
    for layer in network.layers:
        states = torch_layer(layer, heads)(states, src_key_padding_mask=~valid)
    plain = (states * valid[..., None]).sum(1) / lengths[:, None]

    fast = network(frames, lengths)

    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=1e-3)
    direction = torch.randn_like(fast)
    gradients = [torch.autograd.grad(result, frames, direction)[0] for result in (fast, plain)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_a_feed_forward_in_blocks_matches_its_plain_layers_in_outputs_and_gradients():
    network = FeedForward(12, 1023).double()
    rows, direction = torch.randn(2, 1000, 12, dtype=torch.float64).unbind()
    results = [way(rows.requires_grad_()) for way in (network, nn.Sequential(*network))]
    torch.testing.assert_close(*results)
    inputs = rows, *network.parameters()
    torch.testing.assert_close(*(torch.autograd.grad(result, inputs, direction) for result in results))


@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-12), (torch.bfloat16, 0.02)])
def test_narrow_heads_match_scaled_dot_product_attention(dtype, error):
    valid = valid_frames(torch.tensor([24, 9, 1]), 24)[:, None, None]
    projected = torch.randn(3 * 24, 3 * 12).to(dtype).requires_grad_()
    heads = projected.double().view(3, 24, 3, 4, 3).permute(2, 0, 3, 1, 4)
    plain = functional.scaled_dot_product_attention(*heads, valid).transpose(1, 2).reshape(-1, 12)
    fast = narrow_heads.attend(projected, valid, 4).double()
    direction = torch.randn_like(fast)
    ours, theirs = (torch.autograd.grad(result, projected, direction)[0].double() for result in (fast, plain))
    assert (fast - plain).norm() < error * plain.norm()
    assert (ours - theirs).norm() < error * theirs.norm()


@pytest.mark.parametrize("key", [30.0, -30.0])
def test_narrow_heads_decline_scores_beyond_floating_points_range(key):
    projected = torch.tensor([[30.0, key, 1.0]] * 4)
    assert narrow_heads.attend(projected, torch.ones(1, 1, 1, 4, dtype=torch.bool), 1) is None


def test_attention_map_is_that_of_torchs_layer():
    network = Transformer(7, 20, layers=1, heads=3, width=36, ffn_width=20).eval()
    frames = torch.randn(1, 13, 7)
    tokens = network.project(frames) + network.positions[:13]
    _, plain = torch_layer(network.layers[0], 3).self_attn(tokens, tokens, tokens)
    torch.testing.assert_close(network.attention(frames, torch.tensor([13])), plain[0])


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropout, ones = Dropout(0.1), torch.ones(401, 499)
    dropped = dropout(ones)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.003)
    assert dropped.max() == pytest.approx(1 / 0.9, rel=1e-4)
    assert not torch.equal(dropped, dropout(ones))
    assert torch.equal(dropout.eval()(ones), ones)


def test_statistics_pooling_is_the_mean_and_deviation_of_the_valid_frames():
    states = torch.randn(1, 9, 4)
    expected = torch.cat([states[0, :5].mean(0), states[0, :5].std(0, correction=0)])
    torch.testing.assert_close(Pooling("statistics", 4)(states, torch.tensor([5]))[0], expected, atol=1e-4, rtol=0)
