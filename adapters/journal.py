"""What a paper run received, as history for new backtests. For messages it may be the only history there is."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from tidewheel.daemon.core import events
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import Event, Gap, Message, WarmupEnd, WarmupStart, in_order
from tidewheel.daemon.core.feed import DataRequest, Kind, RecordedFeed, Recording
from tidewheel.daemon.core.times import iso
from tidewheel.daemon.ledger.journal import read_events
from tidewheel.daemon.ledger.prices import journalled_bars
from tidewheel.daemon.ledger.reading import reading

_ACTIONS = (events.Split, events.Dividend, events.Delisting, events.Rename)
_EVENTS: dict[Kind, tuple[type[Event], ...]] = {
    "bars": _ACTIONS,  # raw prices are wrong without them
    "actions": _ACTIONS,
    "membership": (events.Membership,),
    "fundamentals": (events.Statement,),
    "filings": (events.Filing,),
    "messages": (Message, Gap),
    "sentiment": (events.Snapshot,),
    "rates": (events.Rate,),
    "series": (events.Observation,),
    "facts": (events.Observation,),
}
_NEWS = (events.Statement, events.Filing, Message, Gap, events.Snapshot, events.Rate, events.Observation)


class JournalFeed(RecordedFeed):
    """A paper ledger's journal. News that came live is known when the daemon received it."""

    path: Path
    kind: Kind | Literal["all"] = "all"  # type: ignore[assignment]
    quotes: bool = False  # a daemon polls them only while an order waits, so they suit only the run that made them

    def __init__(self, **params: object) -> None:
        super().__init__(**params)
        self._only = None if self.kind == "all" else self.kind
        self.kind = self._only or "bars"  # by which the daemon decides when to load it

    @property
    def kinds(self) -> frozenset[Kind]:
        return frozenset([self._only] if self._only else _EVENTS)

    def load(self, wanted: DataRequest) -> Recording:
        types = {each for kind in self.kinds for each in _EVENTS[kind]} | ({events.Quote} if self.quotes else set())
        with reading(self.path) as connection:
            last = connection.execute("SELECT seq, time FROM journal ORDER BY seq DESC LIMIT 1").fetchone()
            if last is None:
                raise InputError(f"{self.path} has no journal; only `tidewheel run` keeps one, and a replay does not")
            (first_start,) = connection.execute("SELECT min(time) FROM starts").fetchone()
            (synthetic,) = connection.execute("SELECT max(json_extract(status, '$.synthetic')) FROM status").fetchone()
            bars = list(journalled_bars(connection)) if "bars" in self.kinds else []
            found = sorted(_as_received(connection, types), key=in_order)
        if not (bars or found):
            raise InputError(f"the journal of {self.path} holds no {self._only or 'data'}")
        rows, end = last
        if any(type(event) is Message for event in found):  # nobody was listening after that
            found.append(Gap(max(end, found[-1].known_at) + 1, "", end, ongoing=True))
        return Recording(
            bars,
            found,
            notes=[f"from a paper run's journal, which ends at {iso(end)} and holds only what that run asked for"],
            fingerprint=f"journal {first_start:x}, {rows} rows",
            synthetic=bool(synthetic),
        )


def _as_received(connection: sqlite3.Connection, types: set[type[Event]]) -> Iterable[Event]:
    """Events of these types, with live news known when it arrived. Backfilled news keeps its own time."""
    first_rows, times = zip(*connection.execute("SELECT seq, time FROM starts ORDER BY id"), strict=True)
    live = connection.execute("SELECT 1 FROM starts WHERE mode = 'live'").fetchone()
    held: list[Event] | None = None  # late news is journalled as a warm-up, at its own time and not at its arrival
    for seq, received, event in read_events(connection, types.union({WarmupStart, WarmupEnd})):
        if isinstance(event, WarmupStart):
            held = held or []
        elif isinstance(event, WarmupEnd):
            yield from (_known_by(each, received) for each in held or ())
            held = None
        elif not (live and isinstance(event, _NEWS)) or event.known_at < times[bisect_right(first_rows, seq) - 1]:
            yield event
        elif held is None:
            yield _known_by(event, received)
        else:
            held.append(event)
    yield from held or ()


def _known_by(event: Event, received: int) -> Event:
    return replace(event, known_at=max(event.known_at, received))
