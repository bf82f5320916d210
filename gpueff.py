"""Tell gpueff how a job is doing. This file needs only Python 3.7, and may be copied anywhere.

No call raises an error or blocks, and outside a Slurm GPU job each does nothing.
"""

from __future__ import annotations

import atexit
import os
import time

_PROGRESS_PAUSE_SECONDS = 5
_reported_at = 0.0
_held_back: str | None = None


def ready() -> bool:
    """Start-up is over. Like the other calls, this returns whether the mark was written."""
    return _write(f"ready {time.time():.0f}")


def checkpoint() -> bool:
    """The work so far is saved."""
    return _write(f"checkpoint {time.time():.0f}")


def service() -> bool:
    """This job is a server, so its end loses nothing."""
    return _write(f"service {time.time():.0f}")


def progress(count: float, unit: str = "steps", flops: float | None = None) -> bool:
    """The whole job has done `count` units so far, of `flops` each. Call it at every step."""
    global _reported_at, _held_back
    now = time.time()
    try:
        each = "" if flops is None else f" {float(flops)!r}"
        _held_back = f"progress {float(count)!r} {'-'.join(unit.split())}{each} @{now:.0f}"
    except (TypeError, ValueError, AttributeError, ArithmeticError):
        return False
    if 0 <= now - _reported_at < _PROGRESS_PAUSE_SECONDS:
        return True
    _reported_at = now
    return _flush()


def mark_file() -> str:
    run_dir = os.environ.get("GPUEFF_RUN_DIR") or "/run/gpueff"
    return os.environ.get("GPUEFF_MARKS") or f"{run_dir}/marks/{os.environ.get('SLURM_JOB_ID')}"


@atexit.register
def _flush() -> bool:
    global _held_back
    line, _held_back = _held_back, None
    return line is not None and _write(line)


def _write(line: str) -> bool:
    try:
        with open(os.open(mark_file(), os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "wb") as file:
            file.write(f"{line}\n".encode(errors="replace"))
    except OSError:
        return False
    return True
