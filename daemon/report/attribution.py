"""Why a paper run made more or less than its backtest, in steps that add up to the gap.

Data: the backtest's own trades, valued on the paper run's bars and dividends. Fill prices: the trades that both made,
at what the paper run really paid. Interest, carry, financing and borrow fees: how much more of each it was paid. The
rest is down to sizes on the days when both held the same symbols on the same sides, and otherwise to decisions.
"""

import sqlite3
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from operator import itemgetter
from typing import Any

import msgspec

from tidewheel.daemon.core.events import Dividend
from tidewheel.daemon.core.money import natural
from tidewheel.daemon.core.records import EntryKind, Fill
from tidewheel.daemon.ledger.prices import read_actions, read_candles
from tidewheel.daemon.ledger.records import read_records
from tidewheel.daemon.report.runs import LedgerRun


class GapAttribution(msgspec.Struct, frozen=True):
    """One book's gap in profit between the first and last equity snapshots that the runs share.

    The backtest is scaled to the paper run's size.
    """

    book: str
    start: int
    end: int
    paper: float  # profit
    backtest: float
    data: float  # what the paper run gained by having other data
    fill_prices: float
    interest: float
    carry: float
    financing: float
    borrow: float
    sizes: float
    shared_trades: int
    paper_only: int
    backtest_only: int

    @property
    def decisions(self) -> float:
        explained = self.data, self.fill_prices, self.interest, self.carry, self.financing, self.borrow, self.sizes
        return self.paper - self.backtest - sum(explained)


class _BarFills(msgspec.Struct, gc=False):
    """Fills of one symbol and side within one bar. Amounts are signed, and are units times prices as quoted."""

    rate: float  # from those into the account's currency
    units: float = 0.0
    paid: float = 0.0  # with every cost
    repricing: float = 0.0  # how much more they would have cost on the paper run's bars


def attribute_gaps(paper: LedgerRun, backtest: LedgerRun) -> list[GapAttribution]:
    """Split each book's gap in profit. Books are paired by name, unless each run has just one."""
    pairs = [(name, name) for name in paper.books if name in backtest.books]
    if len(paper.books) == len(backtest.books) == 1:
        pairs = list(zip(paper.books, backtest.books, strict=True))
    query = "SELECT DISTINCT symbol FROM fill_log"
    traded = {symbol for run in (paper, backtest) for (symbol,) in run.connection.execute(query)}
    prices = _JournalPrices(paper.connection, traded)
    return [gap for own, other in pairs if (gap := _gap(_Book(paper, own, prices), _Book(backtest, other, prices)))]


def _gap(paper: "_Book", backtest: "_Book") -> GapAttribution | None:
    times = sorted(paper.equity.keys() & backtest.equity.keys())
    if len(times) < 2 or min(paper.equity[times[0]], backtest.equity[times[0]]) <= 0:
        return None
    split = partial(_split, paper, backtest, paper.equity[times[0]] / backtest.equity[times[0]])
    sizes = sum(split(start, end).decisions for start, end in _spells_alike(paper, backtest, times))
    return msgspec.structs.replace(split(times[0], times[-1]), sizes=sizes)


def _spells_alike(paper: "_Book", backtest: "_Book", times: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The start and end of each run of days on which both books held the same symbols on the same sides throughout."""

    def is_alike(day: tuple[int, int]) -> bool:
        return paper.sides(day[0]) == backtest.sides(day[0]) and paper.turns(*day) == backtest.turns(*day)

    for alike, days in groupby(pairwise(times), is_alike):
        if alike:
            spell = list(days)
            yield spell[0][0], spell[-1][1]


def _split(paper: "_Book", backtest: "_Book", scale: float, start: int, end: int) -> GapAttribution:
    """The gap between two snapshots, with nothing yet put down to sizes."""

    def more(kind: EntryKind) -> float:
        return paper.received(kind, start, end) - backtest.received(kind, start, end) * scale

    ours, theirs = paper.trades(start, end), backtest.trades(start, end)
    data = backtest.revaluation(end) - backtest.revaluation(start) + backtest.more_dividends(start, end)
    data -= sum(trade.repricing * trade.rate for trade in theirs.values())
    shared = [(own, theirs[key]) for key, own in ours.items() if key in theirs]
    fill_prices = sum(
        min(own.units, other.units * scale)
        * ((other.paid + other.repricing) / other.units - own.paid / own.units)
        * own.rate
        for own, other in shared
    )
    return GapAttribution(
        paper.name,
        start,
        end,
        paper=paper.profit[end] - paper.profit[start],
        backtest=(backtest.profit[end] - backtest.profit[start]) * scale,
        data=data * scale,
        fill_prices=fill_prices,
        interest=more("interest"),
        carry=more("carry"),
        financing=more("financing"),
        borrow=more("borrow"),
        sizes=0.0,
        shared_trades=len(shared),
        paper_only=len(ours) - len(shared),
        backtest_only=len(theirs) - len(shared),
    )


class _BarPrices(msgspec.Struct, gc=False):
    start: int
    end: int
    open: float
    close: float


class _JournalPrices:
    """The dividends that a paper run received, and its shortest bars of some symbols."""

    def __init__(self, connection: sqlite3.Connection, symbols: Collection[str]) -> None:
        self.dividends = [action for action in read_actions(connection) if isinstance(action, Dividend)]
        self._candles = read_candles(connection, symbols)

    def bar(self, symbol: str, time: int) -> _BarPrices | None:
        """The symbol's last bar to have started by then."""
        if not (own := self._candles.get(symbol)) or (row := own.starts.searchsorted(time, "right") - 1) < 0:
            return None
        return _BarPrices(own.starts.item(row), own.ends.item(row), own.values.item(0, row), own.values.item(3, row))

    def close(self, symbol: str, time: int) -> float | None:
        """The last close that was known by then."""
        if not (own := self._candles.get(symbol)) or (row := own.ends.searchsorted(time, "right") - 1) < 0:
            return None
        return own.values.item(3, row)


class _RunningTotal:
    """A sum of dated amounts, to be read at any time."""

    def __init__(self, amounts: Iterable[tuple[int, int]] = ()) -> None:
        ordered = sorted(amounts, key=itemgetter(0))
        self._times, self._totals = [time for time, _ in ordered], [0, *accumulate(amount for _, amount in ordered)]

    def at(self, time: int) -> float:
        return natural(self._totals[bisect_right(self._times, time)])


class _Book:
    def __init__(self, run: LedgerRun, name: str, prices: _JournalPrices) -> None:
        self.name, self._run, self._prices = name, run, prices
        snapshots = self._rows("SELECT time, equity, funded FROM mark_log WHERE strategy = ?")
        self.equity = {time: natural(equity) for time, equity, _ in snapshots}
        self.profit = {time: natural(equity - funded) for time, equity, funded in snapshots}
        self._at_close = {
            order for (order,) in self._rows("SELECT id FROM order_log WHERE strategy = ? AND at = 'close'")
        }
        self._resting = {
            order for (order,) in self._rows('SELECT id FROM order_log WHERE strategy = ? AND ("limit" OR stop)')
        }
        fills = read_records(run.connection, Fill, "WHERE strategy = ? ORDER BY rowid", name)
        self._all_fills = sorted(fills, key=self._moment)
        self._fills = defaultdict[str, list[Fill]](list)
        units = defaultdict[str, list[tuple[int, int]]](list)
        for fill in self._all_fills:
            self._fills[fill.symbol].append(fill)
            units[fill.symbol].append((self._moment(fill) + 1, fill.fixed_units))
        cash = defaultdict[str, list[tuple[int, int]]](list)
        query = "SELECT time, kind, symbol, fixed_units, cash FROM entry_log WHERE strategy = ?"
        for time, kind, symbol, restated, amount in self._rows(query):
            cash[kind].append((time, amount))
            if restated:  # by a split or a rename
                units[symbol].append((time, restated))
        self._units = {symbol: _RunningTotal(own) for symbol, own in units.items()}
        self._cash = defaultdict(_RunningTotal, {kind: _RunningTotal(own) for kind, own in cash.items()})
        self._closes = defaultdict[int, dict[str, float]](dict)
        for time, symbol, price in self._rows("SELECT time, symbol, price FROM close_log WHERE strategy = ?"):
            self._closes[time][symbol] = price

    def trades(self, start: int, end: int) -> dict[tuple[str, bool, int], _BarFills]:
        trades: dict[tuple[str, bool, int], _BarFills] = {}
        for fill in self._fills_between(start, end):
            bar, rate = self._prices.bar(fill.symbol, self._moment(fill)), _rate(fill)
            trade = trades.setdefault((fill.symbol, fill.units > 0, self._period(fill)), _BarFills(rate))
            trade.units += abs(fill.units)
            trade.paid += fill.units * fill.price + fill.fee / rate
            trade.repricing += fill.units * self._price_difference(fill, bar)
        return trades

    def sides(self, time: int) -> dict[str, bool]:
        """Whether each position at an equity snapshot is long."""
        return {symbol: held > 0 for symbol, units in self._units.items() if (held := units.at(time))}

    def turns(self, start: int, end: int) -> set[tuple[str, int, int]]:
        """The symbol, bar and new side of each fill that opened, closed or reversed a position."""
        found = set()
        for fill in self._fills_between(start, end):
            before, after = (_sign(self._held(fill.symbol, self._moment(fill) + step)) for step in (0, 1))
            if before != after:
                found.add((fill.symbol, self._period(fill), after))
        return found

    def revaluation(self, time: int) -> float:
        """How much more the positions held at an equity snapshot are worth at the paper run's closes."""
        closes = dict(self._closes[time])
        if time == self._run.status["time"]:
            books = (book for book in self._run.status["books"] if book["name"] == self.name)
            closes |= {each["symbol"]: each["price"] for book in books for each in book["positions"]}
        total = 0.0
        for symbol, fills in self._fills.items():
            if units := self._held(symbol, time):
                later = bisect_left(fills, time, key=self._moment)
                nearest = min(fills[max(later - 1, 0) : later + 1], key=lambda fill: abs(fill.time - time))
                own, other = closes.get(symbol), self._prices.close(symbol, time)
                # A book of many symbols keeps no closes, so its nearest fill has to tell how the prices differed.
                guess = self._price_difference(nearest, self._prices.bar(symbol, self._moment(nearest)))
                total += units * (other - own if own and other else guess) * _rate(nearest)
        return total

    def more_dividends(self, start: int, end: int) -> float:
        """How much more its positions would have been paid by the paper run's dividends."""
        due = sum(
            self._held(each.symbol, each.known_at) * each.amount * _rate(fills[-1])
            for each in self._prices.dividends
            if start < each.known_at <= end and (fills := self._fills.get(each.symbol))
        )
        return due - self.received("dividend", start, end)

    def received(self, kind: EntryKind, start: int, end: int) -> float:
        """The cash of its entries of one kind, between two of its equity snapshots."""
        # A book that opens at the very end of a day is paid for that night after its first snapshot.
        since = start - (start == min(self.profit) and not self.profit[start])
        return self._cash[kind].at(end) - self._cash[kind].at(since)

    def _held(self, symbol: str, time: int) -> float:
        return self._units[symbol].at(time)

    def _fills_between(self, start: int, end: int) -> list[Fill]:
        first, last = (bisect_left(self._all_fills, time, key=self._moment) for time in (start, end))
        return self._all_fills[first:last]

    def _period(self, fill: Fill) -> int:
        """The start of the paper run's bar that a fill was in, or its own time if there is none."""
        bar = self._prices.bar(fill.symbol, time := self._moment(fill))
        return bar.start if bar and time < bar.end else time

    def _moment(self, fill: Fill) -> int:
        """The time that places a fill in its bar: just before the end for a close, as the next bar may start then."""
        return fill.time - (fill.order_id in self._at_close)

    def _price_difference(self, fill: Fill, bar: _BarPrices | None) -> float:
        """The paper run's open or close, less the one that this fill was made at; 0 for any other fill."""
        if not bar or fill.order_id in self._resting or fill.time not in (bar.start, bar.end):
            return 0.0
        mid = fill.price - natural(fill.slippage) / _rate(fill) / fill.units
        return (bar.open if fill.time == bar.start else bar.close) - mid

    def _rows(self, query: str) -> list[Any]:
        return self._run.connection.execute(query, [self.name]).fetchall()


def _sign(units: float) -> int:
    return (units > 0) - (units < 0)


def _rate(fill: Fill) -> float:
    """What one unit gained in the account's currency when the price rose by 1, with any multiplier or pence."""
    return fill.value / abs(fill.fixed_units * fill.price) if fill.value else 1.0
