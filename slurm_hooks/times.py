"""Reading instants as files spell them, in a zone with daylight saving."""

import re
from datetime import datetime, timedelta, timezone, tzinfo

from slurm_hooks.errors import GpueffError
from slurm_hooks.problems import quoted

# 1980 to 2200. A smaller number is a spreadsheet's day count; a larger one is milliseconds.
EARLIEST, LATEST = 315_532_800, 7_258_118_400
_EPOCH = re.compile(r"\d+(\.\d+)?")
_CLOCK = re.compile(r"\d:\d\d")
_DAY_FIRST = re.compile(r"\d\d?\.\d\d?\.\d\d")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_CACHED_HOURS = 100_000


def zone_named(name: str | None) -> tzinfo | None:
    """None stands for the local zone."""
    if name is None:
        return None
    if offset := re.fullmatch(r"([+-])([01]\d):?([0-5]\d)?", name):
        shift = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-shift if offset[1] == "-" else shift)
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise GpueffError(
            f"unknown time zone {quoted(name)}; use a name such as Europe/Oslo, or +01:00"
        ) from None


class TimeReader:
    def __init__(self, zone: tzinfo | None = None, date_order: str | None = None) -> None:
        self._zone = zone
        self._date_order = date_order
        self._hours: dict[str, float] = {}
        self._minutes_and_seconds: dict[str, int] = {}

    def instant(self, text: str) -> float:
        """The one instant that a text means."""
        first, *others = self.candidates(text)
        if others:
            raise ValueError(
                f"{quoted(text)} happens twice as the clocks go back; add the UTC offset"
            )
        return first

    def candidates(self, text: str) -> tuple[float, ...]:
        """Each instant that a text can mean: two in the hour when the clocks go back."""
        if len(text) == 10 and text.isdecimal() and EARLIEST <= (epoch := int(text)) <= LATEST:
            return (epoch,)
        try:
            return (self._hours[text[:13]] + self._minutes_and_seconds[text[13:]],)
        except KeyError:
            pass
        if _EPOCH.fullmatch(text):
            if not EARLIEST <= float(text) <= LATEST:
                raise ValueError(f"{quoted(text)} is not a time in epoch seconds")
            return (float(text),)
        moment = self._parse(text)
        if not 1980 <= moment.year < 2200:
            raise ValueError(f"{quoted(text)} is not between 1980 and 2200")
        if moment.tzinfo is not None:
            return (moment.timestamp(),)
        early, late = self._folds(moment)
        if early > late:
            raise ValueError(
                f"{quoted(text)} is skipped as the clocks go forward here; give the zone with --tz"
            )
        if early < late:
            return early, late
        if len(text) == 19 and text[13] == text[16] == ":":
            self._remember(text, moment, early)
        return (early,)

    def _folds(self, moment: datetime) -> tuple[float, float]:
        zoned = moment.replace(tzinfo=self._zone)
        return zoned.timestamp(), zoned.replace(fold=1).timestamp()

    def _remember(self, text: str, moment: datetime, instant: float) -> None:
        into_hour = self._minutes_and_seconds[text[13:]] = moment.minute * 60 + moment.second
        if text[:13] in self._hours or len(self._hours) > _CACHED_HOURS:
            return
        top = instant - into_hour
        # Some zones change their clocks in the middle of an hour.
        ends = moment.replace(minute=0, second=0), moment.replace(minute=59, second=59)
        if [self._folds(end) for end in ends] == [(top, top), (top + 3599, top + 3599)]:
            self._hours[text[:13]] = top

    def _parse(self, text: str) -> datetime:
        if len(text) > 64 or not _CLOCK.search(text):
            raise ValueError(f"{quoted(text)} is not a date with a time of day")
        try:
            return datetime.fromisoformat(text.replace("/", "-"))
        except ValueError:
            return self._parse_loosely(text)

    def _parse_loosely(self, text: str) -> datetime:
        from dateutil import parser

        if _YEAR_FIRST.match(text):
            orders = [False]
        elif self._date_order:
            orders = [self._date_order == "dmy"]
        else:
            orders = [True] if _DAY_FIRST.match(text) else [True, False]
        try:
            # Two unlike defaults show up any part of the date that the text lacks.
            readings = [
                {
                    parser.parse(text, default=default, dayfirst=day_first, tzinfos=_only_offsets)
                    for day_first in orders
                }
                for default in (datetime(2001, 1, 1), datetime(2002, 3, 2))
            ]
        except (ValueError, ArithmeticError):
            raise ValueError(f"{quoted(text)} is not a time; use ISO 8601") from None
        if readings[0] != readings[1]:
            raise ValueError(f"{quoted(text)} lacks part of its date; use ISO 8601")
        if len(readings[0]) > 1:
            raise GpueffError(
                f"{quoted(text)} could be day first or month first; say which with --dates"
            )
        return readings[0].pop()


def _only_offsets(name: str | None, offset: int | None) -> int | None:
    # An abbreviation such as IST or CST names several zones.
    if name and offset is None:
        raise ValueError(name)
    return offset
