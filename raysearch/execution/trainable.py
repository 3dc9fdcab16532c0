"""A fit in the form that Tune runs. Its workers import this module, so it stays clear of Optuna."""

from typing import Any

from ray import tune

from raysearch.execution.work import release_device, reports


class Trial(tune.Trainable):
    """`config` holds the `work`."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        resources = config["work"].resources
        return tune.PlacementGroupFactory([{"CPU": resources.cpus, "GPU": resources.gpus}])

    def setup(self, config: dict[str, Any]) -> None:
        self._resources, self._reports = config["work"].resources, reports(config["work"])

    def cleanup(self) -> None:
        """A fit that was pruned still holds its tensors."""
        self._reports.close()
        release_device(self._resources)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        # In a list that the driver empties, since Tune keeps every trial's last result.
        return {"report": [next(self._reports)]}
