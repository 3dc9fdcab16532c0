"""From the path in a table's row to the file that it means."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from raysearch.audio import uris
from raysearch.audio.decode import AUDIO_SUFFIXES
from raysearch.corpus.listing import MAX_CLIPS, Entry
from raysearch.errors import RaysearchError

MAX_FILES = 4 * MAX_CLIPS  # Transcripts and other files often lie beside the audio.
_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
# Label Studio's addresses, for files that it serves and for those uploaded to it.
_EXPORTED = re.compile(
    r"(?:https?://[^/]+)?/data/(?:local-files/\?d=(?P<served>.+)|upload/\d+/[0-9a-f]{8}-(?P<sent>.+))"
)
_FILES_SEARCHED = 100_000


@dataclass
class Tree:
    """The files below a folder, which is walked when they are first needed."""

    root: str

    @cached_property
    def files(self) -> list[str]:
        try:
            files = sorted(islice(uris.walk(self.root), MAX_FILES + 1))
        except OSError as error:
            raise RaysearchError(f"{self.root} cannot be listed: {error}") from error
        if len(files) > MAX_FILES:
            raise RaysearchError(f"{self.root} is past the limit of {MAX_FILES:,} files. Name a folder further down.")
        return files

    @property
    def is_listed(self) -> bool:
        return "files" in vars(self)

    def ending_in(self, path: str) -> list[str]:
        """The audio files whose last folders and name are `path`, with or without their suffix."""
        tail = "/" + _loose(path)
        named = self._by_name.get(posixpath.basename(tail), [])
        return [file for file, spelt in named if spelt.endswith(tail)]

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        by_name = defaultdict(list)
        for file in self.files:
            bare, suffix = posixpath.splitext("/" + _loose(file))
            for spelt in (bare, bare + suffix) if suffix in AUDIO_SUFFIXES else ():
                by_name[posixpath.basename(spelt)].append((file, spelt))
        return by_name


class Locator:
    """Finds files as the table's author saw them: Windows and macOS ignore case, and people leave out suffixes."""

    def __init__(self, bases: Sequence[str], rebases: bool) -> None:
        """Paths may start from any one of the `bases`."""
        self._bases, self._rebases = bases, rebases
        self._folders: dict[str, dict[str, list[str]]] = {}

    def locate(self, entries: Sequence[Entry], tree: Tree) -> None:
        """Gives each an absolute URI. If nothing matches, it is the one that its path spells.

        Subfolders are searched only if most rows need it: for a few lost files, that could find the wrong ones.
        """
        for base in self._bases:
            found = [self._direct(base, entry.path) for entry in entries]
            if 2 * sum(map(bool, found)) >= len(found):
                break
        else:
            base = self._bases[0]
            found = [self._direct(base, entry.path) or self._searched(entry, tree) for entry in entries]
        if uris.is_remote(base) and tree.is_listed:  # A store is never listed for this alone.
            found = [self._searched(entry, tree) or uri for entry, uri in zip(entries, found, strict=True)]
        for entry, uri in zip(entries, found, strict=True):
            entry.uri = uri or uris.join(base, entry.path)

    def _direct(self, base: str, path: str) -> str | None:
        exported = _exported_name(path)
        spelt = uris.join(base, exported or path)
        if uris.is_remote(spelt):
            return spelt
        candidates = [spelt]
        if exported or (self._rebases and _ABSOLUTE.match(path)):  # Keep as much of its tail as fits.
            tails = (whole.split("/")[at:] for whole in (path, exported or "") for at in range(1, whole.count("/") + 1))
            candidates += [uris.join(base, "/".join(tail)) for tail in tails]
        return next(filter(None, map(self._match, candidates)), None)

    def _searched(self, entry: Entry, tree: Tree) -> str | None:
        path = _exported_name(entry.path) or entry.path
        if "://" in path or not (uris.is_remote(tree.root) or uris.is_folder(tree.root)):
            return None
        files = tree.ending_in(posixpath.basename(path) if self._rebases and _ABSOLUTE.match(path) else path)
        # Of files with one name, the row means the one nearest to its table, or in the folder of its class or fold.
        hints = {_loose(cell) for cell in (entry.label, entry.speaker, entry.split, f"fold{entry.fold}")}
        hints |= set(_loose(self._bases[0].removeprefix(tree.root)).split("/"))
        fits = [len(hints.intersection(_loose(file).split("/")[:-1])) for file in files]
        best = max(fits, default=0)
        files = [file for file, fit in zip(files, fits, strict=True) if fit == best]
        if len(files) > 1:
            raise RaysearchError(
                f"The file of {entry.place} could be {files[0]} or {files[1]}, below {tree.root}. "
                "Name the folder that you mean with --audio-root, or give the folders in the table."
            )
        return uris.join(tree.root, "./" + files[0]) if files else None

    def _match(self, path: str) -> str | None:
        if os.path.lexists(path):
            return path
        parent, name = posixpath.split(path)
        folder = self._match(parent) if 0 < parent.count("/") < 100 else None
        if folder is None:
            return None
        matches = self._names(folder).get(_loose(name), [])
        return posixpath.join(folder, matches[0]) if len(matches) == 1 else None

    def _names(self, folder: str) -> dict[str, list[str]]:
        if folder not in self._folders:
            names = self._folders[folder] = {}
            with suppress(OSError, ValueError):
                for entry in Path(folder).iterdir():
                    names.setdefault(_loose(entry.name), []).append(entry.name)
                    if entry.suffix.lower() in AUDIO_SUFFIXES:
                        names.setdefault(_loose(entry.stem), []).append(entry.name)
        return self._folders[folder]


def likely_cause(path: str, root: str) -> str:
    """Why the file of a row may be missing, and what to do."""
    general = f"Paths are taken from {root}; if the audio is elsewhere, name its folder with --audio-root."
    if uris.is_remote(root):
        return general
    if _ABSOLUTE.match(path):
        return "The paths are absolute, probably from another machine. Name the audio's folder here with --audio-root."
    if "://" in path:
        return "Check the bucket and the keys in the table."
    for folder in (Path.cwd(), Path(root).parent):
        if os.path.lexists(folder / path):
            return f"The paths seem to start from {folder}: add --audio-root {folder}."
    stem = posixpath.splitext(posixpath.basename(path))[0]
    with suppress(OSError):
        for file in islice(uris.walk(root), _FILES_SEARCHED):
            if file.endswith("/" + path):
                return f"The files seem to be in a subfolder: add --audio-root {uris.join(root, file[: -len(path)])}."
            if posixpath.splitext(posixpath.basename(file))[0] == stem:
                return f"There is {file}: correct the table's folders or suffixes, or use --audio-root."
    return general


def _exported_name(path: str) -> str | None:
    match = _EXPORTED.fullmatch(path)
    return match and unquote(match["served"] or match["sent"])


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
