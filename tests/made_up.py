"""Made-up records of a sweep, with labels that would break out of HTML, TeX and spreadsheets."""

import time
from types import SimpleNamespace

import numpy as np

from raysearch.evaluation.assess import assess
from raysearch.evaluation.metrics import measure_all
from raysearch.evaluation.verdicts import verdicts
from raysearch.records import ModelResult, Results, RobustnessRow, SweepRecord, Table, TrialRecord
from raysearch.reporting.spreadsheet import write_csv
from raysearch.tasks import Classes

AWKWARD = Classes(("<b>fear</b>", "=1+1", "$x^$", "_喜び"))
GRID = {"drop_block": (0.15, 0.2), "shorten": (0.5, 0.7, 0.9), "noise": (0, 10, 20), "telephone": (None,)}


def make_sweep(
    folder, task=AWKWARD, spaces=("transformer", "paper/resnet"), trials=3, name="emotions", uid="a1b2c3d4e5"
):
    random = np.random.default_rng(0)
    metric = task.default_metric
    targets, speakers = np.arange(120.0) % 4, [f"s{clip // 10}" for clip in range(120)]
    signal = targets[:, None] if task.is_regression else np.eye(4)[targets.astype(int)]
    corpus = {
        "clips": 600,
        "task": task.kind,
        "speakers": 60,
        "classes": dict.fromkeys(task.classes, 150),
        "splits": {"train": 360, "dev": 120, "test": 120},
        "skipped": [{"path": "<script>alert(1)</script>.wav", "reason": "not audio"}],
        "warnings": ["Two clips are silent."],
    }
    sweep = SweepRecord(
        name=name,
        uid=uid,
        data="s3://key:hunter2@bucket/manifest.csv",
        task=task,
        metric=metric,
        seed=7,
        fingerprint="f00d",
        versions={"raysearch": "0.1.0"},
        families=dict.fromkeys(spaces, "transformer"),
        corpus=corpus,
        notes=["pretrained was left out: no weights."],
    )

    def config(number):
        return {"family": "transformer", "model": {"layers": number % 6 + 1}, "training": {"learning_rate": 1e-5}}

    records = [
        TrialRecord(
            space=space,
            fold="main",
            number=number,
            state="pruned" if number % 3 == 1 else "complete",
            config=config(number),
            score=random.uniform(0.3, 0.7),
            chosen={"epoch": 9},
            curves={"train_loss": [(epoch, 1 / epoch) for epoch in range(1, 11)]},
            started_at=time.time() - 3600 + number,
            seconds=2.5,
        )
        for number in range(trials)
        for space in spaces
    ]
    models, ranked = [], []
    folder.mkdir(parents=True, exist_ok=True)
    for place, model_name in enumerate([*spaces, "late-fusion"]):

        def outputs(extra_noise=0.0, place=place):
            return (signal + random.normal(0, 0.5 + 0.1 * place + extra_noise, signal.shape)).astype(np.float32)

        tested = outputs()
        ranked.append((model_name, tested))
        test = assess(task, targets, tested, speakers, {"sex": ["f", "m"] * 30 + ["<i>x</i>"] * 60}, 0)
        predicted = tested[:, 0] if task.is_regression else [task.classes[each] for each in tested.argmax(axis=1)]
        labels = targets if task.is_regression else [task.classes[int(each)] for each in targets]
        with (folder / f"{place}.csv").open("w", newline="", encoding="utf-8") as file:
            write_csv(file, ["label", "prediction"], zip(labels, predicted, strict=True))
        robustness = [
            RobustnessRow(
                condition=kind if amount is None else f"{kind}-{amount}",
                kind=kind,
                amount=amount,
                repeats=5,
                clips=40 if place == 1 else 120,
                mean=measure_all(task, targets, outputs(0.2)),
                deviation={metric: 0.01},
                clean=test.values,
            )
            for kind, amounts in GRID.items()
            for amount in amounts
        ]
        searched = {"kind": "space", "config": config(2), "trials": trials, "trial": 2, "chosen": {"epoch": 9}}
        searched |= {"importances": {"model.layers": 0.7, "training.learning_rate": 0.3}}
        fused = {"kind": "late_fusion", "members": dict.fromkeys(spaces, 1 / len(spaces))}
        models.append(
            ModelResult(
                name=model_name,
                held_out="folds",
                dev=assess(task, targets, outputs(), speakers, {}, 0),
                test=test,
                robustness=robustness,
                size_bytes=400_000 * 3**place,
                latency_ms=2.0 * (place + 1),
                predictions=f"{place}.csv",
                attention=None if place else random.random((30, 30)).tolist(),
                **(searched if model_name in spaces else fused),
            )
        )
    results = Results(
        sweep=sweep,
        models=models,
        verdicts=verdicts(metric, task, targets, speakers, ranked, "test", 0),
        tables=[Table(name="thresholds", title="Thresholds", rows=[{"label": "=1+1", "C": 1e-5, "dev": -0.25}])],
    )
    return SimpleNamespace(sweep=sweep, trials=records, results=results, folder=folder)
