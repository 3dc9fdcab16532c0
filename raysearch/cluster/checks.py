"""What a sweep needs of the node that this process runs on."""

import secrets
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from raysearch.audio import uris
from raysearch.errors import RaysearchError
from raysearch.redaction import redact
from raysearch.tracking import connection

Verdict = Literal["ok", "warning", "failed"]
_ROOMY_BYTES = 10 * 10**9


class Finding(NamedTuple):
    node: str
    check: str
    verdict: Verdict
    detail: str


def check_node(node: str, has_gpu: bool, storage: str | None, workdir: Path | None) -> list[Finding]:
    """Only the driver's node has a `workdir`, and MLflow."""
    checks: dict[str, Callable[[], tuple[Verdict, str]]] = {
        "GPU": lambda: _gpu() if has_gpu else ("ok", "none, so it runs the smaller spaces"),
        "encoder": _encoder,
        "disk": lambda: _disk(workdir or Path.home()),
    }
    if storage and (workdir or uris.is_remote(storage)):
        checks["storage"] = lambda: _storage(storage)
    if workdir:
        checks["MLflow"] = lambda: _mlflow(workdir)
    findings = []
    for name, check in checks.items():
        try:
            findings.append(Finding(node, name, *check()))
        except Exception as error:  # Whatever a check meets, a sweep would meet too.
            findings.append(Finding(node, name, "failed", redact(" ".join(str(error).split()))[:300] or repr(error)))
    return findings


def _gpu() -> tuple[Verdict, str]:
    from raysearch.cluster.fleet import try_gpu

    outcome = try_gpu()
    return (
        ("failed", outcome) if isinstance(outcome, str) else ("ok", f"it ran a kernel, and has {outcome / 1e9:.0f} GB")
    )


def _encoder() -> tuple[Verdict, str]:
    from raysearch.families.encoder_choice import LARGEST_ON_CPU
    from raysearch.features import weights

    try:
        weights.locate(LARGEST_ON_CPU, download=False)
    except RaysearchError:
        try:
            weights.require_extra()
            weights.check_hub(LARGEST_ON_CPU)
        except RaysearchError as error:
            return "warning", f"{error} Add --skip-space pretrained to do without."
        return "ok", f"{LARGEST_ON_CPU} can be downloaded"
    return "ok", f"{LARGEST_ON_CPU} is at hand"


def _disk(folder: Path) -> tuple[Verdict, str]:
    folder = next(each for each in (folder, *folder.parents) if each.exists())
    tempfile.TemporaryFile(dir=folder).close()
    free = shutil.disk_usage(folder).free
    return "ok" if free >= _ROOMY_BYTES else "warning", f"{free / 1e9:,.0f} GB free in {folder}"


def _storage(storage: str) -> tuple[Verdict, str]:
    system, root = uris.store_of(uris.absolute(storage))
    path = f"{root}/.raysearch-{secrets.token_hex(8)}"
    if not uris.is_remote(storage):
        system.create_dir(root)
    with system.open_output_stream(path) as file:
        file.write(b"raysearch")
    with system.open_input_stream(path) as file:
        file.read()
    system.delete_file(path)
    return "ok", f"{redact(storage)} can be written and read"


def _mlflow(workdir: Path) -> tuple[Verdict, str]:
    where = redact(connection.tracking_uri(workdir))
    if not connection.outside_uri() and not connection.database(workdir).exists():
        return "ok", f"{where} will be made"
    connection.connect(workdir).search_experiments(max_results=1)
    return "ok", f"{where} answers"
