import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_tutorials_commands_run_and_print_what_it_shows(synthetic, tmp_path):
    shutil.copytree(synthetic.parent, tmp_path / "raysearch-runs" / "demo-corpus")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
    environment.pop("RAYSEARCH_WORKDIR", None)
    printed = ""
    for language, text in re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs" / "tutorial.md").read_text(), re.DOTALL):
        if language:
            line = ["sh" if language == "sh" else sys.executable, "-c", text]
            done = subprocess.run(line, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed = done.stdout
        else:
            opening = re.escape(text.splitlines()[0])
            assert re.search(re.sub(r"\d+", r"\\d+", opening), printed), printed
    assert printed == "calm\n"
