"""Follows the ledger in the background, so that no visitor waits for a long log to be added up."""

import sqlite3
import time
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from tidewheel.daemon.core.errors import TidewheelError
from tidewheel.daemon.ledger.mirror.gaps import FillGap, has_mirror_orders, read_gaps
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.ledger.status import read_status

Sums = dict[tuple[str, str], Sequence[int]]  # by book and symbol
_SAMPLE_SECONDS, _SAMPLES = 5, 17_280  # a day's worth
_QUICKLY_ADDED = 100_000  # rows; a million take 0.6 s


class RunningTotals:
    """Sums by book and symbol. A reader adds to them only the rows that have come since the last `advance`."""

    def __init__(self, table: str, sums: str) -> None:
        self._table, self._sums = table, sums
        self._kept: tuple[int, Sums] = 0, {}  # the last row, and the sums up to it; replaced whole, so it needs no lock

    def read(self, connection: sqlite3.Connection) -> Sums:
        return self._add(connection, *self._kept)

    def is_far_behind(self, connection: sqlite3.Connection) -> bool:
        """Whether a reader would wait for the sums, as at a start on a long log."""
        return self._last_row(connection) - self._kept[0] > _QUICKLY_ADDED

    def advance(self, connection: sqlite3.Connection, afresh: bool = False) -> None:
        self._kept = self._last_row(connection), self._add(connection, 0, {}) if afresh else self.read(connection)

    def _last_row(self, connection: sqlite3.Connection) -> int:
        return int(connection.execute(f"SELECT coalesce(max(rowid), 0) FROM {self._table}").fetchone()[0])

    def _add(self, connection: sqlite3.Connection, after: int, sums: Sums) -> Sums:
        query = f"SELECT strategy, symbol, {self._sums} FROM {self._table} WHERE rowid > ? GROUP BY 1, 2"
        sums = dict(sums)
        for book, symbol, *new in connection.execute(query, [after]):
            sums[book, symbol] = list(map(sum, zip_longest(sums.get((book, symbol), ()), new, fillvalue=0)))
        return sums


class Follower:
    """Keeps the count of `fills`; the count, winners, gains and losses of closed `trades`; and the day's `profits`."""

    def __init__(self, ledger: Path) -> None:
        self.ledger = ledger
        self.fills = RunningTotals("fill_log", "count(*)")
        self.trades = RunningTotals("trade_log", "count(*), sum(profit > 0), sum(max(profit, 0)), sum(min(profit, 0))")
        self.profits = deque[tuple[int, float]](maxlen=_SAMPLES)  # the ledger itself has only each day's end
        self._last_entry = 0
        self._gaps: tuple[object, list[FillGap]] = None, []  # with the newest rows that they took in

    def gaps(self, connection: sqlite3.Connection) -> list[FillGap]:
        """The gaps to the brokers' fills, worked out again only after a new fill or a change to a broker's order."""
        if has_mirror_orders(connection):
            query = "SELECT (SELECT max(rowid) FROM mirror_order_log), (SELECT max(rowid) FROM fill_log)"
            if (newest := connection.execute(query).fetchone()) != self._gaps[0]:
                self._gaps = newest, read_gaps(connection)
        return self._gaps[1]

    def run(self) -> None:
        while True:
            with suppress(TidewheelError):  # the page tells of a ledger that cannot be read
                self.advance()
            time.sleep(_SAMPLE_SECONDS)

    def advance(self) -> None:
        with reading(self.ledger) as connection:
            if (status := read_status(connection))["equity"]:
                self.profits.append((status["time"], status["profit"]))
            # An entry in a symbol, such as a late dividend, may have changed a trade that had closed.
            query = "SELECT max(rowid), max(symbol != '') FROM entry_log WHERE rowid > ?"
            last_entry, may_restate = connection.execute(query, [self._last_entry]).fetchone()
            self.trades.advance(connection, afresh=bool(may_restate))
            self.fills.advance(connection)
            self.gaps(connection)
            self._last_entry = last_entry or self._last_entry
