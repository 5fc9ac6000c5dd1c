"""Series that are never traded: a column of numbers for each, known once its period has ended."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from tidewheel.adapters.formats import period_ends
from tidewheel.adapters.formats.bars import fields
from tidewheel.adapters.formats.bars.prices import by_symbol
from tidewheel.adapters.formats.layout import key
from tidewheel.adapters.formats.named_columns import first_of_each, midnights_in_utc, parse_named, symbols_of
from tidewheel.adapters.formats.observations import ObservationEvents, Observed
from tidewheel.adapters.formats.period_ends import ONE_DAY, Period, period_named
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.sources import sources
from tidewheel.adapters.formats.table import SYMBOL, FileTable
from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.errors import InputError, some, unknown
from tidewheel.daemon.core.feed import DataRequest, Recording
from tidewheel.daemon.core.times import DAY, HOUR

_RELEASED = ("release date", "release time", "released", "released at", "release", "realtime start", "available at")
_PERIODS = ("time period", "period", "period end", "period start", "week", "month", "quarter", "year")
COLUMNS = {
    "date": (*fields.COLUMNS["date"], "observation date", "as of", "as of date", *_PERIODS),
    "time": fields.COLUMNS["time"],
    "known_at": (*_RELEASED, "published", "published at", "publication date"),
    "symbol": SYMBOL,
}

Lag = Callable[[Period, Ints], Ints]
"""When figures are known, given their period and its ends."""

_COMMON_HEADINGS = {"open", "high", "low", "close", "last", "price", "value", "obsvalue"}
_FURTHEST_EAST = 14 * HOUR
_MOVED = 'a time late on a month\'s last day is taken to start the next month; if it ends its own, set stamped = "end"'
_FILLED = 'taken as one figure a {0}, since it changes only as a {0} starts; if it is not, set period = "{1}"'
_IRREGULAR = "the dates follow no pattern, so each row is taken to describe its own day; if not, set period"
_SEVERAL = (
    "If it holds several series, give each a column, or pick one with where = { ... }; "
    'if several symbols, name their column with columns = { symbol = "..." }'
)


def load(settings: FileSettings, wanted: DataRequest) -> Recording:
    files = [read_series(source.read(), source.name, settings) for source in sources(settings.paths)]
    columns, notes = [each for found, _ in files for each in found], [note for _, told in files for note in told]
    if not columns:
        raise InputError("\n".join([f"there is no column of numbers in {settings.paths[0].name}", *notes]))
    for name in (settings.periods.keys() - {""}) - {each.name.lower() for each in columns}:
        raise InputError(f"period: {unknown('series', name, (each.name for each in columns))}")
    return Recording(events=ObservationEvents(columns), notes=notes)


def read_series(
    data: bytes, name: str, settings: FileSettings, lag: Lag | None = None
) -> tuple[list[Observed], list[str]]:
    """Each column of numbers in a table, and the notes on them. `lag` takes the place of the setting."""
    table, named = parse_named(data, name, settings, COLUMNS, dated=("date", "time", "known_at"))
    reader = _SeriesReader(table, lag)
    numbers = {name: table.numbers_if_any(column) for name, column in named.items()}
    columns = [reader.read(name, values) for name, values in numbers.items() if values is not None]
    columns = [each for each in columns if len(each.values)]
    if unread := named.keys() - {each.name for each in columns}:
        table.note(f"columns that hold no numbers are left out: {some(unread)}")
    if common := [each.name for each in columns if each.symbols == ("",) and key(each.name) in _COMMON_HEADINGS]:
        table.note(
            f"series named {some(common)} would be mixed up with another feed's of the same name; "
            f'name them with columns = {{ name = "{common[-1]}" }}, or set a prefix'
        )
    for remark, names in reader.remarks.items():
        table.note(f"{remark}: {some(names)}")
    return columns, table.notes()


class _SeriesReader:
    """Works out, for each column and symbol by itself, which period a row describes and when it is known."""

    def __init__(self, table: FileTable, lag: Lag | None) -> None:
        self.remarks: dict[str, set[str]] = defaultdict(set)  # each with the series for which it holds
        self._table, self._settings, self._lag = table, table.settings, lag
        self._symbols, self._codes = symbols_of(table)
        self._released = _release_times(table) if "known_at" in table else None
        self._is_dated = self._released is None or "date" in table or "time" in table
        self._written: Period | None = None
        self._times: Ints
        if self._released is not None and not self._is_dated:
            self._times = self._released
        else:
            column, clock = fields.stamp_columns(table)
            read, self._written = period_ends.read_dates(table, column, clock)
            self._is_timed = (read.timed & table.good).sum() * 2 > table.good.sum()
            self._local, self._days = read.local, read.local // DAY * DAY
            self._times = table.in_utc(read.as_times(), column) if self._is_timed else self._days
        if self._released is not None and self._settings.lag:
            table.note(f"lag is not used, since {table.heading('known_at')} says when each row was known")

    def read(self, name: str, values: Floats) -> Observed:
        keys = [self._codes, self._times] + ([] if self._released is None else [self._released])
        rows = first_of_each(self._table, values, keys, f"{name} has another value for a time already given", _SEVERAL)
        known, ends = np.zeros((2, len(rows)), np.int64)
        if self._is_dated and len(rows):
            starts = np.flatnonzero(np.diff(self._codes[rows], prepend=-1))
            for first, last in zip(starts.tolist(), [*starts[1:].tolist(), len(rows)], strict=True):
                own = rows[first:last]
                period, ends[first:last] = self._ends(name, own, values[own], rows)
                known[first:last] = self._known(name, period, ends[first:last])
        if self._released is not None:
            known = self._released[rows]
            ends = ends if self._is_dated else known
            if (known < ends).any():
                self.remarks["some rows claim to be known before their period has ended"].add(name)
        current = self._current(name, rows, known, ends)
        rows = rows[current]
        return Observed(
            self._table.name, name, self._symbols, self._codes[rows], known[current], ends[current], values[rows]
        )

    def _ends(self, name: str, rows: Ints, values: Floats, column: Ints) -> tuple[Period, Ints]:
        """The period of one symbol's rows, and when it is over for each. `column` has the rows of all symbols."""
        at_end = self._settings.stamped == "end" and not self._written
        text = self._settings.periods.get(name.lower()) or self._settings.periods.get("")
        stated, times, days = period_named(text) if text else None, self._times[rows], self._days[rows]
        # A symbol with one row goes by the others.
        sample = rows if times[0] < times[-1] else column
        if self._is_timed and at_end:
            return stated or Period(), times
        if self._is_timed and (period := stated or self._intraday_period(name, sample)) and period < ONE_DAY:
            return period, times + period.length
        if stated and stated < ONE_DAY:
            raise InputError(f"{self._table.name} has no times of day, so a period cannot be shorter than a day")

        period = max(stated or self._period(name, np.unique(self._days[sample])), self._written or ONE_DAY)
        if self._is_timed and period.months:
            days = self._east_of_utc(name, days, self._local[rows])
        if not stated and (filled := period_ends.filled_period(days, values, period)):
            self.remarks[_FILLED.format(filled, period)].add(name)
            period, ends = filled, period_ends.ends_of(period_ends.starts_of(days, filled), filled)
        else:
            ends = period_ends.ends_of(days, period, at_end)
        if not stated and not at_end and len(days) > 2:
            ends = np.maximum(ends, period_ends.ends_of_longer_runs(days))
        if not (period.months or period == ONE_DAY or at_end or self._written):
            self.remarks[f'a date is taken to start its {period}; if it is the last day, set stamped = "end"'].add(name)
        return period, times + (ends - days) if self._is_timed else midnights_in_utc(self._table, ends)

    def _east_of_utc(self, name: str, days: Ints, stamps: Ints) -> Ints:
        """The dates, but with a time late on a month's last day as the next month's first midnight in another zone."""
        following = (stamps + _FURTHEST_EAST) // DAY * DAY
        if (is_moved := (following > days) & period_ends.are_firsts(following)).any():
            self.remarks[_MOVED].add(name)
        return np.where(is_moved, following, days)

    def _intraday_period(self, name: str, rows: Ints) -> Period | None:
        times: Ints = np.unique(self._times[rows])
        if len(times) == 1:
            raise InputError(
                f"{self._table.name}: {name} has only one time, which does not tell how long its period is; set "
                'period = "1h" or the like, or stamped = "end"'
            )
        step = period_ends.usual_step(np.diff(times))
        return Period(length=step) if step < DAY - HOUR else None

    def _period(self, name: str, days: Ints) -> Period:
        if self._written and len(days) == 1:
            return self._written
        if not (period := period_ends.usual_period(days)) and not self._written:
            self.remarks[_IRREGULAR].add(name)
        return period or ONE_DAY

    def _known(self, name: str, period: Period, ends: Ints) -> Ints:
        if self._lag:
            return self._lag(period, ends)
        if period.months and self._settings.lag is None and self._released is None:
            self.remarks[
                f"taken as known once the {period} has ended, but real figures are published later, and then revised; "
                "set lag, or give a known_at column"
            ].add(name)
        return ends + (self._settings.lag or 0)

    def _current(self, name: str, rows: Ints, known: Ints, ends: Ints) -> Ints:
        """The places of the values that are their series' newest once they are known."""
        order = by_symbol(self._codes[rows], known)
        # Ranks that rise from each symbol to the next let one running maximum serve them all.
        rank = np.unique(ends, return_inverse=True)[1][order] + self._codes[rows][order] * len(rows)
        if (is_stale := rank < np.maximum.accumulate(rank)).any() and self._released is not None:
            self.remarks["revisions that come after a later period's figure are left out"].add(name)
        order, rank = order[~is_stale], rank[~is_stale]
        # Of several rows in one period, the last counts.
        return np.delete(order, np.flatnonzero((np.diff(rank) == 0) & (np.diff(known[order]) == 0)))


def _release_times(table: FileTable) -> Ints:
    """When each row was known. A date alone means once that day has ended."""
    read = table.stamps("known_at", required=True)
    times = table.in_utc(read, "known_at")
    dated = read.present & ~read.timed
    times[dated] = midnights_in_utc(table, read.local[dated] + DAY)
    return times
