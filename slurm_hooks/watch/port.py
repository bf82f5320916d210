"""Asking a job's own server whether it is ready."""

import socket
from collections.abc import Iterable
from contextlib import suppress

from slurm_hooks.watch.deadline import TooSlow, at_most
from slurm_hooks.watch.processes import open_files

_SECONDS = 1
_LISTENING = "0A"


def answers(host: str, port: int, path: str, pids: Iterable[int]) -> bool:
    """Whether a GET succeeds. A port that is not the job's own is never touched."""
    listeners = _listeners(port)
    if not listeners:
        return False
    if not listeners <= {file.target for pid in pids for file in open_files(pid)}:
        return False
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError, TooSlow), at_most(_SECONDS), socket.socket(family) as connection:
        connection.connect((host.encode(), port))
        connection.sendall(f"GET {path} HTTP/1.0\r\nHost: localhost:{port}\r\n\r\n".encode())
        return connection.recv(12, socket.MSG_WAITALL)[8:10] == b" 2"
    return False


def _listeners(port: int) -> set[str]:
    found = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as rows:
            next(rows)
            for row in map(str.split, rows):
                if row[3] != _LISTENING:
                    break  # The kernel lists those that listen first.
                if row[1].endswith(f":{port:04X}"):
                    found.add(f"socket:[{row[9]}]")
    return found
