"""Alpaca's rows and snapshots as bars, openings and quotes."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from math import nan
from operator import attrgetter
from typing import Annotated

import msgspec
import numpy as np

from tidewheel.daemon.core.calendars import NYSE
from tidewheel.daemon.core.events import Bar, Event, Opening, Quote
from tidewheel.daemon.core.timeframes import period_at
from tidewheel.daemon.core.times import DAY, to_time

Stamp = Annotated[datetime, msgspec.Meta(tz=True)]

_VALUES = attrgetter("open", "high", "low", "close", "volume")


class Row(msgspec.Struct, gc=False, rename=lambda name: name[0]):
    time: Stamp  # its start; for a day, midnight in New York
    open: float | None
    high: float | None
    low: float | None
    close: float | None
    volume: float | None


class _Quote(msgspec.Struct, rename={"time": "t", "bid": "bp", "ask": "ap"}):
    time: Stamp
    bid: float  # zero if there is none
    ask: float


class Snapshot(msgspec.Struct, rename="camel"):
    daily_bar: Row | None = None
    latest_quote: _Quote | None = None

    def events(self, symbol: str, opens: int, closes: int, received: int) -> list[Event]:
        """A session's open and latest quote. Until the stock has opened there is neither."""
        day, quote = self.daily_bar, self.latest_quote
        if not day or _period(day.time, DAY) != (opens, closes) or not day.open or day.open < 0:
            return []
        events: list[Event] = [Opening.of(received, [symbol], opens, np.array([day.open]))]
        if quote and 0 < quote.bid <= quote.ask and opens <= (time := to_time(quote.time)) < closes:
            events.append(Quote(received, symbol, time, (quote.bid + quote.ask) / 2, quote.ask - quote.bid))
        return events


def session_bars(rows: Iterable[Row], symbol: str, length: int) -> list[Bar]:
    """Bars of the regular session, counted from its open, each made of the rows that start in it."""
    periods: defaultdict[tuple[int, int], list[Row]] = defaultdict(list)
    for time, row in sorted({row.time: row for row in rows}.items()):
        if period := _period(time, length):
            periods[period].append(row)
    return [_bar(own, symbol, *period, length) for period, own in periods.items()]


def _bar(rows: list[Row], symbol: str, start: int, end: int, length: int) -> Bar:
    opens, highs, lows, closes, volumes = zip(*map(_VALUES, rows), strict=True)
    if None in opens + highs + lows + closes + volumes:  # the daemon counts such a bar as unreadable, and goes on
        return Bar(end, symbol, start, length, nan, nan, nan, nan)
    return Bar(end, symbol, start, length, opens[0], max(highs), min(lows), closes[-1], sum(volumes))


@lru_cache(maxsize=10_000)  # every symbol has the same stamps
def _period(stamp: datetime, length: int) -> tuple[int, int] | None:
    """The start and end of the bar that a row belongs to; None if the market was shut."""
    time = to_time(stamp)
    if length < DAY:
        return period_at(time, length, NYSE)
    return NYSE.hours(day) if NYSE.is_session(day := NYSE.day_of(time)) else None
