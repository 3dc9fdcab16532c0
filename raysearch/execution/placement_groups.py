"""Tune's placement groups, none of which is removed while Ray may be placing it.

Ray never gives back the resources of such a group (ray-project/ray#64693), and Tune removes one whenever a waiting
trial takes over another's worker. The sweep would then have a slot fewer, or wait for ever for a whole GPU.
"""

from collections import Counter
from typing import Any

import ray
from ray.air.execution import PlacementGroupResourceManager

_LONGEST_PLACING_S = 2.0
"""Ray tries a waiting group again every second. One that takes longer has no room, and is safe to remove."""


class PlacementGroups(PlacementGroupResourceManager):
    """A group that is no longer wanted serves the next request like it, or goes once it has been placed."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._unwanted: Counter[Any] = Counter()

    def request_resources(self, resource_request: Any) -> None:
        if self._unwanted[resource_request]:
            self._unwanted[resource_request] -= 1
        else:
            super().request_resources(resource_request)

    def cancel_resource_request(self, resource_request: Any) -> None:
        self._unwanted[resource_request] += 1
        self.update_state()

    def update_state(self) -> None:
        super().update_state()
        for request in self._unwanted:
            while self._unwanted[request] > len(self._request_to_staged_pgs[request]):
                self._unwanted[request] -= 1
                self.free_resources(self.acquire_resources(request))

    def clear(self) -> None:
        if ray.is_initialized() and (placing := self.get_resource_futures()):
            ray.wait(placing, num_returns=len(placing), timeout=_LONGEST_PLACING_S)
        super().clear()
