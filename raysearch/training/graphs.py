"""Replays a function's GPU kernels from CUDA graphs: these networks are so small that launching dominates."""

import warnings
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from raysearch.errors import RaysearchWarning, first_line


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process, since memory that torch has cached serves only the stream that freed it."""
    return torch.cuda.Stream(device)


class Graphed:
    """Calls `work(*arguments)`, with one graph for each set of tensor shapes and other (hashable) arguments.

    `work` leaves its results in tensors that outlive it and never reads a GPU value on the host. The first
    call with new shapes runs eagerly, which lets cuDNN and cuBLAS settle, and the second is captured.
    On a CPU, and after a failed capture, every call is eager.
    """

    def __init__(self, work: Callable[..., None], device: torch.device, enabled: bool = True) -> None:
        self._work = work
        self.enabled = enabled and device.type == "cuda"
        self._seen: set[Hashable] = set()
        self.graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Any]]] = {}
        if self.enabled:
            self._stream = _side_stream(device)
            # Nothing allocated inside one graph is read by another, so they can share their memory.
            self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, *arguments: Any) -> None:
        if not self.enabled:
            self._work(*arguments)
            return
        key = tuple(argument.shape if isinstance(argument, Tensor) else argument for argument in arguments)
        if key not in self._seen:
            self._seen.add(key)
            self._on_own_stream(lambda: self._work(*arguments))
        elif key in self.graphs or self._capture(key, arguments):
            graph, inputs = self.graphs[key]
            for captured, argument in zip(inputs, arguments, strict=True):
                if isinstance(argument, Tensor):
                    captured.copy_(argument)
            graph.replay()
        else:
            self._work(*arguments)

    def _on_own_stream(self, work: Callable[[], None]) -> None:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            work()
        torch.cuda.current_stream().wait_stream(self._stream)

    def _capture(self, key: Hashable, arguments: tuple[Any, ...]) -> bool:
        inputs = [argument.clone() if isinstance(argument, Tensor) else argument for argument in arguments]
        graph = torch.cuda.CUDAGraph()
        generator = torch.cuda.default_generators[torch.cuda.current_device()]
        random_state = generator.clone_state()

        def record() -> None:
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                self._work(*inputs)
            finally:
                graph.capture_end()

        torch.cuda.synchronize()
        torch.cuda.empty_cache()  # A graph's pool cannot use the blocks that eager calls have cached.
        try:
            self._on_own_stream(record)
        except RuntimeError as error:
            # A broken capture leaves the generator believing that it is still being captured.
            generator.graphsafe_set_state(random_state)
            self.enabled = False
            cause = first_line(error)
            message = f"CUDA graph capture failed; going on eagerly, which is slower: {cause}"
            warnings.warn(message, RaysearchWarning, stacklevel=3)
            return False
        self.graphs[key] = graph, inputs
        return True
