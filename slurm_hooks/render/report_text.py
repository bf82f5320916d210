"""The report in a terminal."""

from collections.abc import Iterator

from slurm_hooks.ledger.hours import BUCKETS
from slurm_hooks.render import terminal
from slurm_hooks.render.terminal import shortened, styled, table, wrapped
from slurm_hooks.views.common import View
from slurm_hooks.words import BUCKET_LABELS, amount, bucket_amount, clock, counted, factor, percent

_TOP = 10


def report_text(view: View) -> str:
    sections = [_heading(view)]
    if view["attempts"]:
        sections += [_buckets(view), _breakdown(view, "state"), _breakdown(view, "user")]
        sections += [_breakdown(view, "cluster")] * (len(view["by_cluster"]) > 1)
        sections.append(_losses(view))
    sections.append(line for note in view["notes"] for line in wrapped(note, "* "))
    return "\n\n".join("\n".join(lines) for section in sections if (lines := list(section)))


def _heading(view: View) -> Iterator[str]:
    window = f"{clock(view['since'])} to {clock(view['until'])} (UTC{view['until'][19:]})"
    yield styled(f"GPU-hours, {window}", bold=True)
    yield from wrapped(view["headline"])
    ratios = view["factors"]
    if ratios["coverage"]:
        keys = ["allocation"] * (ratios["allocation"] is not None)
        keys += [
            key for key in ("activity", "reliability", "cold_start") if ratios[key] is not None
        ]
        # Underscores keep each factor on one line.
        chain = " ×_".join(f"{key} {factor(view, key, 1)}".replace(" ", "_") for key in keys)
        yield from (line.replace("_", " ") for line in wrapped(chain))
        low, high = (percent(ratios[f"effective_{end}"], 2) for end in ("low", "high"))
        bounds = f" Effective utilisation lies between {low} and {high}." if low != high else ""
        yield from wrapped(f"Coverage is {percent(ratios['coverage'], 1)}.{bounds}")
    if ratios["reliability_by_count"] is not None:
        normal = percent(ratios["reliability_by_count"], 1)
        attempts = counted(view["attempts"], "attempt")
        yield f"{attempts}; {normal} of those that ended did so normally."


def _buckets(view: View) -> Iterator[str]:
    hours = view["hours"]
    if not view["factors"]["coverage"]:
        yield "Kept, cold start, lost, idle and unused hours: not measured."
        return
    yield terminal.bar(hours)
    rows = [
        [BUCKET_LABELS[bucket], bucket_amount(hours, bucket), percent(view["shares"][bucket], 1)]
        for bucket in BUCKETS
    ]
    rows.append(["allocated", amount(hours["allocated"]), "100%"])
    lines = table(["", "GPU-hours", "of allocated"], rows)
    glyphs = [" ", *map(terminal.glyph, BUCKETS), " "]
    yield from (f"{glyph} {line}" for glyph, line in zip(glyphs, lines, strict=True))


def _breakdown(view: View, name: str) -> Iterator[str]:
    groups = list(view[f"by_{name}"].items())
    shown = groups if name == "state" else groups[:_TOP]
    measured = bool(view["factors"]["coverage"])
    buckets = ("kept", "idle", "unused", "cold_start", "lost") if measured else ("lost_held",)
    rows = [
        [
            shortened(key, 14),
            f"{group['attempts']:,}",
            *(bucket_amount(group["hours"], bucket, "-") for bucket in ("allocated", *buckets)),
        ]
        for key, group in shown
    ]
    yield from table([name, "attempts", "held", *(b.replace("_", " ") for b in buckets)], rows)
    if len(groups) > len(shown):
        yield f"and {len(groups) - len(shown):,} more: gpueff jobs --by {name}"


def _losses(view: View) -> Iterator[str]:
    rows = [
        [
            *(shortened(loss[key], 16) for key in ("job_id", "user", "name", "state")),
            f"{loss['gpus']:,}",
            bucket_amount(loss["hours"], "lost_held"),
        ]
        for loss in view["largest_losses"][:5]
    ]
    if rows:
        header = ["largest losses", "user", "name", "state", "GPUs", "lost held"]
        yield from table(header, rows, left=range(4))
