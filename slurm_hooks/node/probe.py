"""NVML in a child process that can be killed: it hangs, it crashes, and it blocks a GPU reset."""

import logging
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import pynvml

from slurm_hooks.node.children import Child
from slurm_hooks.node.devices import Cursor, Device, Nvml, Result

log = logging.getLogger(__name__)

_READ_SECONDS = 1.5
# Without persistence mode, nvmlInit has taken 25 s, as it brings up every GPU.
_START_SECONDS = 60
# Short enough for the driver's 10 s buffer to cover the other GPUs meanwhile.
_DESCRIBE_SECONDS = 3
_FIRST_QUARANTINE_SECONDS = 30
_LAST_QUARANTINE_SECONDS = 3600
_MAX_STUCK = 4


class Probe:
    def __init__(self, marker: Path, interval: int) -> None:
        # The epilog waits for this file to go.
        self._marker = marker
        self._interval = interval
        self._child: Child | None = None
        self._stuck: list[Child] = []
        self._visiting: int | None = None
        self._deadline = self._retry_at = 0.0
        # By NVML index: when to try the GPU again, and how long it was left alone.
        self._quarantine: dict[int, tuple[float, float]] = {}
        self._skipping: set[int] = set()
        self.devices: list[Device] | None = None
        self.problem: str | None = None
        marker.unlink(missing_ok=True)

    @property
    def starting(self) -> "Connection[Any, Any] | None":
        return self._child.pipe if self._child and self.devices is None else None

    def attach(self, overruled: Callable[[], bool]) -> None:
        """Start NVML, or go on starting it, without waiting."""
        now = time.monotonic()
        skip = {number for number, (until, _) in self._quarantine.items() if until > now}
        if self.devices is not None and skip != self._skipping:
            self.release()
        self._stuck = [child for child in self._stuck if not child.is_gone()]
        if self._child is None and now >= self._retry_at and len(self._stuck) < _MAX_STUCK:
            # The marker comes first: either an epilog sees it, or its event is seen here.
            self._marker.touch()
            if overruled():
                return self._marker.unlink()
            self._skipping, self._visiting, self._deadline = skip, None, now + _START_SECONDS
            self._child = Child("gpueff-probe", partial(_serve, skip, self._interval))
        if pipe := self.starting:
            self._hear_start(pipe)
        return None

    def read(self, number: int, cursor: Cursor | None, now: int) -> Result | None:
        """None if the probe has gone, which keeps the cursor for its successor."""
        if self._child is None or self.devices is None:
            return None
        try:
            self._child.pipe.send((number, cursor, now))
            if self._child.pipe.poll(_READ_SECONDS):
                result: Result = self._child.pipe.recv()
                self._quarantine.pop(number, None)
                return result
            problem = "NVML hung on it"
        except (EOFError, OSError):
            problem = "NVML crashed on it"
        self._give_up(number, problem)
        return Result(None, None, problem)

    def release(self) -> None:
        if self._child is not None:
            self._child.kill(wait_seconds=1)
            self._stuck.append(self._child)
            self._child = self.devices = None
            self._marker.unlink(missing_ok=True)

    def _hear_start(self, pipe: "Connection[Any, Any]") -> None:
        try:
            while pipe.poll():
                message = pipe.recv()
                if isinstance(message, list):
                    self.devices, self.problem = message, None
                    return None
                if isinstance(message, str):
                    return self._give_up(None, message)
                self._visiting = message
                self._deadline = time.monotonic() + _DESCRIBE_SECONDS
        except (EOFError, OSError):
            return self._give_up(self._visiting, "NVML crashed")
        if time.monotonic() > self._deadline:
            self._give_up(self._visiting, "NVML hung")
        return None

    def _give_up(self, number: int | None, problem: str) -> None:
        self.release()
        now = time.monotonic()
        if number is None:
            if problem != self.problem:
                log.warning("cannot start NVML: %s", problem)
            self.problem, self._retry_at = problem, now + 3 * self._interval
            return
        log.warning("leaving GPU %d alone for a while: %s", number, problem)
        last = self._quarantine.get(number, (0, _FIRST_QUARANTINE_SECONDS / 2))[1]
        seconds = min(2 * last, _LAST_QUARANTINE_SECONDS)
        self._quarantine[number] = now + seconds, seconds


def _serve(skip: set[int], interval: int, pipe: "Connection[Any, Any]") -> None:
    try:
        nvml = Nvml()
    except pynvml.NVMLError as error:
        return pipe.send(str(error))
    devices = []
    for number in range(nvml.count):
        if number in skip:
            devices.append(Device(number))
        else:
            pipe.send(number)  # So that the parent knows which GPU a hang or crash is on.
            devices.append(nvml.describe(number))
    pipe.send(devices)
    while True:
        number, cursor, now = pipe.recv()
        pipe.send(nvml.read(number, cursor, now, interval))
