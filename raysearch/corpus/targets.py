"""What there is to predict: one label a clip, several in a cell, or several columns."""

import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from raysearch.corpus.labels import in_natural_order, narrowed, read_labels, split_cell
from raysearch.corpus.listing import WITHHELD, Entry, Listing, some
from raysearch.corpus.numbers import is_no_value
from raysearch.corpus.options import CorpusOptions, flag
from raysearch.corpus.sources.columns import IGNORE, plain
from raysearch.corpus.units import column_named
from raysearch.errors import RaysearchError, suggest
from raysearch.tasks import Classes, Scale, Several, Tags, Target, Task

MAX_TAGS, MAX_TARGETS = 200, 20


def with_columns_of(task: Task, options: CorpusOptions) -> CorpusOptions:
    """Options that read another corpus as a model's own was read, unless they name other columns."""
    names = [target.name for target in task.targets] if isinstance(task, Several) else [""]
    if options.label_column and len(names) != 1 + len(options.more_label_columns):
        raise RaysearchError(f"The model has {len(names)} target(s), so give --label-column that many times.")
    if isinstance(task, Tags):
        return options.model_copy(update={"label_separator": options.label_separator or task.separator})
    if isinstance(task, Several):
        columns = {"label_column": names[0], "more_label_columns": tuple(names[1:])}
        return options if options.label_column else options.model_copy(update=columns)
    return options.model_copy(update={"task": task.kind})


def read_targets(listing: Listing, deciding: Sequence[Entry], like: Task | None) -> tuple[Task, str]:
    """A task that knows every label of `deciding`, and a sentence on how they were read. Tidies every label."""
    options = listing.options
    if listing.task:
        return listing.task, "As in the table that it was written from."
    if options.more_label_columns:
        return _read_columns(listing, deciding, like)
    is_one = options.one_vs_rest is not None or (options.label_separator or IGNORE).lower() == IGNORE
    if like and is_one == isinstance(like, Tags):
        count = "several labels" if is_one else "one label"
        raise RaysearchError(f"The model predicts {count} a clip. Check --label-separator and --one-vs-rest.")
    return read_labels(listing, deciding) if is_one else _read_tags(listing, deciding, str(options.label_separator))


def final_task(listing: Listing, task: Task, labels: Sequence[str], for_training: bool) -> Task:
    """`labels` are those of train and dev."""
    if isinstance(task, Classes | Scale):
        return narrowed(listing, task, labels, for_training)
    cells = [json.loads(label) for label in labels]
    if isinstance(task, Tags):
        counts = Counter(tag for tags in cells for tag in tags)
        if for_training and all(count == len(cells) for count in counts.values()):
            listing.refuse("There is nothing to learn: every clip in train and dev has the same labels.")
        if unlearnt := [tag for tag in task.tags if not counts[tag]]:
            listing.warnings.append(f"Labels only in test, which are ignored: {some(unlearnt)}.")
        return replace(task, tags=tuple(tag for tag in task.tags if counts[tag]) or task.tags)
    targets = []
    for at, target in enumerate(task.targets):
        own = [row[at] for row in cells if row[at] is not None]
        if for_training and len(set(own)) < 2:
            listing.refuse(f"There is nothing to learn of '{target.name}': train and dev hold under two values of it.")
        targets.append(Target(target.name, narrowed(listing, target.task, own, for_training=False)))
    return Several(tuple(targets))


def _read_tags(listing: Listing, deciding: Sequence[Entry], separator: str) -> tuple[Tags, str]:
    _refuse_beside(listing.options, "--label-separator", ["positive"])
    if listing.options.task == "regression":
        raise RaysearchError("--label-separator lists classes, so it cannot go with --task regression.")
    untagged, tested = 0, [entry for entry in listing.entries if entry.split == "test"]
    for entry in () if any(entry.label for entry in tested) else tested:  # A blind test split.
        entry.label = WITHHELD
    for entry in listing.entries:
        if entry.label != WITHHELD:
            own = [] if is_no_value(entry.label) else in_natural_order(set(split_cell(entry.label, separator)))
            entry.label, untagged = json.dumps(own, ensure_ascii=False), untagged + (not own)
    tags = in_natural_order({tag for entry in deciding if entry.label != WITHHELD for tag in json.loads(entry.label)})
    if not 0 < len(tags) <= MAX_TAGS:
        raise RaysearchError(
            f"The cells hold {len(tags):,} labels; 1 to {MAX_TAGS} can be learnt. Check --label-column."
        )
    if untagged:
        listing.warnings.append(f"{untagged:,} clips list no label, and count as having none. Write ? for unknown.")
    return Tags(tuple(tags), separator), f"Taken as {len(tags)} labels, of which a clip may have any number."


def _read_columns(listing: Listing, deciding: Sequence[Entry], like: Task | None) -> tuple[Several, str]:
    options, entries = listing.options, listing.entries
    names = [str(options.label_column), *options.more_label_columns]
    _refuse_beside(options, "a second --label-column", ["positive", "one_vs_rest", "label_pattern"])
    if (options.label_separator or IGNORE).lower() != IGNORE:
        raise RaysearchError("--label-separator cannot go with a second --label-column. Give each label a column.")
    if len(set(map(plain, names))) < len(names) or len(names) > MAX_TARGETS:
        raise RaysearchError(f"--label-column takes up to {MAX_TARGETS} different columns, each once.")
    by_column, targets, sentences = [], [], []
    for at, cells in enumerate([[entry.label for entry in entries], *(_taken(entries, name) for name in names[1:])]):
        for entry, cell in zip(entries, cells, strict=True):
            entry.label = WITHHELD if cell == WITHHELD else "" if is_no_value(cell) and cell.lower() != "none" else cell
        kind = like.targets[at].task.kind if isinstance(like, Several) else options.task
        own = replace(
            listing, options=options.model_copy(update={"task": kind}), labels_hint=plain(names[at]), warnings=[]
        )
        try:
            task, sentence = read_labels(own, deciding)
        except RaysearchError as error:
            raise RaysearchError(f"The column '{names[at]}': {error}") from None
        listing.warnings += [f"'{names[at]}': {warning}" for warning in own.warnings]
        by_column.append([entry.label for entry in entries])
        targets.append(Target(names[at], task))
        sentences.append(f"'{names[at]}': {sentence}")
    for entry, row in zip(entries, zip(*by_column, strict=True), strict=True):
        known = [None if cell in ("", WITHHELD) else cell for cell in row]
        entry.label = json.dumps(known, ensure_ascii=False) if any(known) else WITHHELD * (WITHHELD in row)
    return Several(tuple(targets)), " ".join(sentences)


def _taken(entries: Sequence[Entry], name: str) -> list[str]:
    """The column leaves the entries, since a target is no breakdown and no shortcut."""
    columns = {column for entry in entries for column in entry.columns}
    if (own := column_named(name, columns)) is None:
        raise RaysearchError(f"--label-column: there is no further column '{name}'. {suggest(name, sorted(columns))}")
    cells = [unicodedata.normalize("NFC", entry.columns.get(own, "")).strip() for entry in entries]
    for entry in entries:
        entry.columns = {column: cell for column, cell in entry.columns.items() if column != own}
    return cells


def _refuse_beside(options: CorpusOptions, what: str, others: Sequence[str]) -> None:
    for option in others:
        if getattr(options, option):
            raise RaysearchError(f"{flag(option)} is for one label a clip, so it cannot go with {what}.")
