"""NVML's GPUs and their readings. Only the probe process calls this."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pynvml

from slurm_hooks.ledger.readings import Reading, percent_or_unknown

_MAX_WATTS = 10_000


class Device(NamedTuple):
    """All but its NVML index are None for a GPU that does not answer."""

    number: int
    uuid: str | None = None
    minor: int | None = None
    model: str | None = None
    memory_total_mib: int | None = None
    mig: bool = False


class Cursor(NamedTuple):
    """Where the last read of a GPU left off."""

    time: int
    util_stamp: int = 0
    memory_stamp: int = 0
    energy_mj: int | None = None


class Result(NamedTuple):
    reading: Reading | None
    cursor: Cursor | None
    problem: str | None = None


class Nvml:
    def __init__(self) -> None:
        pynvml.nvmlInit()
        self.count: int = pynvml.nvmlDeviceGetCount()
        self._handles: dict[int, Any] = {}

    def describe(self, number: int) -> Device:
        handle = _optional(pynvml.nvmlDeviceGetHandleByIndex, number)
        if handle is None:
            return Device(number)
        self._handles[number] = handle
        memory = _memory(handle)
        mig = _optional(pynvml.nvmlDeviceGetMigMode, handle)
        return Device(
            number,
            _optional(pynvml.nvmlDeviceGetUUID, handle),
            _optional(pynvml.nvmlDeviceGetMinorNumber, handle),
            _optional(pynvml.nvmlDeviceGetName, handle),
            memory.total >> 20 if memory else None,
            bool(mig and mig[0]),
        )

    def read(self, number: int, last: Cursor | None, now: int, interval: int) -> Result:
        """What a GPU did since the last read. The first read only sets the cursor."""
        handle = self._handles[number]
        if last is not None and last.time > now:
            last = None  # The clock was stepped back.
        previous = last or Cursor(now)
        elapsed = now - previous.time
        try:
            rates = pynvml.nvmlDeviceGetUtilizationRates(handle)
        except pynvml.NVMLError as error:
            if error.value != pynvml.NVML_ERROR_NOT_SUPPORTED:
                return Result(None, None, str(error))
            rates = None
        util = _buffered(handle, pynvml.NVML_GPU_UTILIZATION_SAMPLES, previous.util_stamp, elapsed)
        bus = _buffered(
            handle, pynvml.NVML_MEMORY_UTILIZATION_SAMPLES, previous.memory_stamp, elapsed
        )
        energy = _optional(pynvml.nvmlDeviceGetTotalEnergyConsumption, handle)
        cursor = Cursor(now, util.stamp, bus.stamp, energy)
        problem = "utilisation is not supported" if rates is None else None
        if not elapsed:
            return Result(None, cursor, problem)
        # A momentary figure stands for one interval, never for a gap in sampling.
        seconds = util.seconds or (elapsed if elapsed <= interval + 2 else interval)
        memory = _memory(handle)
        reading = Reading(
            now - seconds,
            now,
            util.mean if util.seconds else rates and percent_or_unknown(rates.gpu),
            bus.mean if bus.seconds else rates and percent_or_unknown(rates.memory),
            memory.used >> 20 if memory else None,
            _power(handle, previous.energy_mj if seconds == elapsed else None, energy, elapsed),
        )
        return Result(reading, cursor, problem)


class _Buffered(NamedTuple):
    stamp: int
    seconds: int = 0
    mean: float | None = None


def _buffered(handle: Any, kind: int, stamp: int, elapsed: int) -> _Buffered:
    """The driver's samples since a stamp. Its clock is unspecified, so only differences count."""
    answer = _optional(pynvml.nvmlDeviceGetSamples, handle, kind, stamp)
    samples = [(s.timeStamp, s.sampleValue.uiVal) for s in answer[1]] if answer else []
    samples = [sample for sample in samples if sample[0] > stamp]
    newest = max(samples, default=(stamp,))[0]
    recent = [sample for sample in samples if newest - sample[0] < (elapsed + 0.5) * 1e6]
    valid = [value for _, value in recent if value <= 100]
    if len(recent) < 2 or not valid:
        return _Buffered(newest)
    period = (newest - min(recent)[0]) / 1e6 / (len(recent) - 1)
    covered = period * len(valid)
    # Reads are timed to the second, so a second's shortfall is rounding and not a wrapped buffer.
    seconds = elapsed if elapsed - covered <= 1 + period else round(covered)
    return _Buffered(newest, seconds, round(sum(valid) / len(valid), 1))


def _power(handle: Any, before_mj: int | None, after_mj: int | None, elapsed: int) -> int | None:
    # The counter restarts with the driver, and old GPUs have none.
    if before_mj is not None and after_mj is not None and after_mj > before_mj:
        milliwatts = (after_mj - before_mj) / elapsed
    else:
        milliwatts = _optional(pynvml.nvmlDeviceGetPowerUsage, handle)
    return round(milliwatts / 1000) if milliwatts and milliwatts < _MAX_WATTS * 1000 else None


def _memory(handle: Any) -> Any:
    # The first version of the call counts the driver's own reserve as used.
    v2 = _optional(pynvml.nvmlDeviceGetMemoryInfo, handle, pynvml.nvmlMemory_v2)
    return v2 or _optional(pynvml.nvmlDeviceGetMemoryInfo, handle)


def _optional(query: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
