"""What the commands print. Results go to standard output and progress to standard error."""

import json
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from raysearch.api import workdir_path
from raysearch.corpus.listing import some
from raysearch.evaluation.scores import Scores
from raysearch.records import MAIN_FOLD, ModelResult, Results, TrialRecord
from raysearch.reporting.summary import on_robustness
from raysearch.reporting.tables import REPORT_FILE, as_yaml
from raysearch.sweeps.progress import Watcher
from raysearch.sweeps.store import Status, Store

_PLAIN_LINE_EVERY_S = 15.0
_LISTED = 20


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


@contextmanager
def watching() -> Iterator[Watcher]:
    """A live table on a terminal; elsewhere, a line for each stage and now and then within one."""
    console = Console(stderr=True)
    if console.is_terminal:
        with Live(console=console, transient=True, redirect_stdout=False, auto_refresh=False) as live:
            yield lambda status: live.update(_status_view(status), refresh=True)
        return
    stage, printed_at = "", 0.0

    def print_line(status: Status) -> None:
        nonlocal stage, printed_at
        if status.state == "running" and (status.stage != stage or time.time() - printed_at >= _PLAIN_LINE_EVERY_S):
            stage, printed_at = status.stage, time.time()
            print(status_line(status), file=sys.stderr, flush=True)

    yield print_line


def status_line(status: Status) -> str:
    bests = [f"{name} {space.best:.3f}" for name, space in status.spaces.items() if space.best is not None]
    return _stage(status) + (
        f"; best dev {status.metric}: {', '.join(bests)}" if bests and status.stage == "search" else ""
    )


def trial_line(trial: TrialRecord) -> str:
    fold = "" if trial.fold == MAIN_FOLD else f" ({trial.fold})"
    began = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(trial.started_at))
    outcome = trial.error or _number(trial.score)
    return f"{began} {trial.name}{fold} {trial.state} in {trial.seconds:.1f} s on {trial.node}: {outcome}"


def print_results(results: Results, workdir: Path | None, is_local: bool) -> None:
    corpus = results.sweep.corpus
    _print_problems(corpus["skipped"], corpus["warnings"])
    print_leaderboard(results)
    if is_local:
        print_next_steps(results, workdir)


def print_leaderboard(results: Results) -> None:
    sweep, metric, winner = results.sweep, results.sweep.metric, results.winner
    columns: dict[str, Callable[[ModelResult], object]] = {
        "model": lambda row: row.name + " *" * (row is winner),
        "trials": lambda row: row.trials or "",
        "dev": lambda row: "~" * row.is_estimate + _number(row.dev.values.get(metric)),
    }
    if sweep.ranked_by != metric:
        columns[f"dev {sweep.ranked_by}"] = lambda row: "~" * row.is_estimate + _number(row.dev.values[sweep.ranked_by])
    if any(row.dev_robust is not None for row in results.models):
        columns["dev, perturbed"] = lambda row: _number(row.dev_robust)
    if len({row.held_out for row in results.models}) > 1:
        columns["dev from"] = lambda row: row.held_out
    if winner.test:
        columns["test (95% interval)"] = lambda row: _with_interval(row.test, metric)
    title = "Leaderboard" if results.is_finished else "Standings so far"
    guessing = (winner.test or winner.dev).baseline.get(metric)
    print(
        f"\n{title} of {sweep.name}, in {metric}{'' if guessing is None else f' (guessing scores {guessing:.3f})'}.",
        end=" ",
    )
    print("* is the winner, chosen on dev." if results.is_finished else "* is the leader.")
    _print_table(list(columns), ([cell(row) for cell in columns.values()] for row in results.models))
    if any(row.is_estimate for row in results.models):
        print("~ ran only some of the folds: its score is an estimate, from how it did beside the best on those.")
    if sweep.outer_folds and winner.test:
        print(f"Test scores pool {sweep.outer_folds} outer folds; the winner's row pools each fold's own winner.")
    if not results.is_finished:
        print("The test clips are scored when the sweep ends. If it has stopped, run its command again.")
    print(*results.verdicts, *on_robustness(results), *results.advice, *sweep.notes, sep="\n")


def print_configurations(results: Results) -> None:
    for row in results.models:
        if row.kind == "space":
            chosen = "".join(f", {key} {value}" for key, value in row.chosen.items())
            print(f"\n# {row.name}: trial {row.trial}{chosen}\n{as_yaml(row.config or {})}", end="")
        else:
            print(f"\n# {row.name}: " + " + ".join(f"{weight:g} × {name}" for name, weight in row.members.items()))


def print_next_steps(results: Results, workdir: Path | None) -> None:
    name, where = results.sweep.name, f" --workdir {shlex.quote(str(workdir))}" if workdir else ""
    print(f"\nOpen MLflow:     raysearch ui{where}\nConfigurations:  raysearch best {name}{where}")
    if results.winner.bundle:
        print(f"Predict:         raysearch predict {name} FILES...{where}")
        print(f"Report:          {Store(workdir_path(workdir), name).folder / REPORT_FILE}")


def print_robustness(results: Results) -> None:
    metric = results.sweep.metric
    rows = [
        [
            model.name,
            row.condition,
            row.clips,
            _number(row.clean[metric]),
            f"{row.mean[metric]:.3f} ± {row.deviation[metric]:.3f}",
        ]
        for model in results.models
        for row in model.robustness
    ]
    if rows:
        _print_table(["model", "condition", "clips", "clean", metric], rows)
    else:
        print("There is nothing to measure: the sweep has no labelled test clips. Add one with --test-corpus.")
    print(*results.sweep.notes, sep="\n")


def print_scores(scores: Scores, notes: Sequence[str]) -> None:
    rows = [[metric, _with_interval(scores, metric), _number(scores.baseline.get(metric))] for metric in scores.values]
    _print_table(["metric", f"{scores.clips} clips (95% interval)", "guessing"], rows)
    tables: dict[str, Mapping[str, Mapping[str, float | None]]] = {"class": scores.per_class, **scores.breakdowns}
    for title, groups in tables.items():
        columns = list(next(iter(groups.values()), {}))
        if groups:
            _print_table(
                [title, *columns],
                ([name, *(_count_or_number(c, of[c]) for c in columns)] for name, of in groups.items()),
            )
    print(*notes, sep="\n")


def print_corpus(summary: Mapping[str, Any]) -> None:
    seconds, speakers = summary["seconds"], summary["speakers"] or "unknown"
    print(f"{summary['clips']} clips, {speakers} speakers, {summary['task']}, {_duration(seconds['total'])} of audio.")
    print(f"Clips last {seconds['min']:.2f} to {seconds['max']:.2f} s; the median is {seconds['median']:.2f} s.")
    rates, codecs = (
        some(f"{name} ({count:,})" for name, count in summary[key].items()) for key in ("sample_rates", "codecs")
    )
    print(f"Sample rates in Hz: {rates}. Codecs: {codecs}.")
    print(
        "Levels run from {min:.0f} to {max:.0f} dB of full scale; the median is {median:.0f} dB.".format(
            **summary["level_db"]
        )
    )
    print(*summary["understood"].values(), sep="\n")
    splits = list(summary["splits"])
    rows = [
        [name, count, *(summary["classes_by_split"][split][name] for split in splits)]
        for name, count in summary["classes"].items()
    ]
    rows.append(["(clips)", summary["clips"], *summary["splits"].values()])
    rows.append(["(speakers)", summary["speakers"], *summary["speakers_by_split"].values()])
    _print_table(["", "all", *splits], rows)
    _print_problems(summary["skipped"], summary["warnings"])


def _print_problems(skipped: Sequence[Mapping[str, str]], warnings: Sequence[str]) -> None:
    for item in skipped[:_LISTED]:
        print(f"Skipped {item['path']}: {item['reason']}")
    if len(skipped) > _LISTED:
        print(f"Skipped {len(skipped) - _LISTED} more; `raysearch inspect --json` lists them all.")
    for warning in warnings:
        print(f"Warning: {warning}")


def _stage(status: Status) -> str:
    count = f" {status.done}/{status.total}" if status.total else f" {status.done}" * bool(status.done)
    left = "" if status.left_s is None else f", {_duration(status.left_s)} left"
    return f"[{_duration(status.spent_s)}] {status.stage}{count}{left}"


def _status_view(status: Status) -> Group:
    rows = [[name, space.trials, space.running or "", _number(space.best)] for name, space in status.spaces.items()]
    table = [_table(["space", "trials", "running", f"best dev {status.metric}"], rows)] if rows else []
    return Group(Text(_stage(status), style="bold"), *table)


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    # As Text, so that a label such as "[red]" is not read as markup.
    table = Table(box=box.SIMPLE_HEAD)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    return table


def _print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    Console(width=None if sys.stdout.isatty() else 200).print(_table(header, rows))


def _with_interval(scores: Scores | None, metric: str) -> str:
    if scores is None or metric in scores.undefined:
        return "-"
    interval = scores.intervals.get(metric)
    return _number(scores.values[metric]) + (f" ({interval[0]:.3f} to {interval[1]:.3f})" if interval else "")


def _count_or_number(column: str, value: float | None) -> str:
    return f"{value:.0f}" if column.startswith("clips") else _number(value)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
