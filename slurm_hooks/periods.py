"""Calendar days, weeks and months in a zone. None is the local zone."""

from datetime import datetime, timedelta, tzinfo

from slurm_hooks.ledger.hours import Window

PERIODS = ("day", "week", "month")


def containing(instant: int, period: str, zone: tzinfo | None) -> Window:
    """A week runs from Monday."""
    start = datetime.fromtimestamp(instant, zone).replace(hour=0, minute=0, second=0, fold=0)
    if period == "month":
        start = start.replace(day=1)
        end = (start + timedelta(days=32)).replace(day=1)
    else:
        start -= timedelta(days=start.weekday() if period == "week" else 0)
        end = start + timedelta(days=7 if period == "week" else 1)
    return Window(int(start.timestamp()), int(end.timestamp()))


def last_full(instant: int, period: str, zone: tzinfo | None) -> Window:
    return containing(containing(instant, period, zone).since - 1, period, zone)


def weeks_until(instant: int, count: int, zone: tzinfo | None) -> list[Window]:
    """The last full weeks, oldest first."""
    weeks = [last_full(instant, "week", zone)]
    while len(weeks) < count:
        weeks.insert(0, last_full(weeks[0].since, "week", zone))
    return weeks


def name_of(window: Window, zone: tzinfo | None) -> str | None:
    return next((p for p in PERIODS if containing(window.since, p, zone) == window), None)


def before(window: Window, zone: tzinfo | None) -> Window:
    if period := name_of(window, zone):
        return last_full(window.since, period, zone)
    return Window(2 * window.since - window.until, window.since)
