"""The days that have ended, kept so that data which comes late can restate their equity rows."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from copy import copy
from math import isclose, prod
from typing import NamedTuple

import msgspec

from tidewheel.daemon.broker.base import Broker
from tidewheel.daemon.core.events import Action, Bar, Event, Rename, in_order
from tidewheel.daemon.core.records import ClosingPrice, EquitySnapshot, Fill, LedgerEntry, Record
from tidewheel.daemon.core.times import DAY, FOREVER
from tidewheel.daemon.engine.day_end import FEW_SYMBOLS, DayEnd
from tidewheel.daemon.engine.plan import EnginePlan
from tidewheel.daemon.engine.runner import StrategyRunner
from tidewheel.daemon.portfolio.account import Account
from tidewheel.daemon.portfolio.holdings import Holdings
from tidewheel.daemon.portfolio.securities import Securities, price_after

KEPT_FOR = 100 * DAY  # before the newest bar; and for as long as a position lacks its bars


class ClosedDay(msgspec.Struct):
    """How things stood at one day's end, as far as is known so far. Books and benchmarks are by strategy."""

    time: int
    is_session: bool  # whether any bar ended in it
    prices: dict[str, tuple[int, float]]  # each symbol's last, after the time at which it traded
    books: dict[str, Holdings]
    benchmark_start: dict[str, dict[str, float]]  # the value of each of its symbols
    benchmark_end: dict[str, dict[str, float]]
    rows: dict[str, EquitySnapshot] = {}  # as the ledger has them
    rebalanced: set[str] = set()  # the benchmarks that bought equal amounts afresh at its closes
    repriced: set[str] = set()  # the symbols whose closes the ledger does not have yet

    def benchmark_growth(self, name: str) -> float:
        end = self.benchmark_end.get(name)
        return sum(end.values()) / sum(self.benchmark_start[name].get(each, 1.0) for each in end) if end else 1.0


class Restated(NamedTuple):
    """A book's equity at the start of a day, and at its end: as it stood in the ledger, and as it now stands."""

    start: int
    before: int
    after: int


class RestatingDayEnd(DayEnd):
    """Ends each day on time, and writes its rows again when late prices, fills or actions change them."""

    def __init__(self, account: Account, runners: dict[str, StrategyRunner], plan: EnginePlan) -> None:
        super().__init__(account, runners)
        self._plan = plan
        self._days: list[ClosedDay] = []
        # Not the account's own books: in a recovery those have a step's fills before its days have ended.
        self._books: dict[str, Holdings] = {}
        self._benchmark_start: dict[str, dict[str, float]] = {}  # of the day that is under way
        self._actions: list[Action] = []
        self._outdated: set[int] = set()  # the times of the days whose rows may have changed
        self._was_restated = False  # since the last day ended

    @property
    def last_time(self) -> int:
        """When the last day that is kept ended."""
        return self._days[-1].time if self._days else 0

    @property
    def is_outdated(self) -> bool:
        return bool(self._outdated)

    def run(self, broker: Broker, time: int) -> None:
        is_session, start = self._securities.last_bar_end > (self._last or time - DAY), self._benchmark_start
        end = self._benchmark_values()
        super().run(broker, time)
        if not self._books:
            return
        prices = {symbol: each.closing_price() for symbol, each in self._securities.items() if each.price > 0}
        books = {name: copy(book) for name, book in self._books.items()}
        self._days.append(ClosedDay(time, is_session, prices, books, {name: start.get(name, {}) for name in end}, end))
        held = (self._securities[symbol].last_bar_end for book in books.values() for symbol in book.positions)
        self._days = self._since(min(time, self._securities.last_bar_end - KEPT_FOR, *held))
        self._actions = [action for action in self._actions if action.known_at > self._days[0].time - DAY]
        self._benchmark_start = {}
        self._start_benchmarks(self._runners)
        if self._was_restated and not is_session:
            self._rebase_benchmarks()
        self._was_restated = False

    def note_records(self, records: Iterable[Record], event: Event, now: int) -> None:
        """Book a step's records on every day that ended after they took effect."""
        for record in records:
            if type(record) is EquitySnapshot:
                for day in self._since(record.time)[:1]:
                    day.rows |= {record.strategy: record} if day.time == record.time else {}
            elif type(record) is Fill or (type(record) is LedgerEntry and record.kind != "rename"):
                self._books.setdefault(record.strategy, Holdings()).apply(record)
                for day in self._since(_effective_time(record, event, now)):
                    if record.strategy in day.books:
                        day.books[record.strategy].apply(record)
                        if type(record) is Fill or record.kind not in ("financing", "borrow"):  # type: ignore[union-attr]
                            self._outdated.add(day.time)

    def note_bar(self, bar: Bar) -> None:
        """Take a late bar's close as the price of each day that has nothing later."""
        for day in self._since(bar.known_at):
            if not day.is_session and bar.known_at > day.time - DAY:
                day.is_session = True
                self._outdated.add(day.time)
            traded, old = day.prices.get(bar.symbol, (bar.known_at + 1, 0.0))
            if traded > bar.known_at:
                return
            price = bar.close
            for action in sorted(self._actions, key=in_order):
                if action.symbol == bar.symbol and bar.known_at <= action.known_at <= day.time:
                    price = price_after(action, price)
            self._reprice(day, bar.symbol, bar.known_at, price, price / old)

    def note_action(self, action: Action) -> None:
        if isinstance(action, Rename):
            self._rename(action.symbol, action.new_symbol)
            return
        self._actions.append(action)
        for day in self._since(action.known_at):
            traded, price = day.prices.get(action.symbol, (0, 0.0))
            if traded > action.known_at:  # its price allowed for the action, but its benchmark's shares did not
                self._reprice(day, action.symbol, traded, price, 1 / self._securities[action.symbol].last_adjustment)
            elif price:
                self._reprice(day, action.symbol, traded, price_after(action, price), 1.0)

    def restate(self, broker: Broker) -> list[dict[str, Restated]]:
        """Write the rows that have changed, and return each such day's."""
        restated, growth, previous = [], dict.fromkeys(self._books, 1.0), dict[str, EquitySnapshot]()
        first = min(self._outdated)
        for name, runner in self._runners.items():
            last = self._days[-1]
            if last.is_session and name in last.books and runner.benchmark.is_due(last.time):  # it had no bars then
                self._advance_benchmark(runner, self.last_time)
                self._start_benchmarks([name])
        for day in self._days:
            growth = {name: each * day.benchmark_growth(name) for name, each in growth.items()}
            if day.is_session:
                rows = self._write(broker, day, growth) if day.time >= first else day.rows
                restated.append(
                    {name: _change(previous[name], day.rows.get(name), rows[name]) for name in rows.keys() & previous}
                )
                previous, growth, day.rows = rows, dict.fromkeys(growth, 1.0), rows
        self._outdated.clear()
        self._was_restated = True
        self._rebase_benchmarks()
        return [day for day in restated if any(each.before != each.after for each in day.values())]

    def reopen(self, time: int) -> None:
        """Forget the days from a time on, which a clock that was fast has ended too soon."""
        if too_soon := self._since(time):
            self._benchmark_start = too_soon[0].benchmark_start
            del self._days[-len(too_soon) :]
        self._outdated = {each for each in self._outdated if each < time}
        self._last = self.last_time if self._last >= time else self._last
        self._rebase_benchmarks()

    def _since(self, time: int) -> list[ClosedDay]:
        return self._days[bisect_left(self._days, time, key=lambda day: day.time) :] if time <= self.last_time else []

    def _reprice(self, day: ClosedDay, symbol: str, traded: int, price: float, benchmark_factor: float) -> None:
        day.prices[symbol] = traded, price
        day.repriced.add(symbol)
        self._outdated.add(day.time)
        following = next((each.benchmark_start for each in self._since(day.time + 1)), self._benchmark_start)
        for values in (*day.benchmark_end.values(), *following.values()):
            if symbol in values:
                values[symbol] *= benchmark_factor
        for name in day.rebalanced:
            self._buy_again(name, symbol, day.time, benchmark_factor)

    def _buy_again(self, name: str, symbol: str, time: int, price_factor: float) -> None:
        """Restate the shares that a benchmark bought at a day's end, at a price that has now changed."""
        later = self._since(time + 1)
        last = next((each.time for each in later if name in each.rebalanced), FOREVER)
        periods = [
            values for each in later if each.time <= last for values in (each.benchmark_start, each.benchmark_end)
        ]
        if last == FOREVER:
            periods.append(self._benchmark_start)
            self._runners[name].benchmark.adjust(self._securities[symbol], price_factor)
        for values in periods:
            if symbol in values.get(name, ()):
                values[name][symbol] /= price_factor

    def _rename(self, old: str, new: str) -> None:
        """Give a company its new symbol on every day, since that is how its late bars will come."""
        self._actions = [
            msgspec.structs.replace(each, symbol=new) if each.symbol == old else each for each in self._actions
        ]
        for book in (*self._books.values(), *(book for day in self._days for book in day.books.values())):
            book.rename(old, new)
        newer = []
        for day in self._days:
            if (last := day.prices.pop(old, None)) and last >= day.prices.get(new, last):
                day.prices[new] = last
            elif last:  # the new symbol's bars have come first
                newer.append((day, day.prices[new], last[1]))
        benchmarks = [each for day in self._days for each in (day.benchmark_start, day.benchmark_end)]
        for values in (values for each in (self._benchmark_start, *benchmarks) for values in each.values()):
            if old in values:
                values[new] = values.pop(old)
        for day, (traded, price), stale in newer:
            self._reprice(day, new, traded, price, price / stale)

    def _write(self, broker: Broker, day: ClosedDay, growth: Mapping[str, float]) -> dict[str, EquitySnapshot]:
        securities = Securities(self._plan.instruments, self._plan.currency, self._plan.costs)
        for symbol, (traded, price) in day.prices.items():
            securities[symbol].last_bar_end, securities[symbol].price = traded, price
        rows = {}
        for name, holdings in sorted(day.books.items()):
            old, runner = day.rows.get(name), self._runners.get(name)
            row = holdings.as_book(name, securities).snapshot(day.time, growth[name] - 1)
            rows[name] = old if old and _is_alike(old, row) else row
            if rows[name] is row:
                if runner and not any(name in each.rows for each in self._since(day.time)):
                    runner.sizer.observe(row)
                broker.post(row)
            for symbol in runner.history.symbols if runner and len(runner.history.symbols) <= FEW_SYMBOLS else ():
                if symbol in day.prices and (symbol in day.repriced or not old):
                    broker.post(ClosingPrice(day.time, name, symbol, day.prices[symbol][1]))
        day.repriced.clear()
        return rows

    def _start_benchmarks(self, names: Iterable[str]) -> None:
        """Note what these strategies' benchmarks are worth as a new day begins."""
        for name in names:
            benchmark = self._runners[name].benchmark
            self._benchmark_start[name] = benchmark.values()
            if benchmark.rebalanced_at == self.last_time:
                self._days[-1].rebalanced.add(name)

    def _benchmark_values(self) -> dict[str, dict[str, float]]:
        return {name: runner.benchmark.values() for name, runner in self._runners.items()}

    def _rebase_benchmarks(self) -> None:
        """Make each benchmark's next return count from the last session, as that now stands."""
        last_session = max((day.time for day in self._days if day.is_session), default=0)
        for name, runner in self._runners.items():
            if start := self._benchmark_start.get(name):
                growth = prod(day.benchmark_growth(name) for day in self._since(last_session + 1))
                runner.benchmark.rebase(sum(start.values()) / growth)


def _effective_time(record: Fill | LedgerEntry, event: Event, now: int) -> int:
    """When a replay would have booked a record: with the price or the action that caused it, if one did."""
    is_caused = record.time == now if isinstance(event, Action) else type(record) is Fill
    return event.known_at if is_caused else record.time


def _is_alike(old: EquitySnapshot, new: EquitySnapshot) -> bool:
    """Whether two rows differ by no more than the rounding of sums that were taken in another order."""
    amounts = zip((old.equity, old.costs, old.gross, old.net), (new.equity, new.costs, new.gross, new.net), strict=True)
    return all(abs(one - other) <= 1 for one, other in amounts) and isclose(old.benchmark, new.benchmark, abs_tol=1e-12)


def _change(previous: EquitySnapshot, before: EquitySnapshot | None, after: EquitySnapshot) -> Restated:
    start = previous.equity + after.funded - previous.funded
    return Restated(start, before.equity if before else start, after.equity)
