"""Notifications are read back from the ledger, so each is sent only once it is committed, and at least once."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import msgspec

from tidewheel.daemon.config.fingerprints import digest
from tidewheel.daemon.core.times import iso
from tidewheel.daemon.ledger.reading import rows
from tidewheel.daemon.live.journalled_engine import JournalledEngine

Notification = dict[str, Any]
_AT_A_TIME = 200
_SOURCES = {
    "signals": (
        "order_log",
        'id AS order_id, symbol, fixed_units / 1e6 AS units, nullif("limit", 0) AS "limit", nullif(stop, 0) AS stop, '
        "status, reason",
    ),
    "fills": ("fill_log", "order_id, symbol, fixed_units / 1e6 AS units, price, fixed_fee / 1e6 AS fee"),
    "alerts": ("alert_log", "kind, message"),
}


class Outbox:
    """One destination's place in the ledger. A new destination starts at the present."""

    def __init__(self, journalled: JournalledEngine, destination: str, topics: Sequence[str]) -> None:
        self._journalled, self._feed, self._topics = journalled, f"({destination})", topics
        self._committed = asyncio.Event()
        journalled.on_commit.append(self._committed.set)
        for topic in topics:
            if (self._feed, topic) not in journalled.cursors:
                last = journalled.connection.execute(f"SELECT max(rowid) FROM {_SOURCES[topic][0]}").fetchone()[0]
                journalled.move_cursor(self._feed, topic, last or 0)

    def unsent(self) -> list[tuple[str, int, Notification]]:
        """The topic, row number and content of the next notifications."""
        journalled, found = self._journalled, []
        labels = {"mode": journalled.setup.mode, "synthetic": journalled.synthetic}
        for topic in self._topics:
            table, columns = _SOURCES[topic]
            query = (
                f"SELECT rowid AS row, time, strategy, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
            )
            for values in rows(journalled.connection, query, journalled.cursors[self._feed, topic], _AT_A_TIME):
                row = values.pop("row")
                # A restored backup uses its row numbers again, so the id also holds the content, to the microsecond.
                identifier = f"{journalled.ledger_id}-{topic}-{row}-{digest(msgspec.json.encode(values))}"
                found.append((topic, row, {"id": identifier, **values, "time": iso(values["time"])} | labels))
        return found

    async def send_forever(self, send: Callable[[str, Notification], Awaitable[object]]) -> None:
        while True:
            self._committed.clear()
            for topic, row, notification in (batch := self.unsent()):
                await send(topic, notification)
                self._journalled.move_cursor(self._feed, topic, row)
            if not batch:
                await self._committed.wait()
