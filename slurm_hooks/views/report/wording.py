"""The report's headline, and its notes on what was not measured."""

from collections.abc import Iterator

from slurm_hooks.ledger.allocations import RUNAWAY
from slurm_hooks.store import clusters, queries
from slurm_hooks.views.common import View, iso
from slurm_hooks.views.report.base import Base
from slurm_hooks.views.report.scope import Scope
from slurm_hooks.words import POOL_UNITS, amount, clock, counted, percent

RULES = (
    "Every allocated GPU-hour is in one bucket. Busy time is utilisation over time: two hours at "
    "50% are one busy hour. It is cold start before a job is ready, kept up to its completion or "
    "last checkpoint, and lost after that. Effective utilisation is kept and "
    "still-running work, as "
    "a share of the stated base, with unobserved hours taken to be like the observed; its bounds "
    "assume none or all of them were kept. Busy means that a kernel ran, and not that it was "
    "efficient or its result useful. Headroom is hours that could go to other work, "
    "not money saved."
)


def base_words(view: View) -> str:
    if view["base"] == "fleet":
        fleet = counted(view["fleet_gpus"], "GPU")
        return f"the {amount(view['capacity_hours'])} GPU-hours of {fleet}"
    hours = view["hours"]["allocated"] if view["base"] == "allocated" else view["capacity_hours"]
    return f"the {amount(hours)} {view['base']} GPU-hours"


def headline(view: View) -> str:
    spent, ratios = view["hours"], view["factors"]
    if not spent["allocated"]:
        idle = f", so none of {base_words(view)} was used" if view["capacity_hours"] else ""
        return f"No job held a whole GPU in this window{idle}."
    if ratios["effective"] is None:
        held = f"Jobs held {amount(spent['allocated'])} GPU-hours"
        if view["capacity_hours"]:
            held += f", {percent(ratios['allocation'], 1)} of {base_words(view)}"
        if not spent["lost_held"]:
            return f"{held}. None is known to have been lost."
        lost = (
            f"{amount(spent['lost_held'])} of them "
            f"({percent(1 - ratios['reliability_by_held'], 1)})"
        )
        if spent["lost_held_unconfirmed"]:
            return f"{held}. The work of up to {lost} may have been lost."
        return f"{held}. The work of {lost} was lost."
    lead = "At least " if spent["lost_unconfirmed"] else "About " * (ratios["coverage"] < 0.995)
    share = lead + percent(ratios["effective"], 1 if lead else 2)
    outcome = "was kept or is still running" if spent["pending"] else "was kept"
    return f"{share} of {base_words(view)} produced work that {outcome}."


def notes(scope: Scope, view: View, base: Base) -> Iterator[str]:
    spent, ratios, zone = view["hours"], view["factors"], scope.request.zone
    for revision in view["revisions"]:
        changes = "; ".join(
            f"{key.replace('_', ' ')} from {amount(own['was'])} to {amount(own['now'])}"
            for key, own in revision["changed"].items()
        )
        span = f"{clock(revision['since'])} to {clock(revision['until'])}"
        yield f"Late data has changed the GPU-hours that were reported for {span}: {changes}."
    if base.why_unknown:
        yield f"Percentages are of allocated hours, as {base.why_unknown}."
    if scope.elapsed.until < scope.request.window.until:
        yield f"The window is not over: figures are up to {clock(iso(scope.elapsed.until, zone))}."
    elif base.micros and 0 < (last := queries.last_end(scope.db)) < scope.elapsed.until - 86400:
        yield f"No job is recorded after {clock(iso(last, zone))}, so the rest counts as idle."
    first = queries.first_start(scope.db, scope.elapsed.since)
    if scope.elapsed.since + 86400 < first <= queries.last_end(scope.db):
        yield f"No job is recorded before {clock(iso(first, zone))}."
    if base.capacity and base.capacity.unknown_nodes:
        nodes = counted(base.capacity.unknown_nodes, "node")
        yield f"No record gives the GPUs of {nodes} under maintenance; any count as schedulable."
    if spent["allocated"] and not ratios["coverage"]:
        yield (
            "These figures are from sacct alone. With the hooks installed, the report also shows "
            "idle and unused GPUs, cold start, and the work that was kept."
        )
    elif spent["unobserved"] and ratios["coverage"] < 0.9:
        seen = f"Only {percent(ratios['coverage'], 1)} of the allocated hours were observed"
        rest = (
            "too little for an effective utilisation"
            if ratios["effective"] is None
            else "and the buckets are of those alone"
        )
        yield f"{seen}, {rest}."
    if spent["lost_held_unconfirmed"]:
        yield (
            '"Up to" marks loss where it cannot be told whether the job had saved its work. '
            "Many such jobs had."
        )
    if view["attempts"] and not view["demand"]["wait_seconds"]["count"]:
        yield "Waits for hardware were not measured: that needs sacct's Eligible."
    elif view["demand"]["waits_without_reason"]:
        waits = counted(view["demand"]["waits_without_reason"], "wait")
        yield f"For {waits}, sacct's Reason is not known, so any on a limit count as for hardware."
    if view["attempts"] and scope.is_whole_centre and not view["capacity"]["free"]:
        yield (
            "Reasons for waiting and fragmentation were not measured: `gpueff reconcile` "
            "records them."
        )
    if view["estimated_hours"]:
        yield (
            f"{amount(view['estimated_hours'])} GPU-hours have only a mean for the whole run, "
            "so figures cut from them are estimates."
        )
    if runaway := view["by_state"].get(RUNAWAY):
        yield (
            f"Slurm never recorded the end of {counted(runaway['attempts'], 'attempt')} (RUNAWAY); "
            "each stops at its last sign of life."
        )
    for pool, part in view["other_pools"].items():
        yield f"Not counted above: {amount(part['hours']['allocated'])} {POOL_UNITS[pool]}."
    for table, key in (("rates", "cost"), ("weights", "weighted_hours")):
        if getattr(scope.config, table) and view["money"][key] is None:
            yield f'A model of GPU is missing from [{table}]; "*" there stands for any other.'
    for cluster in clusters.untracked(scope.db):
        yield (
            f"Cluster {scope.names('cluster', cluster)} does not track gres/gpu, so its counts of "
            "GPUs are the hooks', and jobs that no hook saw are missing."
        )
