"""RAVDESS: `03-01-06-01-02-01-12.wav` is modality, channel, emotion, intensity, statement, repetition and actor."""

import re
from pathlib import PurePosixPath

from raysearch.corpus.sources.recipes.recipe import KnownCorpus, Named

_EMOTIONS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")
# Modality 03 is audio alone; the videos repeat the same takes.
_NAME = re.compile(r"03-0([12])-0([1-8])-0([12])-0([12])-0[12]-(\d\d)")


def _parse(file: PurePosixPath) -> Named | None:
    if not (match := _NAME.fullmatch(file.stem)):
        return None
    channel, emotion, intensity, statement, actor = match.groups()
    columns = {
        "channel": "speech" if channel == "1" else "song",
        "intensity": "normal" if intensity == "1" else "strong",
        "statement": statement,
        "sex": "male" if int(actor) % 2 else "female",
    }
    return Named(_EMOTIONS[int(emotion) - 1], actor, columns)


RECIPE = KnownCorpus("RAVDESS", _parse, r".*actor.*", subsets={name: ("channel", name) for name in ("speech", "song")})
