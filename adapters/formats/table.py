"""A parsed table, whose columns are read as numbers, times or symbols.

Each reading has an item for every row, and a column that the file lacks reads as blank. A cell that cannot be read
sets its row aside, so look at `good` last.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from tidewheel.adapters.formats import grid
from tidewheel.adapters.formats.cells import BLANKS, Column, as_symbol, is_text, labels, numbers, stamps, units, zones
from tidewheel.adapters.formats.cells.stamps import NO_TIME, Stamps
from tidewheel.adapters.formats.layout import Columns, Layout, key, positions
from tidewheel.adapters.formats.settings import DateOrder, DecimalMark, FileSettings
from tidewheel.daemon.core.arrays import Flags, Floats, Ints
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.core.times import DAY

SYMBOL = ("ticker", "ticker symbol", "stock symbol", "symbols", "tickers", "instrument", "pair", "currency pair")

_LINES_SHOWN = 10
_LARGEST = 1e100  # no real figure comes near it, and sums and products of smaller ones stay finite
OTHER = "\0"  # starts our name for a column that only its heading names
_TRUTHS = {"true": 1.0, "false": 0.0}


class FileTable:
    """Columns under our names for them, and the rows that have been set aside."""

    def __init__(
        self, name: str, settings: FileSettings, layout: Layout, places: dict[str, int], cells: grid.Grid
    ) -> None:
        self.name = name
        self.settings = settings
        self.layout = layout
        self.good: Flags = np.ones(len(cells.lines), bool)
        self.cut_short = cells.cut_short
        self.ticker: str | None = None  # named in the header
        self.is_sheet = False
        self._places = places
        self._read: set[str] = set()
        self._clocks: dict[str, str] = {}
        self._faults = 0
        self._grid = cells
        self._bad: dict[str, Ints] = {}
        self._remarks: list[str] = []
        for why, lines in cells.faults.items():
            if lines:
                self.reject(np.isin(cells.lines, lines), why)

    def by_ticker(self, wanted: Columns) -> list["FileTable"]:
        """A table for each symbol, if the symbols stand side by side."""
        places, index = defaultdict(list), self._places.get("date", 0)
        for place, ticker in enumerate(self.layout.tickers):
            if place != index and ticker:
                places[ticker].append(place)
        tables = []
        for ticker, theirs in places.items():
            found = positions([self.layout.header[place] for place in [index, *theirs]], wanted, self.settings.columns)
            own = {column: [index, *theirs][place] for column, place in found.items()}
            if len(own) > 1:
                own |= {
                    column: place
                    for column, place in self._places.items()
                    if column.startswith(OTHER) and place in theirs and place not in own.values()
                }
                tables.append(FileTable(self.name, self.settings, self.layout, own, self._grid))
                tables[-1].ticker = ticker
                tables[-1]._remarks += self._remarks
        return tables or [self]

    def __len__(self) -> int:
        return len(self.good)

    def __contains__(self, column: str) -> bool:
        return column in self._places

    def heading(self, column: str) -> str:
        """The file's own name for a column."""
        return self.layout.header[self._places[column]] or column

    def others(self) -> dict[str, str]:
        """Our names for the columns that `others` let in, by heading. Two that differ cannot share a heading."""
        found: dict[str, str] = {}
        for column in (column for column in self._places if column.startswith(OTHER)):
            first = found.setdefault(self.heading(column).strip().lower(), column)
            if self.settings.kind != "bars" and not self.cells(first).equals(self.cells(column)):
                raise InputError(
                    f"{self.name} has two columns headed {self.heading(column)!r}; rename one, or choose by position "
                    f"with columns = {{ name = {self._places[first] + 1} }}"
                )
            if first != column and self.settings.kind == "bars":  # which is no reason to refuse its prices
                self.note(f"of its columns headed {self.heading(column)!r}, the first counts")
        return {self.heading(column).strip(): column for column in found.values()}

    def unread(self) -> dict[int, str]:
        """The headings, by place, of the columns that have not been read as any of the wanted ones."""
        read = {place for column, place in self._places.items() if column in self._read and column[0] != OTHER}
        return {
            place: heading
            for place, heading in enumerate(self.layout.header)
            if place not in read and (not self.ticker or self.layout.tickers[place] == self.ticker)
        }

    def top(self, column: str) -> list[str]:
        """The distinct texts, other than blanks, in a column's first rows. Looking at them is not reading it."""
        return [text for text in labels(self._cells(column)[:100])[0] if text.lower() not in BLANKS]

    def place(self, column: str) -> int:
        return self._places[column]

    def is_chosen(self, column: str) -> bool:
        """Whether the user has named this column."""
        return column in self.settings.columns

    def preferred(self, *columns: str) -> str | None:
        """Of columns that serve one purpose, the first that the user has named, or else the first that is there."""
        present = [column for column in columns if column in self]
        return next(filter(self.is_chosen, present), present[0] if present else None)

    def require(self, *needed: str) -> None:
        for column in needed:
            if column not in self:
                raise InputError(
                    f"{self.name} has no {column} column among {', '.join(self.layout.header)[:300]!r}; check the "
                    f'feed\'s kind, or name it with columns = {{ {column} = "..." }}'
                )

    def is_text(self, column: str) -> bool:
        return column in self and is_text(self._cells(column))

    def labels(self, column: str) -> tuple[list[str], Ints]:
        """A column's texts, trimmed, and each row's position among them: the quick way when texts repeat."""
        return labels(self.cells(column))

    def map(self, column: str, read: Callable[[str], object], dtype: DTypeLike = object) -> NDArray[Any]:
        """What `read` makes of each row's trimmed text. It is called once for each distinct one."""
        texts, codes = self.labels(column)
        return np.fromiter(map(read, texts), dtype)[codes]

    def text(self, column: str) -> list[str]:
        return list(self.map(column, str))

    def matches(self, column: str, pattern: str) -> Flags:
        """Which cells match a pattern, once they are in lower case and without punctuation."""
        return self.map(column, lambda text: re.fullmatch(pattern, key(text)), bool)

    def symbols(self, default: str | None = None) -> tuple[tuple[str, ...], Ints]:
        """Distinct canonical symbols and each row's position among them; with no such column, the `symbol` setting."""
        if "symbol" not in self:
            if not (symbol := self.ticker or self.settings.symbol or default):
                raise InputError(f'{self.name} has no symbol column; say what it holds with symbol = "..."')
            return (canonical(symbol),), np.zeros(len(self), np.int64)
        texts, codes = self.labels("symbol")
        spelled, distinct = pd.factorize(np.array(list(map(as_symbol, texts)), object), sort=True)
        for code in np.flatnonzero((distinct == "")[spelled])[:1].tolist():
            example = "" if texts[code].lower() in BLANKS else f", but {texts[code][:40]!r} or the like"
            self.reject((distinct == "")[spelled][codes], f"no symbol{example}")
        return tuple(distinct), spelled[codes]

    def numbers(self, column: str, *, whole: bool = False) -> Floats:
        """A column's numbers, NaN where blank."""
        values = numbers.numbers(self.cells(column), self._mark_at_top, partial(self._mark_for, column, whole=whole))
        if not -_LARGEST < values.min(initial=0) <= values.max(initial=0) < _LARGEST:
            unreadable = np.abs(values) >= _LARGEST
            self._reject_unreadable(column, unreadable)
            values[unreadable] = np.nan
        return values

    def amounts(self, column: str, *, whole: bool = False) -> Floats:
        """A column's numbers, scaled as a heading such as "Volume (000s)" says. If `whole`, 1,250 is over 1,000."""
        size = units.magnitude(self.heading(column)) if column in self else 1
        values = self.numbers(column, whole=whole and size == 1)
        if size != 1:
            self.note(f"the figures under {self.heading(column)} are multiplied by {size:,.0f}")
            sized = self.matches(column, r".*\d[kmbt]")  # as 1.5M is already
            return np.where(sized, values, values * size).round(6)
        if column in self and (words := units.in_title(self.layout.title)):
            self.note(f"its title says {words!r}, but only a heading such as Sales (millions) scales figures")
        return values

    def numbers_if_any(self, column: str) -> Floats | None:
        """A column's numbers, unless it is mostly text. True is 1. A cell that cannot be read is noted, and blank."""
        if pa.types.is_temporal(self.cells(column).type):
            return None
        values = numbers.numbers(self.cells(column), self._mark_at_top, partial(self._mark_for, column)).copy()
        if np.isinf(values).any():
            truths = self.map(column, lambda text: _TRUTHS.get(text.lower(), np.inf), float)
            values = np.where(np.isinf(values), truths, values)
        unreadable = np.flatnonzero(np.isinf(values) & self.good)
        if len(unreadable) > (np.isfinite(values) & self.good).sum():
            return None
        if len(unreadable):
            if self.layout.headed and self.is_text(column):
                self._refuse_other_header(column, unreadable[:1000])
            self.note(f"cells of {self.heading(column)} that are no numbers count as blank: {self.where(unreadable)}")
        return np.where(np.isinf(values), np.nan, values)

    def stamps(self, column: str, clock: str | None = None, *, required: bool = False) -> Stamps:
        """Dates or times as written. `clock` is a column that may hold the time of day."""
        try:
            read = stamps.stamps(self.cells(column), lambda: self._date_order)
        except stamps.Ambiguous as doubt:
            raise InputError(f"{self.name}, column {self.heading(column)}: {doubt}") from None
        if clock and clock in self:
            read = read.at(self.cells(clock))
            self._clocks[column] = clock
        if not read.present.all():
            self._reject_unreadable(column, read.local == stamps.UNREADABLE)
            self.reject((read.local == NO_TIME) & required, f"no {self.heading(column) if column in self else column}")
            read.local[~read.present] = NO_TIME
        return read

    def days(self, column: str, *, required: bool = False) -> Ints:
        """Midnight UTC of each date as written, whatever time goes with it; `NO_TIME` where blank."""
        read = self.stamps(column, required=required)
        return np.where(read.present, read.local // DAY * DAY, NO_TIME)

    def times(self, column: str, *, zone: str | None = None, required: bool = False) -> Ints:
        """Moments in UTC; `NO_TIME` where blank. A date alone gives the end of that day in New York (`after_day`).

        A time with no zone is in the user's `timezone`, else in `zone` (for a format that fixes one), else refused.
        """
        return self.moments(self.stamps(column, required=required), column, zone)

    def moments(self, read: Stamps, column: str, zone: str | None = None) -> Ints:
        """As `times`, for stamps that have been read."""
        times = self.in_utc(read, column, zone)
        dated = read.present & ~read.timed
        times[dated] = zones.NEW_YORK_ZONE.to_utc(read.local[dated] + DAY)
        return times

    def in_utc(self, read: Stamps, column: str, zone: str | None = None) -> Ints:
        """The stamps that have a time of day, in UTC. The others stay as they are."""
        zoned = read.zoned
        times = np.where(zoned & read.present, read.local - read.offset, read.local)
        bare = read.present & read.timed & ~zoned
        if bare.any():
            if not (zone := self.zone_name(column) or zone):
                row = int(bare.argmax())
                raise InputError(
                    f"{self.name}, {self.where([row])}: the time {np.datetime64(int(read.local[row]), 'us').item()} "
                    'has no zone; set timezone = "UTC", "America/New_York", "UTC-5", "MetaTrader" or the like'
                )
            times[bare] = zones.zone(zone).to_utc(read.local[bare])
            if (stated := self.zone_in_heading(column)) and zones.differ(stated, zone, read.local[bare]):
                self.note(f'its heading says that times are in {stated}, but they are read as timezone = "{zone}" says')
        elif zone := self.settings.timezone:
            rows = np.flatnonzero(zoned[:100] & read.present[:100])
            if (zones.zone(zone).to_utc(read.local[rows]) != times[rows]).any():
                self.note(f'timezone = "{zone}" is not used, since each time states its own zone')
        return times

    def intervals(self, times: Ints, codes: Ints) -> Ints:
        """The steps from each of a symbol's times to its next, among the good rows."""
        rows = np.flatnonzero(self.good)
        rows = rows[np.lexsort((times[rows], codes[rows]))]
        steps: Ints = np.diff(times[rows])[np.diff(codes[rows]) == 0]
        return steps[steps > 0]

    def zone_in_heading(self, column: str) -> str | None:
        """The zone that a column's heading names, as in "Time (UTC)"."""
        return zones.in_heading(self.heading(self._clocks.get(column, column)))

    def zone_name(self, column: str) -> str | None:
        return self.settings.timezone or self.zone_in_heading(column)

    def reject(self, rows: Flags | Ints, why: str, *, fault: bool = True) -> None:
        """Set rows aside, given as a mask or as positions. Each is counted under the first reason given for it.

        Rows that are no `fault`, such as repeats, can be any share of a file.
        """
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows := rows[self.good[rows]]):
            self.good[rows] = False
            self._faults += len(rows) * fault
            self._bad[why] = np.union1d(self._bad.get(why, rows), rows)

    def note(self, text: str) -> None:
        self._remarks.append(f"{self.name}: {text}")

    def notes(self) -> list[str]:
        """What was noted or set aside. If most of the file is bad it has been misunderstood, which is an error."""
        notes = [
            f"{self.name}: {len(rows):,} {'row' if len(rows) == 1 else 'rows'} set aside, {why}: {self.where(rows)}"
            for why, rows in sorted(self._bad.items(), key=lambda item: -len(item[1]))
        ]
        if self._faults * 2 > len(self):
            raise InputError("\n".join([f"most of {self.name} cannot be read as {self.settings.kind}", *notes]))
        if not len(self) and self.settings.paths:
            self.note("it has no rows")
        for column in sorted(self._places.keys() & self.settings.columns.keys() - self._read) if len(self) else ():
            self.note(f"columns.{column} is not used, since this file has no need of it")
        return notes + list(dict.fromkeys(self._remarks))

    def where(self, rows: Ints | list[int]) -> str:
        """Rows by the numbers that the user's editor gives them."""
        unit = ("line" if self.layout.separator else "row") + "s" * (len(rows) > 1)
        shown = ", ".join(str(self._grid.lines[row]) for row in rows[:_LINES_SHOWN])
        return f"{unit} {shown}" + (f" and {len(rows) - _LINES_SHOWN:,} more" if len(rows) > _LINES_SHOWN else "")

    def cells(self, column: str) -> Column:
        """The column as Arrow holds it: untrimmed text, perhaps dictionary-encoded, or a Parquet file's own type."""
        self._read.add(column)
        return self._cells(column)

    def _cells(self, column: str) -> Column:
        if column in self:
            return self._grid.cells[str(self._places[column])]
        return pa.chunked_array([pa.nulls(len(self), pa.float64())])

    def _reject_unreadable(self, column: str, unreadable: Flags) -> None:
        if unreadable.any() and self.layout.headed and self.is_text(column):
            self._refuse_other_header(column, np.flatnonzero(unreadable)[:1000])
        if (unreadable := unreadable & self.good).any():
            example = self.cells(column)[int(unreadable.argmax()) :][:1].cast(pa.string())[0].as_py()
            self.reject(unreadable, f"unreadable {self.heading(column)} such as {str(example)[:40]!r}")

    def _refuse_other_header(self, column: str, rows: Ints) -> None:
        """Refuse a second header with its columns in another order, as two exports pasted together may have."""
        others = set(map(key, self.layout.header)) - {"", key(self.heading(column))}
        for row in rows.tolist():
            if key(text := self.cells(column)[row].as_py() or "") in others:
                raise InputError(
                    f"{self.name}, {self.where([row])}: a second header has {text.strip()} where the first has "
                    f"{self.heading(column)}; save each table as a file of its own"
                )

    @property
    def _texts(self) -> list[Column]:
        return list(filter(is_text, self._grid.cells.columns))

    @cached_property
    def _date_order(self) -> DateOrder:
        return self.settings.date_order or stamps.date_order(
            [cells for cells in self._texts if any(map(stamps.is_date, labels(cells[:200])[0]))] or self._texts
        )

    @cached_property
    def _mark_at_top(self) -> DecimalMark | None:
        return mark_at_top(self.settings, self.layout)

    @cached_property
    def _mark(self) -> DecimalMark | None:
        return self._mark_at_top or numbers.decimal_mark(text for cells in self._texts for text in labels(cells)[0])

    def _mark_for(self, column: str, cell: str, whole: bool = False) -> DecimalMark:
        if self._mark is None and whole and numbers.either_way(cell):
            return "." if "," in cell else ","
        if self._mark is None and numbers.either_way(cell) and ("," in cell or self.layout.separator == ";"):
            raise InputError(
                f"{self.name}, column {self.heading(column)}: no number tells whether {cell} has decimals or "
                'thousands; set decimal = "," or "."'
            )
        return self._mark or "."


def mark_at_top(settings: FileSettings, layout: Layout) -> DecimalMark | None:
    """The decimal mark, if the user or the first rows tell it."""
    cells = [cell for row in layout.sample for cell in row[:200]]
    plain = layout.separator == "," and not any("," in cell for cell in cells)
    return settings.decimal or ("." if plain else numbers.decimal_mark(cells))
