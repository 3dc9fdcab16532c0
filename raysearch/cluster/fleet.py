"""The workers of one sweep as they come and go: what it may hold, what it waits for, and what it has used."""

import math
import time
from collections.abc import Callable
from typing import Self

import ray
from ray.exceptions import RayError

from raysearch.cluster.autoscaler import Request, last_failure
from raysearch.cluster.capacity import Nodes
from raysearch.cluster.session import is_embedded
from raysearch.errors import RaysearchError, last_line
from raysearch.families.base import Hardware, Resources
from raysearch.records import Usage

_LOOK_EVERY_S = 1.0
_LONGEST_WAIT_S = 1200.0
"""A new cloud worker takes some minutes to install."""
_WAITING_SHARE = 0.4
_LEAST_FOR_A_PROOF_S = 120.0


def try_gpu() -> str | int:
    """Why this worker's GPU cannot be used, or else its memory in bytes."""
    import torch

    from raysearch.devices import gpu_problem

    return gpu_problem() or torch.cuda.get_device_properties(0).total_memory


class Fleet:
    """Call `tick` often. It raises RaysearchError once workers that the sweep cannot do without are overdue."""

    def __init__(
        self,
        largest: Hardware,
        left_s: float = math.inf,
        neighbours: Callable[[], int] = lambda: 0,
        show: Callable[[str | None], None] = lambda waiting_for: None,
    ) -> None:
        """`largest` is what `connect` gives. `neighbours` counts the other sweeps on the cluster."""
        self.notes: list[str] = []
        self._largest, self._neighbours, self._show = largest, neighbours, show
        self._patience_s = min(_WAITING_SHARE * left_s, _LONGEST_WAIT_S)
        self._wanted, self._requests = Hardware(0), {"CPU": Request(), "GPU": Request()}
        self._proof: ray.ObjectRef | None = None
        self._gpu_bytes: int | None = None
        self._nodes, self._sweeps = Nodes.now(), 1 + neighbours()
        self._looked_at = self._proof_began_at = time.time()
        self._stuck_since: float | None = None
        self._waiting_for: str | None = None
        self._shortfall: str | None = None
        self._usage = Usage()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for request in self._requests.values():
            request.keep_at([])
        if self._proof:
            ray.cancel(self._proof, force=True)

    @property
    def hardware(self) -> Hardware:
        """What to plan for: workers that are yet to start too, but GPUs only once one has run a kernel."""
        cpus = max(self._largest.cpus, self._nodes.cpus, 1)
        return Hardware(cpus, self._largest.gpus, self._gpu_bytes) if self._gpu_bytes else Hardware(cpus)

    @property
    def is_alone(self) -> bool:
        return self._sweeps == 1

    @property
    def cpus(self) -> int:
        """Its even share of those that are up, and at least one."""
        return max(self._nodes.cpus // self._sweeps, 1)

    @property
    def gpus(self) -> float:
        return self._nodes.gpus / self._sweeps if self._gpu_bytes else 0

    def cpus_within_reach(self, holding: int) -> int:
        """Less any that a neighbour has yet to give up. Work that waited in Ray would look like a need for nodes."""
        if self.is_alone:
            return self.cpus
        return min(self.cpus, holding + int(ray.available_resources().get("CPU", 0)))

    def want(self, cpus: int, gpus: int = 0) -> None:
        """The autoscaler is asked for what is missing, as far as the cluster allows."""
        self._wanted = Hardware(cpus, gpus)

    def await_cpu(self) -> None:
        self.want(max(self._wanted.cpus, 1), self._wanted.gpus)
        while not (self._nodes.cpus and self.cpus_within_reach(0)):
            time.sleep(_LOOK_EVERY_S / 4)
            self.tick()

    def begin_proof(self) -> None:
        """Of a GPU, if the cluster has or may have one. The task starts the first GPU worker."""
        if self._largest.gpus:
            self._proof = ray.remote(num_cpus=0, num_gpus=0.01, max_calls=1)(try_gpu).remote()
            self._proof_began_at = time.time()

    @property
    def awaits_gpu_worker(self) -> bool:
        return self._proof is not None and not self._nodes.gpus

    def await_proof(self) -> None:
        while self._proof:
            ray.wait([self._proof], timeout=_LOOK_EVERY_S / 4)
            self.tick()

    def count(self, share: Resources, seconds: float) -> None:
        self._usage.busy_cpu_s += share.cpus * seconds
        self._usage.busy_gpu_s += share.gpus * seconds

    def usage(self) -> Usage:
        self.tick()
        return self._usage.model_copy()

    def remarks(self) -> list[str]:
        return [*self.notes, *filter(None, [self._shortfall])]

    def tick(self) -> None:
        if (now := time.time()) - self._looked_at >= _LOOK_EVERY_S:
            self._usage.cpu_s += (now - self._looked_at) * self._nodes.cpus / self._sweeps
            self._usage.gpu_s += (now - self._looked_at) * self._nodes.gpus / self._sweeps
            self._nodes, self._sweeps, self._looked_at = Nodes.now(), 1 + self._neighbours(), now
            self._follow_proof(now)
            if not is_embedded():
                self._follow_workers(now)
        self._show(self._waiting_for)

    def _follow_proof(self, now: float) -> None:
        if not self._proof:
            return
        outcome: str | int
        waited_s = now - self._proof_began_at
        if ray.wait([self._proof], timeout=0)[0]:
            try:
                outcome = ray.get(self._proof)
            except RayError as error:
                outcome = last_line(error)
        elif waited_s > self._patience_s + _LEAST_FOR_A_PROOF_S * bool(self._nodes.gpus):
            ray.cancel(self._proof, force=True)
            outcome = f"none was ready within {waited_s:.0f} s{_because()}"
        else:
            return
        self._proof = None
        if isinstance(outcome, str):
            self.notes.append(f"No GPU could be used, so the sweep ran on CPUs, with smaller spaces: {outcome}")
        else:
            self._gpu_bytes = outcome

    def _follow_workers(self, now: float) -> None:
        nodes, wanted, largest, sweeps = self._nodes, self._wanted, self.hardware, self._sweeps
        missing = {
            "CPU": min(wanted.cpus - nodes.cpus // sweeps, (self._largest.cpus - nodes.cpus_without_gpus) // sweeps),
            "GPU": min(wanted.gpus - nodes.gpus // sweeps, math.ceil((largest.gpus - nodes.gpus) / sweeps)),
        }
        for kind, count in missing.items():
            self._requests[kind].keep_at([{kind: 1}] * count)
        lacked = [f"{count} more {kind}{'s' * (count > 1)}" for kind, count in missing.items() if count > 0]
        lacked += ["a GPU worker"] * self.awaits_gpu_worker
        stuck_for = "CPU" if wanted.cpus and not nodes.cpus else "GPU" if wanted.gpus and not nodes.gpus else None
        because = _because() if lacked or stuck_for else ""
        self._waiting_for = " and ".join(lacked or [f"a {stuck_for}"]) + because if lacked or stuck_for else None
        if because and max(missing.values()) > 0:
            self._shortfall = f"For a time the sweep went on without {self._waiting_for}"
        self._stuck_since = (self._stuck_since or now) if stuck_for else None
        if self._stuck_since and now - self._stuck_since > self._patience_s:
            raise RaysearchError(
                f"No worker with a {stuck_for} came within {now - self._stuck_since:.0f} s{because}. "
                "Nothing is lost: run the same command again once the cluster can start one."
            )


def _because() -> str:
    failure = last_failure()
    return f" (the autoscaler's last failure: {failure})" if failure else ""
