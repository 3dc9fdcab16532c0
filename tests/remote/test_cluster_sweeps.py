"""Remote sweeps against a head that is a folder, with the real file server and no Ray. See also test_ray_up.py."""

import json
import shlex
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from raysearch.corpus.read import read_corpus
from raysearch.corpus.synthetic import write_synthetic_corpus
from raysearch.errors import RaysearchError
from raysearch.remote import file_client
from raysearch.remote.cluster_sweeps import Remote
from raysearch.remote.file_server import answer_calls, files_under
from raysearch.remote.jobs import Job, Jobs
from raysearch.sweeps.inputs import read_inputs
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.store import Status, Store


class FolderHead:
    def __init__(self, folder):
        self.workdir, self.answer = folder / "it's the head", folder / "answer.zip"
        self.packages, self.jobs, self.commands, self.log = {}, {}, [], ""

    def put_package(self, name, content):
        self.packages[name] = content

    def submit(self, job_id, command, metadata=None, environment=None):
        words = shlex.split(command)
        if "raysearch.remote.file_server" in words:
            answer_calls(self.workdir, map(self.packages.pop, words[4:]), self.answer)
        else:
            self.commands.append(words)
        self.jobs[job_id] = Job(job_id, "RUNNING" if metadata else "SUCCEEDED", "", metadata or {}, 0, "node", None)

    def end(self, state, exit_code=0):
        self.jobs = {key: replace(job, state=state, exit_code=exit_code) for key, job in self.jobs.items()}

    def all(self):
        return list(self.jobs.values())

    def get(self, job_id):
        return self.jobs[job_id]

    def logs(self, job_id):
        return self.log

    def fetch_log_file(self, node_id, name, target):
        target.write(self.answer.read_bytes())

    def request(self):
        *_, request, option, workdir = self.commands[-1]
        assert (option, workdir) == ("--workdir", str(self.workdir))
        return SweepRequest.model_validate_json(Path(request).read_bytes())


@pytest.fixture
def head(tmp_path):
    return FolderHead(tmp_path)


@pytest.fixture
def remote(head):
    with Remote(address="http://127.0.0.1:1") as remote:
        remote._jobs = head
        yield remote


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_synthetic_corpus(tmp_path_factory.mktemp("corpus"))


def on_s3(**options):
    return SweepRequest.parse(**{"data": "s3://bucket/c.csv", "name": "moods", "spaces": ["functionals"], **options})


def write_sweep(workdir, uid="a", trials=0, other=""):
    folder = Store(workdir, "moods").folder
    (folder / "scratch").mkdir(parents=True, exist_ok=True)
    (folder / "scratch/big").write_text("not needed")
    (folder / "sweep.json").write_text(json.dumps({"record": {"uid": uid}}))
    (folder / "trials.jsonl").write_text("".join(f"{other}{number}\n" for number in range(trials)))
    return folder


@contextmanager
def fresh_imports():
    """The laptop and the head each import their own copy of a user's family."""
    with mock.patch.object(sys, "path", list(sys.path)):
        yield
    sys.modules.pop("shipped_family", None)


def contents(folder):
    return {name: path.read_bytes() for name, path in files_under(folder, ["scratch"]).items()}


def test_files_of_any_size_arrive_whole_and_travel_once(head, tmp_path, monkeypatch):
    monkeypatch.setattr(file_client, "PACKAGE_BYTES", 100)
    random = np.random.default_rng(0)
    files = {f"a b/$({size})": random.bytes(size) for size in (100, 0, 1, 99, 101, 200, 5000)}
    carrier = file_client.FileClient(head)
    assert carrier.send(files).travelled_bytes == 5501
    files |= {"copy": files["a b/$(200)"], "new": b"new"}
    sent = carrier.send(files)
    assert sent.travelled_bytes == 3
    carrier.arrange("there", sent)
    carrier.fetch("there", tmp_path / "back", tmp_path / "nothing")
    assert contents(tmp_path / "back") == files


def test_the_head_reads_the_same_inputs_from_its_own_disk(remote, head, manifest, tmp_path):
    (tmp_path / "shipped_family.py").write_text("from raysearch.families.functionals import FAMILY")
    space = tmp_path / "mine; true.yaml"
    space.write_text("family: shipped_family:FAMILY\n")
    (tmp_path / "grid.yaml").write_text("noise: [5]\n")
    other = write_synthetic_corpus(tmp_path / "other", seed=1)
    request = SweepRequest.parse(
        data=str(manifest),
        spaces=[str(space), "functionals"],
        seed=3,
        budget="1h",
        one_vs_rest=read_corpus(manifest).task.classes[0],
        unlabelled=str(other.parent / "audio"),
        robustness_grid=str(tmp_path / "grid.yaml"),
    )
    with fresh_imports():
        here = read_inputs(request, Store(tmp_path / "here", "x"))
        identity = here.identity()
        remote.submit(request, tmp_path / "here")
        head.end("SUCCEEDED")
        assert remote.submit(request, tmp_path / "here") == 0
    shipped = head.request()
    with fresh_imports():
        there = read_inputs(shipped, Store(head.workdir, "x"))
        assert there.identity() == identity
    assert (there.grid, shipped.name, shipped.budget_s) == (here.grid, request.name, 3600)
    assert all(Path(clip.uri).is_relative_to(head.workdir) for clip in [*there.corpus.clips, *there.unlabelled])
    assert Path(shipped.spaces[0]).with_name("shipped_family.py").is_file()


def test_a_test_corpus_keeps_its_name(remote, head, manifest, tmp_path):
    other = write_synthetic_corpus(tmp_path / "other", seed=1)
    remote.submit(on_s3(data=str(manifest), test_corpora=[str(other)]), tmp_path)
    assert {name: len(c) for name, c in read_inputs(head.request(), Store(tmp_path, "x")).test_corpora.items()} == {
        "other": 120
    }


def test_uris_are_left_for_the_cluster_and_stay_out_of_the_command(remote, head, tmp_path):
    (tmp_path / "list.csv").write_text("path,label\ns3://bucket/a.wav,calm\n")
    remote.submit(on_s3(test_corpora=[str(tmp_path / "list.csv")], storage="s3://key:secret@bucket"), tmp_path)
    assert (head.request().data, head.request().storage) == ("s3://bucket/c.csv", "s3://key:secret@bucket")
    assert Path(head.request().test_corpora[0]).read_text() == (tmp_path / "list.csv").read_text()
    assert "secret" not in str(head.commands)


@pytest.mark.parametrize("wrong", [{"spaces": ["functionls"]}, {"metric": "spearman"}, {"label_column": "nope"}])
def test_a_mistake_is_found_before_anything_is_sent(remote, head, manifest, tmp_path, wrong):
    with pytest.raises(RaysearchError):
        remote.submit(on_s3(data=str(manifest), **wrong), tmp_path)
    assert not head.workdir.exists()


def test_a_running_name_is_refused_and_another_is_not(remote, head, tmp_path):
    remote.submit(on_s3(), tmp_path)
    with pytest.raises(RaysearchError, match="already running"):
        remote.submit(on_s3(), tmp_path)
    remote.submit(on_s3(name="другой"), tmp_path)
    assert len(head.commands) == 2
    with pytest.raises(RaysearchError, match="Did you mean 'moods'"):
        remote.status("mods")


def test_a_failed_job_gives_its_cause(remote, head, tmp_path):
    remote.submit(on_s3(), tmp_path)
    head.log = "Running entrypoint for job x: python\ncorpus\nsha"
    following = remote.follow("moods")
    assert next(following) == "corpus\n"
    head.log += "rds\nThe disk is full.\n"
    head.end("FAILED", 1)
    assert next(following) == "shards\nThe disk is full.\n"
    with pytest.raises(RaysearchError, match="The disk is full"):
        next(following)


def test_a_killed_driver_is_not_reported_as_running(remote, head, tmp_path):
    remote.submit(on_s3(), tmp_path)
    Store(head.workdir, "moods").save(Status(name="moods", stage="search"))
    assert remote.status("moods")["state"] == "running"
    head.end("FAILED", -9)
    status = remote.status("moods")
    assert (status["state"], status["stage"]) == ("failed", "search")
    assert "signal 9" in status["error"]


def test_pull_mirrors_the_head_without_its_scratch(remote, head, tmp_path):
    there = write_sweep(head.workdir, trials=1)
    (there / "outdated").write_text("x")
    remote.pull("moods", tmp_path / "here")
    (write_sweep(head.workdir, trials=3) / "outdated").unlink()
    here = remote.pull("moods", tmp_path / "here")
    assert contents(here) == contents(there)
    assert not (here / "scratch").exists()


@pytest.mark.parametrize(
    ("local", "reason"),
    [({"uid": "b"}, "different sweeps"), ({"trials": 3}, "more trials"), ({"trials": 1, "other": "x"}, "both")],
)
def test_pull_never_overwrites_local_trials(remote, head, tmp_path, local, reason):
    write_sweep(head.workdir, trials=2)
    here = write_sweep(tmp_path / "here", **local)
    before = contents(here.parent)
    with pytest.raises(RaysearchError, match=reason):
        remote.pull("moods", tmp_path / "here")
    assert contents(here.parent) == before


def test_a_pulled_sweep_continues_on_a_new_cluster(remote, head, tmp_path):
    here = write_sweep(tmp_path / "here", trials=2)
    remote.submit(on_s3(), tmp_path / "here")
    there = Store(head.workdir, "moods").folder
    assert contents(there) == contents(here)
    assert (there / "trials.jsonl").stat().st_nlink == 1  # Appending must not reach the stored upload.


@pytest.mark.parametrize("path", ["../../secret", "/etc/hostname"])
def test_read_stays_inside_the_sweep(remote, head, path):
    write_sweep(head.workdir)
    with pytest.raises(RaysearchError, match="not a path inside"):
        remote.read("moods", path)


@pytest.mark.parametrize("address", ["ray://127.0.0.1:1", "127.0.0.1:1", "http://me:secret@127.0.0.1:1", "http://["])
def test_an_address_must_be_a_plain_dashboard_url(address):
    with pytest.raises(RaysearchError, match="The address") as refusal:
        Jobs(address)
    assert "secret" not in str(refusal.value)
