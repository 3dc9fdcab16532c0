"""One training run that serves every checkpoint, representation and C, and the family built around it."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from raysearch.back_ends.fitting import fit_back_end
from raysearch.errors import RaysearchError
from raysearch.families.autoencoder_model import AutoencoderModel, Extractor
from raysearch.families.autoencoder_settings import AutoencoderSettings
from raysearch.families.base import Context, Family, Hardware, Labelled, Model, ModelState, Resources, Step, Variant
from raysearch.families.validation import validate
from raysearch.features.frames import Frames
from raysearch.features.front_end import FrontEnd
from raysearch.tasks import Outputs, Task
from raysearch.training.optimiser import optimiser_tensors
from raysearch.training.precision import prefers_bf16
from raysearch.training.reconstruction import Reconstruction, common_range_db
from raysearch.training.tensors import fill, to_arrays

_BF16_UNITS = 64
_LARGE_UNITS = 512  # summed over a side's layers and over the thresholds
_BACK_END_SECONDS = 2.0


@dataclass(frozen=True)
class _BestCheckpoint:
    score: float | None
    chosen: dict[str, Any]
    state: ModelState
    perturbed: Outputs | None = None


class _Run:
    def __init__(self, config: AutoencoderSettings, train: Labelled, dev: Labelled | None, context: Context) -> None:
        self.config, self.train, self.dev, self.context = config, train, dev, context
        front_end = config.features.front_end
        spectra = train.clean.features[front_end]  # Copies are for the back end: here they would lengthen each epoch.
        range_db = common_range_db(spectra) if config.features.level == "corpus" else None
        self.extractor = Extractor.untrained(config, range_db, context.seed, context.device)
        if context.warm_start is not None:
            self._take_fitting_weights(context.warm_start)
        if context.unlabelled is not None:
            spectra = _joined(spectra, context.unlabelled[front_end])
        self.training = Reconstruction(
            self.extractor.networks,
            spectra,
            self.extractor.framing,
            batch_size=config.training.batch_size,
            learning_rate=config.training.learning_rate,
            bf16=prefers_bf16(context.device, wide=config.model.units >= _BF16_UNITS),
            device=context.device,
        )
        scored = [train.features] if dev is None else [train.features, dev.features, context.preview]
        self.frames_to_score = sum(int(part[front_end].lengths.sum()) for part in scored if part is not None)
        self.scoring_seconds: float | None = None
        self.is_cut = False
        self.best: _BestCheckpoint | None = None
        self.variants: list[Variant] = []
        self.choices: list[Outputs] = []

    def steps(self) -> Iterator[Step]:
        schedule, context = self.config.training, self.context
        epochs = schedule.epochs if self.dev is not None else int(context.chosen.get("epochs", schedule.epochs))
        reported = 0  # a resumed run reports the variants of the lost one again
        for epoch in range(self._resume() + 1, epochs + 1):
            # Seeded by epoch, so that a resumed run draws the batches of an unbroken one.
            rng = np.random.default_rng([context.seed, epoch])
            curves = {"train_loss": self.training.run_epoch(rng, None if context.deadline is None else self._must_stop)}
            is_last = epoch == epochs or self.is_cut
            if self.dev is not None and (is_last or schedule.is_checkpoint(epoch)):
                curves |= self._score_checkpoint(epoch, self.dev)
                is_last = is_last or self._must_stop()
            elif is_last:
                self.best = self._fit_chosen(epoch)
            if not is_last and context.checkpoint is not None and context.checkpoint.due():
                context.checkpoint.save(self._progress(epoch))
            yield self._step(epoch, curves, tuple(self.variants[reported:]))
            reported = len(self.variants)
            if is_last:
                return

    def _step(self, epoch: int, curves: dict[str, float], variants: tuple[Variant, ...]) -> Step:
        restore = partial(AutoencoderModel.restore, self.config, device=self.context.device)
        if self.best is None:
            return Step(epoch, None, lambda: restore(self._fit_chosen(epoch).state), curves=curves)
        snapshot = partial(restore, self.best.state)
        is_cut = self.is_cut and epoch < self.config.training.epochs
        step = Step(epoch, self.best.score, snapshot, self.best.chosen, curves, variants, tuple(self.choices))
        return replace(step, perturbed=self.best.perturbed, is_cut=is_cut)

    def _must_stop(self) -> bool:
        """Whether what is left before the deadline is needed for scoring."""
        if self.context.deadline is not None:
            # Untimed, scoring a frame in float32 is taken to cost what training on it does.
            guess = self.frames_to_score * self.training.seconds_a_frame + _BACK_END_SECONDS
            needed = guess if self.scoring_seconds is None else 1.5 * self.scoring_seconds
            self.is_cut = time.time() + needed >= self.context.deadline
        return self.is_cut

    def _score_checkpoint(self, epoch: int, dev: Labelled) -> dict[str, float]:
        started, config, context = time.perf_counter(), self.config, self.context
        names = config.model.representations
        train_vectors, dev_vectors = (self.extractor.represent(part.features, names) for part in (self.train, dev))
        previews = self.extractor.represent(context.preview, names) if context.preview is not None else None
        curves = {}
        for name in names:
            found = validate(config.back_end, self.train, dev, (train_vectors[name], dev_vectors[name]), context)
            back_end, score = found.back_end, found.score
            self.choices += found.choices
            columns = {
                "epoch": epoch,
                "cell": config.model.cell,
                "dimensions": train_vectors[name].shape[1],
                "representation": name,
                "window_ms": config.features.window_ms,
                "bands": config.features.bands,
                "clip_below_db": str(config.features.clip_below_db),
                "directions": config.model.directions,
                "C": back_end.cost,
                "signed_score": score,  # higher is better whatever the metric: tables are ordered by it
            }
            self.variants.append(Variant(columns, score, back_end.predict(previews[name]) if previews else None))
            curves[f"{name}_score"] = score
            if self.best is None or self.best.score is None or score > self.best.score:
                self.best = _keep(AutoencoderModel(self.extractor, name, back_end), epoch, score, found.perturbed)
        self.scoring_seconds = time.perf_counter() - started
        return curves

    def _fit_chosen(self, epoch: int) -> _BestCheckpoint:
        """The networks as they stand, with a back end that no dev clip has chosen."""
        config, chosen = self.config, self.context.chosen
        name = chosen.get("representation", config.model.representations[0])
        cost = chosen.get("cost", config.back_end.usual_cost)
        return _keep(_with_back_end(config, self.context.task, self.extractor, name, cost, self.train), epoch, None)

    def _take_fitting_weights(self, start: ModelState) -> None:
        fitting = {
            name: tensor
            for name, tensor in self.extractor.weights().items()
            if name in start.arrays and start.arrays[name].shape == tuple(tensor.shape)
        }
        if not fitting:
            raise RaysearchError("No weight of the model to start from fits this autoencoder.")
        fill(fitting, start.arrays)

    def _live_tensors(self) -> dict[str, Tensor]:
        return self.extractor.weights() | {
            f"optimiser.{index}.{name}": tensor
            for index, optimiser in enumerate(self.training.optimisers)
            for name, tensor in optimiser_tensors(optimiser).items()
        }

    def _progress(self, epoch: int) -> ModelState:
        arrays = to_arrays(self._live_tensors())
        arrays |= {f"preview.{index}": v.preview for index, v in enumerate(self.variants) if v.preview is not None}
        arrays["choices"] = np.array(self.choices, np.float32)
        facts = {"epoch": epoch, "variants": [[variant.columns, variant.score] for variant in self.variants]}
        if self.best is not None:
            facts["best"] = [self.best.score, self.best.chosen, self.best.state.facts]
            arrays |= {f"best.{name}": array for name, array in self.best.state.arrays.items()}
            arrays |= {} if self.best.perturbed is None else {"perturbed": self.best.perturbed}
        return ModelState(facts, arrays)

    def _resume(self) -> int:
        """The epochs that are already done."""
        saved = self.context.checkpoint.load() if self.context.checkpoint is not None else None
        if saved is None:
            return 0
        fill(self._live_tensors(), saved.arrays)
        self.choices = list(saved.arrays["choices"])
        for index, (columns, score) in enumerate(saved.facts["variants"]):
            self.variants.append(Variant(columns, score, saved.arrays.get(f"preview.{index}")))
        if "best" in saved.facts:
            score, chosen, facts = saved.facts["best"]
            arrays = {name.removeprefix("best."): a for name, a in saved.arrays.items() if name.startswith("best.")}
            self.best = _BestCheckpoint(score, chosen, ModelState(facts, arrays), saved.arrays.get("perturbed"))
        return int(saved.facts["epoch"])


def _keep(
    model: AutoencoderModel, epoch: int, score: float | None, perturbed: Outputs | None = None
) -> _BestCheckpoint:
    chosen = {"epochs": epoch, "representation": model.representation, "cost": model.back_end.cost}
    return _BestCheckpoint(score, chosen, model.state(), perturbed)


def _with_back_end(
    config: AutoencoderSettings, task: Task, extractor: Extractor, name: str, cost: float, clips: Labelled
) -> AutoencoderModel:
    vectors = extractor.represent(clips.features, (name,))[name]
    back_end = fit_back_end(config.back_end, task, vectors, clips.targets, cost, clips.shares)
    return AutoencoderModel(extractor, name, back_end)


def _joined(first: Frames, second: Frames) -> Frames:
    if first.values is not second.values:
        return Frames.of([*first, *second])
    return replace(first, starts=np.r_[first.starts, second.starts], lengths=np.r_[first.lengths, second.lengths])


def _is_large(config: AutoencoderSettings) -> bool:
    return config.model.layers * config.model.units * len(config.features.thresholds_db) >= _LARGE_UNITS


def by_score(variant: Mapping[str, Any]) -> float:
    """A sort key that puts the best variant first."""
    return -float(variant.get("signed_score", variant["dev"]))


class AutoencoderFamily[Settings: AutoencoderSettings](Family[Settings]):
    # The back end's score can fall for the first ten epochs or so while the loss improves.
    prune_after = 20
    fuses_early = True
    learns_several = True
    scores_every_fold = True
    starts_warm = True
    cost_power = 0.5
    finish_cost = 0.15  # one pass through the networks, and no training

    def front_ends(self, config: Settings) -> tuple[FrontEnd, ...]:
        return (config.features.front_end,)

    def fit(self, config: Settings, train: Labelled, dev: Labelled | None, context: Context) -> Iterator[Step]:
        yield from _Run(config, train, dev, context).steps()

    def restore(self, config: Settings, task: Task, state: ModelState, device: str = "cpu") -> Model:
        return AutoencoderModel.restore(config, state, device)

    def finish(self, config: Settings, searched: ModelState, clips: Labelled, context: Context) -> Model:
        """Keeps the searched networks, whose checkpoint was chosen on dev, and refits only the back end."""
        model = AutoencoderModel.restore(config, searched, context.device)
        return _with_back_end(config, context.task, model.extractor, model.representation, model.back_end.cost, clips)

    def resources(self, config: Settings, hardware: Hardware) -> Resources:
        return Resources(gpus=(1 if _is_large(config) else 0.25) if hardware.gpus else 0)
