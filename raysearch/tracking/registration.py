"""Puts a bundle in MLflow's model registry."""

import re
import tempfile
import warnings
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from raysearch.files import file_digest
from raysearch.models.bundle import MANIFEST, Bundle, read_bundle
from raysearch.models.composite import singles
from raysearch.tasks import Task

ALIAS = "winner"
_PACKAGE = Path(__file__).parents[1]
_SCRIPT = Path(__file__).with_name("served_model.py")
_EVERY_MODEL_NEEDS = (
    *("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "pyyaml", "safetensors", "threadpoolctl"),
    *("soundfile", "av", "soxr", "torch", "torchaudio"),
)


def alias_of(row: str) -> str:
    """MLflow allows few characters, and keeps `latest` and `v1` for itself."""
    alias = re.sub(r"[^A-Za-z0-9_-]", "-", row)
    return f"row-{alias}" if re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE) else alias


def register(client: MlflowClient, experiment_name: str, run_id: str, folder: Path, row: str, alias: str) -> str:
    """Gives the run one model version for the bundle in `folder`, and that version the alias. Returns its URI."""
    name, bundle = re.sub(r"[/:]", "-", experiment_name), read_bundle(folder)
    try:
        client.create_registered_model(name, description="The models of the raysearch sweep of this name.")
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    # An extension may give the same run other weights.
    tags = {"model": row, "bundle": file_digest(folder / MANIFEST)[:16]}
    stored = client.search_model_versions(f"run_id = '{run_id}'")
    versions = [each for each in stored if each.name == name and each.tags.get("bundle") in (None, tags["bundle"])]
    if not versions:
        place = f"model-{tags['bundle']}" if stored else "model"
        # MLflow asks for an example of the input, which would be somebody's audio.
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
            model = str(Path(scratch, "model"))
            mlflow.pyfunc.save_model(
                model,
                python_model=str(_SCRIPT),
                artifacts={"bundle": str(folder)},
                # raysearch is not on PyPI, so its code travels with the model.
                code_paths=[str(_PACKAGE)],
                pip_requirements=requirements(bundle),
                signature=_signature(bundle.task, bundle.model.calibration.adaptation is not None),
            )
            client.log_artifacts(run_id, model, place)
        source = f"{client.get_run(run_id).info.artifact_uri}/{place}"
        versions = [client.create_model_version(name, source, run_id, tags=tags)]
    client.set_registered_model_alias(name, alias, versions[0].version)
    return f"models:/{name}@{alias}"


def _signature(task: Task, adapts: bool) -> ModelSignature:
    outputs = [ColSpec("double" if kind is float else "string", name) for name, kind in task.columns.items()]
    outputs += [ColSpec("boolean", "unfamiliar", required=False), ColSpec("string", "error", required=False)]
    inputs = [ColSpec("binary", "audio"), *[ColSpec("string", "speaker", required=False)] * adapts]
    return ModelSignature(Schema(inputs), Schema(outputs))


def requirements(bundle: Bundle) -> list[str]:
    """The installed versions, without local labels such as `+cpu`, which no index serves."""
    own = [name for single in singles([bundle.model]) for name in single.recipe.family.needs]
    own += [name for front_end in bundle.front_ends for name in front_end.needs]
    installed = {name: next(iter(metadata.distributions(name=name)), None) for name in (*_EVERY_MODEL_NEEDS, *own)}
    return [f"{name}=={found.version.partition('+')[0]}" for name, found in installed.items() if found]
