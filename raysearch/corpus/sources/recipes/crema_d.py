"""CREMA-D: `1001_IEO_ANG_HI.wav` is actor, sentence, emotion and intensity."""

import re
from pathlib import PurePosixPath

from raysearch.corpus.sources.recipes.recipe import KnownCorpus, Named

_EMOTIONS = {"ANG": "anger", "DIS": "disgust", "FEA": "fear", "HAP": "happy", "NEU": "neutral", "SAD": "sad"}
_NAME = re.compile(rf"(\d{{4}})_([A-Z]{{3}})_({'|'.join(_EMOTIONS)})_(LO|MD|HI|XX?)")


def _parse(file: PurePosixPath) -> Named | None:
    if not (match := _NAME.fullmatch(file.stem.upper())):
        return None
    actor, sentence, emotion, intensity = match.groups()
    return Named(_EMOTIONS[emotion], actor, {"sentence": sentence, "intensity": intensity})


RECIPE = KnownCorpus("CREMA-D", _parse, r"audio(wav|mp3)?|\d{4}", subsets={"paper": ("intensity", "HI")})
