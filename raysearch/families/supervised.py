"""How the supervised networks fit, stop, resume and predict. A family adds only its encoder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raysearch.errors import RaysearchError
from raysearch.families.base import Context, Family, Hardware, Labelled, Model, ModelState, Resources, Step
from raysearch.families.supervised_settings import SupervisedSettings
from raysearch.features.front_end import Features, FrontEnd
from raysearch.networks.encoder import Encoder, SupervisedNetwork
from raysearch.tasks import Outputs, Task
from raysearch.training.scoring import Scorer, attention_map, run_network
from raysearch.training.tensors import to_arrays, to_tensors
from raysearch.training.trainer import Trainer, seed_torch

_CENTRING_CLIPS = 2000


@dataclass(frozen=True)
class NetworkModel(Model):
    network: SupervisedNetwork
    front_end: FrontEnd
    task: Task

    def predict(self, features: Features) -> Outputs:
        return run_network(self.network, features[self.front_end])

    def embed(self, features: Features) -> NDArray[np.float32]:
        return run_network(self.network, features[self.front_end], embed=True)

    def attention(self, features: Features) -> NDArray[np.float32] | None:
        return attention_map(self.network, features[self.front_end][0])

    def state(self) -> ModelState:
        return ModelState({"classes": self.task.output_names}, to_arrays(self.network.state_dict()))


@dataclass(frozen=True)
class _Best:
    epoch: int
    quality: float
    score: float | None
    weights: dict[str, Tensor]


class SupervisedFamily[Config: SupervisedSettings](Family[Config]):
    gpu_share: ClassVar[float]
    """One trial leaves most of a card idle, so several share it."""

    exports = True
    starts_warm = True
    learns_several = True
    copies = 8
    cost_power = 0.0  # An epoch takes each clip once, as itself or as one of its copies.

    def encoder(self, config: Config) -> Encoder:
        """Unless the family builds its whole `network`."""
        raise NotImplementedError

    def network(self, config: Config, task: Task) -> SupervisedNetwork:
        features = config.features
        return SupervisedNetwork(
            self.encoder(config),
            features.dimensions,
            task.outputs,
            features.window_frames,
            features.scaling,
            config.model.head_dropout,
            features.least_std,
        )

    def initialise(
        self, network: SupervisedNetwork, config: Config, train: Labelled, dev: Labelled | None, context: Context
    ) -> dict[str, Any]:
        """Gives a new network the weights to start from. Returns whatever it chose on dev."""
        if context.warm_start is not None:
            _transfer(context.warm_start, network, context.task)
        return {}

    def front_ends(self, config: Config) -> tuple[FrontEnd, ...]:
        return (config.features.front_end,)

    def resources(self, config: Config, hardware: Hardware) -> Resources:
        return Resources(gpus=self.gpu_share if hardware.gpus else 0)

    def restore(self, config: Config, task: Task, state: ModelState, device: str = "cpu") -> Model:
        return self.model(config, task, to_tensors(state.arrays), device)

    def fit(self, config: Config, train: Labelled, dev: Labelled | None, context: Context) -> Iterator[Step]:
        task, training, front_end = context.task, config.training, config.features.front_end
        seed_torch(context.seed, 0, context.device)
        network = self.network(config, task)
        chosen = self.initialise(network, config, train, dev, context)
        known = train.features[front_end], train.targets, task
        regimen = replace(training.regimen, sampled_epochs=min(self.prune_after or 0, training.max_epochs // 4))
        trainer = Trainer(network, *known, regimen, context.device, context.seed, train.shares)
        scorer = None if dev is None else Scorer(trainer.result, dev.features[front_end], capture=True)
        last_epoch = training.max_epochs if dev is not None else context.chosen.get("epochs", training.max_epochs)
        saved = None if context.checkpoint is None else context.checkpoint.load()
        best = None if saved is None else _resume(saved, trainer)
        by_epoch: list[Outputs] = [] if saved is None else list(saved.arrays["outputs_by_epoch"])

        finished = False
        while not finished:
            # A network that starts fitted is scored as epoch 0, so that training cannot leave it worse.
            if best is not None or not network.encoder.starts_fitted:
                trainer.train_epoch(context.deadline, scorer.windows if scorer else 0)
            outputs = scorer() if scorer else None
            curves = {"train_loss": trainer.stepper.mean_loss()} if trainer.epochs else {}
            score, quality = None, float(trainer.epochs)  # without dev clips, the latest epoch is the best
            if dev is not None and outputs is not None:
                if not np.isfinite(outputs).all():
                    raise FloatingPointError("Training diverged: the outputs are no longer finite.")
                score = context.score(dev.targets, outputs)
                curves |= {"dev_loss": trainer.objective.of_predictions(outputs, dev.targets), "epoch_score": score}
                quality = score if training.stop_on == "score" else -curves["dev_loss"]
                by_epoch += [outputs] * (training.stop_on == "score")
            if best is None or quality > best.quality:
                weights = {name: tensor.clone() for name, tensor in trainer.result.state_dict().items()}
                best = _Best(trainer.epochs, quality, score, weights)
            finished = trainer.out_of_time or trainer.epochs >= min(last_epoch, best.epoch + training.patience)
            if not finished and context.checkpoint is not None and context.checkpoint.due():
                context.checkpoint.save(_progress(trainer, best, by_epoch))
            snapshot = partial(self.model, config, task, best.weights, context.device)
            if finished and dev is None and not all(part.task.classes for part in task.parts):
                best.weights["target_mean"] -= _bias(snapshot(), task, train.clean).to(context.device)
            yield Step(
                trainer.epochs,
                best.score,
                snapshot,
                chosen | {"epochs": best.epoch},
                curves,
                choices=tuple(by_epoch),
                is_cut=trainer.out_of_time,
            )

    def model(self, config: Config, task: Task, weights: Mapping[str, Tensor], device: str) -> Model:
        network = load_weights(self.network(config, task), weights)
        return NetworkModel(network.to(device), config.features.front_end, task)


def load_weights(network: SupervisedNetwork, weights: Mapping[str, Tensor]) -> SupervisedNetwork:
    try:
        # Format 1 kept one number for all the outputs.
        units = {name: weights[name].expand_as(network.head.bias) for name in ("target_mean", "target_std")}
        network.load_state_dict({**weights, **units})
    except RuntimeError as error:
        raise RaysearchError(f"The model's weights do not fit its settings. {error}") from error
    return network


def _bias(model: Model, task: Task, train: Labelled) -> Tensor:
    """A correlation is blind to an offset, so the epoch that the search chose may have one, and each refit its own."""
    clips = np.arange(0, len(train.targets), -(-len(train.targets) // _CENTRING_CLIPS))
    outputs = model.predict({front_end: frames.take(clips) for front_end, frames in train.features.items()})
    return torch.from_numpy(task.bias(train.targets[clips], outputs)).float()


def _progress(trainer: Trainer, best: _Best, by_epoch: list[Outputs]) -> ModelState:
    tensors = trainer.state() | {f"best.{name}": tensor for name, tensor in best.weights.items()}
    arrays = to_arrays(tensors) | {"outputs_by_epoch": np.array(by_epoch, np.float32)}
    return ModelState({"epochs": trainer.epochs, "best": [best.epoch, best.quality, best.score]}, arrays)


def _resume(saved: ModelState, trainer: Trainer) -> _Best:
    trainer.resume(saved.arrays, saved.facts["epochs"])
    epoch, quality, score = saved.facts["best"]
    weights = {name: saved.arrays[f"best.{name}"] for name in trainer.result.state_dict()}
    return _Best(epoch, quality, score, to_tensors(weights))


def _transfer(source: ModelState, network: SupervisedNetwork, task: Task) -> None:
    """Takes every encoder weight that fits, and the head's rows for the classes that both tasks name."""
    theirs, ours = to_tensors(source.arrays), network.state_dict()
    fitting = {name for name in ours if name in theirs and theirs[name].shape == ours[name].shape}
    encoder = {name for name in fitting if name.startswith("encoder.")}
    if not encoder:
        raise RaysearchError("The model to start from shares no weights with this network: use its family and sizes.")
    for name in encoder:
        ours[name].copy_(theirs[name])
    if theirs["head.weight"].shape[1] != network.encoder.size:
        return
    their_classes = source.facts["classes"] or [""]  # Format 1 did not list a scale's unnamed output.
    for row, label in enumerate(task.output_names):
        if label in their_classes:
            for name in ("head.weight", "head.bias"):
                ours[name][row] = theirs[name][their_classes.index(label)]
