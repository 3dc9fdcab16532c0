"""From the text of labels to a task. Every decision here is made without the test clips."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from raysearch.corpus.listing import WITHHELD, Entry, Listing, some
from raysearch.corpus.numbers import is_no_value, refuse_ambiguous, to_number, to_text
from raysearch.errors import RaysearchError, suggest
from raysearch.tasks import Classes, Scale

MAX_CLASSES = 1_000
MAX_MAGNITUDE = 1e15
_MOSTLY = 0.8


def read_labels(listing: Listing, deciding: Sequence[Entry]) -> tuple[Classes | Scale, str]:
    """The task, judged by `deciding`, and a sentence that says so. Tidies every label."""
    options = listing.options
    texts = [entry.label for entry in deciding if entry.label not in ("", WITHHELD)]
    if not texts:
        raise RaysearchError("No clip has a label to learn from: outside the test split, all are empty or '?'.")
    separator = _separator(listing, set(texts))
    if options.one_vs_rest is not None:
        is_scale, sentence = False, _one_against_the_rest(listing, options.one_vs_rest, set(texts), separator)
    elif options.task:
        is_scale = options.task == "regression"
        sentence = f"Taken as {'a scale' if is_scale else 'classes'}, as --task {options.task} asks."
    else:
        is_scale, sentence = _guess(listing, texts)
    if is_scale:
        _to_scale(listing)
    return Scale() if is_scale else Classes(tuple(sorted({entry.label for entry in deciding}))), sentence


def narrowed(listing: Listing, task: Classes | Scale, labels: Sequence[str], for_training: bool) -> Classes | Scale:
    """Once the splits are made, only the `labels` of train and dev count."""
    counts = Counter(labels)
    positive = listing.options.positive or listing.options.one_vs_rest
    if for_training and len(counts) < 2:
        listing.refuse(f"There is nothing to learn: every clip in train and dev has the label '{some(counts)}'.")
    if isinstance(task, Scale):
        if positive:
            raise RaysearchError("--positive names a class, but the labels are a scale. Add --task classification.")
        return task
    if len(counts) > MAX_CLASSES:
        raise RaysearchError(
            f"The labels hold {len(counts):,} classes ({some(counts, 3)}); the limit is {MAX_CLASSES:,}. "
            "Check --label-column, or use --task regression for a scale."
        )
    classes = tuple(in_natural_order(counts))
    if positive and for_training:
        if positive not in counts:
            raise RaysearchError(f"--positive: there is no class '{positive}'. {suggest(positive, classes)}")
        if len(classes) > 2:
            raise RaysearchError(f"--positive needs two classes, not {len(classes)}. Try --one-vs-rest '{positive}'.")
    if len(classes) != 2:
        return Classes(classes)
    # On a tie the later one, which is "1", "true", "yes" or "positive".
    smaller = min(reversed(classes), key=counts.__getitem__)
    return Classes(classes, positive if positive in counts else smaller)


def in_natural_order(texts: Iterable[str]) -> list[str]:
    """Sorted so that 2 comes before 10."""
    return sorted(texts, key=lambda text: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text))


def _guess(listing: Listing, texts: list[str]) -> tuple[bool, str]:
    counts = Counter(text for text in texts if not is_no_value(text))
    numbers = {text: value for text in counts if (value := to_number(text)) is not None}
    if not numbers or sum(counts[text] for text in numbers) < _MOSTLY * counts.total():
        return False, "Taken as classes."
    values = set(numbers.values())
    hint = listing.labels_hint
    is_clear = True
    if hint.startswith(("class", "category")) or len(values) <= 2:
        is_scale = False
    elif not all(value.is_integer() for value in values) or hint in ("score", "rating"):
        is_scale = True
    else:
        # Class numbers are zero-padded or counted from 0; rating scales start elsewhere or leave gaps.
        is_padded = any(re.fullmatch(r"0\d+", text) for text in numbers)
        is_scale, is_clear = not is_padded and values != set(range(len(values))), is_padded
    if not is_scale and len(numbers) < len(set(texts)):
        return False, "Taken as classes."
    taken, other = ("a scale (regression)", "classification") if is_scale else ("classes", "regression")
    sentence = (
        f"The labels are numbers ({len(values):,} values from {min(values):g} to {max(values):g}) "
        f"and were taken as {taken}. To change that, add --task {other}."
    )
    if not is_clear:
        listing.warnings.append(sentence)
    return is_scale, sentence


def _to_scale(listing: Listing) -> None:
    refuse_ambiguous((entry.place, entry.label) for entry in listing.entries)
    for entry in listing.entries:
        if is_no_value(entry.label):
            entry.label = WITHHELD if entry.label == WITHHELD else ""
        elif (value := to_number(entry.label)) is not None and abs(value) <= MAX_MAGNITUDE:
            entry.label = to_text(value)
        else:
            raise RaysearchError(
                f"The label '{entry.label}' of {entry.place} is not a number that regression can use. "
                "Correct it, or take the labels as classes with --task classification."
            )


def _separator(listing: Listing, cells: set[str]) -> str | None:
    """Stops where cells seem to hold several labels each, and the user has not said so."""
    options = listing.options
    if (options.label_separator or "").lower() == "none":
        return None
    found = options.label_separator or next((mark for mark in ",;|" if _lists_labels(cells, mark)), None)
    if found and not options.label_separator:
        example = min((cell for cell in cells if found in cell), default=min(cells))
        labels = sorted({label for cell in cells for label in split_cell(cell, found)})
        raise RaysearchError(
            f"Cells such as '{example[:100]}' hold several labels ({some(labels)}). "
            f"To predict them all, add --label-separator '{found}'; for just one, also add --one-vs-rest LABEL. "
            "To take each cell whole as a class, add --label-separator none."
        )
    return found


def _lists_labels(cells: set[str], mark: str) -> bool:
    """A name such as `Baby cry, infant cry` has parts too, but they occur in no other combination."""
    lists = [parts for cell in cells if len(parts := split_cell(cell, mark)) > 1 and to_number(cell) is None]
    firsts, others = {parts[0] for parts in lists}, {part for parts in lists for part in parts[1:]}
    return not firsts.isdisjoint(others) or not cells.isdisjoint(firsts | others)


def split_cell(cell: str, separator: str | None) -> list[str]:
    return [part.strip() for part in cell.split(separator) if part.strip()] if separator else [cell]


def _one_against_the_rest(listing: Listing, chosen: str, cells: set[str], separator: str | None) -> str:
    classes = {label for cell in cells for label in split_cell(cell, separator)}
    if listing.options.task == "regression":
        raise RaysearchError("--one-vs-rest makes two classes, so it cannot go with --task regression.")
    if chosen not in classes:
        raise RaysearchError(f"--one-vs-rest: there is no class '{chosen}'. {suggest(chosen, classes)}")
    for entry in listing.entries:
        if entry.label not in ("", WITHHELD):
            entry.label = chosen if chosen in split_cell(entry.label, separator) else f"not {chosen}"
    return f"Taken as two classes: '{chosen}' against the rest."
