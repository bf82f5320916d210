"""Times on the command line: as sacct spells them, ISO 8601, or epoch seconds."""

import re
from datetime import datetime, timedelta, tzinfo

from slurm_hooks.errors import GpueffError
from slurm_hooks.times import EARLIEST, LATEST

_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
_NAMED = {"midnight": "00:00", "elevenses": "11:00", "noon": "12:00", "fika": "15:00"}
_NAMED |= {"teatime": "16:00", "today": "00:00"}
_RELATIVE = r"now(?:([+-]\d{1,10}) ?([a-z]*))?"
_CLOCK = r"(\d\d?):(\d\d)(?::(\d\d))? ?([ap]m)?"
_MONTH_DAY = r"(\d\d?)[/.](\d\d?)(?:[/.](\d\d|\d{4}))?|(\d\d)(\d\d)(\d\d)?"


def instant(text: str | None, now: int, zone: tzinfo | None) -> int | None:
    if text is None:
        return None
    try:
        found = _parse(text.strip().lower(), now, zone)
        if not 0 <= found <= LATEST:
            raise ValueError(text)
    except (ValueError, OverflowError):
        raise GpueffError(
            f"{text!r} is not a time; use 2026-03-02, 2026-03-02T08:00, 03/02, 08:00 or now-2days"
        ) from None
    return found


def _parse(text: str, now: int, zone: tzinfo | None) -> int:
    if relative := re.fullmatch(_RELATIVE, text):
        units = [size for name, size in _UNITS.items() if name.startswith(relative[2] or "s")]
        if not units:
            raise ValueError(text)
        return now + int(relative[1] or 0) * units[0]
    if text.startswith("uts") or (text.isdigit() and int(text) >= EARLIEST):
        return int(text.removeprefix("uts"))
    if re.match(r"\d{4}-|\d{8}", text):
        moment = datetime.fromisoformat(text.upper())
        return int((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp())
    if not text:
        raise ValueError(text)
    today = datetime.fromtimestamp(now, zone).replace(hour=0, minute=0, second=0, fold=0)
    if text in ("yesterday", "tomorrow"):
        return int((today + timedelta(days=1 if text == "tomorrow" else -1)).timestamp())
    day, _, clock = _NAMED.get(text, text).rpartition("-")
    if not day and ":" not in clock:
        day, clock = clock, "00:00"
    return int(_at_clock(_on_day(today, day) if day else today, clock).timestamp())


def _on_day(today: datetime, text: str) -> datetime:
    match = re.fullmatch(_MONTH_DAY, text)
    if match is None:
        raise ValueError(text)
    month, day, *year = (int(part) for part in match.groups() if part)
    if year:
        return today.replace(year[0] if year[0] > 99 else 2000 + year[0], month, day)
    # As in sacct, a month that is still to come is last year's.
    return today.replace(today.year - (month > today.month), month, day)


def _at_clock(day: datetime, text: str) -> datetime:
    match = re.fullmatch(_CLOCK, text)
    if match is None:
        raise ValueError(text)
    hour = int(match[1])
    if match[4] and hour <= 12:
        hour = hour % 12 + 12 * (match[4] == "pm")
    return day.replace(hour=hour, minute=int(match[2]), second=int(match[3] or 0))
