import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from raysearch.networks.crnn import Bidirectional
from raysearch.networks.encoder import valid_frames


@pytest.mark.parametrize(("cell", "rnn"), [("lstm", nn.LSTM), ("gru", nn.GRU)])
def test_reversing_each_clip_matches_a_packed_bidirectional_rnn(cell, rnn):
    torch.manual_seed(0)
    layer, plain = Bidirectional(cell, 3, 5), rnn(3, 5, batch_first=True, bidirectional=True)
    backwards = {f"{name}_reverse": weight for name, weight in layer.backwards.state_dict().items()}
    plain.load_state_dict(layer.forwards.state_dict() | backwards)
    states, lengths = torch.randn(3, 8, 3), torch.tensor([8, 5, 1])
    expected, _ = pad_packed_sequence(plain(pack_padded_sequence(states, lengths, True))[0], batch_first=True)
    torch.testing.assert_close(layer(states, lengths) * valid_frames(lengths, 8)[..., None], expected)
