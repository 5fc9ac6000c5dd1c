"""Words the daily digest: profit, trades and health."""

import sqlite3
from pathlib import Path

from tidewheel.daemon.core.money import natural
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.ledger.status import health, read_status
from tidewheel.daemon.live.day_profits import profits_between, session_ends
from tidewheel.daemon.live.notifications.channels import Notice
from tidewheel.daemon.live.notifications.messages import clipped
from tidewheel.daemon.report.text import counted, day


def digest_message(ledger: Path, ledger_name: str, after: int, until: int) -> Notice | None:
    """One digest of the days between two day's ends. There is none if they had no bars and all is well."""
    with reading(ledger) as connection:
        status = read_status(connection)
        well, words = health(status, running=True, now=status["written"])
        sessions = [end for end in session_ends(connection) if after < end <= until]
        if well and not sessions:
            return None
        profits = profits_between(connection, after, until)
        trading, alerts = _trading(connection, after, until), _count(connection, "alert_log", after, until)
    currency, books = status["currency"], status["books"]
    if sessions:
        when = f"from {day(sessions[0])} to" if len(sessions) > 1 else "on"
        headline = f"{sum(profits.values()):+z,.2f} {currency} {when} {day(sessions[-1])}"
    else:
        headline = f"no bars on {day(until)}"
    lines = [
        f"Health: {'all is well' if well else clipped(words)}; {counted(alerts, 'alert')}.",
        f"Equity now: {status['equity']:,.2f} {currency}; profit since the start {status['profit']:+z,.2f}.",
        *(
            f"{book['name']}: {profits.get(book['name'], 0):+z,.2f}; {book['state']}, "
            f"{counted(len(book['positions']), 'position')}."
            for book in books
        ),
        *trading,
    ]
    return Notice(f"{ledger_name}: {headline}" + ", needs care" * (not well), lines, "info" if well else "warning")


def _trading(connection: sqlite3.Connection, after: int, until: int) -> list[str]:
    fills = counted(_count(connection, "fill_log", after, until), "fill")
    query = "SELECT profit, symbol, strategy FROM trade_log WHERE closed > ? AND closed <= ? ORDER BY profit"
    if not (trades := connection.execute(query, [after, until]).fetchall()):
        return [f"{fills}; no trade closed."]
    wins, total = sum(profit > 0 for profit, _, _ in trades), natural(sum(profit for profit, _, _ in trades))
    extremes = {"The best was": trades[-1], "The worst was": trades[0]} if len(trades) > 1 else {"It was": trades[0]}
    return [
        f"{fills}; {counted(len(trades), 'trade')} closed, {wins:,} with a profit, for {total:+z,.2f} in all.",
        *(f"{word} {symbol} in {book}: {natural(profit):+z,.2f}." for word, (profit, symbol, book) in extremes.items()),
    ]


def _count(connection: sqlite3.Connection, table: str, after: int, until: int) -> int:
    query = f"SELECT count(*) FROM {table} WHERE time > ? AND time <= ?"
    return int(connection.execute(query, [after, until]).fetchone()[0])
