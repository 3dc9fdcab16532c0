import json

import pytest

from raysearch.errors import RaysearchError
from raysearch.remote.storage import Storage
from raysearch.sweeps.store import Store


@pytest.fixture
def machine(tmp_path):
    """A workdir's view of one shared storage, with a journal of the given lines."""

    def make(name, journal=None, uid="a"):
        store = Store(tmp_path / name, "s")
        if journal is not None:
            store.scratch.mkdir(parents=True)
            (store.scratch / "refit").touch()
            (store.folder / "sweep.json").write_text(json.dumps({"record": {"uid": uid}}))
            (store.folder / "trials.jsonl").write_text(journal)
        return store, Storage(store, str(tmp_path / "storage"))

    return make


@pytest.mark.parametrize("local", [None, "1\n"])
def test_a_machine_that_is_behind_takes_the_stored_trials_before_it_sends(machine, local):
    machine("first", "1\n2\n")[1].send()
    store, storage = machine("second", local)
    storage.catch_up()
    assert (store.folder / "trials.jsonl").read_text() == "1\n2\n"
    assert not store.scratch.exists()


@pytest.mark.parametrize(
    ("journal", "uid", "reason"),
    [("1\n2\n3\n", "a", "more trials"), ("1\nx\n", "a", "continued both"), ("1\n", "b", "different sweeps")],
)
def test_a_pull_never_overwrites_local_trials(machine, journal, uid, reason):
    machine("first", "1\n2\n")[1].send()
    store, storage = machine("second", journal, uid)
    with pytest.raises(RaysearchError, match=reason):
        storage.fetch()
    assert (store.folder / "trials.jsonl").read_text() == journal
