"""Replaces a sweep's results and the files that they name, so that the two agree at every instant.

The files are written into a folder of their own, and one rename of `results.json` then makes them the answer.
"""

import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from raysearch.files import file_name, link_duplicates, link_or_copy, write_atomically
from raysearch.models.bundle import write_bundle
from raysearch.models.composite import Models
from raysearch.records import MAIN_FOLD, Results
from raysearch.reporting.tables import PLOTS_FOLDER, REPORT_FILE, as_yaml
from raysearch.sweeps.sweep import Sweep

_ANSWERS = "answers"
_SETTLED = ("bundles", "predictions", "errors", "folds/*/bundles", PLOTS_FOLDER)


def bundle_path(fold: str, name: str) -> Path:
    """Relative to the sweep's folder, once it has finished."""
    return (Path() if fold == MAIN_FOLD else Path("folds", fold)) / "bundles" / file_name(name)


def save_answer(sweep: Sweep, results: Results, models: Models, texts: Mapping[str, str]) -> None:
    """`texts` are by path. The results give the paths of a finished sweep."""
    store, own = sweep.store, Path(_ANSWERS, secrets.token_hex(4))
    draft = store.folder / own
    for fold, of_fold in models.items():
        for name, model in of_fold.items():
            folder, heard, is_main = draft / bundle_path(fold, name), sweep.inputs.heard[fold], fold == MAIN_FOLD
            write_bundle(folder, results.sweep.task, model, heard, sweep.familiar if is_main else None, is_main)
    # A model may be in several bundles, and among the weights that are kept for an extension.
    link_duplicates(draft.glob("**/bundles/*/*.safetensors"), store.folder.glob("folds/*/searched/*.safetensors"))
    for path, text in texts.items():
        write_atomically(draft / path, text)
    for row in results.models:
        if row.bundle:
            row.size_bytes = sum(file.stat().st_size for file in (draft / row.bundle).rglob("*") if file.is_file())
    moved = [
        row.model_copy(
            update={
                key: (own / path).as_posix()
                for key in ("bundle", "predictions", "errors")
                if (path := getattr(row, key))
            }
        )
        for row in results.models
    ]
    store.save(results.model_copy(update={"models": moved}))

    (store.folder / REPORT_FILE).unlink(missing_ok=True)
    for outdated in {path for pattern in (*_SETTLED, f"{_ANSWERS}/*") for path in store.folder.glob(pattern)} - {draft}:
        shutil.rmtree(outdated, ignore_errors=True)
    for row in results.models:
        if row.kind == "space" and row.config:
            write_atomically(store.folder / "best" / f"{file_name(row.name)}.yaml", as_yaml(row.config))
    if results.is_finished:  # Scripts expect `bundles/ROW`. The same files take that name before they lose the other.
        if draft.exists():
            shutil.copytree(draft, store.folder, copy_function=link_or_copy, dirs_exist_ok=True)
        store.save(results)
        shutil.rmtree(draft.parent, ignore_errors=True)
