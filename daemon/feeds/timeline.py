"""Recordings become one stream of events, in the order in which they became known."""

import heapq
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise, repeat
from operator import attrgetter

import numpy as np

from tidewheel.daemon.core.events import (
    Action,
    Bar,
    Bars,
    Event,
    Membership,
    Message,
    Opening,
    Rename,
    in_order,
    side_by_side,
)
from tidewheel.daemon.core.feed import Member, Recording
from tidewheel.daemon.core.tables import BarTable
from tidewheel.daemon.core.times import DAY, FOREVER

_ROWS_AT_A_TIME = 4096  # events are built in chunks, which is as fast as all at once and needs no memory to speak of
_MOST_KEPT = 100_000  # bars, which take about 35 MB as events


class Timeline:
    """Recordings of mid prices, sorted once, to be played any number of times."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        tables = sorted((table for each in recordings for table in each.bars if len(table)), key=attrgetter("length"))
        self.tables = [_joined(list(same)) for _, same in groupby(tables, attrgetter("length"))]
        self._others = [each.events for each in recordings if each.events]
        if universe := [member for each in recordings for member in each.universe]:
            self._others.append(membership_events(universe))
        self._kept: dict[int, list[Event]] = {}  # by bar length

    def keep_bars(self) -> None:
        """Build the bars' events once for all later plays, if they are few. That makes each a tenth faster."""
        if not self._kept and sum(map(len, self.tables)) <= _MOST_KEPT:
            self._kept = {table.length: list(_bar_events(table, FOREVER)) for table in self.tables}

    @property
    def span(self) -> tuple[int, int]:
        """From the start of the first bar to the end of the last."""
        return min(int(table.start.min()) for table in self.tables), max(int(table.end[-1]) for table in self.tables)

    def other_events(self) -> Iterator[Event]:
        """Every event but the bars."""
        return _without_repeats(_merge(self._others))

    def actions(self) -> Iterator[Event]:
        """The corporate actions."""
        return _without_repeats(each for events in self._others for each in events if isinstance(each, Action))

    def events(self, until: int = FOREVER, openings: bool = False) -> Iterator[Event]:
        """With `openings`, each session's open also comes at its own time, ahead of its bar."""
        streams: list[Iterable[Event]] = [self._bars(table, until) for table in self.tables]
        if openings:
            streams += [_openings(self._finest(table), until) for table in self.tables if table.length >= DAY]
        if self._others:
            streams.append(_until(self.other_events(), until))
        return _merge(streams)

    def _bars(self, table: BarTable, until: int) -> Iterable[Event]:
        if kept := self._kept.get(table.length):
            return kept[: bisect_right(kept, until, key=attrgetter("known_at"))]
        return _bar_events(table, until)

    def _finest(self, table: BarTable) -> BarTable:
        """A table without the rows for whose periods their symbols have shorter bars."""
        covered = np.zeros(len(table), bool)
        for finer in (each for each in self.tables if each.length < table.length):
            own, finer_rows = table.rows_by_symbol(), finer.rows_by_symbol()
            for symbol in own.keys() & finer_rows.keys():
                ends, rows = finer.end[finer_rows[symbol]], own[symbol]
                covered[rows] |= ends.searchsorted(table.end[rows], "right") > ends.searchsorted(
                    table.start[rows], "right"
                )
        return table.take(~covered) if covered.any() else table


def membership_events(universe: Sequence[Member]) -> list[Event]:
    """Joining, leaving and changing ticker. Spells that touch or overlap count as one."""
    events: list[Event] = [Rename(each.end, each.symbol, each.renamed_to) for each in universe if each.renamed_to]
    continued = {(each.renamed_to, each.end) for each in universe if each.renamed_to}
    for symbol, spells in groupby(sorted(universe, key=attrgetter("symbol", "start")), attrgetter("symbol")):
        end = None
        for spell in spells:
            if end is None or spell.start > end:
                if end is not None:
                    events.append(Membership(end, symbol, False))
                if (symbol, spell.start) not in continued:
                    events.append(Membership(spell.start, symbol, True))
            end = None if spell.renamed_to else max(end or 0, spell.end)
        if end is not None and end < FOREVER:
            events.append(Membership(end, symbol, False))
    return sorted(events, key=in_order)


def _merge(streams: Sequence[Iterable[Event]]) -> Iterator[Event]:
    return iter(streams[0]) if len(streams) == 1 else heapq.merge(*streams, key=in_order)


def _until(events: Iterable[Event], until: int) -> Iterator[Event]:
    for event in events:
        if event.known_at > until:
            return
        yield event


def _without_repeats(events: Iterable[Event]) -> Iterator[Event]:
    seen: set[str] = set()
    posts: set[str] = set()  # there are millions, and a post's copies share one time, so only an instant's are kept
    instant = 0
    for event in events:
        if type(event) is Message:
            if event.known_at != instant:
                instant = event.known_at
                posts.clear()
            elif event.id in posts:
                continue
            posts.add(event.id)
        elif (key := event.key) is not None:
            if key in seen:
                continue
            seen.add(key)
        yield event


def _joined(tables: Sequence[BarTable]) -> BarTable:
    """One table, sorted by period and symbol, with the first copy of each bar."""
    symbols = tuple(sorted({symbol for table in tables for symbol in table.symbols}))
    table = tables[0]
    if len(tables) > 1 or table.symbols != symbols:
        position = {symbol: code for code, symbol in enumerate(symbols)}
        table = BarTable(
            symbols,
            np.concatenate([np.array([position[name] for name in each.symbols])[each.codes] for each in tables]),
            np.concatenate([each.start for each in tables]),
            np.concatenate([each.end for each in tables]),
            table.length,
            side_by_side([each.values for each in tables]) if len(tables) > 1 else table.values,
        )
    later, same = np.diff(table.end) > 0, (np.diff(table.end) == 0) & (np.diff(table.start) == 0)
    if (later | (same & (np.diff(table.codes) > 0))).all():
        return table
    order = np.lexsort((table.codes, table.start, table.end))
    first = np.r_[True, (np.diff(table.start[order]) != 0) | (np.diff(table.codes[order]) != 0)]
    return table.take(order[first])


def _periods(table: BarTable, until: int) -> Iterator[tuple[tuple[str, ...], slice]]:
    """Each period's symbols and rows."""
    count = int(np.searchsorted(table.end, until, "right"))
    changes = np.flatnonzero((np.diff(table.end[:count]) != 0) | (np.diff(table.start[:count]) != 0)) + 1
    # While the symbols stay the same, so does their tuple. A new one each day makes a replay of 500 stocks 25% slower.
    last_codes, symbols = b"", table.symbols
    for first, last in pairwise([0, *changes.tolist(), count] if count else []):
        if (codes := table.codes[first:last].tobytes()) != last_codes:
            last_codes, symbols = codes, tuple(map(table.symbols.__getitem__, table.codes[first:last].tolist()))
        yield symbols, slice(first, last)


def _bar_events(table: BarTable, until: int) -> Iterator[Event]:
    return _cross_sections(table, until) if len(table.symbols) > 1 else _lone_bars(table, until)


def _cross_sections(table: BarTable, until: int) -> Iterator[Bars]:
    for symbols, rows in _periods(table, until):
        end, start = table.end.item(rows.start), table.start.item(rows.start)
        yield Bars(end, symbols, start, table.length, table.values[:, rows].copy().tobytes())


def _lone_bars(table: BarTable, until: int) -> Iterator[Bar]:
    count = int(np.searchsorted(table.end, until, "right"))
    known = 1 + max(np.flatnonzero(~np.isnan(table.values).all(axis=1)))  # the fields after these are left at NaN

    def chunk(first: int) -> Iterator[Bar]:
        rows = slice(first, min(first + _ROWS_AT_A_TIME, count))
        ends, starts, values = (
            table.end[rows].data,
            table.start[rows].data,
            (row.data for row in table.values[:known, rows]),
        )
        return map(Bar, ends, repeat(table.symbols[0]), starts, repeat(table.length), *values)

    return chain.from_iterable(map(chunk, range(0, count, _ROWS_AT_A_TIME)))


def _openings(table: BarTable, until: int) -> Iterator[Event]:
    opens, spreads = table.field("open"), table.field("open_spread")
    # A market of long hours opens before one of short hours that closes sooner.
    for symbols, rows in sorted(_periods(table, until), key=lambda period: table.start.item(period[1].start)):
        start = table.start.item(rows.start)
        # Known an instant after, so that an order placed on hearing of a fill cannot have the same open.
        yield Opening(start + 1, symbols, start, opens[rows].tobytes() + spreads[rows].tobytes())
