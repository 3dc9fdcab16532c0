"""The networks against the paper's equations, written out for one clip and one step at a time."""

import pytest
import torch

from raysearch.networks import additive_attention
from raysearch.networks.autoencoders import AttentionAutoencoder, RecurrentAutoencoder, Shape, Timeline
from raysearch.networks.recurrent_cells import RecurrentLayer

CELLS = ["gru", "lstm", "peephole_lstm"]
KINDS = ["uni-uni", "uni-bi", "bi-uni", "bi-bi", "attention"]
BANDS, UNITS, LENGTHS = 3, 4, torch.tensor([6, 1, 4])


def randomised(module):
    torch.manual_seed(0)
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module


def build(kind, cell, pooling="last"):
    shape = Shape(BANDS, cell, 2, UNITS, 5, not kind.startswith("uni"), pooling)
    if kind == "attention":
        return randomised(AttentionAutoencoder(shape, alignment_units=7))
    return randomised(RecurrentAutoencoder(shape, bidirectional_decoder=kind.endswith("bi")))


def noise(*shape):
    return torch.rand(*shape, dtype=torch.float64) * 2 - 1


def run_by_equations(layer, inputs, y=None, context=None):
    rnn, width = layer.rnn, len(inputs[0])
    y = torch.zeros(layer.units, dtype=torch.float64) if y is None else y
    context = y[:0] if context is None else context
    W, C, R = rnn.weight_ih_l0[:, :width], rnn.weight_ih_l0[:, width:], rnn.weight_hh_l0
    p_i, p_f, p_o = layer.peepholes if layer.cell == "peephole_lstm" else (0, 0, 0)
    c, outputs = torch.zeros_like(y), []
    for x in inputs:
        fed, recurrent = W @ x + C @ context + rnn.bias_ih_l0, R @ y + rnn.bias_hh_l0
        if layer.cell == "gru":
            r, z, _ = torch.sigmoid(fed + recurrent).chunk(3)
            y = z * y + (1 - z) * torch.tanh(fed.chunk(3)[2] + r * recurrent.chunk(3)[2])
        else:
            i, f, z, o = (fed + recurrent).chunk(4)
            c = torch.sigmoid(i + p_i * c) * torch.tanh(z) + torch.sigmoid(f + p_f * c) * c
            y = torch.sigmoid(o + p_o * c) * torch.tanh(c)
        outputs.append(y)
    return torch.stack(outputs)


def attend_by_equations(attention, query, states):
    W, U, v = attention.query.weight, attention.key.weight, attention.vector
    e = torch.stack([v @ torch.tanh(W @ query + U @ state) for state in states])
    alpha = e.exp() / e.exp().sum()
    return sum(weight * state for weight, state in zip(alpha, states, strict=True))


def autoencode_by_equations(network, clip):
    """The squared errors and the representations of one unpadded clip."""
    states, finals = clip, []
    for depth, layer in enumerate(network.encoder.forwards):
        directions = [run_by_equations(layer, states)]
        finals.append(directions[0][-1])
        if network.encoder.backwards:
            directions.append(run_by_equations(network.encoder.backwards[depth], states.flip(0)).flip(0))
            finals.append(directions[1][0])
        states = torch.cat(directions, dim=1)
    vector = torch.tanh(network.encoder.fully_connected(torch.cat(finals)))
    target, initial = clip.flip(0), network.bridge(vector)

    def delayed(frames):
        return torch.cat([torch.zeros_like(frames[:1]), frames[:-1]])

    def run_stack(stack, inputs, first, second, context=None):
        return run_by_equations(stack.layers[1], run_by_equations(stack.layers[0], inputs, first, context), second)

    if isinstance(network, AttentionAutoencoder):
        queries = run_by_equations(network.query_layer, delayed(target), initial)
        contexts = torch.stack([attend_by_equations(network.attention, query, states) for query in queries])
        decoded = run_stack(network.decoder, torch.cat([delayed(target), contexts], dim=1), initial, initial)
    else:
        initial = initial.split(UNITS)
        decoded = run_stack(network.decoders[0], delayed(target), *initial[:2], vector)
        if len(network.decoders) == 2:
            backward = run_stack(network.decoders[1], delayed(clip), *initial[2:], vector)
            decoded = torch.cat([decoded, backward.flip(0)], dim=1)
    return (torch.tanh(network.projection(decoded)) - target) ** 2, {"fc_enc": vector, "state_dec": decoded[-1]}


def assert_same_values_and_gradients(ours, expected, leaves):
    torch.testing.assert_close(ours, expected)
    direction = torch.randn_like(ours)
    torch.testing.assert_close(*(torch.autograd.grad(result, leaves, direction) for result in (ours, expected)))


@pytest.mark.parametrize("cell", CELLS)
def test_a_cell_with_a_context_vector_follows_its_equations(cell):
    layer = randomised(RecurrentLayer(cell, BANDS, UNITS, context_size=2))
    inputs, initial, context = (noise(*shape).requires_grad_() for shape in [(5, 2, BANDS), (2, UNITS), (2, 2)])
    expected = torch.stack([run_by_equations(layer, inputs[:, i], initial[i], context[i]) for i in range(2)], dim=1)
    leaves = [inputs, initial, context, *layer.parameters()]
    assert_same_values_and_gradients(layer(inputs, initial, context), expected, leaves)


def test_the_cpu_gru_equals_the_library_kernel_that_a_gpu_runs():
    layer = randomised(RecurrentLayer("gru", BANDS, UNITS))
    inputs, initial = noise(5, 2, BANDS), noise(2, UNITS)
    expected = layer.rnn(inputs, initial[None])[0]
    assert_same_values_and_gradients(layer(inputs, initial), expected, list(layer.parameters()))


@pytest.mark.parametrize("block_elements", [1, 100, 500, 10**6])
def test_attention_follows_equations_2_to_4_in_blocks_of_any_size(block_elements, monkeypatch):
    monkeypatch.setattr(additive_attention, "CPU_BLOCK_ELEMENTS", block_elements)
    attention = randomised(additive_attention.AdditiveAttention(2, UNITS, 7))
    queries, states = noise(3, 5, 2).requires_grad_(), noise(3, 6, UNITS).requires_grad_()
    expected = [
        torch.stack([attend_by_equations(attention, query, states[clip, :length]) for query in queries[clip]])
        for clip, length in enumerate(LENGTHS)
    ]
    contexts, _ = attention(queries, states, Timeline(LENGTHS, 6).is_real.T)
    assert_same_values_and_gradients(contexts, torch.stack(expected), [queries, states, *attention.parameters()])


def test_attention_keeps_nothing_as_large_as_steps_by_frames_by_units():
    attention, sizes = additive_attention.AdditiveAttention(4, 4, 32), []
    with torch.autograd.graph.saved_tensors_hooks(lambda saved: sizes.append(saved.numel()), lambda _: None):
        attention(torch.rand(2, 50, 4), torch.rand(2, 50, 4), torch.ones(2, 50, dtype=torch.bool))
    assert max(sizes) == 2 * 50 * 50


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_padded_batch_gives_the_loss_and_representations_of_the_equations(kind, cell):
    network, frames = build(kind, cell), noise(3, 7, BANDS)
    errors, vectors = zip(
        *(autoencode_by_equations(network, clip[:length]) for clip, length in zip(frames, LENGTHS, strict=True)),
        strict=True,
    )
    assert_same_values_and_gradients(network(frames, LENGTHS), torch.cat(errors).mean(), list(network.parameters()))
    for name, ours in network.represent(frames, LENGTHS, network.representations).items():
        torch.testing.assert_close(ours, torch.stack([vector[name] for vector in vectors]))


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("kind", KINDS)
def test_no_decoder_is_fed_the_frame_that_it_must_predict(kind, cell):
    network, timeline, target = build(kind, cell), Timeline(torch.tensor([5]), 7), noise(7, 1, BANDS)
    encoding = network.encoder(noise(7, 1, BANDS), timeline)
    before = network.decode(encoding, target, timeline)
    for step in range(5):
        altered = target.clone()
        altered[step] += 1
        moved = (network.decode(encoding, altered, timeline) != before).any(dim=-1)[:5, 0]
        assert moved.tolist() == [other != step if kind.endswith("bi") else other > step for other in range(5)]


@pytest.mark.parametrize("pooling", ["last", "mean", "statistics"])
@pytest.mark.parametrize("cell", CELLS)
def test_padding_changes_no_representation(cell, pooling):
    network, frames = build("attention", cell, pooling), noise(3, 9, BANDS)
    together = network.represent(frames, LENGTHS, network.representations)
    for clip, length in enumerate(LENGTHS):
        alone = network.represent(frames[None, clip, :length], length[None], network.representations)
        torch.testing.assert_close(alone, {name: vectors[None, clip] for name, vectors in together.items()})


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("kind", ["bi-bi", "attention"])
def test_mixed_precision_gives_nearly_the_same_gradients(kind, cell):
    network, frames = build(kind, cell, "statistics").float(), noise(3, 7, BANDS).float()

    def gradient(mixed):
        with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
            loss = network(frames, LENGTHS)
        return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(network.parameters()))])

    if cell == "lstm" and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        pytest.skip("this processor has no bfloat16 LSTM")
    assert torch.cosine_similarity(gradient(True), gradient(False), dim=0) > 0.99
