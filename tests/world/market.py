"""The true market of one seed. It is synthetic, and imports nothing of Tidewheel's.

Each half hour of a session has an opening print, which holds for an instant, and then one other price. So a fill's
price tells when it was made.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from math import prod
from typing import NamedTuple
from zoneinfo import ZoneInfo

import exchange_calendars

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86400 * SECOND
STEP = 30 * MINUTE
NEW_YORK = ZoneInfo("America/New_York")
LARGEST_DAILY_MOVE = 0.02


def at(day, hour=0):
    """An hour of a day in New York."""
    return int(datetime.combine(day, time(hour), NEW_YORK).timestamp()) * SECOND


def day_of(moment):
    return datetime.fromtimestamp(moment // SECOND, NEW_YORK).date()


def iso(moment):
    return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=moment)).isoformat()


def days(first, last):
    return [first + timedelta(offset) for offset in range((last - first).days + 1)]


@cache
def stock_sessions():
    schedule = exchange_calendars.get_calendar("XNYS", start="2020-06-01", end="2026-06-01").schedule
    return {day.date(): (row.open.value // 1000, row.close.value // 1000) for day, row in schedule.iterrows()}


def fx_session(day):
    return (at(day - timedelta(1), 17), at(day, 17)) if day.weekday() < 5 else None


class TrueBar(NamedTuple):
    start: int
    end: int
    open: float
    high: float
    low: float
    close: float


class TrueAction(NamedTuple):
    time: int
    kind: str  # split, dividend, rename or delisting
    value: float | str


@dataclass(eq=False)
class Asset:
    """A currency pair or a company, under its first symbol."""

    symbol: str
    is_stock: bool
    length: int  # of its bars
    starts: list = field(default_factory=list)  # of each half hour in which it traded
    prints: list = field(default_factory=list)  # the opening print of each, and the price after it
    bars: list = field(default_factory=list)
    actions: list = field(default_factory=list)
    suspended: tuple = (0, 0)

    def symbol_at(self, moment):
        renames = [each.value for each in self.actions if each.kind == "rename" and each.time <= moment]
        return renames[-1] if renames else self.symbol

    def splits(self, since, until):
        """How many shares one became."""
        return prod(each.value for each in self.actions if each.kind == "split" and since < each.time <= until)

    def last_trade(self, moment):
        """The time and price of the last trade before a moment."""
        index = bisect_left(self.starts, moment) - 1
        return min(moment, self.starts[index] + STEP), self.prints[index][1]

    def prices_at(self, moment):
        """What it traded at in one instant: inside or at the end of a half hour, and at the start of one."""
        index = bisect_right(self.starts, moment) - 1
        first = self.prints[index][0] if self.starts[index] == moment else None
        traded, last = self.last_trade(moment)
        return last if traded == moment else None, first

    def range(self, since, until):
        """The lowest and highest price over a span, for the shares of its end."""
        first, last = bisect_left(self.starts, since) - 1, bisect_right(self.starts, until)
        prices = [price / self.splits(self.starts[i], until) for i in range(first, last) for price in self.prints[i]]
        return min(prices), max(prices)


def draw_asset(rng, symbol, price, length, first: date, last: date, actions_from: date):
    is_stock = len(symbol) != 6
    asset = Asset(symbol, is_stock, length)
    sessions = [(day, hours) for day in days(first, last) if (hours := _session(day, is_stock))]
    planned, closed = _draw_events(rng, [day for day, _ in sessions if day >= actions_from]) if is_stock else ({}, [])
    if closed:
        asset.suspended = at(closed[0]), at(closed[-1], 17)
    drift, noise, digits = (rng.choice([0, 0, -0.0012]), 0.002, 4) if is_stock else (0, 0.0004, 6)
    for day, (opens, closes) in sessions:
        if kind := planned.get(day):
            value = {
                "split": rng.choice([2, 3, 7, 1.5, 0.5, 0.1, 0.02]),
                "dividend": round(price * 0.005, 2) or 0.01,
                "rename": f"{symbol}X",
                "delisting": round(price * 1.01, 2),
            }[kind]
            asset.actions.append(TrueAction(at(day), kind, value))
            if kind == "delisting":
                break
            price = price / value if kind == "split" else price - value if kind == "dividend" else price
        if day in closed:
            continue
        floor, ceiling, index = price * (1 - LARGEST_DAILY_MOVE), price * (1 + LARGEST_DAILY_MOVE), len(asset.starts)
        for start in range(opens, closes, STEP):
            first_print = round(min(max(price * (1 + rng.gauss(0, noise / 2)), floor), ceiling), digits)
            price = round(min(max(first_print * (1 + rng.gauss(drift, noise)), floor), ceiling), digits)
            asset.starts.append(start)
            asset.prints.append((first_print, price))
        for row in range(index, len(asset.starts), length // STEP):
            prices = [price for pair in asset.prints[row : row + length // STEP] for price in pair]
            start = asset.starts[row]
            asset.bars.append(
                TrueBar(start, min(start + length, closes), prices[0], max(prices), min(prices), prices[-1])
            )
    return asset


def _session(day, is_stock):
    return stock_sessions().get(day) if is_stock else fx_session(day)


def _draw_events(rng, sessions):
    """Corporate actions by day, and the days of a suspension."""
    sessions = sessions[:-4]
    first = rng.randrange(len(sessions))
    closed = sessions[first : first + rng.randint(1, 8)] if rng.random() < 0.15 else []
    chances = {"split": 0.35, "dividend": 0.5, "rename": 0.15, "delisting": 0.05}
    kinds = [kind for kind, chance in chances.items() if rng.random() < chance]
    return dict(zip(rng.sample([day for day in sessions if day not in closed], len(kinds)), kinds, strict=True)), closed
