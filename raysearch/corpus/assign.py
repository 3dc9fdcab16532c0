"""Give every clip a split: the one it came with, or a new one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from raysearch.corpus.corpus import SPLITS, Clip, Split, group_clips
from raysearch.corpus.labels import in_natural_order
from raysearch.corpus.listing import Listing, split_named
from raysearch.corpus.splits import HELD_OUT_SHARE, deal
from raysearch.errors import RaysearchError
from raysearch.tasks import Task


def read_given_splits(listing: Listing) -> str:
    """Rewrites each entry's split as train, dev or test and its fold as a whole number. Says where they came from."""
    entries = listing.entries
    for entry in entries:
        entry.fold = entry.fold.removesuffix(".0")  # As pandas writes a column with gaps.
    folds = in_natural_order({entry.fold for entry in entries} - {""})
    if not all(fold.isdecimal() and len(fold) < 10 for fold in folds):
        number = {fold: str(at) for at, fold in enumerate(folds)}
        for entry in entries:
            entry.fold = number.get(entry.fold, "")
        folds = list(number.values())

    names = {entry.split for entry in entries} - {""}
    if names:
        meaning: dict[str, str | None] = {name: split_named(name) for name in names} | {"": ""}
        evaluation = {name for name in names if name.lower().startswith("eval")}
        others = {meaning[name] for name in names - evaluation}
        if "test" in others and "dev" not in others:
            meaning.update(dict.fromkeys(evaluation, "dev"))
        for entry in entries:
            if (split := meaning[entry.split]) is None:
                raise RaysearchError(
                    f"The split '{entry.split}' of {entry.place} is none of train, dev and test. "
                    "Correct it, or ignore the column with --split-column none."
                )
            entry.split = split
        return "Given."
    if len(folds) < 2:
        return ""
    held_out = dict(zip(folds[:-1], ("test", "dev"), strict=False))
    for entry in entries:
        entry.split = held_out.get(entry.fold, "train") if entry.fold else ""
    return f"From the folds: {', '.join(f'fold {fold} is {split}' for fold, split in held_out.items())}."


def complete_splits(listing: Listing, clips: Sequence[Clip], task: Task, seed: int) -> tuple[list[Clip], str]:
    """Takes whichever of dev and test is missing out of train, and says so. Clips with no split count as train.

    `task` knows every label of those clips.
    """
    given = {clip.split for clip in clips} - {None}
    if given and "train" not in given:
        listing.refuse("No labelled clip is in the train split. Correct that, or use --split-column none.")
        return list(clips), ""
    missing = [split for split in SPLITS[1:] if split not in given]
    splits: list[Split] = [clip.split or ("test" if clip.label is None else "train") for clip in clips]
    sentence = ""
    if missing:
        movable, groups, by_speaker = _movable(listing, clips, splits, len(missing) + 1)
        shares = [1 - HELD_OUT_SHARE * len(missing)] + [HELD_OUT_SHARE] * len(missing)
        if movable:
            strata = task.strata(task.encode([clips[at].label for at in movable]))
            for at, part in zip(movable, deal(np.array(groups), strata, shares, seed), strict=True):
                splits[at] = missing[part - 1] if part else "train"
        apart = "recordings apart" if any(clip.origin for clip in clips) else "by clip"
        apart = "speakers apart" if by_speaker and any(clip.speaker for clip in clips) else apart
        sentence = (
            f"Made {' and '.join(missing)} from about a fifth of the clips each: stratified, {apart}, seed {seed}."
        )
    done = [
        clip if clip.split == split else replace(clip, split=split) for clip, split in zip(clips, splits, strict=True)
    ]
    return done, sentence if len(missing) > 1 else sentence.replace("the clips each", "train")


def _movable(
    listing: Listing, clips: Sequence[Clip], splits: Sequence[Split], parts: int
) -> tuple[list[int], list[int], bool]:
    """The train clips that may move, their groups, and whether those keep speakers whole."""
    train = [at for at, split in enumerate(splits) if split == "train"]
    held_out = {clip.sound for clip in clips if clip.split in ("dev", "test")} - {""}
    for by_speaker in (True, False):
        groups = dict(zip(train, group_clips([clips[at] for at in train], by_speaker).tolist(), strict=True))
        # Audio that a given split also holds stays in train, so that the new split adds no leak.
        pinned = {groups[at] for at in train if clips[at].sound in held_out}
        movable = [at for at in train if groups[at] not in pinned]
        count = len({groups[at] for at in movable})
        if count >= parts:
            break
        if not by_speaker:
            listing.refuse(
                f"Too few clips to split: {count} from distinct recordings, and at least {parts} are needed."
            )
        elif any(clips[at].speaker for at in train) and not listing.options.allow_speaker_overlap:
            listing.refuse(
                f"Too few speakers to keep the splits apart: {count}, and at least {parts} are needed "
                "(speakers who share identical audio count as one). To split by clip, add --allow-speaker-overlap."
            )
    return movable, [groups[at] for at in movable], by_speaker
