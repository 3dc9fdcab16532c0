"""The leaderboard as text."""

from collections.abc import Callable

from raysearch.evaluation.scores import Scores
from raysearch.quantities import latency_text, size_text
from raysearch.records import ModelResult, Results
from raysearch.reporting.console import number, table_text, with_interval
from raysearch.reporting.summary import on_robustness
from raysearch.reporting.wording import on_screening
from raysearch.tasks import Task, named_parts
from raysearch.tasks.parted import metric_of


def standings_text(results: Results) -> str:
    sweep, metric, winner = results.sweep, results.sweep.metric, results.winner
    columns: dict[str, Callable[[ModelResult], object]] = {
        "model": lambda row: row.name + " *" * (row is winner),
        "trials": lambda row: row.trials or "",
        "dev": lambda row: "~" * row.is_estimate + number(row.dev.values.get(metric)),
    }
    if sweep.ranked_by != metric:
        columns[f"dev {sweep.ranked_by}"] = lambda row: "~" * row.is_estimate + number(row.dev.values[sweep.ranked_by])
    if any(row.dev_robust is not None for row in results.models):
        columns["dev, perturbed"] = lambda row: number(row.dev_robust)
    if len({row.held_out for row in results.models}) > 1:
        columns["dev from"] = lambda row: row.held_out
    if winner.test:
        columns["test (95% interval)"] = lambda row: with_interval(row.test, metric)
    if winner.size_bytes:
        columns["size"] = lambda row: size_text(row.size_bytes) if row.size_bytes else "-"
    if winner.latency_ms:
        columns["a clip"] = lambda row: latency_text(row.latency_ms / 1000) if row.latency_ms else "-"
    title = "Leaderboard" if results.is_finished else "Standings so far"
    guessing = (winner.test or winner.dev).baseline.get(metric)
    lines = [
        f"\n{title} of {sweep.name}, in {metric}{'' if guessing is None else f' (guessing scores {guessing:.3f})'}. "
        + ("* is the winner, chosen on dev." if results.is_finished else "* is the leader."),
        table_text(list(columns), ([cell(row) for cell in columns.values()] for row in results.models)),
    ]
    if (scores := winner.test or winner.dev).targets:
        lines.append(
            _by_target(sweep.task, metric, scores, "the winner, on test" if winner.test else "the winner, on dev")
        )
    return "\n".join([*lines, *remarks(results)])


def _by_target(task: Task, metric: str, scores: Scores, title: str) -> str:
    rows = [
        [part.name, scores.targets[part.name].clips, own, with_interval(scores.targets[part.name], own)]
        for part, _ in named_parts(task)
        if part.name in scores.targets and (own := metric_of(part, metric))
    ]
    return table_text(["label", "scored", "metric", f"{title} (95% interval)"], rows)


def remarks(results: Results) -> list[str]:
    sweep, winner, lines = results.sweep, results.winner, []
    if any(row.is_estimate for row in results.models):
        lines.append(
            "~ ran only some of the folds: its score is an estimate, from how it did beside the best on those."
        )
    if score_by := sweep.corpus.get("score_by"):
        lines.append(
            f"Every score counts one decision for each {score_by}."
            + (f" Test has {winner.test.counted}." if winner.test else "")
        )
    if sweep.outer_folds and winner.test:
        lines.append(
            f"Test scores pool {sweep.outer_folds} outer folds; the winner's row pools each fold's own winner."
        )
    if not results.is_finished:
        lines.append("The test clips are scored when the sweep ends. If it has stopped, run its command again.")
    return [
        *lines,
        *results.verdicts,
        *on_screening(results),
        *on_robustness(results),
        *results.advice,
        *_on_usage(results),
        *sweep.notes,
    ]


def _on_usage(results: Results) -> list[str]:
    if not (usage := results.usage) or not usage.cpu_s:
        return []
    kinds = ("CPU", usage.cpu_s, usage.busy_cpu_s), ("GPU", usage.gpu_s, usage.busy_gpu_s)
    had = [
        f"{up_s / 3600:,.2f} {kind} hours ({min(busy_s / up_s, 1):.0%} busy)" for kind, up_s, busy_s in kinds if up_s
    ]
    return [f"This run had {' and '.join(had)}."]
