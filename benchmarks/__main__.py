"""Runs every CPU benchmark, each in a process of its own. Takes about 90 minutes on two cores."""

import subprocess
import sys

NAMES = "sweep encoder commands epochs autoencoders features orchestration predict scaling slots"

for name in NAMES.split():
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]], check=True)
