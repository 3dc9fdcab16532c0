"""Keeps credentials out of messages, reports and MLflow."""

import os
import re
from urllib.parse import unquote

_USER_INFO = re.compile(r"(?<=://)(?:[^\s/]*|[^\s/:]*:[^\s@]*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?\S*")


def redact(text: str) -> str:
    """The text without the credentials of any URI in it, or of the tracking store."""
    secrets = [os.environ.get(f"MLFLOW_TRACKING_{name}", "") for name in ("PASSWORD", "TOKEN")]
    # Greedy, since a password that should have been escaped may hold `/` or `@`.
    if user_info := re.search(r"://(.*)@", os.environ.get("MLFLOW_TRACKING_URI", "")):
        text = text.replace(user_info[0], "://")
        secrets.append(user_info[1].split(":", 1)[-1])
    text = _QUERY.sub(r"\1", _USER_INFO.sub("", text))
    for secret in filter(None, secrets):
        for spelling in (secret, unquote(secret)):
            text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "***", text)
    return text
