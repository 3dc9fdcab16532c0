"""The cluster files, checked without a cloud."""

import json
from pathlib import Path

import boto3
import pytest
import yaml
from moto import mock_aws
from ray.autoscaler._private.util import prepare_config, validate_config

from raysearch.cluster.capacity import declared_hardware
from raysearch.errors import RaysearchError
from raysearch.families.base import Hardware
from raysearch.remote.tunnel import Head, find_head

CHECKOUT = Path(__file__).parents[2]
AWS, OWN = "cluster.yaml", "deploy/own-machines.yaml"


def read(name):
    return yaml.safe_load((CHECKOUT / name).read_text())


@pytest.mark.parametrize("name", [AWS, OWN])
def test_ray_accepts_the_file_and_adds_no_command_of_its_own(name):
    config = prepare_config(read(name))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert config["head_setup_commands"] == config["worker_setup_commands"] == read(name)["setup_commands"]
    assert [source for source in config["file_mounts"].values() if not (CHECKOUT / source).exists()] == []


@pytest.mark.parametrize("key", ["head_start_ray_commands", "worker_start_ray_commands", "file_mounts"])
def test_aws_starts_its_nodes_as_the_tested_file_does(key):
    assert read(AWS)[key] == read(OWN)[key]


def test_aws_offers_gpus_before_any_worker_is_up():
    config = prepare_config(read(AWS))
    assert all(kind["min_workers"] == 0 for kind in config["available_node_types"].values())
    assert declared_hardware(config) == Hardware(cpus=4 + 2 * 16, gpus=4)
    assert declared_hardware(config | {"max_workers": 1}) == Hardware(cpus=4 + 16, gpus=1)


def test_rays_set_up_on_mock_aws_opens_nothing_but_ssh_from_one_address(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with mock_aws():
        from ray.autoscaler._private.aws.config import bootstrap_aws

        region = read(AWS)["provider"]["region"]
        stacks = boto3.client("cloudformation", region)
        stacks.create_stack(
            StackName="raysearch",
            TemplateBody=json.dumps(read("deploy/aws-access.yaml")),
            Parameters=[{"ParameterKey": "SshFrom", "ParameterValue": "203.0.113.5/32"}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        with pytest.raises(AssertionError):  # Left as it is, the file opens nothing.
            bootstrap_aws(prepare_config(read(AWS)))
        [output] = stacks.describe_stacks()["Stacks"][0]["Outputs"]
        config = prepare_config(
            yaml.safe_load((CHECKOUT / AWS).read_text().replace("sg-REPLACE-ME", output["OutputValue"]))
        )
        nodes = [kind["node_config"] for kind in bootstrap_aws(config)["available_node_types"].values()]
        (group,) = {group for node in nodes for group in node["SecurityGroupIds"]}
        rules = boto3.resource("ec2", region).SecurityGroup(group).ip_permissions
    opened = [(rule["FromPort"], rule["ToPort"], source["CidrIp"]) for rule in rules for source in rule["IpRanges"]]
    assert opened == [(22, 22, "203.0.113.5/32")]
    declared = [
        part["Properties"].get("InstanceProfileName") for part in read("deploy/aws-access.yaml")["Resources"].values()
    ]
    assert all(node["IamInstanceProfile"]["Name"] in declared for node in nodes)


def test_the_kuberay_example_states_its_own_limits():
    _, cluster = yaml.safe_load_all((CHECKOUT / "deploy/kuberay.yaml").read_text())
    head, (workers,) = cluster["spec"]["headGroupSpec"], cluster["spec"]["workerGroupSpecs"]
    stated = {entry["name"]: entry["value"] for entry in head["template"]["spec"]["containers"][0]["env"]}
    limits, count = workers["template"]["spec"]["containers"][0]["resources"]["limits"], workers["maxReplicas"]
    assert int(stated["RAYSEARCH_MAX_GPUS"]) == count * limits["nvidia.com/gpu"]
    assert int(stated["RAYSEARCH_MAX_CPUS"]) == int(head["rayStartParams"]["num-cpus"])


def test_the_head_of_ones_own_machines_is_read_from_the_file():
    assert find_head(CHECKOUT / OWN) == Head("192.0.2.10", "ubuntu", "~/.ssh/raysearch")


@pytest.mark.parametrize("content", [None, "", "[", "family: transformer", "provider: 3\nauth: {ssh_user: me}"])
def test_what_is_not_a_cluster_file_is_refused_by_name(tmp_path, content):
    if content is not None:
        (tmp_path / "mine.yaml").write_text(content)
    with pytest.raises(RaysearchError, match=r"mine\.yaml"):
        find_head(tmp_path / "mine.yaml")
