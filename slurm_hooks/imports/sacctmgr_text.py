"""Saved output of `sacctmgr -P show event` and `show reservation`."""

from collections.abc import Iterator

from slurm_hooks.errors import GpueffError
from slurm_hooks.imports import sacct_text
from slurm_hooks.imports.tables import Table
from slurm_hooks.problems import Problems
from slurm_hooks.slurm import sacctmgr
from slurm_hooks.times import TimeReader

_NEEDED = {
    "event": "Cluster,NodeName,Start,End,State,TRES",
    "reservation": "Cluster,Name,Start,End,Flags,NodeName,TRES",
}


def records(
    table: Table, times: TimeReader, problems: Problems, cluster: str
) -> Iterator[sacctmgr.Record]:
    names = [{"start": "timestart", "end": "timeend"}.get(c, c) for c in table.columns]
    what = "reservation" if "name" in names else "event"
    needed = _NEEDED[what].split(",")[1:]
    if missing := [n for n in needed if not {n.lower(), f"time{n.lower()}"} & set(names)]:
        raise GpueffError(
            f"no column {', '.join(missing)}; export with: "
            f"sacctmgr -P show {what} Start=2020-01-01 format={_NEEDED[what]}"
        )
    rows = sacct_text.rows(table, problems)
    named = ((line, dict(zip(names, cells, strict=False))) for line, cells in rows)
    return sacctmgr.records(named, times, problems, cluster)
