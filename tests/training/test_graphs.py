"""The bookkeeping around CUDA graphs, against a stand-in for CUDA. `test_gpu.py` needs the real thing."""

from unittest import mock

import pytest
import torch

from raysearch.errors import RaysearchWarning
from raysearch.training import graphs


@pytest.fixture
def graph(monkeypatch):
    stand_in = mock.MagicMock()
    stand_in.cuda.stream.return_value.__exit__.return_value = False
    monkeypatch.setattr(graphs, "torch", stand_in)
    return stand_in.cuda.CUDAGraph.return_value


def test_a_shape_runs_once_eagerly_and_is_then_replayed_on_new_inputs(graph):
    seen = []
    graphed = graphs.Graphed(seen.append, torch.device("cuda"))
    for value in range(4):
        graphed(torch.tensor([value]))
    eager, captured = seen
    assert (eager.item(), captured.item(), graph.replay.call_count) == (0, 3, 3)


def test_after_a_failed_capture_no_call_is_lost_and_the_user_is_told_once(graph):
    graph.capture_begin.side_effect = RuntimeError("not permitted\nadvice on debugging")
    seen = []
    graphed = graphs.Graphed(seen.append, torch.device("cuda"))
    with pytest.warns(RaysearchWarning, match="going on eagerly.*not permitted$") as warned:
        for value in range(4):
            graphed(torch.tensor([value]))
    assert ([value.item() for value in seen], len(warned), graph.replay.call_count) == ([0, 1, 2, 3], 1, 0)
