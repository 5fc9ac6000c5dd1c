"""Facts about symbols, such as sector and country: a row for each symbol, and a column for each fact."""

import re

import numpy as np
from numpy.typing import NDArray

from tidewheel.adapters.formats.cells import is_no_symbol
from tidewheel.adapters.formats.named_columns import first_of_each, midnights_in_utc, parse_named, symbols_of
from tidewheel.adapters.formats.observations import ObservationEvents, Observed
from tidewheel.adapters.formats.period_ends import ends_of, read_dates
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.sources import sources
from tidewheel.adapters.formats.table import SYMBOL, FileTable
from tidewheel.daemon.core.arrays import Ints
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.feed import DataRequest, Recording
from tidewheel.daemon.core.times import DAY

COLUMNS = {"symbol": SYMBOL, "date": ("known_at", "as of", "as of date", "effective date", "start date", "time")}

_CODE = re.compile(r"0\d")  # a leading zero, as in a CUSIP
_UNDATED = 'If rows are dated, say so with columns = { date = "..." }'


def load(settings: FileSettings, wanted: DataRequest) -> Recording:
    columns, notes = list[Observed](), list[str]()
    for source in sources(settings.paths):
        table, named = parse_named(source.read(), source.name, settings, COLUMNS)
        if not settings.symbol:
            table.require("symbol")
        symbols, codes = symbols_of(table)
        ends = _times(table)
        known = ends + (settings.lag or 0) * ("date" in table)
        for name, column in named.items():
            values = _values(table, column)
            rows = first_of_each(table, values, (codes, ends), f"a symbol has another {name}", _UNDATED)
            columns.append(Observed(source.name, name, symbols, codes[rows], known[rows], ends[rows], values[rows]))
        notes += table.notes()
    if not any(len(each.values) for each in columns):
        raise InputError("\n".join([f"there are no facts beside the symbols in {settings.paths[0].name}", *notes]))
    return Recording(events=ObservationEvents(columns), notes=notes)


def _times(table: FileTable) -> Ints:
    """When each row starts to hold: at its time, once its date has ended, or else from the start."""
    if "date" not in table:
        table.note("it has no date column, so today's facts are applied to the past, when they may have been different")
        return np.zeros(len(table), np.int64)
    read, period = read_dates(table, "date")
    times, dated = table.in_utc(read, "date"), read.present & ~read.timed
    times[dated] = midnights_in_utc(table, ends_of(read.local[dated], period) if period else read.local[dated] + DAY)
    return times


def _values(table: FileTable, column: str) -> NDArray[np.object_]:
    """A column's numbers, or else its texts; NaN where blank."""
    is_code = table.is_text(column) and any(map(_CODE.match, table.labels(column)[0]))
    if not is_code and (numbers := table.numbers_if_any(column)) is not None and not np.isnan(numbers).all():
        return numbers.astype(object)
    # NA may be North America, so it counts here as it does among symbols.
    return table.map(column, lambda text: np.nan if is_no_symbol(text) else " ".join(text.split()))
