"""The tables of how things stand: books, positions, open orders, feeds and models. Any in trouble come first."""

import sqlite3
from collections import Counter
from collections.abc import Mapping

from tidewheel.daemon.core.money import natural
from tidewheel.daemon.core.times import describe
from tidewheel.daemon.ledger.status import is_failing, is_stopped
from tidewheel.daemon.live.dashboard.follower import Sums
from tidewheel.daemon.live.dashboard.history import order_terms
from tidewheel.daemon.live.dashboard.listing import (
    Listing,
    ListingCell,
    Plain,
    Row,
    figure,
    gain,
    one_page,
    price,
    sentence,
    units,
)
from tidewheel.daemon.live.dashboard.selection import Selection
from tidewheel.daemon.report.text import minute, second

Realised = Counter[tuple[str, str]]  # fixed-point, by book and symbol


def realised_profits(connection: sqlite3.Connection, trades: Sums) -> Realised:
    """What closed trades have made, and what open ones have booked so far."""
    realised = Counter({key: gains + losses for key, (_, _, gains, losses) in trades.items()})
    for book, symbol, booked in connection.execute("SELECT strategy, symbol, profit FROM open_trade_log"):
        realised[book, symbol] += booked
    return realised


def books(
    chosen: list[Plain], last_session: Mapping[str, float], realised: Realised | None, selection: Selection
) -> Listing:
    def row(book: Plain) -> Row:
        name, stopped = book["name"], is_stopped(book)
        amounts = (amount for (own, _), amount in (realised or {}).items() if own == name)
        cells = {
            "Book": ListingCell(name, link=selection.link(book=name)),
            "State": ListingCell(
                book["state"], tone="bad" if stopped else "" if book["state"] == "trading" else "warning"
            ),
            "Today": gain(book["profit_today"]),
            "Last session": gain(last_session.get(name)),
            "Profit": gain(book["profit"]),
            "Realised": gain(None if realised is None else natural(sum(amounts))),
            "Equity": figure(book["equity"], ",.2f"),
            "Cash": figure(book["cash"], "z,.2f"),
            "Why": sentence(book["why"]),
        }
        return Row(name, cells, "bad" if stopped else "")

    return Listing("Books", sorted(map(row, chosen), key=lambda each: not each.mark))


def positions(status: Plain, trades: Sums, realised: Realised | None, selection: Selection) -> Listing:
    """What is held, the largest first; and then each symbol that is now flat, the most profitable first.

    With no `realised`, the trades have yet to be added up, and what comes from them is left blank.
    """
    is_summed, made = realised is not None, realised or Realised()
    held = {(book["name"], each["symbol"]): each for book in status["books"] for each in book["positions"]}
    stale = {key for key in held if key[1] in status["stale"]}

    def row(key: tuple[str, str]) -> Row:
        (book, symbol), position, (count, wins, *_) = key, held.get(key, {}), trades.get(key, (0, 0))
        cells = {
            "Symbol": ListingCell(symbol, link=selection.link(view="trades", book=book, symbol=symbol, search="")),
            "Units": units(position.get("units")),
            "Unrealised": gain(position.get("unrealised")),
            "Realised": gain(natural(made[key]) if is_summed else None),
            "Book": ListingCell(book),
            "Value": figure(position.get("value"), "z,.2f"),
            "Average price": price(position.get("average_price")),
            "Price": ListingCell(price(position.get("price")).text + " (stale)" * (key in stale), "figure"),
            "Trades": figure(count if is_summed else None, ",d"),
            "Win rate": figure(wins / count if count else None, ".0%"),
        }
        return Row(key, cells, "warning" if key in stale else "")

    def rank(key: tuple[str, str]) -> tuple[object, ...]:
        return key not in stale, -abs(held[key]["value"] or 0) if key in held else 1, -made[key], key

    keys = sorted((key for key in {*held, *made} if selection.covers(*key)), key=rank)
    page, links = one_page(keys, selection)
    count = sum(key in held for key in keys)
    note = f"{count:,} held, and {len(keys) - count:,} now flat. Realised is after all costs, with dividends and carry."
    return Listing("Positions", list(map(row, page)), links, note if keys and is_summed else "")


def open_orders(status: Plain, selection: Selection) -> Listing:
    def row(book: str, order: Plain) -> Row:
        cells = {
            "Symbol": ListingCell(order["symbol"], link=selection.link(view="orders", symbol=order["symbol"])),
            "Units": units(order["units"]),
            "Terms": ListingCell(order_terms(order["stop"], order["limit"], order["at"])),
            "Placed": ListingCell(second(order["time"])),
            "Book": ListingCell(book),
            "Order": figure(order["id"], "d"),
            "Reason": sentence(order["reason"]),
        }
        return Row(order["id"], cells)

    waiting = [
        (book["name"], order)
        for book in status["books"]
        for order in book["orders"]
        if selection.covers(book["name"], order["symbol"], order["reason"])
    ]
    page, links = one_page(sorted(waiting, key=lambda pair: -pair[1]["id"]), selection)
    return Listing("Open orders", [row(*pair) for pair in page], links)


def feeds(status: Plain) -> Listing:
    def row(feed: Plain) -> Row:
        progress = f": {feed['backfilled']:,} of {feed['to_backfill']:,}" * (feed["state"] == "backfilling")
        cells = {
            "Feed": ListingCell(feed["name"]),
            "State": ListingCell(feed["state"] + progress, tone="bad" if is_failing(feed) else ""),
            "Newest event": ListingCell(_age(feed["last_event"], status)),
            "Last error": sentence(feed["last_error_at"] and f"{minute(feed['last_error_at'])}: {feed['last_error']}"),
        }
        return Row(feed["name"], cells, "bad" if is_failing(feed) else "")

    ranked = sorted(status["feeds"], key=lambda feed: (not is_failing(feed), feed["last_event"] or 0))
    return Listing("Feeds", list(map(row, ranked)))


def models(chosen: list[Plain], status: Plain) -> Listing:
    def row(name: str, model: Plain) -> Row:
        fitted, due = model["fitted"], model["next_refit"]
        refit = f"{minute(due)}, in {describe(due - status['time'])}" if due else "never"
        cells = {
            "Book": ListingCell(name),
            "In use": ListingCell(f"{minute(fitted)}, {_age(fitted, status)}" if fitted else "none"),
            "Next refit": ListingCell("running now" if model["fitting"] else refit),
            "Note": sentence(model["note"]),
        }
        return Row(name, cells)

    return Listing("Models", [row(book["name"], book["model"]) for book in chosen if book["model"]])


def _age(time: int | None, status: Plain) -> str:
    return f"{describe(max(0, status['time'] - time))} ago" if time else "none yet"
