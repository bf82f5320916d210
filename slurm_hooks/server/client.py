"""Asking `gpueff serve`."""

import json
from collections.abc import Sequence
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

from slurm_hooks.config import Config
from slurm_hooks.errors import GpueffError
from slurm_hooks.server import munge

_SECONDS = 90


def ask(config: Config, words: Sequence[str]) -> Any:
    """The view for a command line. Proxies and redirects are never followed."""
    url = urlsplit(config.serve.url)
    credential = munge.encode(config, json.dumps(list(words)).encode())
    connection = (HTTPSConnection if url.scheme == "https" else HTTPConnection)(
        url.netloc, timeout=_SECONDS
    )
    try:
        connection.request("POST", f"{url.path.rstrip('/')}/query", credential)
        response = connection.getresponse()
        answer = json.loads(response.read())
    except (OSError, HTTPException, ValueError) as error:
        raise GpueffError(f"gpueff serve does not answer at {config.serve.url}: {error}") from error
    finally:
        connection.close()
    if response.status != 200:
        raise GpueffError(answer["error"])
    return answer["view"]
