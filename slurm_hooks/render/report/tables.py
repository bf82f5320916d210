"""The body of the report as tables of words, which text, Markdown and HTML all show."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from slurm_hooks.ledger.free import JOB_SIZES
from slurm_hooks.views.common import View
from slurm_hooks.words import POOL_UNITS, amount, bucket_amount, counted, duration, factor, percent

DASH = "–"
_MOST_ROWS = 15


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    # How many columns are names, and not numbers.
    names: int = 1
    # For a page: a fraction, or the seven buckets, to draw beside each row.
    bars: Sequence[float | View | None] = ()


def sections(view: View) -> dict[str, list[Table]]:
    parts = {
        "Pools": _pools,
        "Trend": _trend,
        "Demand": _demand,
        "Capacity": _capacity,
        "Execution": _execution,
        "Outcomes": _outcomes,
        "Accounts and users": _people,
        "Cost and energy": _money,
    }
    found = {title: [table for table in part(view) if table.rows] for title, part in parts.items()}
    return {title: tables for title, tables in found.items() if tables}


def _number(value: float | None) -> str:
    return amount(value, DASH)


def _share(value: float | None, decimals: int = 0) -> str:
    return percent(value, decimals, DASH)


def _time(seconds: float | None) -> str:
    return DASH if seconds is None else duration(seconds)


def _hours(
    view: View, title: str, what: str, groups: Iterable[tuple[str, View]], note: str = ""
) -> Table:
    every = list(groups)
    shown = every[: _MOST_ROWS * (3 if what == "account" else 1)]
    measured = bool(view["factors"]["coverage"])
    keys = ("kept", "idle", "unused", "cold_start", "lost") if measured else ("lost_held",)
    rows = [
        [
            name,
            f"{group['attempts']:,}",
            *(bucket_amount(group["hours"], key, DASH) for key in ("allocated", *keys)),
        ]
        for name, group in shown
    ]
    if len(shown) < len(every):
        note += f" The first {len(shown)} of {len(every):,}; the JSON and CSV have all."
    header = [what, "attempts", "held", *(key.replace("_", " ") for key in keys)]
    return Table(title, header, rows, note.strip(), 1, [g["hours"] for _, g in shown] * measured)


def _pools(view: View) -> Iterator[Table]:
    pools = view["pools"].items()
    if not (view["account"] or view["user"]):
        yield Table(
            "Verdicts",
            ["pool", "verdict", "why"],
            [[name, p["verdict"], p["reason"]] for name, p in pools],
            names=3,
        )
    yield Table(
        "Allocation by pool",
        ["pool", "capacity", "held", "allocation", "activity", "effective", "90% wait"],
        [
            [
                *(name, _number(pool["capacity_hours"]), _number(pool["hours"]["allocated"])),
                *(factor(pool, key, 1, DASH) for key in ("allocation", "activity", "effective")),
                _time(pool["wait_seconds"]["p90"]),
            ]
            for name, pool in pools
        ],
        f"In GPU-hours; percentages are of {view['base']} hours.",
    )
    others = view["other_pools"].items()
    rows = [
        [POOL_UNITS[name], f"{p['attempts']:,}", _number(p["hours"]["allocated"])]
        for name, p in others
    ]
    yield Table(
        "Other pools", ["unit", "attempts", "held"], rows, "These are never added to whole GPUs."
    )


def _trend(view: View) -> Iterator[Table]:
    weeks = view["trend"] if len(view["trend"]) > 1 else []
    weighted = any(week["weighted_hours"] for week in weeks)
    measured = any(week["factors"]["coverage"] for week in weeks)
    keys = ("allocation",) * (view["base"] != "allocated")
    keys += ("coverage", "activity", "effective") if measured else ("reliability_by_held",)
    rows = [
        [
            week["since"][:10] + " (part)" * (not week["is_whole"]),
            _number(week["hours"]["allocated"]),
            *[_number((week["weighted_hours"] or {}).get("allocated"))] * weighted,
            *(factor(week, key, 1, DASH) for key in keys),
        ]
        for week in weeks
    ]
    header = [
        "week from",
        "held",
        *["weighted"] * weighted,
        *(k.removesuffix("_by_held") for k in keys),
    ]
    note = "Every week has today's weights." * weighted
    yield Table("By week", header, rows, note, 1, [week["factors"][keys[-1]] for week in weeks])


def _spread(name: str, own: View) -> list[str]:
    return [name, f"{own['count']:,}", *(_time(own[key]) for key in ("p50", "p90", "p99"))]


def _demand(view: View) -> Iterator[Table]:
    demand = view["demand"]
    groups = [
        ("all", demand["wait_seconds"]),
        *((f"{size} GPU{'s' * (size != '1')}", own) for size, own in demand["by_size"].items()),
        *demand["by_kind"].items(),
        *(
            (f"partition {name}", own)
            for name, own in list(demand["by_partition"].items())[:_MOST_ROWS]
        ),
        ("on a QOS or account limit", demand["wait_seconds_on_limits"]),
    ]
    yield Table(
        "Waits",
        ["jobs", "started", "median", "90%", "99%"],
        [_spread(name, own) for name, own in groups if own["count"]],
        "From Eligible to Start. A wait on a limit is not demand for hardware, and is "
        "in no other row.",
    )
    reasons = list(demand["reasons"].items())[:_MOST_ROWS]
    yield Table(
        "Reasons for waiting",
        ["reason", "waits for", "GPU-hours asked for", "share"],
        [
            [name, own["waits_for"], _number(own["hours"]), _share(own["share"])]
            for name, own in reasons
        ],
        names=2,
        bars=[own["share"] for _, own in reasons],
    )


def _capacity(view: View) -> Iterator[Table]:
    capacity = view["capacity"]
    keys = ["installed", "maintenance", "down", "drained", "schedulable", "tenant"]
    rows = [
        [model, *(_number(own[key]) for key in keys)] for model, own in capacity["by_model"].items()
    ]
    yield Table("GPU-hours by model", ["model", *keys], rows)
    held = capacity["gpus_held"]
    rows = [[*(_number(held[key]) for key in ("p50", "p90", "p99"))]] if view["attempts"] else []
    yield Table("GPUs held, over the window's hours", ["median", "90%", "99%"], rows, names=0)
    yield Table(
        "Free GPUs",
        ["model", "free hours", "stranded", *(f"by {size}" for size in JOB_SIZES)],
        [
            [
                model,
                _number(own["hours"]),
                _share(own["stranded"]),
                *map(_share, own["usable"].values()),
            ]
            for model, own in capacity["free"].items()
        ],
        "The share that had no CPU or memory left on its node, and that jobs of each "
        "size could have used.",
    )
    owners = list(capacity["reservations"].items())[:_MOST_ROWS]
    rows = [[owner, _number(own["hours"]), _number(own["idle_hours"])] for owner, own in owners]
    yield Table("Reservations", ["owner", "GPU-hours", "idle"], rows)


def _execution(view: View) -> Iterator[Table]:
    execution = view["execution"]
    for key, title, what in (
        ("activity", "Activity", "mean activity"),
        ("memory", "GPU memory", "peak, of the fullest GPU"),
    ):
        shares = execution[f"{key}_deciles"] or []
        rows = [[f"{10 * n}-{10 * n + 10}%", _share(share, 1)] for n, share in enumerate(shares)]
        yield Table(title, [f"attempts' {what}", "of observed hours"], rows, bars=shares)
    for key, title in (("unused", "Unused GPUs"), ("idle_sessions", "Idle interactive sessions")):
        found = execution[key]
        rows = [
            [user, _number(own["hours"]), _share(own["share"])]
            for user, own in found["by_user"].items()
        ]
        note = f"{amount(found['hours'])} GPU-hours, of {counted(found['users'], 'user')}."
        yield Table(
            title,
            ["user", "GPU-hours", "share"],
            rows,
            note,
            1,
            [own["share"] for own in found["by_user"].values()],
        )
    rows = [
        [*_spread(kind, own), _number(own["held_hours"])]
        for kind, own in execution["cold_start"].items()
    ]
    yield Table("Cold start", ["kind", "started", "median", "90%", "99%", "GPU-hours held"], rows)
    note = (
        f"{counted(execution['lagging_attempts'], 'attempt')} had one GPU far less busy "
        "than all the others."
    )
    yield Table(
        "One lagging GPU",
        [*_JOB, "GPUs"],
        [[*_job(job), f"{job['gpus']:,}"] for job in execution["lagging"]],
        note,
        3,
    )


_JOB = ("job", "user", "name")


def _job(job: View) -> list[str]:
    return [job["job_id"], job["user"], job["name"]]


def _outcomes(view: View) -> Iterator[Table]:
    spent = view["hours"]
    yield _hours(view, "By final state", "state", view["by_state"].items())
    yield _hours(view, "By cause", "cause", view["by_cause"].items())
    keys = {
        "attempts that ended normally": "reliability_by_count",
        "held hours not lost": "reliability_by_held",
        "busy hours not lost": "reliability",
    }
    rows = [
        [what, factor(view, key, 1)]
        for what, key in keys.items()
        if view["factors"][key] is not None
    ]
    yield Table("Reliability", ["of", "share"], rows)
    if spent["lost"]:
        seen = max(0, spent["lost"] - spent["lost_unsaved"] - spent["lost_unconfirmed"])
        cases = {
            "seen": _number(round(seen, 9)),
            "none saved": _number(spent["lost_unsaved"]),
            "cannot tell": "up to " * bool(spent["lost_unconfirmed"])
            + _number(spent["lost_unconfirmed"]),
        }
        yield Table(
            "Evidence for the lost hours", ["checkpoint", "GPU-hours lost"], list(cases.items())
        )
    rows = [
        [
            *_job(loss),
            loss["state"],
            loss["checkpoint"],
            f"{loss['gpus']:,}",
            bucket_amount(loss["hours"], "lost_held"),
        ]
        for loss in view["largest_losses"]
    ]
    yield Table(
        "Largest losses", [*_JOB, "state", "checkpoint", "GPUs", "lost held"], rows, names=5
    )
    rows = [
        [n["node"], f"{n['attempts']:,}", bucket_amount(n["hours"], "lost_held")]
        for n in view["failing_nodes"]
    ]
    yield Table(
        "Nodes whose failures cost most",
        ["node", "attempts", "lost held"],
        rows,
        "Of whole attempts that ended in the window.",
    )
    rows = [
        [
            r["user"],
            r["name"],
            r["state"],
            DASH if r["exit_code"] is None else str(r["exit_code"]),
            f"{r['jobs']:,}",
            _number(r["held_hours"]),
        ]
        for r in view["repeated_failures"]
    ]
    yield Table(
        "Repeated failures",
        ["user", "name", "state", "exit code", "jobs", "held"],
        rows,
        "Three or more jobs of one name that ended the same way.",
        3,
    )
    rows = [
        [
            *_job(job),
            job["unit"],
            _number(job["per_second"]),
            _number(1 / job["gpu_hours_each"]),
            _share(job["mfu"], 1),
        ]
        for job in view["throughput"]
    ]
    yield Table(
        "Throughput",
        [*_JOB, "unit", "a second", "a GPU-hour", "MFU"],
        rows,
        "Of the largest attempts that report progress.",
        4,
    )


def _people(view: View) -> Iterator[Table]:
    if len(view["by_cluster"]) > 1:
        yield _hours(view, "By cluster", "cluster", view["by_cluster"].items())
    tree = [("· " * row["depth"] + row["account"], row) for row in view["account_tree"]]
    nested = "An account includes those under it." * any(row["depth"] for _, row in tree)
    yield _hours(view, "By account", "account", tree, nested)
    yield _hours(view, "By user", "user", view["by_user"].items())


def _money(view: View) -> Iterator[Table]:
    money, rows = view["money"], []
    unit = f" {money['currency']}".rstrip()
    if money["cost"] is not None:
        rows.append(["cost of the held hours", f"{money['cost']:,.0f}{unit}"])
    if money["cost_per_kept_hour"] is not None:
        at_most = "up to " * bool(view["hours"]["lost_unconfirmed"] or view["hours"]["pending"])
        rows.append(
            ["cost of a kept GPU-hour", f"{at_most}{money['cost_per_kept_hour']:,.2f}{unit}"]
        )
    for key in ("allocated", "kept") if money["weighted_hours"] else ():
        both = f"{_number(money['weighted_hours'][key])} (raw {_number(view['hours'][key])})"
        rows.append([f"weighted GPU-hours {key}", both])
    if money["energy_kwh"] is not None:
        of = f"over {percent(money['energy_coverage'])} of the held hours"
        rows.append([f"energy of the GPUs, {of}", f"{amount(money['energy_kwh'])} kWh"])
    if money["carbon_kg"] is not None:
        rows.append(["carbon of that energy", f"{amount(money['carbon_kg'])} kg CO2"])
    yield Table("Estimates", ["of", "amount"], rows)
