"""`predict` with a Transformer bundle, as whole processes: one clip, and a folder of 4,550."""

import shutil
import tempfile
from pathlib import Path

import soundfile

from benchmarks.harness import parser_with_data, print_row, timed_command

COPIES = 10


def main() -> None:
    corpus = parser_with_data(__doc__).parse_args().data / "data/crema-d-hi"
    clips = sorted((corpus / "audio").glob("*.wav"))
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "grid.yaml").write_text("repeats: 1")
        quick = "--trials", 1, "--official-dev", "--robustness-grid", folder / "grid.yaml"
        timed_command(
            "sweep", corpus / "manifest.csv", "--space", "transformer", *quick, "--name", "p", "--workdir", folder
        )
        bundle = folder / "sweeps/p/bundles/transformer"
        print_row("Predict one clip, cold", ours=timed_command("predict", bundle, clips[0])[0], unit="s", target="3")
        for copy in range(COPIES):
            shutil.copytree(corpus / "audio", folder / "many" / str(copy), copy_function=shutil.copyfile)
            (folder / "many" / str(copy)).chmod(0o700)
        audio_s = COPIES * sum(soundfile.info(clip).duration for clip in clips)
        speed = audio_s / timed_command("predict", bundle, folder / "many")[0]
        print_row(f"Predict a folder of {COPIES * len(clips):,}", ours=speed, unit="× real time", target=500)


if __name__ == "__main__":
    main()
