"""What the commands print. Results go to standard output and progress to standard error."""

import json
import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from raysearch.api import workdir_path
from raysearch.corpus.listing import some
from raysearch.evaluation.scores import Scores
from raysearch.records import MAIN_FOLD, Results, TrialRecord
from raysearch.reporting.console import duration, number, table_text, with_interval
from raysearch.reporting.standings import standings_text
from raysearch.reporting.tables import REPORT_FILE, as_yaml
from raysearch.sweeps.store import Store

_LISTED = 20


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def trial_line(trial: TrialRecord) -> str:
    fold = "" if trial.fold == MAIN_FOLD else f" ({trial.fold})"
    began = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(trial.started_at))
    outcome = trial.error or number(trial.score)
    return f"{began} {trial.name}{fold} {trial.state} in {trial.seconds:.1f} s on {trial.node}: {outcome}"


def print_results(results: Results, workdir: Path | None, is_local: bool) -> None:
    corpus = results.sweep.corpus
    _print_problems(corpus["skipped"], corpus["warnings"])
    print(standings_text(results))
    if is_local:
        print_next_steps(results, workdir)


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
        print(f"Doubtful labels: raysearch errors {name}{where}")
        print(f"Report:          {Store(workdir_path(workdir), name).folder / REPORT_FILE}")


def print_robustness(results: Results) -> None:
    metric = results.sweep.metric
    rows = [
        [
            model.name,
            row.condition,
            row.clips,
            number(row.clean[metric]),
            number(row.mean[metric]) + (f" ± {number(row.deviation[metric])}" if row.repeats > 1 else ""),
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
    rows = [[metric, with_interval(scores, metric), number(scores.baseline.get(metric))] for metric in scores.values]
    _print_table(["metric", f"{scores.counted} (95% interval)", "guessing"], rows)
    for name, own in scores.targets.items():
        _print_table(
            [name, f"{own.clips} (95% interval)"], ([metric, with_interval(own, metric)] for metric in own.values)
        )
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
    print(f"{summary['clips']} clips, {speakers} speakers, {summary['task']}, {duration(seconds['total'])} of audio.")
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


def print_overview(sweeps: Sequence[Mapping[str, Any]]) -> None:
    def cells(of: Mapping[str, Any]) -> dict[str, object]:
        interval = "" if of["test_low"] is None else f" ({of['test_low']:.3f} to {of['test_high']:.3f})"
        how = [f"by {of['score_by']}"] * bool(of["score_by"]) + [f"{of['outer_folds']} folds"] * bool(of["outer_folds"])
        return {
            **{name: of[name] or "" for name in ("name", "state", "clips", "trials")},
            "time": duration(of["seconds"] or 0),
            "winner": of["winner"] or "",
            "metric": ", ".join([of["metric"] or "", *how]),
            "dev": number(of["dev"]),
            "test (95% interval)": number(of["test"]) + interval,
            "data": of["data"] or of["error"],
        }

    _print_table(list(cells(sweeps[0])), (list(cells(sweep).values()) for sweep in sweeps))


def _print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(table_text(header, rows))


def _count_or_number(column: str, value: float | None) -> str:
    return f"{value:.0f}" if column.startswith("clips") else number(value)
