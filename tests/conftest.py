import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder that holds the real corpora (`data/`) and the awkward files (`inputs/`)."""
    folder = os.environ.get("RAYSEARCH_TEST_DATA")
    if not folder:
        pytest.skip("RAYSEARCH_TEST_DATA is not set")
    return Path(folder).resolve()
