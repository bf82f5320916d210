"""Small input files, with times in minutes after 08:00 UTC on 2 March 2026."""

T0 = 1_772_438_400


def at(minutes):
    return round(T0 + 60 * minutes)


def job(job_id=1, state="COMPLETED", start=0, end=60, gpus=1, **cells):
    running = state in ("RUNNING", "SUSPENDED")
    return {
        "JobID": job_id,
        "User": "u1",
        "State": state,
        "Start": at(start),
        "End": "Unknown" if running else at(end),
        "ElapsedRaw": at(end) - at(start),
        "AllocTRES": f"cpu=4,gres/gpu={gpus},mem=16000M,node=1",
        "JobName": "train",
        **cells,
    }


def step(step_id, state="COMPLETED", start=0, end=60, **cells):
    return job(step_id, state, start, end, User="", **cells)


def sacct(*rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, *([str(row.get(column, "")) for column in columns] for row in rows)]
    return "".join("|".join(line) + "\n" for line in lines)


def readings(*stretches, job_id=1, node="n1"):
    """A reading a minute for each stretch, which is its start, end, utilisation and GPUs."""
    return "time,seconds,job_id,node,gpu,gpu_util\n" + "".join(
        f"{at(minute + 1)},60,{job_id},{node},{gpu},{util}\n"
        for start, end, util, *gpus in stretches
        for gpu in gpus or [0]
        for minute in range(start, end)
    )


def marks(job_id=1, **times):
    return "time,job_id,mark\n" + "".join(
        f"{at(minutes)},{job_id},{word}\n" for word, minutes in times.items()
    )


def minutes(view, *keys):
    """GPU-minutes of some of a view's hours."""
    hours = view["hours"]
    return tuple(None if hours[key] is None else round(hours[key] * 60, 6) for key in keys)


def events(*rows):
    """As sacctmgr prints them. A row is a node, start, end, state and TRES."""
    return "Cluster|NodeName|TimeStart|TimeEnd|State|TRES\n" + "".join(
        f"lab|{node}|{at(start)}|{'Unknown' if end is None else at(end)}|{state}|{tres}\n"
        for node, start, end, state, tres in rows
    )


def reservations(*rows):
    """A row is a name, start, end, flags and nodes."""
    return "Cluster|Name|TimeStart|TimeEnd|Flags|NodeName|TRES\n" + "".join(
        f"lab|{name}|{at(start)}|{at(end)}|{flags}|{nodes}|cpu=16\n"
        for name, start, end, flags, nodes in rows
    )
