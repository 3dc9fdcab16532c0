"""The script that MLflow runs to load a registered model. Nothing imports it."""

import base64
import re
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel

import raysearch
from raysearch.audio.decode import decode
from raysearch.audio.waveform import SAMPLE_RATE
from raysearch.errors import RaysearchError


class AudioModel(PythonModel):
    """Predicts from the column `audio`, which holds audio files as bytes or base64, and any `speaker`."""

    def load_context(self, context: Any) -> None:
        self._predictor = raysearch.load(context.artifacts["bundle"])

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """A clip that cannot be read gets an `error` in its own row. If none can, the request fails."""
        named = list(model_input.get("speaker", [None] * len(model_input)))
        clips, errors = {}, {}
        for row, cell in enumerate(model_input["audio"]):
            try:
                clips[row] = decode(_audio_file(cell)), SAMPLE_RATE
            except RaysearchError as error:
                errors[row] = str(error)
        if errors and not clips:
            raise MlflowException.invalid_parameter_value(errors[0])
        speakers = [named[row] if isinstance(named[row], str) and named[row] else None for row in clips]
        made = dict(zip(clips, self._predictor.predict(list(clips.values()), speakers=speakers), strict=True))
        task = self._predictor.task
        rows = [
            [*task.cells(made[row].answer), made[row].unfamiliar, None]
            if row in made
            else [*[None] * len(task.columns), None, errors[row]]
            for row in range(len(model_input))
        ]
        # As objects, since a missing number would otherwise be a NaN, which JSON lacks.
        return pd.DataFrame(rows, columns=[*task.columns, "unfamiliar", "error"], dtype=object if errors else None)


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
