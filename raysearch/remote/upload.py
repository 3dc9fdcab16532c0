"""Everything local that a request names, laid out as one folder for the head."""

import csv
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from raysearch.audio import uris
from raysearch.corpus.corpus import Clip
from raysearch.corpus.options import CorpusOptions
from raysearch.corpus.read import list_audio, read_corpus, read_unlabelled
from raysearch.corpus.write import write_table
from raysearch.models.bundle import MANIFEST, read_bundle
from raysearch.remote.file_server import files_under
from raysearch.robust.grid import Grid
from raysearch.spaces.space_files import built_in_spaces, read_space
from raysearch.sweeps.inputs import read_inputs, read_spaces
from raysearch.sweeps.request import SweepRequest, name_after
from raysearch.sweeps.store import Store
from raysearch.tasks import Task


class Upload:
    """Making one checks all that can be checked without the cluster. `scratch` takes the files that it writes."""

    def __init__(self, request: SweepRequest, store: Store, scratch: Path, destination: PurePosixPath) -> None:
        self.files: dict[str, Path] = {}
        """By their names in `destination`."""
        self._store, self._scratch, self._destination = store, scratch, destination
        self._audio: dict[str, str] = {}
        read_spaces(request.spaces, request.skip_spaces)
        if request.robustness_grid:
            Grid.read(request.robustness_grid)
        data, options, task = self._training_corpus(request)
        spaces = {given: self._space(given) for given in request.spaces}
        moved = {
            "data": data,
            "corpus": options,
            "spaces": list(spaces.values()),
            "skip_spaces": [spaces.get(given, given) for given in request.skip_spaces],
            "unlabelled": request.unlabelled and self._unlabelled(request.unlabelled),
            "test_corpora": [self._test_corpus(data, n, task) for n, data in enumerate(request.test_corpora)],
            "warm_start": request.warm_start and self._warm_start(request.warm_start),
            "robustness_grid": request.robustness_grid and self._add("grid.yaml", Path(request.robustness_grid)),
        }
        self.request = request.model_copy(update=moved)
        """As the head must read it."""

    def _training_corpus(self, request: SweepRequest) -> tuple[str, CorpusOptions, Task | None]:
        if as_typed := self._left_to_the_cluster(request.data, "corpus", request.corpus):
            return as_typed, request.corpus, None
        main_corpus_only = request.model_copy(update={"unlabelled": None, "test_corpora": [], "warm_start": None})
        corpus = read_inputs(main_corpus_only, self._store).corpus
        name = "corpus/manifest.csv"
        write_table(corpus, self._scratch / name, self._locate)
        return self._add(name, self._scratch / name), CorpusOptions(), corpus.task

    def _test_corpus(self, data: str, number: int, task: Task | None) -> str:
        folder = f"test-{number}/{name_after(data)}"  # The results call it after this folder.
        if as_typed := self._left_to_the_cluster(data, folder):
            return as_typed
        corpus = read_corpus(data, cache=self._store.cache, for_training=False, like=task)
        name = f"{folder}/manifest.csv"
        write_table(corpus, self._scratch / name, self._locate)
        return self._add(name, self._scratch / name)

    def _unlabelled(self, data: str) -> str:
        if as_typed := self._left_to_the_cluster(data, "unlabelled"):
            return as_typed
        clips = read_unlabelled(data, self._store.cache)
        rows = [(self._locate(clip), clip.start_s, clip.end_s, clip.speaker) for clip in clips]
        table = self._scratch / "unlabelled.csv"
        with table.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("path", "start", "end", "speaker"), *rows])
        return self._add(table.name, table)

    def _left_to_the_cluster(self, data: str, folder: str, options: CorpusOptions | None = None) -> str | None:
        """A URI, or a local table of nothing but URIs: this machine may have no access to that audio."""
        if uris.is_remote(data):
            return data
        table = Path(uris.absolute(data))
        if table.is_file() and _all_remote(list_audio([data], options)):
            return self._add(f"{folder}/{table.name}", table)
        return None

    def _space(self, given: str) -> str:
        if given in built_in_spaces() or not Path(given).is_file():
            return given
        # A user's family is found beside its space.
        if code := read_space(given).code:
            parts = files_under(code, skip=("__pycache__", ".git")) if code.is_dir() else {"": code}
            for name, path in parts.items():
                self._add(PurePosixPath("spaces", code.name, name).as_posix(), path)
        return self._add(f"spaces/{Path(given).name}", Path(given))

    def _warm_start(self, source: str) -> str:
        if not (Path(source) / MANIFEST).is_file() and "/" not in source:
            return source  # A sweep on the head.
        for name, path in files_under(read_bundle(Path(source)).folder).items():
            self._add(f"warm-start/{name}", path)
        return str(self._destination / "warm-start")

    def _locate(self, clip: Clip) -> str:
        if uris.is_remote(clip.uri):
            return clip.uri
        if clip.uri not in self._audio:
            path = Path(clip.uri)
            self._audio[clip.uri] = self._add(f"audio/{len(self._audio)}{path.suffix}", path)
        return self._audio[clip.uri]

    def _add(self, name: str, path: Path) -> str:
        self.files[name] = path
        return str(self._destination / name)


def _all_remote(clips: Sequence[Clip]) -> bool:
    return bool(clips) and all(uris.is_remote(clip.uri) for clip in clips)
