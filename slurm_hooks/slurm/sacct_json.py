"""`sacct --json`, Slurm 21.08 to 26.05, turned into the cells that sacct prints as text."""

from collections.abc import Iterable, Iterator
from typing import Any

from slurm_hooks.problems import Problems
from slurm_hooks.slurm.sacct_rows import Cells, Row

COLUMNS = Cells._fields
Json = dict[str, Any]

_NO_VALUE = 0xFFFFFFFE
_STATE_FLAGS = ("REQUEUED", "RESIZING", "REVOKED")


def rows(jobs: Iterable[Any], problems: Problems) -> Iterator[Row]:
    for position, job in enumerate(jobs, 1):
        try:
            cells = [_job(job)]
            cells += [_step(cells[0], step) for step in job.get("steps") or ()]
        except KeyError as error:
            problems.leave_out(f"entry {position} of jobs has no {error}")
        except (TypeError, AttributeError, ValueError, IndexError, ArithmeticError):
            problems.leave_out(f"entry {position} of jobs is not shaped as sacct --json writes it")
        else:
            # JSON has no useful line numbers.
            yield from ((0, list(map(str, row))) for row in cells)


def _job(job: Json) -> Cells:
    time = job["time"]
    raw_id = job_id = str(job["job_id"])
    array, het = job.get("array") or {}, job.get("het") or {}
    if _number(array.get("job_id")):
        task = _number(array.get("task_id"))
        job_id = f"{_number(array['job_id'])}_{'[]' if task is None else task}"
    elif _number(het.get("job_id")):
        job_id = f"{_number(het['job_id'])}+{_number(het.get('job_offset')) or 0}"
    # Before 23.11 the job's own total is 0.
    steps = job.get("steps") or ()
    cpu_seconds = sum(_cpu_seconds(step["time"]) for step in steps) or _cpu_seconds(time)
    required = job.get("required") or {}
    per_cpu = _number(required.get("memory_per_cpu"))
    return Cells(
        jobid=job_id,
        jobidraw=raw_id,
        cluster=job.get("cluster") or "",
        state=_state(job["state"]["current"]),
        start=_instant(time["start"]),
        end=_instant(time["end"]),
        alloctres=_tres(job["tres"]["allocated"]),
        user=job.get("user") or "",
        group=job.get("group") or "",
        account=job.get("account") or "",
        partition=job.get("partition") or "",
        qos=job.get("qos") or "",
        jobname=job.get("name") or "",
        submit=_instant(time.get("submission")),
        eligible=_instant(time.get("eligible")),
        elapsedraw=_text(_number(time.get("elapsed"))),
        suspended=_duration(_number(time.get("suspended")) or 0),
        timelimitraw=_text(_number(time.get("limit"))),
        exitcode=_text(_number((job.get("exit_code") or {}).get("return_code")) or 0),
        nodelist=job.get("nodes") or "",
        totalcpu=_duration(cpu_seconds),
        submitline=job.get("submit_line") or "",
        admincomment=(job.get("comment") or {}).get("administrator") or "",
        reason=job["state"].get("reason") or "",
        memorypercpu=str(int(bool(per_cpu))) if "memory_per_cpu" in required else "",
    )


def _step(job: Cells, step: Json) -> Cells:
    step_id = step["step"]["id"]
    if isinstance(step_id, dict):
        step_id = step_id["step_id"]
    # What the text calls TRESUsageIn, the JSON calls "requested".
    usage = (step.get("tres") or {}).get("requested") or {}
    total = _memory(usage.get("total"))
    return Cells(
        jobid=f"{job.jobid}.{str(step_id).rpartition('.')[2]}",
        cluster=job.cluster,
        state=_state(step["state"]),
        start=_instant(step["time"]["start"]),
        ntasks=_text(_number((step.get("tasks") or {}).get("count"))),
        maxrss=_memory(usage.get("max")),
        tresusageintot=f"mem={total}" if total else "",
    )


def _number(value: Any) -> int | None:
    if isinstance(value, dict):
        value = value["number"] if value.get("set") and not value.get("infinite") else None
    return None if value is None or not 0 <= int(value) < _NO_VALUE else int(value)


def _text(number: int | None) -> str:
    return "" if number is None else str(number)


def _instant(value: Any) -> str:
    return str(_number(value) or "Unknown")


def _duration(seconds: float) -> str:
    return f"{seconds // 3600:.0f}:{seconds // 60 % 60:02.0f}:{seconds % 60:09.6f}"


def _cpu_seconds(time: Json) -> float:
    total = time.get("total") or {}
    return int(total.get("seconds") or 0) + int(total.get("microseconds") or 0) / 1e6


def _state(state: str | list[str]) -> str:
    if isinstance(state, str):
        return state
    return next((flag for flag in _STATE_FLAGS if flag in state), state[0])


def _tres(items: Iterable[Json]) -> str:
    return ",".join(
        f"{item['type']}{'/' + item['name'] if item.get('name') else ''}={item['count']}"
        for item in items
        if (item.get("count") or 0) > 0
    )


def _memory(items: Iterable[Json] | None) -> str:
    return next((str(item["count"]) for item in items or () if item["type"] == "mem"), "")
