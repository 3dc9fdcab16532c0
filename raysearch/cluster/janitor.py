"""Ends what a killed driver's embedded Ray leaves running.

The kernel ends Ray's servers with the driver, but their Python agents would linger for a minute or more.
"""

import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

_PASSES = 2  # The second catches a process that was still starting during the first.


def _belongs_to(process: psutil.Process, folder: Path) -> bool:
    """Ray's processes name its folder in their arguments, until they rename themselves; they all log to it."""
    arguments = process.cmdline()
    if f"--temp-dir={folder}" in arguments:
        return True
    is_renamed = bool(arguments) and arguments[0].startswith("ray::")
    return is_renamed and any(Path(file.path).is_relative_to(folder.resolve()) for file in process.open_files())


def main(folder: Path) -> None:
    for _ in range(_PASSES):
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if _belongs_to(process, folder):
                    process.kill()
        time.sleep(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
