"""The hub's real client against a server on loopback."""

import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

pytest.importorskip("transformers")

CONTENT = b"weights"


class OneFile(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for header in ("X-Repo-Commit", "a" * 40), ("ETag", "b" * 40), ("Content-Length", len(CONTENT)):
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)


def test_a_timeout_of_years_does_not_stop_a_download(tmp_path):
    script = "from raysearch.features.weights import hub_file; print(hub_file('a/b', 'c.safetensors').read_text())"
    with HTTPServer(("127.0.0.1", 0), OneFile) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_HOME": str(tmp_path),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": str(10**9),
            "HF_HUB_DOWNLOAD_TIMEOUT": str(10**9),
        }
        done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
        server.shutdown()
    assert done.stdout.strip() == CONTENT, done.stderr
