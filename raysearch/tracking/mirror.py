"""Brings one MLflow experiment in line with a sweep's records, from whatever state a crash left it in."""

import time
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from mlflow import MlflowClient
from mlflow.entities import Experiment, Metric, Param, Run, RunTag, ViewType

from raysearch.records import ModelResult, Results, SweepRecord, TrialRecord
from raysearch.reporting.tables import winner_name
from raysearch.tracking import connection, run_views
from raysearch.tracking.registration import ALIAS, alias_of, register
from raysearch.tracking.run_views import RunView

_KEY_TAG = "raysearch.key"
_DIGEST_TAG = "raysearch.digest"
_PARENT_TAG = "mlflow.parentRunId"


@dataclass
class _StoredRun:
    id: str
    status: str
    tags: dict[str, str]
    params: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, float] = field(default_factory=dict)


class Mirror:
    """The only writer of its experiment. After any error, make a new one: it reads what really arrived."""

    def __init__(self, client: MlflowClient, workdir: Path, sweep: SweepRecord, folder: Path) -> None:
        self._client, self._sweep, self._folder = client, sweep, folder
        self._experiment = _open_experiment(client, workdir, sweep)
        self._runs: dict[str, _StoredRun] = {}
        for run in self._search_runs():
            key = run.data.tags.get(_KEY_TAG)
            if key in self._runs:
                client.delete_run(run.info.run_id)
            elif key:
                stored = _StoredRun(run.info.run_id, run.info.status, run.data.tags, run.data.params, run.data.metrics)
                self._runs[key] = stored
                if stored.status == "RUNNING":
                    stored.status = "KILLED"
                    client.set_terminated(stored.id, stored.status)

    def trial(self, trial: TrialRecord) -> None:
        parent = self._runs.get(run_views.space_key(trial.space))
        if parent is None or _DIGEST_TAG not in parent.tags:
            parent = self._put(run_views.space_view(self._sweep, trial.space, trial.started_at))
        self._adopt(self._put(run_views.trial_view(self._sweep, trial), parent), parent)

    def results(self, results: Results) -> None:
        views = [run_views.model_view(results, model, self._folder) for model in results.models]
        for key in self._runs.keys() - {view.key for view in views}:
            if key.startswith("fusion:"):
                self._client.delete_run(self._runs.pop(key).id)
            elif key.startswith("space:"):
                self._put(run_views.space_view(self._sweep, self._runs[key].tags["space"]))
        for view in views:
            self._put(view)
        for run in self._runs.values():
            if run.tags.get("kind") == "trial" and (parent := self._runs.get(run_views.space_key(run.tags["space"]))):
                self._adopt(run, parent)
        if results.models:
            view = run_views.summary_view(results, self._folder)
            summary = self._put(view)
            if view.bundle:
                register(self._client, self._experiment.name, summary.id, view.bundle, winner_name(results), ALIAS)

    def register(self, results: Results, row: ModelResult) -> str:
        """Returns the URI. The winner is registered with the `results`."""
        assert row.bundle
        self.results(results)
        view = run_views.model_view(results, row, self._folder)
        run, alias = (run_views.SUMMARY_KEY, ALIAS) if row is results.winner else (view.key, alias_of(row.name))
        bundle = self._folder / row.bundle
        return register(self._client, self._experiment.name, self._runs[run].id, bundle, row.name, alias)

    def _search_runs(self) -> list[Run]:
        pages = [self._client.search_runs([self._experiment.experiment_id])]
        while pages[-1].token:
            pages.append(self._client.search_runs([self._experiment.experiment_id], page_token=pages[-1].token))
        return [run for page in pages for run in page]

    def _put(self, view: RunView, parent: _StoredRun | None = None) -> _StoredRun:
        digest = view.digest()
        run = self._runs.get(view.key)
        if run and run.tags.get(_DIGEST_TAG) != digest and not _can_become(run, view):
            self._client.delete_run(run.id)
            run = None
        if run is None:
            tags = {**view.tags, _KEY_TAG: view.key, **({_PARENT_TAG: parent.id} if parent else {})}
            created = self._client.create_run(self._experiment.experiment_id, _ms(view.started_at), tags, view.name)
            run = self._runs[view.key] = _StoredRun(created.info.run_id, "RUNNING", tags)
        if run.tags.get(_DIGEST_TAG) != digest:
            self._fill(run, view, digest)
        if run.status != view.status:
            self._client.set_terminated(run.id, view.status, _ms(view.ended_at))
            run.status = view.status
        return run

    def _fill(self, run: _StoredRun, view: RunView, digest: str) -> None:
        for path, content in view.artifacts.items():
            if isinstance(content, str):
                self._client.log_text(run.id, content, path)
            elif content.name == PurePosixPath(path).name:
                self._client.log_artifact(run.id, str(content), path.rpartition("/")[0] or None)
            else:
                self._client.log_text(run.id, content.read_text(encoding="utf-8"), path)
        # A point that comes twice with the same time is stored once, so an interrupted curve can be sent again.
        at = _ms(view.ended_at)
        metrics = [
            Metric(name, value, at, step)
            for name, points in view.metrics.items()
            if len(points) > 1 or name not in run.metrics
            for step, value in points
        ]
        params = [Param(name, value) for name, value in view.params.items() if name not in run.params]
        tags = {name: value for name, value in view.tags.items() if run.tags.get(name) != value}
        # The digest marks the run as whole, so it must not arrive ahead of a batch that the client splits.
        if len(metrics) > 800 or len(params) + len(tags) > 90:
            self._client.log_batch(run.id, metrics, params, [RunTag(*tag) for tag in tags.items()])
            metrics, params, tags = [], [], {}
        self._client.log_batch(run.id, metrics, params, [RunTag(*tag) for tag in {**tags, _DIGEST_TAG: digest}.items()])
        run.tags |= {**view.tags, _DIGEST_TAG: digest}
        run.params, run.metrics = view.params, _last_values(view)

    def _adopt(self, run: _StoredRun, parent: _StoredRun) -> None:
        if run.tags.get(_PARENT_TAG) != parent.id:
            self._client.set_tag(run.id, _PARENT_TAG, parent.id)
            run.tags[_PARENT_TAG] = parent.id


def _can_become(run: _StoredRun, view: RunView) -> bool:
    """MLflow cannot change a parameter or take back a metric; a run that would need it is replaced.

    So is a finished summary, which thereby stays the newest run and keeps no outdated file.
    """
    if view.key == run_views.SUMMARY_KEY and (_DIGEST_TAG in run.tags or run.tags.get("mlflow.runName") != view.name):
        return False
    return run.params.items() <= view.params.items() and run.metrics.items() <= _last_values(view).items()


def _last_values(view: RunView) -> dict[str, float]:
    return {name: points[-1][1] for name, points in view.metrics.items()}


def _ms(seconds: float | None) -> int:
    return round(1000 * (time.time() if seconds is None else seconds))


def _open_experiment(client: MlflowClient, workdir: Path, sweep: SweepRecord) -> Experiment:
    own = client.search_experiments(ViewType.ALL, filter_string=f"tags.`{connection.UID_TAG}` = '{sweep.uid}'")
    if own:
        experiment_id = own[0].experiment_id
        if own[0].lifecycle_stage == "deleted":
            client.restore_experiment(experiment_id)
    else:
        tags = {
            **run_views.provenance(sweep),
            connection.UID_TAG: sweep.uid,
            connection.SWEEP_TAG: sweep.name,
            connection.VIEW_TAG: run_views.leaderboard_view(sweep),
            "mlflow.experimentKind": "custom_model_development",
        }
        root = connection.artifact_root(workdir)
        experiment_id = client.create_experiment(_free_name(client, sweep), root and f"{root}/{sweep.uid}", tags)
    client.set_experiment_tag(experiment_id, connection.OPENED_TAG, str(_ms(None)))
    return client.get_experiment(experiment_id)


def _free_name(client: MlflowClient, sweep: SweepRecord) -> str:
    """The sweep's name, unless somebody else's experiment has it."""
    holder = client.get_experiment_by_name(sweep.name)
    if holder is None:
        return sweep.name
    if connection.outside_uri() or connection.UID_TAG not in holder.tags:
        return f"{sweep.name}-{sweep.uid[:8]}"
    # A working directory has one sweep of a name, so the holder's folder is gone and it makes way.
    deleted = holder.lifecycle_stage == "deleted"
    if deleted:
        client.restore_experiment(holder.experiment_id)
    client.rename_experiment(holder.experiment_id, f"{sweep.name}-{holder.tags[connection.UID_TAG][:8]}")
    if deleted:
        client.delete_experiment(holder.experiment_id)
    return sweep.name
