"""The bars and corporate actions that a run was shown.

A paper run has them in its journal. A replay keeps those of the symbols that it dealt in, to seven digits.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.events import (
    Action,
    Bar,
    Bars,
    Delisting,
    Dividend,
    EarlierBar,
    Event,
    Rename,
    Split,
    side_by_side,
)
from tidewheel.daemon.core.tables import BarTable
from tidewheel.daemon.core.times import FOREVER, WEEK
from tidewheel.daemon.ledger.codec.events import event_codec
from tidewheel.daemon.ledger.journal import read_events, row_at
from tidewheel.daemon.ledger.records import has_column

_FIELDS = 5  # open, high, low, close and volume
_BARS_A_ROW = 2**14


class Candles(NamedTuple):
    """One symbol's bars of one length, in order."""

    length: int
    starts: Ints
    ends: Ints
    values: Floats  # open, high, low, close and volume x bars


def write_prices(
    connection: sqlite3.Connection,
    tables: Sequence[BarTable],
    events: Iterable[Event],
    symbols: Collection[str],
    end: int,
) -> None:
    """Keep a replay's bars and actions of these symbols, up to its end. Each table is in order of time."""
    for table in tables:
        wanted = np.array([symbol in symbols for symbol in table.symbols])
        count, names = int(table.end.searchsorted(end, "right")), json.dumps(table.symbols)
        for first in range(0, count if wanted.any() else 0, _BARS_A_ROW):
            rows: Any = slice(first, min(first + _BARS_A_ROW, count))
            rows = rows if wanted.all() else first + np.flatnonzero(wanted[table.codes[rows]])
            if len(codes := table.codes[rows].astype("<u4")):
                periods, values = _periods(table.start[rows], table.end[rows]), table.values[:_FIELDS, rows]
                row = table.length, names, periods.data, codes.data, values.astype("<f4", "C").data
                connection.execute("INSERT INTO bar_log VALUES (?, ?, ?, ?, ?)", row)
    actions = (each for each in events if isinstance(each, Action) and each.symbol in symbols and each.known_at <= end)
    connection.executemany("INSERT INTO action_log VALUES (?)", ([event_codec.encode(each)] for each in actions))


def _periods(starts: Ints, ends: Ints) -> Ints:
    """The start, end and number of bars of each run of bars that share a period."""
    firsts = np.flatnonzero(np.r_[True, (starts[1:] != starts[:-1]) | (ends[1:] != ends[:-1])])
    return np.array([starts[firsts], ends[firsts], np.diff(firsts, append=len(ends))], "<i8")


def read_actions(connection: sqlite3.Connection) -> list[Action]:
    """The splits, dividends, renames and delistings, in the order in which they took effect."""
    kinds: list[type[Action]] = [Split, Dividend, Rename, Delisting]
    found: list[Any] = [action for _, _, action in read_events(connection, kinds)]
    if has_column(connection, "action_log", "event"):
        found += (event_codec.decode(packed) for (packed,) in connection.execute("SELECT event FROM action_log"))
    return sorted(found, key=lambda action: action.known_at)


def read_candles(
    connection: sqlite3.Connection, symbols: Collection[str], since: int = 0, until: int = FOREVER
) -> dict[str, Candles]:
    """Each symbol's shortest bars that end in a period, as quoted. A replay of format 1 or 2 kept none."""
    found = defaultdict[str, dict[int, Candles]](dict)
    by_length = defaultdict[int, list[BarTable]](list)
    for table in (*_stored(connection), *journalled_bars(connection, since, until)):
        by_length[table.length].append(table)
    for length, tables in by_length.items():
        for symbol, candles in _by_symbol(tables, sorted(symbols), since, until):
            found[symbol][length] = candles
    return {symbol: own[min(own)] for symbol, own in found.items()}


def _stored(connection: sqlite3.Connection) -> Iterator[BarTable]:
    rows = connection.execute("SELECT * FROM bar_log") if has_column(connection, "bar_log", "codes") else ()
    for length, names, periods, codes, values in rows:
        starts, ends, counts = np.frombuffer(periods, "<i8").reshape(3, -1)
        times, prices = (starts.repeat(counts), ends.repeat(counts)), np.frombuffer(values, "<f4").reshape(_FIELDS, -1)
        yield BarTable(tuple(json.loads(names)), np.frombuffer(codes, "<u4"), *times, length, prices)


def journalled_bars(connection: sqlite3.Connection, since: int = 0, until: int = FOREVER) -> Iterator[BarTable]:
    """A paper run's bars from about a period: for each length, those that came together, and then the lone ones."""
    together, lone = defaultdict[int, list[Bars]](list), defaultdict[int, list[Bar]](list)
    kinds: list[Any] = [Bar, Bars, EarlierBar]
    first, before = row_at(connection, since), row_at(connection, until + WEEK)  # a bar can come late
    for _, _, bars in read_events(connection, kinds, before, first):
        (lone if isinstance(bars, Bar) else together)[bars.length].append(bars)
    yield from (_table_of(together[length]) for length in sorted(together))
    yield from (BarTable.of(lone[length]) for length in sorted(lone))


def _table_of(periods: Sequence[Bars]) -> BarTable:
    code_of: dict[str, int] = {}
    codes = np.array([code_of.setdefault(symbol, len(code_of)) for bars in periods for symbol in bars.symbols])
    counts = [len(bars.symbols) for bars in periods]
    start, end = np.repeat([(bars.start, bars.known_at) for bars in periods], counts, axis=0).T
    values = side_by_side([bars.all_values for bars in periods])
    table = BarTable(tuple(code_of), codes, start, end, periods[0].length, values)
    return table.take(np.isfinite(table.field("close")))


def _by_symbol(tables: list[BarTable], symbols: list[str], since: int, until: int) -> Iterator[tuple[str, Candles]]:
    place = {symbol: code for code, symbol in enumerate(symbols)}
    recoded = {names: np.array([place.get(name, -1) for name in names]) for names in {each.symbols for each in tables}}
    codes = np.concatenate([recoded[each.symbols][each.codes] for each in tables])
    starts, ends = np.concatenate([each.start for each in tables]), np.concatenate([each.end for each in tables])
    values = np.hstack([each.values[:_FIELDS] for each in tables])
    rows = np.flatnonzero((codes >= 0) & (since <= ends) & (ends <= until))
    rows = rows[np.lexsort((ends[rows], codes[rows]))]
    bounds = codes[rows].searchsorted(np.arange(len(symbols) + 1))
    for symbol, (first, last) in zip(symbols, pairwise(bounds), strict=True):
        if len(own := rows[first:last]):
            yield symbol, Candles(tables[0].length, starts[own], ends[own], values[:, own].astype(float))
