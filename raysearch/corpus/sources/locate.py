"""From the path in a table's row to the file that it means."""

import os
import posixpath
import re
import unicodedata
from contextlib import suppress
from itertools import islice
from pathlib import Path

from raysearch.audio import uris
from raysearch.audio.decode import AUDIO_SUFFIXES

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/")
_FILES_SEARCHED = 100_000


class Locator:
    """Finds files as the table's author saw them: Windows and macOS ignore case, and people leave out suffixes."""

    def __init__(self, root: str, rebases: bool) -> None:
        self._root = root
        self._rebases = rebases
        self._folders: dict[str, dict[str, list[str]]] = {}

    def locate(self, path: str) -> str:
        """An absolute URI. If nothing matches, it is the one that the path spells."""
        spelt = uris.join(self._root, path)
        if uris.is_remote(spelt):
            return spelt
        candidates = [spelt]
        if self._rebases and _ABSOLUTE.match(path):  # From another machine: keep as much of its tail as fits.
            parts = path.split("/")
            candidates += [uris.join(self._root, "/".join(parts[at:])) for at in range(1, len(parts))]
        return next(filter(None, map(self._match, candidates)), spelt)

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


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
