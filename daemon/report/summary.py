"""A ledger's results in a few figures, each beside its benchmark and its uncertainty."""

import sqlite3
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from tidewheel.daemon.core.errors import some
from tidewheel.daemon.core.lab import Curve
from tidewheel.daemon.core.records import Halt
from tidewheel.daemon.core.times import iso, last_day, to_time
from tidewheel.daemon.ledger.records import has_column, read_records
from tidewheel.daemon.ledger.trades.statistics import MAIN_FIGURES, read_statistics
from tidewheel.daemon.models.performance import LEAST_DAYS, LEAST_YEARS, first_day, measure, ruined_at
from tidewheel.daemon.models.verdict import Verdict, judge
from tidewheel.daemon.report.caveats import caveats, guessed_trades, margin_calls
from tidewheel.daemon.report.profit import signed_parts
from tidewheel.daemon.report.runs import LedgerRun
from tidewheel.daemon.report.standings import standings
from tidewheel.daemon.report.text import SYNTHETIC, aligned, bullet, counted, printable, shown

Summary = dict[str, Any]
_SALES_NAMED = 5


def summarise(connection: sqlite3.Connection) -> Summary:
    """The account's figures, with each book's under `strategies`. It is what `replay --json` prints."""
    run = LedgerRun("", connection)
    status, setup, trades = run.status, run.setup, read_statistics(connection)
    fills = _with_total(connection.execute("SELECT strategy, count(*) FROM fill_log GROUP BY 1"))
    fits = _with_total(connection.execute("SELECT strategy, count(*) FROM fit_log WHERE status = 'ok' GROUP BY 1"))
    calls, guesses = _with_total(margin_calls(connection).items()), _with_total(guessed_trades(connection).items())

    def figures(name: str, curve: Curve, verdict: Verdict, equity_now: float) -> Summary:
        return {
            "benchmark": run.benchmarks[name],
            "verdict": msgspec.to_builtins(verdict),
            **_curve_figures(curve, equity_now),
            **run.profits[name].amounts(),
            **{key: getattr(trades[name], key) for key in MAIN_FIGURES},
            "fills": fills[name],
            "fits": fits[name],
            "guessed_trades": guesses[name],
            "margin_calls": calls[name],
        }

    states = {book["name"]: book for book in status["books"]}
    books = {
        each.name: figures(each.name, each.curve, each.verdict, state["equity"])
        | {key: state[key] for key in ("state", "why")}
        for each in standings(run)
        if (state := states.get(each.name))
    }
    unfitted = [
        f"{book['name']} was never fitted: {book['model']['note']}"
        for book in status["books"]
        if book["model"] and not fits[book["name"]] and fills[book["name"]]
    ]
    return figures("", run.account, judge(run.account, run.benchmarks[""]), status["equity"]) | {
        "mode": setup.mode,
        "currency": setup.currency,
        "synthetic": status["synthetic"],
        "strategies": books,
        "notes": [
            *setup.notes,
            *_warnings(connection),
            *_broker_notes(connection, status["stale"]),
            *_model_notes(connection, books),
            *unfitted,
        ],
    }


def _with_total(counts: Iterable[tuple[str, int]]) -> Counter[str]:
    """Each book's count by name, and the account's under ""."""
    found = Counter(dict(counts))
    found[""] = found.total()
    return found


def _curve_figures(curve: Curve, equity_now: float) -> Summary:
    """A curve's figures. That of a ruined book ends before its last positions are closed, so its equity is today's."""
    has_snapshots = len(curve.times) > 0
    return {
        "start": iso(curve.times[0]) if has_snapshots else None,
        "end": iso(curve.times[-1]) if has_snapshots else None,
        "equity": float(curve.equity[-1]) if has_snapshots and ruined_at(curve) is None else equity_now,
        **msgspec.structs.asdict(measure(curve)),
    }


def _warnings(connection: sqlite3.Connection) -> list[str]:
    """Ruin, refused orders, failed fits and halts, which all qualify the figures."""
    refused = "SELECT strategy, count(*), reason FROM order_log WHERE status = 'refused' GROUP BY strategy"
    failed = "SELECT strategy, count(*), error, max(time) FROM fit_log WHERE status = 'failed' GROUP BY strategy"
    halted = read_records(connection, Halt, "WHERE halted ORDER BY rowid")
    ruined = "SELECT strategy, min(time) FROM equity WHERE equity <= 0 AND funded GROUP BY strategy"
    return [
        *(
            f"{name}: it had lost everything by {time[:10]}, so its returns end there"
            for name, time in connection.execute(ruined)
        ),
        *(f"{name}: {count:,} of its orders refused, as in: {why}" for name, count, why in connection.execute(refused)),
        *(
            f"{name}: {count:,} of its fits failed, the last with {why}"
            for name, count, why, _ in connection.execute(failed)
        ),
        *map(_halt_note, halted),
    ]


def _halt_note(halt: Halt) -> str:
    what = f"{halt.symbol} halted" if halt.symbol else "halted"
    return f"{halt.strategy or 'the account'}: {what} at {iso(halt.time)[:19]}Z: {halt.reason}"


def _broker_notes(connection: sqlite3.Connection, stale: list[str]) -> list[str]:
    """The caveats, sales away from the market, and cut orders."""
    notes = caveats(connection)
    sales = "SELECT strategy, time, message FROM alerts WHERE kind = 'closed out' ORDER BY strategy"
    for name, own in groupby(connection.execute(sales), itemgetter(0)):
        named = [f"{time[:10]} {message}" for _, time, message in own]
        more = f"; and {len(named) - _SALES_NAMED:,} more, all in the ledger's alerts" if named[_SALES_NAMED:] else ""
        notes.append(f"{name}: {'; '.join(named[:_SALES_NAMED])}{more}")
    notes += [
        f"{name}: {counted(count, 'order')} cut, as in: {reason}" for name, (count, reason) in _cuts(connection).items()
    ]
    return notes + ([f"held at prices that have stopped coming: {some(stale)}"] if stale else [])


def _cuts(connection: sqlite3.Connection) -> dict[str, tuple[int, str]]:
    query = "SELECT strategy, count(DISTINCT id), reason FROM order_log WHERE cut GROUP BY strategy"
    found = connection.execute(query) if has_column(connection, "order_log", "cut") else ()
    return {name: (count, reason) for name, count, reason in found}


def _model_notes(connection: sqlite3.Connection, books: Summary) -> list[str]:
    """The `note` of each strategy's last model, unless the book's `why` already includes it."""
    query = (
        "SELECT strategy, json_extract(model, '$.note'), max(time) FROM fit_log WHERE status = 'ok' GROUP BY strategy"
    )
    return [
        f"{name}'s last model: {note}"
        for name, note, _ in connection.execute(query)
        if isinstance(note, str) and name in books and note not in books[name]["why"]
    ]


def failures(summary: Summary) -> list[str]:
    """For each strategy whose every fit failed, why. Its figures are then not those of its idea."""
    verdicts = (book["verdict"] for book in summary["strategies"].values())
    return [each["text"] for each in verdicts if each["finding"] == "failed"]


def as_text(summary: Summary) -> str:
    """Any failure, then each strategy beside its own benchmark, then all the figures and notes."""
    books: dict[str, Summary] = summary["strategies"]
    columns = [*books.items(), *([("account", summary)] if len(books) > 1 else [])]
    cells = [_column(name, each, summary["currency"]) for name, each in columns]
    table = aligned([[label, *(column[row][1] for column in cells)] for row, (label, _) in enumerate(cells[0])])
    remarks = [
        f"Figures use daily returns, {shown(summary['periods_per_year'], '.0f')} to a year; ratios, those above cash."
    ]
    if not _has_ratios(summary):
        remarks = ["The run is too short for yearly rates and ratios."]
    remarks += [f"{name}: {book['why']}" for name, book in books.items() if book["why"] and not book["fills"]]
    remarks += summary["notes"]
    opening = [
        *("\n".join(map(printable, each.splitlines())) for each in failures(summary)),
        SYNTHETIC * summary["synthetic"],
    ]
    return "\n\n".join(filter(None, [*opening, _verdicts(books), table, "\n".join(map(bullet, remarks))]))


def _verdicts(books: dict[str, Summary]) -> str:
    rows = [
        [
            name,
            shown(book["total_return"], "+,.1%"),
            book["benchmark"],
            shown(book["benchmark_total_return"], "+,.1%"),
            shown(book["verdict"]["alpha"], "+z,.1%"),
            book["verdict"]["brief"],
        ]
        for name, book in books.items()
    ]
    return aligned([["Strategy", "Return", "Benchmark", "Its return", "Alpha a year", "Verdict"], *rows], {0, 2, 5})


def _has_ratios(figures: Summary) -> bool:
    return bool(figures["years"] * figures["periods_per_year"] >= LEAST_DAYS)


def _column(name: str, figures: Summary, currency: str) -> list[tuple[str, str]]:
    def figure(key: str, spec: str) -> str:
        return shown(figures[key], spec)

    def yearly(key: str, spec: str = "+.1%") -> str:
        return figure(key, spec) if figures["years"] >= LEAST_YEARS else "-"

    def ratio(key: str) -> str:
        return figure(key, ".2f") if _has_ratios(figures) else "-"

    has_sharpe = ratio("sharpe") != "-"
    return [
        ("", name),
        ("From", first_day(to_time(figures["start"]), to_time(figures["end"])) if figures["start"] else "-"),
        ("To", last_day(to_time(figures["end"])) if figures["years"] else (figures["end"] or "-")[:10]),
        (f"Equity, {currency}", figure("equity", ",.2f")),
        ("Profit since it opened", figure("profit", "+z,.2f")),
        *((f"  {label.lower()}", shown(amount, "+z,.2f")) for label, amount in signed_parts(figures).items()),
        ("Return after costs", figure("total_return", "+.1%")),
        ("  before costs", figure("total_return_before_costs", "+.1%")),
        ("CAGR after costs", yearly("cagr")),
        ("  before costs", yearly("cagr_before_costs")),
        ("  of the benchmark", yearly("benchmark_cagr")),
        ("  of cash", yearly("cash_cagr")),
        ("Sharpe", ratio("sharpe")),
        ("  95% interval", f"{figure('sharpe_low', '.1f')} to {figure('sharpe_high', '.1f')}" if has_sharpe else "-"),
        ("  of the benchmark", ratio("benchmark_sharpe")),
        ("Worst drawdown", figure("max_drawdown", ".1%")),
        ("Turnover a year", yearly("turnover", ",.1f")),
        ("Closed trades", figure("trades", ",")),
        ("  win rate", figure("win_rate", ".1%")),
        ("  profit factor", figure("profit_factor", ",.2f")),
        (f"  expectancy, {currency}", figure("expectancy", "+z,.2f")),
        ("Fills", figure("fills", ",")),
        ("Fits", figure("fits", ",")),
    ]
