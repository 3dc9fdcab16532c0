"""What a recipe is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath


@dataclass(frozen=True)
class Named:
    """What a file's name says."""

    label: str
    speaker: str
    columns: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class KnownCorpus:
    title: str
    parse: Callable[[PurePosixPath], Named | None]
    """None for a file that is not named as this corpus names them."""
    own_folders: str
    """A pattern for the folders that the corpus comes in. Any others are the user's own classes."""
    subsets: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Each subset's column, and the value that its clips have there."""
    note: str = ""
