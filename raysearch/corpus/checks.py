"""What would make a corpus's scores misleading."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from unicodedata import normalize

from raysearch.corpus.corpus import Clip
from raysearch.corpus.listing import Listing, some
from raysearch.tasks import Task

IMBALANCE = 10
OVERRUN_S = 0.5


def check_speaker_overlap(listing: Listing, clips: Sequence[Clip]) -> None:
    shared = _conflicts(clips, lambda clip: clip.speaker, lambda clip: clip.split)
    if not shared:
        return
    named = some(f"{group[0].speaker} ({' and '.join(str(clip.split) for clip in group)})" for group in shared)
    problem = f"Speakers in more than one split: {named}. Scores will overstate how well new speakers are recognised."
    if listing.options.allow_speaker_overlap:
        listing.warnings.append(problem)
    else:
        listing.refuse(f"{problem} Correct the splits, or accept that with --allow-speaker-overlap.")


def check_units(listing: Listing, clips: Sequence[Clip], column: str) -> None:
    """One decision needs one label, and a fair score needs all of a unit's clips on one side."""
    for what in ("label", "split", "fold"):
        if mixed := _conflicts(clips, lambda clip: clip.unit, attrgetter(what)):
            named = some(f"{group[0].unit} ({some(str(getattr(clip, what)) for clip in group)})" for group in mixed)
            listing.refuse(f"--score-by {column} needs one {what} for each {column}, but these have several: {named}.")


def audio_warnings(clips: Sequence[Clip]) -> Iterator[str]:
    if silent := [clip.id for clip in clips if not clip.sound]:
        yield f"Silent clips, which were kept: {some(silent)}."
    if cut := [c.id for c in clips if c.end_s is not None and c.end_s - (c.start_s or 0) > c.seconds + OVERRUN_S]:
        yield f"Segments that end after their recording does (times are in seconds), and were cut short: {some(cut)}."
    if pairs := _conflicts(clips, lambda clip: clip.sound, lambda clip: clip.label):
        yield f"The same audio under different labels: {_describe(pairs, lambda clip: clip.label)}."
    if copies := _conflicts(clips, lambda clip: clip.sound and (clip.sound, clip.label), lambda clip: clip.id):
        yield f"The same audio more than once: {some(' = '.join(clip.id for clip in group[:3]) for group in copies)}."


def label_warnings(clips: Sequence[Clip], task: Task) -> Iterator[str]:
    if blind := sum(clip.label is None for clip in clips):
        yield f"{blind:,} test clips have no label: they get predictions but no score."
    yield from _lookalikes("classes", task.counts(task.encode([])))
    if not task.classes:
        return
    counts = Counter(clip.label for clip in clips if clip.label is not None).most_common()
    (largest, most), (smallest, least) = counts[0], counts[-1]
    if most >= IMBALANCE * least:
        yield f"The classes are unbalanced: '{largest}' has {most:,} clips and '{smallest}' has {least:,}."


def split_warnings(clips: Sequence[Clip], task: Task) -> Iterator[str]:
    unknown = sum(clip.speaker is None for clip in clips)
    if unknown:
        whose = "Speakers are unknown" if unknown == len(clips) else f"The speakers of {unknown:,} clips are unknown"
        yield (
            f"{whose}, so one voice may be in several splits and scores may not hold for new speakers. "
            "Name them with --speaker-column or --speaker-pattern."
        )
    yield from _lookalikes("speakers", {clip.speaker for clip in clips if clip.speaker})
    if leaks := _conflicts(clips, lambda clip: clip.sound, lambda clip: clip.split):
        yield f"The same audio in more than one split, which inflates scores: {_describe(leaks, lambda c: c.split)}."
    if recordings := _conflicts(clips, _recording, lambda clip: clip.split):
        yield f"Parts of one recording are in several splits: {some(group[0].path for group in recordings)}."
    for split, effect in (("dev", "tell good models from bad"), ("test", "show how good a model is")):
        labels = {clip.label for clip in clips if clip.split == split} - {None}
        if len(labels) == 1:
            yield f"Every {split} clip has the label '{labels.pop()}', so {split} cannot {effect}. Change the splits."
    yield from _fold_warnings(clips)
    yield from _coverage_warnings(clips, task)


def _recording(clip: Clip) -> str:
    return "" if clip.speaker else clip.origin or clip.uri


def _fold_warnings(clips: Sequence[Clip]) -> Iterator[str]:
    without = sum(clip.fold is None and clip.label is not None for clip in clips)
    if without and any(clip.fold is not None for clip in clips):
        yield f"{without:,} labelled clips have no fold, so --cv leaves them out."
    if shared := _conflicts(clips, lambda clip: clip.speaker, lambda clip: clip.fold):
        yield f"Speakers in more than one fold, which inflates --cv scores: {some(str(g[0].speaker) for g in shared)}."
    if parts := _conflicts(clips, _recording, lambda clip: clip.fold):
        yield f"Recordings in more than one fold, which inflates --cv scores: {some(g[0].path for g in parts)}."
    if leaks := _conflicts(clips, lambda clip: clip.sound, lambda clip: clip.fold):
        yield f"The same audio in more than one fold, which inflates --cv scores: {_describe(leaks, lambda c: c.fold)}."


def _coverage_warnings(clips: Sequence[Clip], task: Task) -> Iterator[str]:
    for split, effect in (("train", "learnt"), ("dev", "used to choose models"), ("test", "scored")):
        labels = [clip.label for clip in clips if clip.split == split and clip.label is not None]
        if labels and (
            absent := [f"'{name}'" for name, count in task.counts(task.encode(labels)).items() if not count]
        ):
            yield f"Classes with no clip in {split}, which cannot be {effect}: {some(absent)}."
        if task.classes and (unseen := sorted(set(labels) - set(task.classes))):
            yield f"Classes only in test, whose clips get predictions but no score: {some(map(repr, unseen))}."


def _lookalikes(kind: str, names: Iterable[str]) -> Iterator[str]:
    spellings: dict[str, list[str]] = {}
    for name in sorted(names):
        spellings.setdefault(
            "".join(normalize("NFKC", name).casefold().removesuffix(".0").split()).strip("*_.'\"") or name, []
        ).append(f"'{name}'")
    if alike := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        yield f"These are separate {kind}, though they look alike: {some(alike)}."


def _conflicts(
    clips: Sequence[Clip], key: Callable[[Clip], Hashable], value: Callable[[Clip], Hashable]
) -> list[list[Clip]]:
    """For each key that has several values, one clip of each value. Empty keys and None values do not count."""
    seen: dict[Hashable, dict[Hashable, Clip]] = {}
    for clip in clips:
        if (shared := key(clip)) and (own := value(clip)) is not None:
            seen.setdefault(shared, {}).setdefault(own, clip)
    return [list(values.values()) for values in seen.values() if len(values) > 1]


def _describe(conflicts: list[list[Clip]], value: Callable[[Clip], object]) -> str:
    return some(" = ".join(f"{clip.id} ({value(clip)})" for clip in group[:3]) for group in conflicts)
