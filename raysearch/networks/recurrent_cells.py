"""One direction of one recurrent layer, for each kind of cell. Sequences are time-major."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Cell = Literal["gru", "lstm", "peephole_lstm"]


class RecurrentLayer(nn.Module):
    """Runs a cell over [steps, batch, inputs], with an optional context vector at every step.

    The last `context_size` columns of the input weights are the matrices C of the paper's equation 1.
    """

    def __init__(self, cell: Cell, inputs: int, units: int, context_size: int = 0) -> None:
        super().__init__()
        self.cell, self.units = cell, units
        self.rnn: Any = (nn.GRU if cell == "gru" else nn.LSTM)(inputs + context_size, units)
        if cell == "peephole_lstm":
            self.peepholes = nn.Parameter(torch.zeros(3, units))  # input, forget and output gate
        with torch.no_grad():
            # The second gate of either cell keeps the old state. Open at first, it lets gradients reach far back.
            self.rnn.get_parameter("bias_hh_l0")[units : 2 * units] += 1

    def forward(self, inputs: Tensor, initial: Tensor | None = None, context: Tensor | None = None) -> Tensor:
        """[steps, batch, units], from `initial` [batch, units] and `context` [batch, context_size]."""
        if initial is None:
            initial = inputs.new_zeros(inputs.shape[1], self.units)
        if self.cell == "peephole_lstm":
            return self._run_peephole_lstm(self._drive(inputs, context), initial)
        if self.cell == "gru" and not inputs.is_cuda:
            drive = self._drive(inputs, context)
            recurrent = (part.to(drive.dtype) for part in (initial, self.rnn.weight_hh_l0, self.rnn.bias_hh_l0))
            return _GruScan.apply(drive, *recurrent)
        if context is not None:
            inputs = torch.cat([inputs, context.expand(len(inputs), -1, -1)], dim=-1)
        if not inputs.is_cuda:
            return self._run_library_kernel(inputs, initial)
        # Autocast may hand cuDNN float16 in place of bfloat16, and the gradients of a mean over
        # millions of values underflow there. In float32 cuDNN still uses tensor cores.
        with torch.autocast("cuda", enabled=False):
            dtype = self.rnn.weight_hh_l0.dtype
            return self._run_library_kernel(inputs.to(dtype), initial)

    def _run_library_kernel(self, inputs: Tensor, initial: Tensor) -> Tensor:
        hidden = initial[None].to(inputs.dtype).contiguous()
        return self.rnn(inputs, hidden if self.cell == "gru" else (hidden, torch.zeros_like(hidden)))[0]

    def _drive(self, inputs: Tensor, context: Tensor | None) -> Tensor:
        """[steps, batch, gates × units]: Wx + Cc + b. The context is multiplied once, not once a step."""
        weight, bias, width = self.rnn.weight_ih_l0, self.rnn.bias_ih_l0, inputs.shape[-1]
        if context is None:
            return functional.linear(inputs, weight, bias)
        return functional.linear(inputs, weight[:, :width]) + functional.linear(context, weight[:, width:], bias)

    def _run_peephole_lstm(self, drive: Tensor, hidden: Tensor) -> Tensor:
        peep_input, peep_forget, peep_output = self.peepholes
        memory = torch.zeros_like(hidden)
        # Cast once: autocast would keep a copy for every step.
        weight, bias = self.rnn.weight_hh_l0.to(drive.dtype), self.rnn.bias_hh_l0.to(drive.dtype)
        states = []
        for step in drive.unbind():
            gates = step + functional.linear(hidden, weight, bias)
            admit, keep, candidate, emit = gates.chunk(4, dim=-1)
            admit = torch.addcmul(admit, peep_input, memory).sigmoid()
            keep = torch.addcmul(keep, peep_forget, memory).sigmoid()
            memory = torch.addcmul(keep * memory, admit, candidate.tanh())
            hidden = torch.addcmul(emit, peep_output, memory).sigmoid() * memory.tanh()
            states.append(hidden)
        return torch.stack(states)


class _GruScan(torch.autograd.Function):
    """`nn.GRU`'s recurrence with a backward pass of its own, as torch has no fused GRU for the CPU.

    Autograd would take some twenty operations and one weight gradient a step. Here a step back takes
    four, and the weight gradient is a single product over all steps.
    """

    @staticmethod
    def forward(ctx: Any, drive: Tensor, initial: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        units = initial.shape[-1]
        states = drive.new_empty(len(drive) + 1, *initial.shape)
        states[0] = initial
        gates = torch.empty_like(drive)  # reset, update, and the recurrent part of the candidate
        candidates = torch.empty_like(states[1:])
        transposed, hidden = weight.T.contiguous(), states[0]
        per_step = (
            gates,
            gates[..., : 2 * units],
            *gates.chunk(3, dim=-1),
            *drive.split(2 * units, dim=-1),
            candidates,
            states[1:],
        )
        for all_gates, both, reset, update, recurrent, gate_drive, candidate_drive, candidate, state in zip(
            *per_step, strict=True
        ):
            torch.addmm(bias, hidden, transposed, out=all_gates)
            both.add_(gate_drive).sigmoid_()
            torch.addcmul(candidate_drive, reset, recurrent, out=candidate).tanh_()
            hidden = torch.lerp(candidate, hidden, update, out=state)
        ctx.save_for_backward(states, gates, candidates, weight)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        states, gates, candidates, weight = ctx.saved_tensors
        reset, update, recurrent = gates.chunk(3, dim=-1)
        previous = states[:-1]
        # How a step's state moves with the sum inside each gate: known for all steps at once.
        by_candidate = torch.ops.aten.tanh_backward(1 - update, candidates)
        by_reset = torch.ops.aten.sigmoid_backward(by_candidate * recurrent, reset)
        by_update = torch.ops.aten.sigmoid_backward(previous - candidates, update)
        slopes = torch.stack([by_reset, by_update, by_candidate * reset], dim=2)  # [steps, batch, 3, units]
        gate_gradients = slopes.flatten(2)
        state_gradients = gradients[0].clone(memory_format=torch.contiguous_format)
        carried = torch.zeros_like(states[0])
        per_step = zip(state_gradients, state_gradients[:, :, None], slopes, gate_gradients, update, strict=True)
        for state_gradient, spread, slope, gate_gradient, kept in reversed(list(per_step)):
            state_gradient += carried
            slope *= spread
            carried = torch.addmm(state_gradient * kept, gate_gradient, weight)
        flat = gate_gradients.flatten(0, 1)
        weight_gradient, bias_gradient = flat.T @ previous.flatten(0, 1), flat.sum(0)
        torch.mul(by_candidate, state_gradients, out=slopes[:, :, 2])  # the drive is not behind the reset gate
        return gate_gradients, carried, weight_gradient, bias_gradient
