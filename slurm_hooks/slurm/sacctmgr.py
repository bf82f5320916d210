"""sacctmgr's events, reservations and associations: from the command, or from a saved file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from slurm_hooks.ledger.fleet import DOWN, DRAINED, FOREVER, MAINTENANCE, Outage, Reservation, Size
from slurm_hooks.problems import Problems, quoted
from slurm_hooks.slurm import values
from slurm_hooks.slurm.commands import Slurm
from slurm_hooks.times import TimeReader

COLUMNS = frozenset({"nodename", "timestart", "timeend", "tres", "flags", "assocs"})
_EVENT_FIELDS = "Cluster,NodeName,Start,End,State,TRES"
_RESERVATION_FIELDS = "Cluster,Start,End,Flags,NodeName,TRES,Associations,Name"
_CAUSES = (
    (MAINTENANCE, {"MAINT", "MAINTENANCE"}),
    (DOWN, {"DOWN", "ERROR", "FUTURE", "FUTR", "INVAL"}),
    (DRAINED, {"DRAIN", "DRAINED", "DRAINING", "DRNG", "FAIL", "FAILG", "FAILING"}),
)

Cells = Mapping[str, str]
Record = Outage | Size | Reservation


class Association(NamedTuple):
    number: str
    account: str
    user: str
    parent: str


def associations(slurm: Slurm, cluster: str) -> list[Association]:
    rows = _rows(slurm, "association", "ID,Account,User,ParentName", f"Clusters={cluster}")
    return [Association(*cells.values()) for _, cells in rows]


def coordinators(slurm: Slurm) -> dict[str, list[str]]:
    rows = _rows(slurm, "account", "Account,Coordinators", "WithCoord")
    cells = (list(row.values()) for _, row in rows)
    return {account: names.split(",") for account, names in cells if names}


def rights(slurm: Slurm, user: str) -> tuple[bool, list[str]]:
    """Whether a user is an operator or admin, and the accounts that they coordinate."""
    rows = _rows(slurm, "user", "User,AdminLevel,Coordinators", "WithCoord", f"Names={user}")
    for name, level, accounts in (row.values() for _, row in rows):
        if name == user:
            return level in ("Operator", "Administrator"), list(filter(None, accounts.split(",")))
    return False, []


def events(slurm: Slurm, cluster: str, since: int | None, problems: Problems) -> Iterator[Record]:
    """Without `since`, all that Slurm still has."""
    span = "All_Time" if since is None else f"Start=uts{since}"
    rows = _rows(slurm, "event", _EVENT_FIELDS, span, f"Clusters={cluster}")
    return records(rows, TimeReader(), problems, cluster)


def reservations(
    slurm: Slurm, cluster: str, since: int, until: int, problems: Problems
) -> Iterator[Record]:
    span = f"Start=uts{since}", f"End=uts{until}", f"Clusters={cluster}"
    rows = _rows(slurm, "reservation", _RESERVATION_FIELDS, *span)
    return records(rows, TimeReader(), problems, cluster)


def records(
    rows: Iterable[tuple[int, Cells]], times: TimeReader, problems: Problems, cluster: str
) -> Iterator[Record]:
    for line, cells in rows:
        try:
            start = int(times.candidates(cells["timestart"])[0])
            is_open = cells["timeend"].lower() in ("", "unknown", "none")
            end = FOREVER if is_open else int(times.candidates(cells["timeend"])[-1])
            if end < start:
                raise ValueError(f"its end {quoted(cells['timeend'])} is before its start")
            read = _event if "state" in cells else _reservation
            if record := read(cells, cells.get("cluster") or cluster, start, end):
                yield record
        except ValueError as error:
            problems.leave_out(error, line)


def _event(cells: Cells, cluster: str, start: int, end: int) -> Record | None:
    gpus = values.tres_models(cells["tres"])
    if not cells["nodename"]:
        return Size(cluster, start, end, gpus) if gpus else None
    # A node that is only powered down, IDLE~ or POWERED_DOWN, can be scheduled.
    words = set(re.findall(r"[A-Z_]+", cells["state"].upper()))
    cause = next((cause for cause, states in _CAUSES if words & states), None)
    return Outage(cluster, cells["nodename"], start, end, cause, gpus) if cause else None


def _reservation(cells: Cells, cluster: str, start: int, end: int) -> Record:
    tres = values.tres(cells.get("tres", ""))
    is_maintenance = "MAINT" in cells["flags"].upper().split(",")
    # The store turns the associations' numbers into an owner.
    sizes = tres.cpus, tres.gpus, cells.get("assocs")
    return Reservation(
        cluster, cells["name"], start, end, is_maintenance, cells["nodename"], *sizes
    )


def _rows(slurm: Slurm, what: str, fields: str, *selection: str) -> Iterator[tuple[int, Cells]]:
    # Only the last of the fields is ever free text.
    text = slurm.text("sacctmgr", "--parsable2", "show", what, *selection, f"format={fields}")
    header, *lines = text.split("\n")
    names = header.lower().split("|")
    for line in lines:
        cells = line.split("|", len(names) - 1)
        if line and len(cells) == len(names):
            yield 0, dict(zip(names, cells, strict=True))
