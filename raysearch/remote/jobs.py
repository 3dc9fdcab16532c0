"""A client for the HTTP interface of a Ray head: jobs, the packages they are given, and the files they log.

Ray's own client lets RAY_ADDRESS override the address it is given, and can neither send nor fetch plain bytes.
"""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any
from urllib.parse import urlsplit

import requests
import urllib3

from raysearch.cluster.environment import prepare_environment
from raysearch.errors import RaysearchError, last_line

_TIMEOUTS_S = (15, 300)  # To connect, and between two bytes of an answer.
_TOKEN_ADVICE = (
    "Put the one that the cluster was started with in ~/.ray/auth_token, where `ray up` leaves it, or in "
    "RAY_AUTH_TOKEN. For a cluster without a token, set RAY_AUTH_MODE=disabled."
)


@dataclass(frozen=True)
class Job:
    id: str
    state: str
    """PENDING, RUNNING, SUCCEEDED, FAILED or STOPPED."""
    message: str
    metadata: Mapping[str, str]
    started_ms: int
    node_id: str | None
    exit_code: int | None

    @property
    def ended(self) -> bool:
        return self.state not in ("PENDING", "RUNNING")


class Jobs:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise RaysearchError(f"The address is not a URL: {error}") from error
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise RaysearchError("The address must be the URL of a Ray dashboard, such as http://127.0.0.1:8265.")
        if parts.username or parts.query:
            raise RaysearchError("The address must hold no password or query. Give the token in RAY_AUTH_TOKEN.")
        self._url = url.rstrip("/")
        self._http = requests.Session()
        # A proxy named in the environment would be handed the token, and could not reach a tunnel anyway.
        self._http.trust_env = parts.hostname not in ("127.0.0.1", "localhost", "::1")
        self._http.headers.update(_token_header())

    def close(self) -> None:
        self._http.close()

    def submit(
        self, job_id: str, command: str, metadata: Mapping[str, str] = {}, environment: Mapping[str, str] = {}
    ) -> None:
        """Runs a shell command on the head. Ray refuses an id that it already has."""
        runtime_env = {"env_vars": dict(environment)} if environment else {}
        job = {"submission_id": job_id, "entrypoint": command, "metadata": dict(metadata), "runtime_env": runtime_env}
        self._request("POST", "jobs/", json=job)

    def all(self) -> list[Job]:
        """Oldest first."""
        jobs = [_job(found) for found in self._json("jobs/") if found["submission_id"]]
        return sorted(jobs, key=lambda job: job.started_ms)

    def get(self, job_id: str) -> Job:
        return _job(self._json(f"jobs/{job_id}"))

    def logs(self, job_id: str) -> str:
        return str(self._json(f"jobs/{job_id}/logs")["logs"])

    def stop(self, job_id: str) -> None:
        self._request("POST", f"jobs/{job_id}/stop")

    def put_package(self, name: str, content: bytes) -> None:
        """Puts up to 100 MB in the head's memory, under the key `gcs://NAME`."""
        self._request("PUT", f"packages/gcs/{name}", data=content)

    def fetch_log_file(self, node_id: str, name: str, target: IO[bytes]) -> None:
        query = {"node_id": node_id, "filename": name, "lines": -1, "timeout": 24 * 3600}
        with self._request("GET", "v0/logs/file", params=query, stream=True) as response:
            response.raw.decode_content = True
            try:
                shutil.copyfileobj(response.raw, target)
            except urllib3.exceptions.HTTPError as error:
                raise RaysearchError(f"The connection to the cluster broke during a download: {error}") from error

    def _json(self, path: str) -> Any:
        try:
            return self._request("GET", path).json()
        except requests.JSONDecodeError as error:
            raise RaysearchError(f"What answers at {self._url} is not a Ray dashboard.") from error

    def _request(self, method: str, path: str, **options: Any) -> requests.Response:
        try:
            response = self._http.request(method, f"{self._url}/api/{path}", timeout=_TIMEOUTS_S, **options)
        except requests.RequestException as error:
            raise RaysearchError(
                f"Ray does not answer at {self._url} ({type(error).__name__}). Is the cluster up? "
                "A sweep that is running there does not depend on this connection."
            ) from error
        if response.status_code in (401, 403):
            raise RaysearchError(f"The cluster refused this machine's token for Ray. {_TOKEN_ADVICE}")
        if not response.ok:
            cause = last_line(response.text)[:500]
            raise RaysearchError(f"Ray at {self._url} answered {response.status_code}: {cause}")
        return response


def _job(found: Mapping[str, Any]) -> Job:
    return Job(
        id=found["submission_id"],
        state=found["status"],
        message=found["message"] or "",
        metadata=found["metadata"] or {},
        started_ms=found["start_time"] or 0,
        node_id=found["driver_node_id"],
        exit_code=found["driver_exit_code"],
    )


def _token_header() -> dict[str, str]:
    prepare_environment()
    from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
    from ray.exceptions import AuthenticationError

    try:
        return dict(get_auth_headers_if_auth_enabled({}))
    except AuthenticationError:
        raise RaysearchError(f"This machine has no token for Ray. {_TOKEN_ADVICE}") from None
