"""Puts the winner's bundle in MLflow's model registry."""

import re
import tempfile
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from raysearch.records import Results
from raysearch.reporting.tables import winner_name
from raysearch.tasks import Task

ALIAS = "winner"
_PACKAGE = Path(__file__).parents[1]
_SCRIPT = Path(__file__).with_name("served_model.py")
_PREDICTION_NEEDS = (
    *("mlflow", "numpy", "scipy", "pandas", "pyarrow", "pydantic", "pyyaml", "safetensors", "soundfile", "av", "soxr"),
    *("torch", "torchaudio", "torchvision", "timm", "scikit-learn", "transformers"),
)


def register_winner(client: MlflowClient, experiment_name: str, run_id: str, bundle: Path, results: Results) -> None:
    """Gives the run one model version, and that version the alias."""
    name = re.sub(r"[/:]", "-", experiment_name)
    try:
        client.create_registered_model(name, description="The winner of the raysearch sweep of this name.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    versions = [version for version in client.search_model_versions(f"run_id = '{run_id}'") if version.name == name]
    if not versions:
        with tempfile.TemporaryDirectory() as scratch:
            model = str(Path(scratch, "model"))
            mlflow.pyfunc.save_model(
                model,
                python_model=str(_SCRIPT),
                artifacts={"bundle": str(bundle)},
                # raysearch is not on PyPI, so its code travels with the model.
                code_paths=[str(_PACKAGE)],
                pip_requirements=_requirements(),
                signature=_signature(results.sweep.task, results.winner.adapts_to_speaker),
            )
            client.log_artifacts(run_id, model, "model")
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        versions = [client.create_model_version(name, source, run_id, tags={"model": winner_name(results)})]
    client.set_registered_model_alias(name, ALIAS, versions[0].version)


def _signature(task: Task, adapts: bool) -> ModelSignature:
    outputs = [ColSpec("double" if kind is float else "string", name) for name, kind in task.columns.items()]
    inputs = [ColSpec("binary", "audio"), *[ColSpec("string", "speaker", required=False)] * adapts]
    return ModelSignature(Schema(inputs), Schema(outputs))


def _requirements() -> list[str]:
    """The installed versions, without local labels such as `+cpu`, which no index serves."""
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in _PREDICTION_NEEDS}
    return [f"{name}=={found.version.partition('+')[0]}" for name, found in installed.items() if found]
