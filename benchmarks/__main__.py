"""Runs every CPU benchmark, each in a process of its own. Takes about 20 minutes on two cores."""

import subprocess
import sys

for name in ("sweep", "epochs", "autoencoders", "features", "orchestration", "predict", "scaling"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]], check=True)
