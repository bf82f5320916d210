"""Munge says who sent a request. It also signs its content, and refuses it a second time."""

import pwd
import re
import subprocess
from contextlib import suppress

from slurm_hooks.config import Config
from slurm_hooks.errors import GpueffError

_SECONDS = 10


def encode(config: Config, payload: bytes) -> bytes:
    options = ["--ttl=60"]
    with suppress(KeyError):
        # Nobody else who gets hold of it can then use it.
        options.append(f"--restrict-uid={pwd.getpwnam(config.serve.user).pw_uid}")
    return _run(config, "munge", options, payload)


def decode(config: Config, credential: bytes) -> tuple[int, bytes]:
    """The sender's user id, and the payload."""
    head, _, payload = _run(config, "unmunge", ["--keys=UID"], credential).partition(b"\n\n")
    uid = re.fullmatch(rb"UID:[^\n]*\((\d+)\)\s*", head)
    if uid is None:
        raise GpueffError("unmunge named no user")
    return int(uid[1]), payload


def _run(config: Config, program: str, options: list[str], data: bytes) -> bytes:
    socket = [f"--socket={config.serve.munge_socket}"] * bool(config.serve.munge_socket)
    try:
        done = subprocess.run(
            [program, *socket, *options], input=data, capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GpueffError(f"cannot run {program}: {error}") from error
    if done.returncode:
        raise GpueffError(done.stderr.decode(errors="replace").strip() or f"{program} failed")
    return done.stdout
