"""Ray's provider of pretend nodes, which has no quota for the kinds that are named in a folder."""

from pathlib import Path

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.tags import TAG_RAY_USER_NODE_TYPE


class Provider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        kind = tags[TAG_RAY_USER_NODE_TYPE]
        if Path("/tmp/no-quota", kind).exists():
            raise NodeLaunchException("MaxSpotInstanceCountExceeded", "The account has no spot quota.", None)
        with Path("/tmp/launched").open("a") as log:
            print(kind, file=log)
        super().create_node_with_resources_and_labels(node_config, tags, count, resources, labels)
