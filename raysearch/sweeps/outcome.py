"""A sweep's results for a notebook: they display themselves, and give their tables as DataFrames."""

from __future__ import annotations

import html
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import PrivateAttr

from raysearch.errors import RaysearchError
from raysearch.records import Results
from raysearch.reporting import tables
from raysearch.reporting.spreadsheet import read_csv
from raysearch.reporting.standings import remarks, standings_text
from raysearch.sweeps.store import Store

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = ("doubt", "start", "end")


class Outcome(Results):
    _store: Store = PrivateAttr()

    @classmethod
    def of(cls, store: Store, results: Results) -> Self:
        outcome = cls(**dict(results))
        outcome._store = store
        return outcome

    @property
    def leaderboard(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(tables.leaderboard(self).rows)

    @property
    def trials(self) -> pd.DataFrame:
        """A row a trial, with a column for each setting."""
        import pandas as pd

        from raysearch.search.journal import read_trials

        facts = {"space", "fold", "number", "state", "score", "seconds", "error"}
        rows = (
            {"name": trial.name} | trial.model_dump(include=facts) | tables.flatten(trial.config)
            for trial in read_trials(self._store.folder)
        )
        return pd.DataFrame(rows)

    @property
    def predictions(self) -> pd.DataFrame:
        """The winner's, for the test split."""
        if not self.winner.predictions:
            raise RaysearchError(f"The sweep '{self.sweep.name}' has not predicted any test clips.")
        return self._frame(self._store.folder / self.winner.predictions)

    @property
    def errors(self) -> pd.DataFrame:
        """The winner's prediction for every held-out clip, the most confidently wrong first."""
        return self._frame(errors_file(self._store, self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Results) and dict(self) == dict(other)

    def __str__(self) -> str:
        return standings_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        metric, frame = self.sweep.metric, self.leaderboard
        wanted = ["rank", "name", f"dev_{metric}", *(f"test_{metric}{end}" for end in ("", "_low", "_high"))]
        shown = frame[[name for name in wanted if name in frame]].to_html(
            index=False, float_format="{:.3f}".format, na_rep=""
        )
        title = html.escape(f"{self.sweep.name}: {tables.winner_name(self)} {'won' if self.is_finished else 'leads'}")
        return f"<h4>{title}</h4>{shown}" + "".join(f"<p>{html.escape(sentence)}</p>" for sentence in remarks(self))

    def _frame(self, path: Path) -> pd.DataFrame:
        """Names and classes stay text, even those that look like numbers."""
        import pandas as pd

        with path.open(newline="", encoding="utf-8") as file:
            frame = pd.DataFrame(read_csv(file))
        values = [name for name, kind in self.sweep.task.columns.items() if kind is float]
        for name in {*_NUMBERS, *values, *(name.replace("prediction", "label", 1) for name in values)} & {*frame}:
            frame[name] = pd.to_numeric(frame[name], errors="coerce")
        if "right" in frame:
            frame["right"] = frame["right"].map({"true": True, "false": False}).astype("boolean")
        return frame


def errors_file(store: Store, results: Results, model: str | None = None) -> Path:
    if path := results.row(model).errors:
        return store.folder / path
    if results.is_finished and results.winner.bundle:
        raise RaysearchError(
            f"'{store.name}' is from a release that listed no errors. Extend it by a larger --trials or --budget."
        )
    raise RaysearchError(
        f"'{store.name}' lists its errors once it has finished. Run its command again, without --search-only."
    )
