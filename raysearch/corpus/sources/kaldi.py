"""A Kaldi data folder as a table: `wav.scp`, with `segments`, `utt2spk` and the like beside it."""

from collections.abc import Callable, Sequence

from raysearch.audio import uris
from raysearch.corpus.sources.limits import check_shape
from raysearch.errors import RaysearchError

_NO_LABELS = ("spk", "dur", "num_frames", "uniq")


def kaldi_rows(uri: str, label_column: str | None, read: Callable[[str], str]) -> list[tuple[int, Sequence[object]]]:
    """`utt2emo` becomes the column `emo`. If there is one such file, or else `text`, it holds the labels."""
    folder = uris.join(uri, "..")
    present = {name for name in uris.walk(folder) if "/" not in name}

    def mapping(name: str) -> dict[str, str]:
        lines = [[*line.split(maxsplit=1), ""] for line in read(uris.join(folder, name)).splitlines() if line.strip()]
        check_shape(uri, len(lines), 0)
        found = {key: value.strip() for key, value, *_ in lines}
        if len(found) < len(lines):
            raise RaysearchError(f"{uris.join(folder, name)} has two lines that begin with the same id.")
        return found

    files = mapping(uris.name(uri))
    if command := next((value for value in files.values() if value.endswith("|")), None):
        raise RaysearchError(f"{uri} holds commands, such as '{command[:100]}', and none is run. List files instead.")
    by_clip = {name[4:]: name for name in sorted(present) if name.startswith("utt2") and name[4:] not in _NO_LABELS}
    columns = {column: mapping(name) for column, name in (by_clip | {"text": "text"}).items() if name in present}
    if label_column is None and len(labels := list(by_clip) or list(columns)) == 1:
        columns["label"] = columns.pop(labels[0])
    speakers = mapping("utt2spk") if "utt2spk" in present else {}
    # Kaldi's way to say that speakers are unknown is to make each clip its own.
    if any(clip != speaker for clip, speaker in speakers.items()):
        columns["speaker"] = speakers
    for name in sorted(name for name in present - {"spk2utt"} if name.startswith("spk2")):
        of_speaker = mapping(name)
        columns[name[4:]] = {clip: of_speaker.get(speaker, "") for clip, speaker in speakers.items()}

    has_segments = "segments" in present
    places = {clip: line.split() for clip, line in mapping("segments").items()} if has_segments else {}
    rows: list[Sequence[object]] = [["path", *(("start", "end") * has_segments), *columns]]
    for clip in places if has_segments else files:
        recording, start, end, *_ = *places.get(clip, [clip]), "", "", ""
        times = (start, "" if end == "-1" else end) * has_segments
        rows.append([files.get(recording, recording), *times, *(column.get(clip, "") for column in columns.values())])
    return list(enumerate(rows))
