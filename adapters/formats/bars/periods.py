"""From stamps to the periods that bars cover."""

from collections import Counter

import numpy as np

from tidewheel.adapters.formats import sessions
from tidewheel.adapters.formats.cells.stamps import Stamps
from tidewheel.adapters.formats.period_ends import usual_step
from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.arrays import Flags, Ints
from tidewheel.daemon.core.calendars import ALWAYS, FX, Calendar
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.timeframes import MONTH
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, SECOND, WEEK, describe


def bar_length(table: FileTable, read: Stamps, symbols: tuple[str, ...], codes: Ints, order: Ints) -> int:
    """The usual step from one of a symbol's stamps to the next. `order` holds the good rows by symbol and time."""
    steps = np.diff(read.local[order])
    owners = codes[order]
    counted = (steps > 0) & (owners[1:] == owners[:-1])
    steps, owners = steps[counted], owners[1:][counted]
    if not len(steps):
        if not (read.local[order] % DAY).any():
            return DAY
        raise InputError(f'{table.name} has one time for each symbol; say how long a bar is with bar_length = "1h"')
    length = _length_from(steps[:-1] if len(steps) > 1 else steps)  # the last row may be a stray
    # A coarser bar taken for a finer one would be seen before it had ended.
    if length == DAY and len(steps) > 3 and (shortest := int(steps[:-1].min())) > WEEK:
        raise InputError(
            f"{table.name} has rows at least {describe(shortest)} apart, but bars can be of a day, a week or a month; "
            'if each row holds one day\'s prices, set bar_length = "1d"'
        )
    counts = np.bincount(owners)
    firsts = (np.cumsum(counts) - counts)[counts > 0]
    least = np.minimum.reduceat(steps, firsts)
    if (coarser := (least >= 2 * length) & (counts[counts > 0] >= 20)).any():
        raise InputError(
            f"{table.name} has bars of {describe(length)}, but {symbols[owners[firsts[coarser][0]]]}'s are at least "
            f"{describe(int(least[coarser][0]))} apart; give each length its own file, or set bar_length"
        )
    return length


def _length_from(steps: Ints) -> int:
    sample = steps[:: len(steps) // 20_000 * 2 + 1]
    middle = usual_step(sample)
    if sample.min() >= 20 * HOUR or (middle >= 23 * HOUR and (sample < 12 * HOUR).mean() < 0.05):
        if len(sample) >= 3 and 27 * DAY <= middle <= 33 * DAY:
            return MONTH
        return WEEK if len(sample) >= 3 and abs(middle - WEEK) <= HOUR else DAY
    counts = Counter(sample[sample < 20 * HOUR].tolist())
    usual = max(counts, key=lambda step: (counts[step], DAY % step == 0, -step))
    # Thin trading leaves gaps, so that a step of two bars can be commoner than a step of one.
    common = (step for step, count in counts.items() if count > max(1, counts[usual] / 3) and usual % step == 0)
    return int(min(common, default=usual))


def intraday(table: FileTable, start: Ints, length: int, codes: Ints, order: Ints) -> Ints:
    """Each bar's end. A row that is off the grid and inside another bar is a price that the source appended."""
    end = start + length
    times, same = start[order], np.diff(codes[order]) == 0
    phases = times % length
    if (phases == phases[0]).all():
        return end
    _, phase_of, counts = np.unique(phases, return_inverse=True, return_counts=True)
    rare = (counts[phase_of] < counts.max()) & (counts[phase_of] <= 1 + counts.max() // 20)
    inside = np.append(False, same & (np.diff(times) < length))
    stray = rare & (inside | (times % min(length, MINUTE) >= SECOND))
    table.reject(order[stray], f"off the grid of {describe(length)} bars")
    forming = np.flatnonzero(stray & inside & np.append(~same, True)) - 1
    table.reject(order[forming], "still forming when the file was saved", fault=False)
    kept = order[table.good[order]]
    same = np.diff(codes[kept]) == 0
    end[kept[:-1][same]] = np.minimum(end[kept[:-1][same]], start[kept[1:][same]])
    return end


def daily(
    table: FileTable, read: Stamps, column: str, symbols: tuple[str, ...], codes: Ints, length: int
) -> tuple[Ints, Ints, Ints]:
    """The date, start and end of bars of a day or more, each on its own symbol's calendar."""
    days, start, end = (np.zeros(len(table), np.int64) for _ in range(3))
    for calendar, rows in sessions.by_calendar(table.settings.instruments, symbols, codes):
        if (rows := rows & read.present).all():
            return _daily(table, read, column, rows, calendar, length)
        if rows.any():
            days[rows], start[rows], end[rows] = _daily(table, read, column, rows, calendar, length)
    return days, start, end


def _daily(
    table: FileTable, read: Stamps, column: str, rows: Flags, calendar: Calendar, length: int
) -> tuple[Ints, Ints, Ints]:
    by_end, good = table.settings.stamped == "end", table.good[rows]
    has_no_close = calendar is ALWAYS or (calendar is FX and length == DAY)
    if has_no_close and _tell_the_hour(table, read, column, rows, calendar):
        # The stamps say when this source's day starts.
        days = (read.local[rows] + DAY // 2) // DAY
        late = sessions.moments(table, read, column, rows)[rows] - days * DAY
        if by_end and length != WEEK and read.timed[rows].any():  # a week's stamp may be its last day's midnight
            days -= 1
        start, end = _sessions_of(days, good, ALWAYS, length, by_end)
        return days, start + late, end + late
    days = sessions.stamped_days(table, read, column, rows, calendar)
    if length == DAY and (counts := _from_the_eve(days[good], calendar)) is not None and counts[0] * 2 > counts[1]:
        if counts[5] * 2 < counts[0] and counts[1:5].any():
            days += 1  # each day is stamped with its eve, as when midnights change zone
            if calendar is not FX:
                table.note("its weeks start and end a day early, so each bar is taken to be the next day's")
        elif sessions.opens_on_the_eve(calendar):
            calendar = ALWAYS  # UTC days, as Sunday has only an evening
    return days, *_sessions_of(days, good, calendar, length, by_end)


def _tell_the_hour(table: FileTable, read: Stamps, column: str, rows: Flags, calendar: Calendar) -> bool:
    """Whether stamps are moments. A bare midnight is only a date, though a coin's is in the user's zone."""
    rows = rows & table.good
    zone = table.zone_name(column) if calendar is ALWAYS else table.zone_in_heading(column)
    return bool(rows.any() and (zone or read.zoned[rows].all() or (read.local[rows] % DAY).any()))


def _sessions_of(days: Ints, good: Flags, calendar: Calendar, length: int, by_end: bool) -> tuple[Ints, Ints]:
    """The period that holds each date. The weekday on which most good rows fall tells where a week starts."""
    if length != WEEK:
        return sessions.hours(days, calendar, length)
    usual = int(np.bincount(sessions.weekday(days[good]), minlength=7).argmax())
    eve = (sessions.weekend(calendar) or [usual])[-1]
    first = (usual + 1) % 7 if by_end else usual if 1 < (usual - eve) % 7 < 5 else eve
    return sessions.hours(days, calendar, WEEK, first)


def _from_the_eve(days: Ints, calendar: Calendar) -> Ints | None:
    """How many days fall on each weekday, from the last of the market's weekend on. None if it has no weekend."""
    weekend = sessions.weekend(calendar)
    return np.roll(np.bincount(sessions.weekday(days), minlength=7), -weekend[-1]) if weekend else None


def close_up(start: Ints, end: Ints, codes: Ints, order: Ints) -> None:
    """End each bar where the next starts if that is an hour off, as when a coin's day follows a clock that changes."""
    rows, following = order[:-1], order[1:]
    changed = (np.abs(start[following] - end[rows]) == HOUR) & (codes[rows] == codes[following])
    end[rows[changed]] = start[following[changed]]


def repeats(start: Ints, codes: Ints, order: Ints) -> Flags:
    """Which rows of `order` have the symbol and start of the one before."""
    repeated = np.append(False, np.diff(start[order]) == 0)
    places = np.flatnonzero(repeated)
    repeated[places] = codes[order[places]] == codes[order[places - 1]]
    return repeated
