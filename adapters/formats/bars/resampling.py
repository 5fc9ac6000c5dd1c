"""Longer bars from shorter ones."""

import numpy as np

from tidewheel.adapters.formats import sessions
from tidewheel.adapters.formats.bars import periods
from tidewheel.adapters.formats.bars.prices import SPREADS, PriceHistory
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.daemon.core.arrays import Flags, Floats, Ints
from tidewheel.daemon.core.calendars import ExchangeCalendar
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import FIELDS
from tidewheel.daemon.core.tables import BarTable
from tidewheel.daemon.core.times import DAY, describe
from tidewheel.daemon.models.resampling import merged


def resample(prices: PriceHistory, length: int, settings: FileSettings) -> PriceHistory:
    """Merge bars into longer ones: on the UTC clock's grid, or if daily, a session without its extended hours.

    On an exchange, intraday bars are also cut at the open and the close, so that those prices can be traded at.
    """
    if prices.bars.length == length:
        return prices
    bars = prices.bars.take(prices.order)
    opens, closes, on_exchange = _sessions(bars, settings, length)
    start = opens if length == DAY else bars.start // length * length
    end = closes if length == DAY else start + length
    inside = (bars.end > start) & (bars.start < end)
    if length % bars.length or (bars.end > end)[inside & (~on_exchange | (length < DAY))].any():
        raise InputError(
            f"{prices.name}: its bars of {describe(bars.length)} do not fit within bars of {describe(length)}; "
            "resample to another length, or use a finer file"
        )
    if not inside.any():
        doubt = next(filter(None, (settings.instruments[symbol].doubt for symbol in prices.rows)), None)
        raise InputError(doubt or f"{prices.name} has no bars within market hours; is its timezone right?")
    if length < DAY and on_exchange.any():
        start, end = _cut_at_sessions(bars, start, end, opens, closes, on_exchange)
    bars, start, end = bars.take(inside), start[inside], end[inside]
    first = np.flatnonzero(~periods.repeats(start, bars.codes, np.arange(len(bars))))
    last = np.append(first[1:], len(bars)) - 1
    # A stock's last hourly bar may run past the close, and nothing is known before its last part.
    ends = np.maximum(end[first], bars.end[last])
    values = _with_spreads(bars, first, last)
    coarse = BarTable(bars.symbols, bars.codes[first], start[first], ends, length, values, bars.side)

    finished = np.ones(len(coarse), bool)
    for row in np.flatnonzero(np.diff(coarse.codes, append=-1)):
        reached = int(bars.end[last[row]])
        calendar = settings.instruments[bars.symbols[coarse.codes[row]]].calendar
        finished[row] = ends[row] - reached <= length // 50 or not calendar.is_open(reached)
    result = PriceHistory(prices.name, coarse.take(finished), None, prices.actions, prices.notes)
    if not finished.all():
        result.note(f"it ends part of the way through a bar of {describe(length)}, which was left out")
    return result


def _with_spreads(bars: BarTable, first: Ints, last: Ints) -> Floats:
    """The values of each run of bars, given its first and last rows."""
    spreads = bars.field("open_spread")[first], bars.field("close_spread")[last]
    values = [*merged(bars.values[: SPREADS.start], first), *spreads]
    # The bid and the ask may reach their extremes in different bars, so each side is merged by itself.
    above_bid = {"bid": 0, "mid": 0.5, "ask": 1}[bars.side]  # as a share of the spread
    for row, extreme, spread in zip((1, 2), (np.maximum, np.minimum), bars.values[len(FIELDS) :], strict=False):
        bids = bars.values[row] - above_bid * spread
        bid, ask = extreme.reduceat(bids, first), extreme.reduceat(bids + spread, first)
        values[row] = np.where(np.isnan(bid), values[row], (bid + above_bid * (ask - bid)).round(10))
        values.append((ask - bid).round(10))
    return np.array(values)


def _sessions(bars: BarTable, settings: FileSettings, length: int) -> tuple[Ints, Ints, Flags]:
    """The open and close of each bar's session, where bars of this length need them, and which are an exchange's."""
    (opens, closes), on_exchange = np.zeros((2, len(bars)), np.int64), np.zeros(len(bars), bool)
    for calendar, rows in sessions.by_calendar(settings.instruments, bars.symbols, bars.codes):
        on_exchange[rows] = is_exchange = isinstance(calendar, ExchangeCalendar)
        if is_exchange or length == DAY:
            days = sessions.trading_days(bars.start[rows], calendar)
            opens[rows], closes[rows] = sessions.hours(days, calendar)
            if length == DAY and sessions.opens_on_the_eve(calendar):  # strays beyond the week's edges make no day
                closes[rows] *= ~np.isin(sessions.weekday(days), sessions.weekend(calendar))
    return opens, closes, on_exchange


def _cut_at_sessions(
    bars: BarTable, start: Ints, end: Ints, opens: Ints, closes: Ints, cut: Flags
) -> tuple[Ints, Ints]:
    """Narrow these bars' longer periods to the part before, in or after the session, whichever holds the bar."""
    # A short bar that straddles the open or the close cannot be cut, so the session is widened to hold it.
    is_first = ~periods.repeats(opens, bars.codes, np.arange(len(bars)))
    first, day = np.flatnonzero(is_first), is_first.cumsum() - 1
    trading = (bars.end > opens) & (bars.start < closes)
    opens = np.minimum(opens, np.minimum.reduceat(np.where(trading, bars.start, opens), first)[day])
    closes = np.maximum(closes, np.maximum.reduceat(np.where(trading, bars.end, closes), first)[day])
    for edge in (opens, closes):
        is_after = bars.start >= edge
        start = np.where(cut & is_after, np.maximum(start, edge), start)
        end = np.where(cut & ~is_after, np.minimum(end, edge), end)
    return start, end
