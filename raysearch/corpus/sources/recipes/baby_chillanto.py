"""Baby Chillanto: one-second pieces of cries in `1s_asphyxia/`, `1s_deaf/` and so on, named like `0063001030.wav`."""

import re
from pathlib import PurePosixPath

from raysearch.corpus.sources.recipes.recipe import KnownCorpus, Named

_CLASSES = "asphyxia|deaf|hunger|normal|pain"
_FOLDER = re.compile(rf"(1s_)?({_CLASSES})")


def _parse(file: PurePosixPath) -> Named | None:
    # The `Full_*` folders hold the recordings that the pieces were cut from, and would leak into any split.
    folder = _FOLDER.fullmatch(file.parent.name.lower())
    numbered = re.fullmatch(r"\d{10}", file.stem)
    if not folder or not (folder[1] or numbered):
        return None
    return Named(folder[2], file.stem[:4] if numbered else "")


RECIPE = KnownCorpus(
    "Baby Chillanto",
    _parse,
    rf"(1s|full)?_?({_CLASSES})",
    note="A name's first four digits are taken as the recording, and stand in for the speaker. "
    "To split by clip instead, add --speaker-column none.",
)
