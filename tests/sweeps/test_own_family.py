import re
from pathlib import Path


def test_the_manuals_own_family_is_swept_and_predicts(command, synthetic, tmp_path, one_condition):
    page = (Path(__file__).parents[2] / "docs" / "own-family.md").read_text()
    for language, suffix in (("python", "py"), ("yaml", "yaml")):
        (tmp_path / f"neighbours.{suffix}").write_text(re.search(f"```{language}\n(.*?)```", page, re.DOTALL)[1])
    where = ("--workdir", tmp_path)
    search = ("--space", tmp_path / "neighbours.yaml", "--trials", 2, *one_condition)
    done = command("sweep", synthetic, *search, "--name", "n", *where)
    assert done.returncode == 0, done.stderr
    assert "is better than chance" in done.stdout
    assert len(command("predict", "n", synthetic, *where).stdout.splitlines()) == 121
