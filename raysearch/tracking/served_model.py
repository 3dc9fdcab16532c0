"""The script that MLflow runs to load a registered winner. Nothing imports it."""

import base64
import re
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import raysearch
from raysearch.errors import RaysearchError


class AudioModel(PythonModel):
    """Predicts from the column `audio`, which holds audio files as bytes or base64, and any `speaker`."""

    def load_context(self, context: Any) -> None:
        self._predictor = raysearch.load(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        named = model_input.get("speaker", [None] * len(model_input))
        speakers = [speaker if isinstance(speaker, str) and speaker else None for speaker in named]
        try:
            files = [_audio_file(cell) for cell in model_input["audio"]]
            predictions = self._predictor.predict(files, speakers=speakers)
        except RaysearchError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        task = self._predictor.task
        return pd.DataFrame([task.cells(each.answer) for each in predictions], columns=list(task.columns))


def _audio_file(cell: Any) -> bytes:
    """Always bytes: the predictor would take text for a path or URI, and open it on the server."""
    # MLflow decodes base64 in `dataframe_*` requests, but passes it on as it is in `inputs` and `instances`.
    if isinstance(cell, bytes | bytearray) and not re.fullmatch(rb"[A-Za-z0-9+/=\s]+", cell):
        return bytes(cell)
    try:
        return base64.b64decode(cell)
    except (TypeError, ValueError):
        raise RaysearchError("`audio` must hold the content of an audio file, as bytes or base64.") from None


set_model(AudioModel())
