"""Ray's real autoscaler on pretend nodes, all on the rack's laptop. The tests run in order."""

import json
import shutil
import time
from pathlib import Path

import pytest
import yaml

from raysearch.corpus.synthetic import write_synthetic_corpus
from raysearch.search.journal import read_trials
from raysearch.sweeps.request import SweepRequest

pytestmark = pytest.mark.cluster

STORE = {"object_store_memory": 100_000_000}
KINDS = {
    "ray.head.default": {"resources": {"CPU": 0}, "max_workers": 0},
    "cpu": {"resources": {"CPU": 2, **STORE}, "max_workers": 2},
    "gpu": {"resources": {"CPU": 2, "GPU": 1, **STORE}, "max_workers": 2},
}
CONFIG = {
    "cluster_name": "pretend",
    "max_workers": 4,
    "idle_timeout_minutes": 0.15,
    "upscaling_speed": 2.0,
    "provider": {
        "type": "external",
        "module": "tests.cluster.pretend_cloud.Provider",
        **dict.fromkeys(["use_node_id_as_ip", "disable_node_updaters", "disable_launch_config_check"], True),
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {name: kind | {"node_config": {}, "min_workers": 0} for name, kind in KINDS.items()},
    "auth": {},
    "file_mounts": {},
    **{key: [] for key in ("cluster_synced_files", "initialization_commands", "setup_commands")},
    **{f"{node}_{step}_commands": [] for node in ("head", "worker") for step in ("setup", "start_ray")},
}
COUNT_WORKERS = "import ray; ray.init('auto'); print(sum(node['Alive'] for node in ray.nodes()) - 1)"


@pytest.fixture(scope="module")
def disk(rack):
    disk = rack.disk("laptop")
    write_synthetic_corpus(disk / "corpus")
    (disk / "home/ray_bootstrap_config.yaml").write_text(yaml.safe_dump(CONFIG))
    for name, family in (("plain", "ON_CPUS"), ("network", "FAMILY")):
        model = {"quality": {"min": 0.0, "max": 1.0}, "sleep_s": 1.0}
        space = {"family": f"tests.toy_family:{family}", "model": model, "waveform": {"copies": 0}}
        (disk / f"{name}.yaml").write_text(yaml.safe_dump(space))
    rack.environment |= {
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "0",
        "RAY_AUTH_MODE": "disabled",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "HF_HUB_OFFLINE": "1",
    }
    start = "ray start --head --num-cpus=0 --include-dashboard=false --object-store-memory=100000000"
    rack.run("sh", "-c", f"{start} --autoscaling-config=/tmp/home/ray_bootstrap_config.yaml >/tmp/start.log 2>&1")
    return disk


@pytest.fixture
def sweep(rack, disk):
    """Starts one as a submitted sweep starts on a head."""
    (disk / "launched").write_text("")
    shutil.rmtree(disk / "no-quota", ignore_errors=True)

    def start(name, *spaces, **options):
        files = [f"/tmp/{space}.yaml" for space in spaces]
        request = SweepRequest.parse(
            data="/tmp/corpus/manifest.csv", name=name, spaces=files, search_only=True, official_dev=True, **options
        )
        (disk / f"{name}.json").write_text(request.model_dump_json())
        return rack.start("python", "-m", "raysearch", "job", f"/tmp/{name}.json")

    return start


def without_quota(disk, *kinds):
    for kind in kinds:
        (disk / "no-quota" / kind).mkdir(parents=True)


def output_of(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


def test_a_sweep_that_gets_no_worker_says_why_and_stops_within_its_budget(sweep, disk):
    without_quota(disk, "cpu", "gpu")
    output = output_of(sweep("alone", "plain", budget="40s"), status=1)
    assert "waiting for" in output
    assert "Error: No worker with a CPU came" in output
    assert "no spot quota" in output.splitlines()[-1]
    assert json.loads((disk / "runs/sweeps/alone/status.json").read_text())["spent_s"] < 40


def test_two_cpu_sweeps_scale_from_zero_share_evenly_and_rent_no_gpu(sweep, disk):
    for process in [sweep(name, "plain", trials=40) for name in ("first", "second")]:
        assert "CPU hours" in output_of(process)
    launched = (disk / "launched").read_text().split()  # On a slow machine, idle nodes may go and come again.
    assert (set(launched), len(launched) >= 2) == ({"cpu"}, True)
    starts = [[trial.started_at for trial in read_trials(disk / "runs/sweeps" / name)] for name in ("first", "second")]
    since, until = max(map(min, starts)), min(map(max, starts))
    together = [sum(since <= start <= until for start in each) for each in starts]
    assert min(together) >= max(10, 0.6 * max(together))


def test_without_gpu_workers_a_sweep_does_cpu_work_meanwhile_and_then_goes_on(sweep, disk):
    without_quota(disk, "gpu")
    output = output_of(sweep("hopeful", "plain", "network", budget="90s", trials=4))
    assert "waiting for a GPU worker (the autoscaler's last failure: gpu: MaxSpot" in output
    assert "No GPU could be used" in output
    trials = read_trials(disk / "runs/sweeps/hopeful")
    plain, network = ([trial.started_at for trial in trials if trial.space == space] for space in ("plain", "network"))
    assert (len(plain), len(network)) == (4, 4)
    assert min(plain) < min(network) - 5


def test_a_whole_card_fit_is_placed_among_small_ones(rack, sweep):
    outcome = json.loads(rack.run("python", Path(__file__).with_name("whole_card.py")).splitlines()[-1])
    assert outcome["ended"].index(1) - outcome["asked_after"] <= 4


def test_doctor_checks_each_kind_of_node_and_finds_that_these_gpus_run_nothing(rack, sweep):
    printed = rack.run("python", "-m", "raysearch", "doctor", "--as-job", "--storage", "/tmp/kept").splitlines()[-1]
    verdicts = {(node, check): verdict for node, check, verdict, _ in json.loads(printed)}
    assert [verdicts["cpu", "Ray"], verdicts["head", "storage"], verdicts["head", "MLflow"]] == ["ok"] * 3
    assert (verdicts["gpu", "GPU"], verdicts["cpu", "encoder"]) == ("failed", "warning")


def test_the_cluster_goes_back_to_zero(rack, disk):
    deadline = time.monotonic() + 90
    while rack.run("python", "-c", COUNT_WORKERS).splitlines()[-1] != "0":
        assert time.monotonic() < deadline
        time.sleep(3)
