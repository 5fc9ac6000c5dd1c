"""The tables of the mirrors: their state, the gap to our fills, the positions that differ, and the broker's orders."""

import sqlite3
from collections.abc import Sequence

from tidewheel.daemon.ledger.mirror.gaps import FillGap, has_mirror_orders
from tidewheel.daemon.ledger.status import mirror_troubles
from tidewheel.daemon.live.dashboard import history, paging
from tidewheel.daemon.live.dashboard.listing import Listing, ListingCell, Plain, Row, figure, price, sentence, units
from tidewheel.daemon.live.dashboard.selection import Selection
from tidewheel.daemon.report.mirrors import DIFFERENCE_COLUMNS, GAP_COLUMNS, GAP_NOTE, difference_rows, gap_row
from tidewheel.daemon.report.text import second

_MOST_DIFFERENCES = 50


def states(mirrors: Sequence[Plain], selection: Selection) -> Listing:
    def row(mirror: Plain) -> Row:
        cells = {
            "Mirror": ListingCell(mirror["name"], link=selection.link(view="mirror")),
            "State": ListingCell(mirror["state"], tone="bad" if mirror["state"] == "failing" else ""),
            "Symbols that differ": figure(len(mirror["differences"]), ",d"),
            "Why": sentence(*mirror_troubles(mirror), mirror["why"]),
        }
        return Row(mirror["name"], cells, "bad" if mirror_troubles(mirror) else "")

    return Listing("Mirrors", list(map(row, mirrors)))


def gaps(found: Sequence[FillGap]) -> Listing:
    def row(texts: list[str]) -> Row:
        cells = [*map(ListingCell, texts[:3]), *(ListingCell(text, "figure") for text in texts[3:])]
        return Row(texts[:3], dict(zip(GAP_COLUMNS, cells, strict=True)))

    return Listing("The gap to our fills", [row(gap_row(each)) for each in found], note=GAP_NOTE)


def differences(mirrors: Sequence[Plain], selection: Selection) -> Listing:
    def row(symbol: str, mirror: str, state: str, paper: str, broker: str, why: str) -> Row:
        cells = (
            ListingCell(symbol),
            ListingCell(mirror),
            ListingCell(state),
            ListingCell(paper, "figure"),
            ListingCell(broker, "figure"),
            sentence(why),
        )
        is_grave = state in ("paused", "behind")
        return Row((mirror, symbol), dict(zip(DIFFERENCE_COLUMNS, cells, strict=True)), "bad" if is_grave else "")

    found = [each for each in difference_rows(mirrors) if selection.covers(selection.book, each[0], each[-1])]
    note = f"The first {_MOST_DIFFERENCES} of {len(found):,}." if found[_MOST_DIFFERENCES:] else ""
    return Listing("Positions that differ", [row(*each) for each in found[:_MOST_DIFFERENCES]], note=note)


def orders(connection: sqlite3.Connection, selection: Selection) -> Listing:
    def row(order: Plain) -> Row:
        has_failed = order["status"] in ("rejected", "lost")
        cells = {
            "Symbol": ListingCell(order["symbol"], link=selection.link(symbol=order["symbol"])),
            "Units": units(float(order["units"])),
            "Status": ListingCell(order["status"], tone="bad" if has_failed else ""),
            "Sent": ListingCell(second(order["time"])),
            "Mirror": ListingCell(order["mirror"]),
            "Filled": units(float(order["filled"])),
            "Broker's price": price(order["price"]),
            "Our price": price(order["paper_price"]),
            "Our order": figure(order["paper_order"], "d"),
            "Reason": sentence(order["reason"]),
        }
        return Row(order["client_id"], cells, "bad" if has_failed else "")

    found = paging.mirror_orders(connection, selection) if has_mirror_orders(connection) else paging.Found([], 0)
    return history.listing("The broker's orders", found, row, selection, "Each is for the sum of its mirror's books.")
