"""What a table or a folder says about its clips, before any audio is opened."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

from raysearch.corpus.corpus import Skipped, Split
from raysearch.corpus.options import CorpusOptions
from raysearch.errors import RaysearchError
from raysearch.tasks import Task

MAX_CLIPS = 500_000
WITHHELD = "?"

_SPLIT_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training", "trn", "tr"),
    "dev": ("dev", "devel", "develop", "development", "val", "valid", "validation"),
    "test": ("test", "testing", "tst", "eval", "evaluation", "holdout"),
}
_SPLIT_OF = {name: split for split, names in _SPLIT_NAMES.items() for name in names}


def split_named(text: str) -> Split | None:
    name = (
        unicodedata.normalize("NFKC", text).lower().rstrip(".").removesuffix("set").removesuffix("data").rstrip(" _-")
    )
    return _SPLIT_OF.get(name)


def some(names: Iterable[str], shown: int = 5) -> str:
    """The first few names and a count of the rest, for a message."""
    listed = [name if len(name) <= 200 else name[:200] + "…" for name in names]
    return ", ".join(listed[:shown]) + (f" and {len(listed) - shown:,} more" if len(listed) > shown else "")


@dataclass(slots=True)
class Entry:
    """One clip as its source gives it. Empty text means not given."""

    path: str
    uri: str
    row: int | None = None
    start_s: float | None = None
    end_s: float | None = None
    label: str = ""
    speaker: str = ""
    split: str = ""
    fold: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    id: str = ""
    origin: str = ""
    unit: str = ""

    @property
    def place(self) -> str:
        return self.path if self.row is None else f"row {self.row} ({self.path})"


@dataclass
class Listing:
    """The entries still in play, and everything there is to tell the user about them."""

    options: CorpusOptions
    source: str = ""
    entries: list[Entry] = field(default_factory=list)
    root: str | None = None
    """The folder that a table's paths start from."""
    labels_hint: str = "label"
    """The name of the labels' column, or "class" for folders: it helps to tell class numbers from a scale."""
    speaker_column: str = ""
    """As the table spells it."""
    task: Task | None = None
    """That of a table of several parts that raysearch wrote, whose labels are read already."""
    strict: bool = True
    has_origins: bool = False
    """Whether it is already settled which clips come from one recording."""
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def skip(self, entry: Entry, reason: str) -> None:
        self.skipped.append(Skipped(entry.path, reason if entry.row is None else f"row {entry.row}: {reason}"))

    def refuse(self, problem: str) -> None:
        """Stops a sweep, but lets `inspect` go on to show the rest."""
        if self.strict:
            raise RaysearchError(problem)
        self.warnings.append(problem)
