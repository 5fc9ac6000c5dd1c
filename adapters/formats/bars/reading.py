"""One table's rows as bars."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from tidewheel.adapters.formats import sessions
from tidewheel.adapters.formats.actions import event_columns, splits_and_dividends
from tidewheel.adapters.formats.bars import fields, fx, periods
from tidewheel.adapters.formats.bars.contradictions import check_currencies, note_named_currency
from tidewheel.adapters.formats.bars.extras import read_extras
from tidewheel.adapters.formats.bars.filler import find_filler
from tidewheel.adapters.formats.bars.levels import check_levels
from tidewheel.adapters.formats.bars.prices import VOLUME, PriceHistory, by_symbol
from tidewheel.adapters.formats.bars.unread import note_unread
from tidewheel.adapters.formats.bars.zone_checks import check_zone
from tidewheel.adapters.formats.cells.stamps import Stamps
from tidewheel.adapters.formats.sources import Source
from tidewheel.adapters.formats.symbols import chosen_symbols
from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.tables import BarTable, Side
from tidewheel.daemon.core.times import DAY, HOUR, SECOND


def read_prices(table: FileTable, source: Source) -> PriceHistory:
    """The bars as the file gives them, and the actions in its event columns."""
    column, clock = fields.stamp_columns(table)
    version = fields.version(table)
    symbols, codes = chosen_symbols(table, source)
    read = table.stamps(column, clock, required=True)
    if table.cut_short:
        table.reject(np.array([len(table) - 1]), "cut short")
    if "complete" in table:
        unfinished = table.map("complete", lambda text: text in ("False", "false", "FALSE", "0"), bool)
        table.reject(unfinished, "not complete", fault=False)
    ratios, dividends = event_columns(table)
    stated = ratios, dividends * (table.settings.price_scale or 1)
    values, side = fields.read_values(table)
    adjusted_close = fields.in_currency(table, "adj_close") if "adj_close" in table else None
    if not table.good.any():
        days = sessions.dates(table, read, column, symbols, codes)
        actions, empty = splits_and_dividends(table, symbols, codes, days, *stated), np.empty(0, np.int64)
        return PriceHistory(
            table.name, BarTable((), empty, empty, empty, DAY, values[:, :0]), None, actions, table.notes()
        )

    if table.settings.check_hours and table.settings.price_scale is None:
        check_levels(table, symbols, codes, values[3], table.heading(version + "close"))
        note_named_currency(table, symbols, codes, version + "close")
    days, bars, order = _periods(table, read, column, symbols, codes, values, table.settings.bar_length)
    filler = find_filler(table, bars, days, order)
    table.reject(filler, "filler while the market was shut", fault=False)
    if len(filler) and bars.length == DAY and table.good.any():  # the weekdays that are left tell when a day starts
        days, bars, order = _periods(table, read, column, symbols, codes, values, DAY)
    _drop_unfinished(table, source.path, bars.start, bars.end, order)
    if table.settings.check_hours and bars.length < DAY:
        check_zone(table, bars, order, read, column)
    if table.settings.check_hours and "currency" in table:
        check_currencies(table, symbols, codes)
    prices = PriceHistory(table.name, bars, adjusted_close, splits_and_dividends(table, symbols, codes, days, *stated))
    note_unread(table, version + "close")
    prices.order, prices.extras = order, read_extras(table, bars)
    if not table.good.all():
        prices.keep(table.good)
    prices.notes = table.notes()
    if version + "open" not in table:
        prices.note("there are no opens, so an order for the open fills at that bar's close")
    prices.bars = replace(prices.bars, side=table.settings.side or side or _likely_side(table, source, prices))
    return prices


def _periods(
    table: FileTable,
    read: Stamps,
    column: str,
    symbols: tuple[str, ...],
    codes: Ints,
    values: Floats,
    length: int | None,
) -> tuple[Ints, BarTable, Ints]:
    """Each row's date and bar, and the rows that count, by symbol and time."""
    order = _in_order(table, codes, read.local)
    length = length or periods.bar_length(table, read, symbols, codes, order)
    if length >= DAY:
        days, start, end = periods.daily(table, read, column, symbols, codes, length)
        order = _without_repeats(table, start, codes, values, order)
        if (coins := table.settings.are("crypto", symbols)).any() and table.settings.stamped == "start":
            periods.close_up(start, end, codes, order[coins[codes[order]]])
        return days, BarTable(symbols, codes, start, end, length, values), order
    if not read.timed.any():
        raise InputError(f"{table.name} has dates but no times of day, so its bars cannot be shorter than a day")
    start = table.in_utc(read.as_times(), column) - (length if table.settings.stamped == "end" else 0)
    order = _without_repeats(table, start, codes, values, _in_order(table, codes, start))
    # Only actions need the dates, which are slow to work out.
    has_actions = "split" in table or "dividend" in table
    days = sessions.dates(table, read, column, symbols, codes) if has_actions else read.local // DAY
    end = periods.intraday(table, start, length, codes, order)
    return days, BarTable(symbols, codes, start, end, length, values), order


def _in_order(table: FileTable, codes: Ints, times: Ints) -> Ints:
    rows = np.flatnonzero(table.good)
    if times[rows[0]] > times[rows[-1]]:  # newest first, so that of two copies the lower came first
        rows = rows[::-1]
    elif len(rows) == len(table):
        return by_symbol(codes, times)
    return rows[by_symbol(codes[rows], times[rows])]


def _without_repeats(table: FileTable, start: Ints, codes: Ints, values: Floats, order: Ints) -> Ints:
    repeated = periods.repeats(start, codes, order)
    if not repeated.any():
        return order
    later, earlier = order[repeated], order[np.flatnonzero(repeated) - 1]
    same = (values[:VOLUME, later] == values[:VOLUME, earlier]).all(axis=0)
    table.reject(np.sort(later[same]), "a repeat", fault=False)
    table.reject(np.sort(later[~same]), "other prices for a symbol and time already given")
    return order[~repeated]


def _drop_unfinished(table: FileTable, path: Path, start: Ints, end: Ints, order: Ints) -> None:
    """Set aside the bars that were in progress when the file was saved, whose closes are not final."""
    saved = int(path.stat().st_mtime * SECOND)
    if end[order].max() > saved >= start[order].max():
        table.reject(np.sort(order[end[order] > saved]), "still forming when the file was saved", fault=False)


def _likely_side(table: FileTable, source: Source, prices: PriceHistory) -> Side:
    bars = prices.bars
    if not prices.rows or "close_spread" in table:
        return "mid"
    side = fields.side_in_name(source.name.rpartition("/")[2], bars.symbols)
    if not side and table.settings.are("fx", bars.symbols).all():
        if fields.is_metatraders(table):
            side = "bid"
        elif bars.length <= HOUR:
            rows = max(prices.rows.values(), key=len)
            side = fx.side_by_rollover(bars.start[rows], bars.field("open")[rows])
    if side and side != "mid":
        prices.note(f'its prices are taken to be {side}s; set side = "mid" if they are not')
    return side or "mid"
