"""Words the alerts or fills between two rows of a ledger as one message, which stays short however many there are."""

from pathlib import Path

from tidewheel.daemon.core.money import natural
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.live.notifications.channels import Notice
from tidewheel.daemon.report.text import counted, minute

_MOST_LINES = 10
_LONGEST_LINE = 400


def alerts_message(ledger: Path, ledger_name: str, after: int, until: int) -> Notice:
    """The newest alerts of each kind, so that a run of one kind hides no other. Repeats are counted."""
    query = """SELECT kind, message, max(time), count(*) FROM alert_log WHERE rowid > ? AND rowid <= ?
        GROUP BY kind, message ORDER BY max(rowid)"""
    kinds: dict[str, list[tuple[str, int, int]]] = {}
    with reading(ledger) as connection:
        for kind, message, time, count in connection.execute(query, [after, until]):
            kinds.setdefault(kind, []).append((message, time, count))
    lines, each = [], _share_of_lines([len(alerts) for alerts in kinds.values()])
    for kind, alerts in kinds.items():
        for message, time, count in alerts[-each:]:
            lines.append(f"{minute(time)} UTC: {clipped(message)}" + f" ({count:,} times)" * (count > 1))
        if earlier := sum(count for _, _, count in alerts[:-each]):
            lines.append(f"And {earlier:,} earlier of the kind '{kind}'; the dashboard has them all.")
    total = sum(count for alerts in kinds.values() for _, _, count in alerts)
    return Notice(f"{ledger_name}: {counted(total, 'alert')} ({', '.join(kinds)})", lines, "warning")


def _share_of_lines(counts: list[int]) -> int:
    """The most alerts of each kind that fit in one message, and at least one."""
    fitting = (each for each in range(_MOST_LINES, 1, -1) if sum(min(count, each) for count in counts) <= _MOST_LINES)
    return next(fitting, 1)


def fills_message(ledger: Path, ledger_name: str, after: int, until: int) -> Notice:
    query = "SELECT time, strategy, symbol, fixed_units, price FROM fill_log WHERE rowid > ? AND rowid <= ?"
    with reading(ledger) as connection:
        fills = connection.execute(query, [max(after, until - _MOST_LINES), until]).fetchall()
    lines = [
        f"{minute(time)} UTC: {book} {'bought' if units > 0 else 'sold'} {abs(natural(units)):,.10g} {symbol} "
        f"at {price:,.7g}"
        for time, book, symbol, units, price in fills
    ]
    if earlier := until - after - len(fills):
        lines.append(f"And {earlier:,} earlier; the dashboard has them all.")
    return Notice(f"{ledger_name}: {counted(until - after, 'fill')}", lines)


def trial_message() -> Notice:
    return Notice("Tidewheel: a test", ["This channel works. Alerts and the daily digest will come here."])


def clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}..."
