"""The Berlin EmoDB: `03a01Fa.wav` is speaker, sentence, the emotion's German initial and the take."""

import re
from pathlib import PurePosixPath

from raysearch.corpus.sources.recipes.recipe import KnownCorpus, Named

_EMOTIONS = {
    "W": "anger",
    "L": "boredom",
    "E": "disgust",
    "A": "fear",
    "F": "happiness",
    "T": "sadness",
    "N": "neutral",
}
_NAME = re.compile(rf"(\d\d)([ab]\d\d)([{''.join(_EMOTIONS)}])[a-z]")


def _parse(file: PurePosixPath) -> Named | None:
    if not (match := _NAME.fullmatch(file.stem)):
        return None
    speaker, sentence, emotion = match.groups()
    return Named(_EMOTIONS[emotion], speaker, {"sentence": sentence})


RECIPE = KnownCorpus("EmoDB", _parse, r"wav|\d\d")
