"""Puts a page together. An open page asks for itself again, and takes over what has changed."""

import sqlite3
from functools import cached_property
from typing import Any, get_args

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from tidewheel.daemon.core.calendars import next_rollover
from tidewheel.daemon.core.errors import TidewheelError
from tidewheel.daemon.ledger.lock import is_locked
from tidewheel.daemon.ledger.mirror.gaps import has_mirror_orders
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.ledger.status import health, read_status
from tidewheel.daemon.live.dashboard import charts, history, mirrors, present, tiles
from tidewheel.daemon.live.dashboard.follower import Follower, Sums
from tidewheel.daemon.live.dashboard.listing import Listing
from tidewheel.daemon.live.dashboard.selection import OrderState, Selection, View
from tidewheel.daemon.live.dashboard.troubles import Trouble, troubles
from tidewheel.daemon.live.day_profits import last_rollover, profits_between, session_ends
from tidewheel.daemon.report.blocks import Figure, Tiles
from tidewheel.daemon.report.text import minute, second

Part = Tiles | Figure | Listing | charts.ChartPlace
_PREVIEW = 8  # rows of each long table, on the overview
_SEARCHED = {
    "positions": "symbols",
    "trades": "symbols and reasons",
    "orders": "symbols and reasons",
    "fills": "symbols",
    "entries": "symbols and kinds",
    "alerts": "kinds and messages",
    "mirror": "symbols and reasons",
}

_environment = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_environment.globals |= {"views": get_args(View), "order_states": get_args(OrderState), "searched": _SEARCHED}
_environment.filters |= {
    "kind": lambda part: type(part).__name__,
    "json": lambda value: msgspec.json.encode(value).decode(),
}


def page_html(follower: Follower, selection: Selection, now: int) -> str:
    content: dict[str, Any]
    try:
        with reading(follower.ledger) as connection:
            status = read_status(connection)
            well, words = health(status, is_locked(follower.ledger), now)
            mode = "Paper trading on live data" if status["mode"] == "live" else "Playing back recorded data"
            ends = minute(next_rollover(status["time"]))[-5:]
            content = {
                "subtitle": f"{mode} · {second(status['time'])} UTC · The day ends at {ends} UTC, 17:00 in New York",
                "well": well,
                "synthetic": status["synthetic"],
                "troubles": list(troubles(connection, status, "" if well else words)),
                "has_mirror": bool(status.get("mirrors")) or has_mirror_orders(connection),
                "books": [book["name"] for book in status["books"]],
                "parts": _Parts(connection, status, follower, selection).of_view(),
            }
    except TidewheelError as error:
        content = {"subtitle": "Waiting for the daemon", "troubles": [Trouble("bad", str(error))]}
        content |= {"well": False, "synthetic": False, "has_mirror": False, "books": [], "parts": []}
    return _environment.get_template("dashboard.html").render(content, title=follower.ledger.name, selection=selection)


class _Parts:
    """What each view shows."""

    def __init__(
        self, connection: sqlite3.Connection, status: dict[str, Any], follower: Follower, selection: Selection
    ) -> None:
        self._connection, self._status, self._follower, self._selection = connection, status, follower, selection

    def of_view(self) -> list[Part]:
        connection, selection = self._connection, self._selection
        match selection.view:
            case "overview":
                return self._overview()
            case "positions":
                return [*self._chart(), present.positions(self._status, self._trades, self._realised, selection)]
            case "trades":
                return [tiles.trading(self._trades, selection), *self._chart(), history.trades(connection, selection)]
            case "orders" if selection.status == "open":
                return [*self._chart(), present.open_orders(self._status, selection)]
            case "orders":
                return [*self._chart(), history.orders(connection, selection)]
            case "fills":
                return [*self._chart(), history.fills(connection, selection)]
            case "entries":
                return [history.entries(connection, selection)]
            case "alerts":
                return [history.alerts(connection, selection)]
            case "mirror":
                differences = mirrors.differences(self._status.get("mirrors", ()), selection)
                return [*self._mirrors(selection), differences, mirrors.orders(connection, selection)]

    def _overview(self) -> list[Part]:
        connection, status, selection = self._connection, self._status, Selection(book=self._selection.book)
        books = [book for book in status["books"] if selection.book in ("", book["name"])]
        session = max(session_ends(connection), default=0)
        made = profits_between(connection, last_rollover(session), session) if session else {}
        operations = *self._mirrors(selection), present.feeds(status), present.models(books, status)
        # The page asks for itself again in a second, so it can do without the trades' sums until they are ready.
        is_early = self._follower.trades.is_far_behind(connection)
        trades, realised = ({}, None) if is_early else (self._trades, self._realised)
        return [
            tiles.standing(status, books, session, made),
            present.books(books, made, realised, selection),
            charts.equity(connection, books, status["time"]),
            *([] if selection.book else [charts.latest_profit(list(self._follower.profits), status)]),
            _preview(present.positions(status, trades, realised, selection), selection.link(view="positions")),
            _preview(present.open_orders(status, selection), selection.link(view="orders", status="open")),
            _preview(history.fills(connection, selection), selection.link(view="fills")),
            *(listing for listing in operations if listing.rows),
        ]

    def _mirrors(self, selection: Selection) -> list[Listing]:
        gaps = self._follower.gaps(self._connection)
        return [mirrors.states(self._status.get("mirrors", ()), selection), mirrors.gaps(gaps)]

    def _chart(self) -> list[Part]:
        place = charts.place_of(self._connection, self._realised, self._selection)
        return [place] if place else []

    @cached_property
    def _trades(self) -> Sums:
        return self._follower.trades.read(self._connection)

    @cached_property
    def _realised(self) -> present.Realised:
        return present.realised_profits(self._connection, self._trades)


def _preview(listing: Listing, whole: str) -> Listing:
    return listing._replace(rows=listing.rows[:_PREVIEW], links={"All": whole} if listing.rows[_PREVIEW:] else {})
