"""Which day, week, month, quarter or year a dated figure describes, and when that period is over."""

import re
from contextlib import suppress
from datetime import date
from typing import NamedTuple

import numpy as np

from tidewheel.adapters.formats.cells.stamps import EARLIEST, LATEST, NO_TIME, Stamps, month_of
from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.arrays import Flags, Floats, Ints
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.times import DAY, SECOND, WEEK, YEAR, describe, duration, to_time


class Period(NamedTuple):
    """A number of calendar months, or else a fixed length. The longer of two is the greater."""

    months: int = 0
    length: int = 0

    def __str__(self) -> str:
        return next((name for name, period in _NAMED.items() if period == self), describe(self.length))


ONE_DAY, ONE_WEEK, MONTH, QUARTER = Period(length=DAY), Period(length=WEEK), Period(1), Period(3)
_NAMED = {
    "day": ONE_DAY,
    "week": ONE_WEEK,
    "month": MONTH,
    "quarter": QUARTER,
    "half-year": Period(6),
    "year": Period(12),
}
_MEAN_MONTH = YEAR // 12
_FEWEST_CHANGES, _BY_CHANCE = 3, 0.01  # before changes that all come on first rows count as a pattern
_QUARTER = re.compile(r"(\d{4})[-/: ]?q([1-4])|q([1-4])[-/ ]*(\d{4})")
_WEEK = re.compile(r"(\d{4})-?w(\d\d)")


def period_named(text: str) -> Period:
    """Read "day", "week", "month", "quarter", "year" or a duration. "30d" is a month, as it is for bars."""
    name = text.strip().lower()
    if period := _NAMED.get({"daily": "day", "annual": "year"}.get(name, name.removesuffix("ly"))):
        return period
    with suppress(InputError):
        if 28 * DAY < (length := duration(text)) <= YEAR + DAY:
            return Period(-((2 * DAY - length) // _MEAN_MONTH))
        if SECOND <= length < DAY or (0 < length <= 28 * DAY and not length % DAY):
            return Period(length=length)
    raise InputError(f'{text!r} is not a period; write "day", "week", "month", "quarter", "year" or such as "1h"')


def read_dates(table: FileTable, column: str, clock: str | None = None) -> tuple[Stamps, Period | None]:
    """Each row's date or time. Where cells name a period, as 2024-01 and 2024Q1 do: its first day, and that period."""
    if len(table.labels(column)[0]) and (named := _named_periods(table, column)):
        return named
    return table.stamps(column, clock, required=True).midnights_as_dates(), None


def _named_periods(table: FileTable, column: str) -> tuple[Stamps, Period] | None:
    texts, codes = table.labels(column)
    # Nothing longer names a period, and a million times of day are slow to try.
    found = [_first_day(text) if len(text) <= len("September 2024") else (NO_TIME, ONE_DAY) for text in texts]
    days = np.array([day for day, _ in found])[codes]
    is_named = (days >= EARLIEST) & (days < LATEST)
    if is_named.sum() * 2 <= len(table):
        table.reject(is_named, "a month among days", fault=False)
        return None
    period = max(period for _, period in found)
    table.reject(~is_named, f"no {period} in {table.heading(column)}")
    return Stamps(np.where(is_named, days, NO_TIME), np.full(len(table), NO_TIME), np.zeros(len(table), bool)), period


def _first_day(text: str) -> tuple[int, Period]:
    with suppress(ValueError):
        if match := _QUARTER.fullmatch(text.lower()):
            return to_time(date(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1)), QUARTER
        if match := _WEEK.fullmatch(text.lower()):
            return to_time(date.fromisocalendar(int(match[1]), int(match[2]), 1)), ONE_WEEK
        if re.fullmatch(r"(18|19|20|21)\d\d", text):
            return to_time(date(int(text), 1, 1)), Period(12)
    return (day, MONTH) if (day := month_of(text)) > NO_TIME else (NO_TIME, ONE_DAY)


def usual_period(days: Ints) -> Period | None:
    """The period that distinct dates in order stand for; `None` if they are far apart and follow no pattern."""
    if len(days) == 1:  # nothing tells, so it is the longest period that can start then
        longest = next(count for count in (12, 3, 1) if month_numbers(days)[0] % count == 0)
        return Period(longest) if are_firsts(days)[0] else ONE_DAY
    steps = np.diff(days)
    if (usual := usual_step(steps)) < 5 * DAY:
        return ONE_DAY
    months = np.rint(steps / _MEAN_MONTH)
    if np.mean((months > 0) & (np.abs(steps - months * _MEAN_MONTH) < 5 * DAY)) > 0.5:
        return Period(next(count for count in (12, 6, 3, 1) if count == 1 or np.mean(months % count == 0) > 0.5))
    if usual <= 28 * DAY and np.mean(steps % WEEK == 0) > 0.5:
        return Period(length=int(steps[steps % WEEK == 0].min()))
    return Period(length=usual) if usual <= 28 * DAY and np.mean(np.abs(steps - usual) <= 2 * DAY) > 0.5 else None


def filled_period(days: Ints, values: Floats, of_rows: Period) -> Period | None:
    """The longer period whose figure these rows repeat, as they do once a data frame has been filled forward."""
    changes = np.diff(values) != 0
    for period in (_NAMED["year"], QUARTER, MONTH, ONE_WEEK) if changes.sum() >= _FEWEST_CHANGES else ():
        is_first = np.diff(starts_of(days, period)) > 0
        if period > of_rows and is_first[changes].all() and is_first.mean() ** changes.sum() < _BY_CHANCE:
            return period
    return None


def starts_of(days: Ints, period: Period) -> Ints:
    """The first day of the calendar's month, quarter or year that holds each date; or else the week's Sunday."""
    if period.months:
        return _first_days(month_numbers(days) // period.months * period.months)
    return days - (days + 4 * DAY) % WEEK  # 1970 began on a Thursday


def usual_step(steps: Ints) -> int:
    """The middle one, and of two the shorter, since gaps only ever lengthen a step."""
    return int(np.sort(steps)[(len(steps) - 1) // 2])


def ends_of(days: Ints, period: Period, dated_at_end: bool = False) -> Ints:
    """The midnight, on the dates' own clock, at which each date's period is over. In doubt it is the later one."""
    if not period.months:
        return days + (DAY if dated_at_end else period.length)
    months = month_numbers(days)
    if dated_at_end:
        return _first_days(months + 1)
    # A date in a month's last week closes the calendar's period. Any other may start one of a fiscal year.
    is_late = month_numbers(days + WEEK) > months
    return _first_days(np.where(is_late, months // period.months * period.months, months) + period.months)


def ends_of_longer_runs(days: Ints) -> Ints:
    """Where a series is for a while monthly or longer, the next date, at which that period is over; else `NO_TIME`."""
    gaps = np.where(are_firsts(days[:-1]) & are_firsts(days[1:]), np.diff(month_numbers(days)), 0)
    repeats = np.diff(gaps) == 0
    in_run = np.isin(gaps, (1, 3, 6, 12)) & (np.r_[False, repeats] | np.r_[repeats, False])
    ends = np.full(len(days), NO_TIME)
    for row in np.flatnonzero(in_run).tolist():  # the run's last date has no such step after it, but is one of them
        ends[row : row + 2] = _first_days(month_numbers(days[row : row + 2]) + gaps[row])
    return ends


def are_firsts(days: Ints) -> Flags:
    firsts: Flags = _first_days(month_numbers(days)) == days
    return firsts


def month_numbers(days: Ints) -> Ints:
    """Each date's month, counted from January 1970."""
    return days.view("datetime64[us]").astype("datetime64[M]").view(np.int64)


def _first_days(months: Ints) -> Ints:
    return months.view("datetime64[M]").astype("datetime64[us]").view(np.int64)
