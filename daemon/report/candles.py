"""A symbol's candles as its chart shows them: under its latest name, in its latest shares, and of any length."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.calendars import Calendar, next_rollover
from tidewheel.daemon.core.events import Action, Dividend, Rename, Split
from tidewheel.daemon.core.instruments import Instruments
from tidewheel.daemon.core.timeframes import period_at
from tidewheel.daemon.core.times import DAY
from tidewheel.daemon.ledger.prices import Candles, read_actions, read_candles
from tidewheel.daemon.ledger.terms import read_terms
from tidewheel.daemon.models.resampling import merged

_LATEST_RENAME = 60 * DAY


class Companies:
    """A ledger's instruments and corporate actions. Each company goes by the last symbol that it had."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self.instruments = connection, Instruments()
        self.instruments.keep(read_terms(connection))
        actions = read_actions(connection) or _from_entries(connection)
        actions = [_as_booked(connection, each) if isinstance(each, Rename) else each for each in actions]
        self._renames = [each for each in actions if isinstance(each, Rename)]
        self._renamed = {each.symbol for each in self._renames}
        self.actions = defaultdict[str, list[Action]](list)
        for action in actions:
            self.actions[self.latest(action.symbol, action.known_at - isinstance(action, Rename))].append(action)

    def latest(self, symbol: str, time: int) -> str:
        """The last symbol of the company that had this one at a time."""
        if symbol in self._renamed:
            for rename in self._renames:
                if rename.symbol == symbol and time < rename.known_at:
                    symbol, time = rename.new_symbol, rename.known_at
        return symbol

    def names(self, company: str) -> set[str]:
        return {company, *(each.symbol for each in self.actions[company])}

    def shares(self, company: str, times: Ints) -> Floats:
        """How many of its latest shares one share at each time has become."""
        shares = np.ones(len(times))
        for split in self.actions[company]:
            if isinstance(split, Split):
                shares[times < split.known_at] *= split.ratio
        return shares

    def dividend_factors(self, company: str, candles: Candles) -> Floats:
        """What the dividends after each of a company's candles have multiplied its prices by, in a strategy's eyes."""
        (times, amounts), factors = self._dividends(company), np.ones(len(candles.ends))
        for before, amount in zip(candles.ends.searchsorted(times, "right").tolist(), amounts.tolist(), strict=True):
            if before and amount < (close := candles.values[3, before - 1]):
                factors[:before] *= 1 - amount / close
        return factors

    def valuation_prices(self, company: str, candles: Candles) -> tuple[Ints, Floats]:
        """Each close and its time. As in the ledger, an ex-date with no bar has the last close less the dividend."""
        ends, closes = candles.ends, candles.values[3]
        times, amounts = self._dividends(company)
        for time, amount in zip(times.tolist(), amounts.tolist(), strict=True):
            row = int(ends.searchsorted(time, "right"))
            has_bar = row < len(ends) and ends[row] <= next_rollover(time)
            if row and not has_bar and amount < closes[row - 1]:
                ends, closes = np.insert(ends, row, time), np.insert(closes, row, closes[row - 1] - amount)
        return ends, closes

    def _dividends(self, company: str) -> tuple[Ints, Floats]:
        """The time of each, and what it paid for one of the latest shares."""
        paid = [each for each in self.actions[company] if isinstance(each, Dividend)]
        times = np.array([each.known_at for each in paid], np.int64)
        return times, np.array([each.amount for each in paid]) / self.shares(company, times)

    def candles(self, companies: Collection[str], since: int, until: int) -> dict[str, Candles]:
        """The feeds' own bars, adjusted for splits."""
        symbols = {symbol for company in companies for symbol in self.names(company)}
        parts = defaultdict[str, list[Candles]](list)
        for symbol, quoted in read_candles(self._connection, symbols, since, until).items():
            if symbol not in self._renamed:
                parts[symbol].append(quoted)
                continue
            owners = np.array([self.latest(symbol, start) for start in quoted.starts.tolist()])
            for company in set(owners.tolist()):
                parts[company].append(_take(quoted, np.flatnonzero(owners == company)))
        return {company: self._adjusted(company, _joined(parts[company])) for company in companies if parts[company]}

    def _adjusted(self, company: str, candles: Candles) -> Candles:
        shares = self.shares(company, candles.starts)
        return candles._replace(values=np.vstack([candles.values[:4] / shares, candles.values[4] * shares]))


def _as_booked(connection: sqlite3.Connection, rename: Rename) -> Rename:
    """A rename, dated when positions were moved. If it came late, the old symbol was traded until then."""
    query = "SELECT min(time) FROM entry_log WHERE kind = 'rename' AND symbol = ? AND time - ? BETWEEN 0 AND ?"
    (time,) = connection.execute(query, (rename.symbol, rename.known_at, _LATEST_RENAME)).fetchone()
    return replace(rename, known_at=time or rename.known_at)


def _from_entries(connection: sqlite3.Connection) -> list[Action]:
    """The splits and renames of what was held, which is all that a replay of format 1 or 2 knows of."""
    query = """SELECT time, kind, symbol, fixed_units, strategy FROM entry_log WHERE kind IN ('split', 'rename')
        ORDER BY rowid"""
    held = """SELECT total(fixed_units) FROM (SELECT time, strategy, symbol, fixed_units FROM fill_log UNION ALL
        SELECT time, strategy, symbol, fixed_units FROM entry_log) WHERE strategy = ? AND symbol = ? AND time < ?"""
    found: dict[tuple[int, str, str], Action] = {}
    entries = iter(connection.execute(query).fetchall())
    for time, kind, symbol, units, strategy in entries:
        if kind == "rename":
            found[time, kind, symbol] = Rename(time, symbol, next(entries)[2])
        elif before := connection.execute(held, (strategy, symbol, time)).fetchone()[0]:
            found[time, kind, symbol] = Split(time, symbol, 1 + units / before)
    return list(found.values())


def _take(candles: Candles, rows: Ints) -> Candles:
    return Candles(candles.length, candles.starts[rows], candles.ends[rows], candles.values[:, rows])


def _joined(parts: Sequence[Candles]) -> Candles:
    """One series of the shortest of these, with one bar for each time."""
    length = min(each.length for each in parts)
    _, *columns = zip(*(each for each in parts if each.length == length), strict=True)
    whole = Candles(length, *map(np.hstack, columns))
    return _take(whole, np.unique(whole.ends, return_index=True)[1])


def session_closes(candles: Candles, calendar: Calendar) -> Candles:
    """The last of these intraday candles in each regular session."""
    rows, row = [], 0
    while row < len(candles.starts):
        opens, closes = calendar.session_at(candles.starts.item(row))
        row = int(candles.starts.searchsorted(closes))
        rows += [row - 1] * (candles.ends.item(row - 1) > opens)
    return _take(candles, np.array(rows, np.int64))


_period_at = cache(period_at)


def resampled(candles: Candles, length: int, calendar: Calendar) -> Candles:
    """Longer candles, in the periods that the engine builds. Bars from outside the sessions are left out."""
    if length <= candles.length:
        return candles
    middles, periods, row = (candles.starts + candles.ends) // 2, [], 0
    while row < len(middles):
        first, row = row, row + 1
        if period := _period_at(middles.item(first), length, calendar):
            row = max(row, int(middles.searchsorted(period[1])))
            periods.append((*period, first, row))
    if not periods:
        return candles
    starts, ends, firsts, stops = np.array(periods).T
    sizes, inside = stops - firsts, np.concatenate(list(map(np.arange, firsts, stops)))
    return Candles(length, starts, ends, merged(candles.values[:, inside], sizes.cumsum() - sizes))
