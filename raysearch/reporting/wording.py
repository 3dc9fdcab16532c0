"""Plain words for what the report and MLflow show."""

from raysearch.evaluation.metrics import sign
from raysearch.records import ModelResult, Results, RobustnessRow, SweepRecord
from raysearch.tasks import named_parts

HELD_OUT = {
    "folds": "every clip of train and dev, each scored by a fit and a choice of trial that did not see its label",
    "dev": "the dev clips, each scored by a fit and a choice of trial that did not see its label",
    "search": "the best trial's own score on the dev clips, which is optimistic because it was picked for that score",
    "seeds": "refits on train, scored on the dev clips",
}
TERMS = {
    "space": "A family of models, with the settings that are searched for it.",
    "trial": "One configuration, trained once. pretrained#14 is trial 14 of the space pretrained.",
    "dev, test": "Dev clips choose the models. Test clips are scored once, at the end.",
    "late fusion": "A weighted mean of several trials' predictions.",
    "early fusion": "Several trials' vectors side by side, under one new linear model.",
    "C, cost": "How closely a linear or kernel model may fit its training clips. Smaller is smoother.",
    "fc_enc, state_dec": "An autoencoder's vector for a clip, taken from its encoder or from its decoder.",
    "perturbed": "As another room, microphone or line might have recorded it.",
}
_METRICS = {
    "accuracy": "the share that is right",
    "uar": "unweighted average recall: every class counts the same",
    "f1": "F1, averaged over classes",
    "auc": "area under the ROC curve",
    "recall": "recall, averaged over classes",
    "sensitivity": "the share of positive cases that are found",
    "specificity": "the share of negative cases that are cleared",
    "spearman": "Spearman's rank correlation",
    "pearson": "Pearson's correlation",
    "ccc": "the concordance correlation coefficient",
    "mae": "mean absolute error",
    "rmse": "root mean square error",
    "score": "uar for classes and spearman for a scale",
}
_CONDITIONS = {
    "drop_block": "{:.0%} cut out in one block",
    "drop_scattered": "{:.0%} cut out, scattered",
    "shorten": "only the first {:.0%}",
    "noise": "noise {:g} dB below the sound",
    "gain": "level {:+g} dB",
    "pause": "{:g} s of silence at each end",
    "room": "a room that rings for {:g} s",
    "telephone": "the telephone band",
    "codec": "a GSM phone line",
}


def meaning(sweep: SweepRecord) -> str:
    text = _METRICS[sweep.metric]
    if sweep.metric == "recall" and sweep.task.positive is not None:
        text = f"recall of the class {sweep.task.positive}"
    if parts := named_parts(sweep.task):
        text += f", as the mean over {len(parts)} labels"
    return f"{text}; {'higher' if sign(sweep.metric) > 0 else 'lower'} is better"


def in_words(row: RobustnessRow) -> str:
    if row.kind == "noise" and not row.amount:
        return "noise as loud as the sound"
    return _CONDITIONS[row.kind].format(row.amount) if row.kind in _CONDITIONS else row.condition


def made_of(model: ModelResult) -> str:
    if model.kind == "late_fusion":
        members = ", ".join(f"{name} ({weight:.0%})" for name, weight in model.members.items())
        return f"{model.name} is a weighted mean of the predictions of {len(model.members)} trials: {members}."
    if model.kind == "early_fusion":
        return f"{model.name} is one linear model on the vectors of these trials: {', '.join(model.members)}."
    return f"{model.name} is one model: trial {model.trial}, the best of {model.trials} in its space."


def on_screening(results: Results) -> list[str]:
    """Of a binary task."""
    winner, positive = results.winner, results.sweep.task.positive
    scores, split = winner.test or winner.dev, "test" if winner.test else "dev"
    if positive is None or not {"sensitivity", "specificity"} <= scores.intervals.keys():
        return []
    found, cleared = (
        "{:.3f} ({:.3f} to {:.3f})".format(scores.values[name], *scores.intervals[name])
        for name in ("sensitivity", "specificity")
    )
    rule = "" if winner.threshold is None else f" It answers '{positive}' from a probability of {winner.threshold:.3f}."
    return [f"On {split}, its sensitivity to '{positive}' is {found}, and its specificity is {cleared}.{rule}"]


def how_to_load(results: Results) -> str:
    name = results.sweep.name
    return f'raysearch predict {name} clip.wav\n\nmodel = raysearch.load("{name}")\nmodel.predict("clip.wav")'
