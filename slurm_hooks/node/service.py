"""Running the sampler as a process: one to a node, found by the hooks, ended by a signal."""

import fcntl
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from slurm_hooks.config import Config
from slurm_hooks.node import paths
from slurm_hooks.node.children import name_process
from slurm_hooks.node.sampler import Sampler

_LINGER_SECONDS = 600


def serve(config: Config, transient: bool) -> None:
    """A transient sampler gives way to any other, and ends once the node has long been idle."""
    run_dir = Path(paths.run_dir())
    os.umask(0o022)
    (run_dir / "marks").mkdir(parents=True, exist_ok=True)
    os.umask(0o077)
    (run_dir / "events").mkdir(exist_ok=True)
    with (run_dir / "sampler.lock").open("w") as lock:
        try:
            # lockf, unlike flock, is not inherited by a child that may get stuck.
            fcntl.lockf(lock, fcntl.LOCK_EX | (fcntl.LOCK_NB if transient else 0))
        except (BlockingIOError, PermissionError):
            return
        name_process("gpueff-sampler")
        sampler = Sampler(config, run_dir)
        stopped = _run(sampler, run_dir / "sampler.pid", transient)
    # A hook may have seen this sampler just as it was leaving.
    if not stopped and sampler.has_events:
        serve(config, transient)


def _run(sampler: Sampler, pid_file: Path, transient: bool) -> bool:
    """Returns whether a signal ended it."""
    stopping: list[int] = []
    wake, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(alarm)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: stopping.append(number))
    with suppress(OSError):  # On a full disk the hooks start samplers that at once give way.
        pid_file.write_text(f"{os.getpid()}\n")
    busy_at = time.monotonic()
    try:
        while not stopping:
            sampler.step(wake)
            if not transient or not sampler.is_idle:
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _LINGER_SECONDS:
                break
    finally:
        pid_file.unlink(missing_ok=True)
        sampler.stop()
    return bool(stopping)
