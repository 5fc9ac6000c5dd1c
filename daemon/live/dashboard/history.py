"""The tables of what has happened: trades, orders, fills, entries and alerts. The main columns come first."""

import sqlite3
from collections.abc import Callable

from tidewheel.daemon.core.money import natural
from tidewheel.daemon.core.times import HOUR, describe
from tidewheel.daemon.live.dashboard import paging
from tidewheel.daemon.live.dashboard.listing import (
    Listing,
    ListingCell,
    Plain,
    Row,
    figure,
    gain,
    price,
    sentence,
    units,
)
from tidewheel.daemon.live.dashboard.selection import Selection
from tidewheel.daemon.report.text import second

_GRAVE = ("margin call", "halt", "strategy", "closed out")  # kinds of alert


def trades(connection: sqlite3.Connection, selection: Selection) -> Listing:
    def row(trade: Plain) -> Row:
        cells = {
            "Symbol": ListingCell(trade["symbol"], link=selection.link(trade=trade["id"], before=selection.before)),
            "Side": ListingCell(trade["side"]),
            "Profit": gain(trade["profit"]),
            "Closed": ListingCell(_moment(trade["closed"])[:16]),
            "Held": ListingCell(describe(round(trade["hours"] * HOUR)), "figure"),
            "Book": ListingCell(trade["strategy"]),
            "Units": units(trade["units"]),
            "Entry": price(trade["entry_price"]),
            "Exit": price(trade["exit_price"]),
            "Return": gain(trade["net_return"], "+z.2%"),
            "Worst": figure(trade["mae"], "+z.2%"),
            "Best": figure(trade["mfe"], "+z.2%"),
            "Why in, and out": sentence(trade["entry_reason"], trade["exit_reason"]),
        }
        return Row(trade["id"], cells, "chosen" if trade["id"] == selection.trade else "")

    note = "Profit is after all costs. Choose a trade's symbol to see it on its chart."
    return listing("Closed trades", paging.trades(connection, selection), row, selection, note)


def orders(connection: sqlite3.Connection, selection: Selection) -> Listing:
    def row(order: Plain) -> Row:
        is_refused = order["status"] == "refused"
        cells = {
            "Symbol": _symbol(order, selection),
            "Units": units(order["units"]),
            "Status": ListingCell(order["status"], tone="bad" if is_refused else ""),
            "Placed": ListingCell(_moment(order["time"])),
            "Book": ListingCell(order["strategy"]),
            "Terms": ListingCell(order_terms(order["stop_price"], order["limit_price"], order["at"])),
            "Filled": units(order["filled_units"]),
            "Order": figure(order["id"], "d"),
            "Reason": sentence(order["reason"], order["last_change"]),
        }
        return Row(order["id"], cells, "bad" if is_refused else "")

    return listing("Orders", paging.orders(connection, selection), row, selection)


def order_terms(stop: float | None, limit: float | None, at: str | None) -> str:
    levels = [f"{kind} {price(level).text}" for kind, level in (("stop", stop), ("limit", limit)) if level]
    return ", ".join(levels or ["market"]) + (f" at the {at}" if at else "")


def fills(connection: sqlite3.Connection, selection: Selection) -> Listing:
    def row(fill: Plain) -> Row:
        cells = {
            "Symbol": _symbol(fill, selection),
            "Units": units(natural(fill["fixed_units"])),
            "Price": price(fill["price"]),
            "Time": ListingCell(second(fill["time"])),
            "Book": ListingCell(fill["strategy"]),
            "Realised": gain(natural(fill["realised"]) or None),
            "Cost": figure(natural(fill["fixed_fee"] + fill["slippage"]), "z,.2f"),
            "Order": figure(fill["order_id"], "d"),
            "Reason": sentence(fill["reason"], "it hung on a guess" * fill["guessed"]),
        }
        return Row(fill["id"], cells, "warning" if fill["guessed"] else "")

    note = "Realised is before commission. Cost is spread, slippage and commission."
    return listing("Fills", paging.fills(connection, selection), row, selection, note)


def entries(connection: sqlite3.Connection, selection: Selection) -> Listing:
    def row(entry: Plain) -> Row:
        cells = {
            "Kind": ListingCell(entry["kind"]),
            "Cash": gain(natural(entry["cash"])),
            "Time": ListingCell(second(entry["time"])),
            "Symbol": _symbol(entry, selection),
            "Book": ListingCell(entry["strategy"]),
            "Units": units(natural(entry["fixed_units"])),
        }
        return Row(entry["id"], cells)

    note = "Each change to a book that is not a fill."
    return listing("Entries", paging.as_stored(connection, paging.ENTRIES, selection), row, selection, note)


def alerts(connection: sqlite3.Connection, selection: Selection) -> Listing:
    def row(alert: Plain) -> Row:
        cells = {
            "Time": ListingCell(second(alert["time"])),
            "Kind": ListingCell(alert["kind"], tone="bad" if alert["kind"] in _GRAVE else "warning"),
            "Book": ListingCell(alert["strategy"]),
            "Message": sentence(alert["message"]),
        }
        return Row(alert["id"], cells, "bad" if alert["kind"] in _GRAVE else "")

    return listing("Alerts", paging.as_stored(connection, paging.ALERTS, selection), row, selection)


def listing(
    title: str, found: paging.Found, row: Callable[[Plain], Row], selection: Selection, note: str = ""
) -> Listing:
    """One page of a log, with links to the others."""
    links = {"Newest": selection.link()} if selection.before else {}
    links |= {"Older": selection.link(before=found.older)} if found.older else {}
    return Listing(title, list(map(row, found.rows)), links, note, is_log=True)


def _symbol(record: Plain, selection: Selection) -> ListingCell:
    return ListingCell(record["symbol"], link=record["symbol"] and selection.link(symbol=record["symbol"]))


def _moment(text: str) -> str:
    return text[:19].replace("T", " ")
