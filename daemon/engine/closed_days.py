"""The days that have ended, kept so that data which comes late can restate their equity rows."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from copy import copy
from itertools import pairwise
from math import isclose
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tidewheel.daemon.broker.base import Broker
from tidewheel.daemon.core.events import Action, Bar, Event, Rename, Split, in_order
from tidewheel.daemon.core.records import NIGHTLY, ClosingPrice, EquitySnapshot, Fill, LedgerEntry, Record
from tidewheel.daemon.core.times import DAY, FOREVER
from tidewheel.daemon.engine.benchmark_days import BenchmarkDays
from tidewheel.daemon.engine.day_end import FEW_SYMBOLS, DayEnd
from tidewheel.daemon.engine.halts import RiskManager
from tidewheel.daemon.engine.plan import EnginePlan
from tidewheel.daemon.engine.runner import StrategyRunner
from tidewheel.daemon.portfolio.account import Account
from tidewheel.daemon.portfolio.securities import Securities, Security, price_after
from tidewheel.daemon.portfolio.totals import BookTotals

KEPT_FOR = 100 * DAY  # before the newest bar; and for as long as a position lacks its bars


class ClosedDay(msgspec.Struct):
    """How things stood at one day's end, as far as is known so far. Books and rows are by strategy."""

    time: int
    is_session: bool  # whether any bar ended in it
    prices: dict[str, tuple[int, float]]  # each symbol's last, after the time at which it traded
    books: dict[str, BookTotals]
    rows: dict[str, EquitySnapshot] = {}  # as the ledger has them
    repriced: set[str] = set()  # the symbols whose closes the ledger does not have yet

    def rename(self, old: str, new: str) -> None:
        if old in self.prices:
            self.prices[new] = self.prices.pop(old)
        for book in self.books.values():
            book.rename(old, new)


class Restated(NamedTuple):
    """A book's equity at the start of a day, and at its end: by the profit that it had, and as it now stands."""

    start: int
    before: int
    after: int


class RestatingDayEnd(DayEnd):
    """Ends each day on time, and writes its rows again when late prices, fills or actions change them."""

    def __init__(
        self, account: Account, runners: dict[str, StrategyRunner], risk: RiskManager, plan: EnginePlan
    ) -> None:
        super().__init__(account, runners, risk)
        self._plan = plan
        self._days: list[ClosedDay] = []
        # Not the account's own books: in a recovery those have a step's fills before its days have ended.
        self._books: dict[str, BookTotals] = {}
        self._benchmarks = {name: BenchmarkDays(runner.benchmark) for name, runner in runners.items()}
        self._actions: list[Action] = []
        self._outdated: set[int] = set()  # the times of the days whose rows may have changed

    @property
    def last_time(self) -> int:
        """When the last day that is kept ended."""
        return self._days[-1].time if self._days else 0

    @property
    def is_outdated(self) -> bool:
        return bool(self._outdated)

    def run(self, broker: Broker, time: int) -> None:
        if not self._books:
            super().run(broker, time)
            return
        is_session = self._securities.last_bar_end > (self._last or time - DAY)
        for name, carry in self._pay_benchmarks(time).items():
            self._benchmarks[name].end_day(time, carry)
        self._close_books(broker, time)
        for benchmark in self._benchmarks.values():
            benchmark.begin_day(time)

        prices = {symbol: each.closing_price() for symbol, each in self._securities.items() if each.price > 0}
        self._days.append(ClosedDay(time, is_session, prices, {name: copy(each) for name, each in self._books.items()}))
        held = (self._securities[symbol].last_bar_end for book in self._books.values() for symbol in book.positions)
        self._keep(min(time, self._securities.last_bar_end - KEPT_FOR, *held), time)

    def note_records(self, records: Iterable[Record], event: Event, now: int) -> None:
        """Book a step's records on every day that ended after they took effect."""
        for record in records:
            if type(record) is EquitySnapshot:
                for day in self._since(record.time)[:1]:
                    day.rows |= {record.strategy: record} if day.time == record.time else {}
            elif type(record) is Fill or (type(record) is LedgerEntry and record.kind != "rename"):
                self._books.setdefault(record.strategy, BookTotals()).apply(record)
                is_in_its_row = isinstance(record, LedgerEntry) and record.kind in NIGHTLY
                for day in self._since(_effective_time(record, event, now)):
                    if record.strategy in day.books:
                        day.books[record.strategy].apply(record)
                        if not is_in_its_row:
                            self._outdated.add(day.time)

    def note_bar(self, bar: Bar) -> None:
        """Take a late bar's close as the price of each day that has nothing later."""
        for day in self._since(bar.known_at):
            if not day.is_session and bar.known_at > day.time - DAY:
                day.is_session = True
                self._outdated.add(day.time)
            traded, old = day.prices.get(bar.symbol, (0, 0.0))
            if traded > bar.known_at:
                return
            price = self._after_actions(bar.symbol, bar.close, bar.known_at, day.time)
            if old:
                self._reprice(day, bar.symbol, bar.known_at, price, price / old)
            else:  # no book can have held it then, unless a rename that is yet to be taken shows otherwise
                day.prices[bar.symbol] = bar.known_at, price

    def note_action(self, action: Action) -> None:
        if isinstance(action, Rename):
            self._rename(action)
            return
        self._actions = sorted([*self._actions, action], key=in_order)
        for day in self._since(action.known_at):
            traded, price = day.prices.get(action.symbol, (0, 0.0))
            if traded > action.known_at:  # its price allowed for the action, but its benchmark's shares did not
                self._reprice(day, action.symbol, traded, price, 1 / self._securities[action.symbol].last_adjustment)
            elif price:
                self._reprice(day, action.symbol, traded, price_after(action, price), 1.0)

    def restate(self, broker: Broker) -> list[dict[str, Restated]]:
        """Write the rows that have changed, and return each such day's."""
        first, last = min(self._outdated), self._days[-1]
        self._outdated.clear()
        sessions = [day for day in self._days if day.is_session]
        before = _profits(sessions)
        last_session = 0
        for day in sessions:
            if day.time >= first:
                day.rows = self._write(broker, day, last_session)
            last_session = day.time
        for name, benchmark in self._benchmarks.items():
            runner = self._runners[name]
            if last.is_session and name in last.books and runner.benchmark.is_due(last.time):  # it had no bars then
                self._rebalance_late(runner, last)
            benchmark.rebase(last_session, last.time)
        return [_changes(before.get(time, {}), books) for time, books in _profits(sessions).items() if time >= first]

    def reopen(self, time: int) -> None:
        """Forget the days from a time on, which a clock that was fast has ended too soon."""
        for day in self._since(time)[:1]:
            for benchmark in self._benchmarks.values():
                benchmark.reopen(day.time, self._adjusted_closes(day))
        self._keep(0, time - 1)
        self._outdated = {each for each in self._outdated if each < time}
        if self._last >= time:
            self._last, self._newest_bars[None] = self.last_time, self.last_time
        last_session = max((day.time for day in self._days if day.is_session), default=0)
        for benchmark in self._benchmarks.values():
            benchmark.rebase(last_session, self.last_time)

    def _since(self, time: int) -> list[ClosedDay]:
        return self._days[bisect_left(self._days, time, key=lambda day: day.time) :] if time <= self.last_time else []

    def _after_actions(self, symbol: str, price: float, since: int, until: int) -> float:
        for action in self._actions:
            if action.symbol == symbol and since <= action.known_at <= until:
                price = price_after(action, price)
        return price

    def _rebalance_late(self, runner: StrategyRunner, day: ClosedDay) -> None:
        """Rebalance a benchmark at the closes of a day that has ended, though newer prices may have come."""
        self._advance_benchmark(runner, day.time)
        self._benchmarks[runner.name].begin_day(day.time)
        for security, close in self._adjusted_closes(day).items():
            runner.benchmark.adjust(security, close / security.close)

    def _adjusted_closes(self, day: ClosedDay) -> dict[Security, float]:
        """A day's closes, after the splits and dividends since."""
        return {
            self._securities[symbol]: self._after_actions(symbol, close, day.time + 1, FOREVER)
            for symbol, (_, close) in day.prices.items()
        }

    def _keep(self, first: int, last: int) -> None:
        self._days = [day for day in self._days if first <= day.time <= last]
        self._actions = [action for action in self._actions if action.known_at > first - DAY]
        for benchmark in self._benchmarks.values():
            benchmark.keep(first, last)

    def _reprice(self, day: ClosedDay, symbol: str, traded: int, price: float, benchmark_factor: float) -> None:
        for benchmark in self._benchmarks.values():
            benchmark.reprice(day.time, self._securities[symbol], benchmark_factor)
        day.prices[symbol] = traded, price
        day.repriced.add(symbol)
        self._outdated.add(day.time)

    def _rename(self, rename: Rename) -> None:
        """Give a company its new symbol on every day, since that is how its late bars will come."""
        old, new = rename.symbol, rename.new_symbol
        self._actions = [replace(each, symbol=new) if each.symbol == old else each for each in self._actions]
        for each in self._books.values():
            each.rename(old, new)
        for benchmark in self._benchmarks.values():
            benchmark.rename(old, new)
        for day in self._days:
            if new in day.prices and day.prices[new][0] <= rename.known_at:  # another company had the symbol
                day.rename(new, f"{new}~")
            fresher = day.prices.get(new)  # as when the new symbol's bars come before the rename does
            day.rename(old, new)
            if fresher and fresher != day.prices[new]:
                self._reprice(day, new, *fresher, fresher[1] / day.prices[new][1])

    def _write(self, broker: Broker, day: ClosedDay, last_session: int) -> dict[str, EquitySnapshot]:
        """Post those of a day's rows and closes that have changed, and return all its rows."""
        securities = Securities(self._plan.instruments, self._plan.currency, self._plan.costs)
        for symbol, (traded, price) in day.prices.items():
            securities[symbol].last_bar_end, securities[symbol].price = traded, price
        rows = {}
        for name, totals in sorted(day.books.items()):
            old, runner = day.rows.get(name), self._runners.get(name)
            gain = self._benchmarks[name].growth(last_session, day.time) - 1 if runner else 0.0
            row = totals.as_book(name, securities).snapshot(day.time, gain)
            rows[name] = old if old and _is_alike(old, row) else row
            if rows[name] is row:
                if runner and not any(name in each.rows for each in self._since(day.time)):
                    runner.sizer.observe(row)
                broker.post(row)
            if runner and len(runner.history.symbols) <= FEW_SYMBOLS:
                for symbol in runner.history.symbols:
                    if symbol in day.prices and (symbol in day.repriced or not old):
                        broker.post(ClosingPrice(day.time, name, symbol, day.prices[symbol][1]))
        day.repriced.clear()
        return rows


def _effective_time(record: Fill | LedgerEntry, event: Event, now: int) -> int:
    """When a replay would have booked a record: with the price or the action that caused it, if one did."""
    if isinstance(record, Fill):  # a future may expire in the step of another symbol's late bar
        is_by_action = isinstance(event, Action) and event.symbol == record.symbol
        return event.known_at if is_by_action else max(event.known_at, record.time)
    is_later_dividend = record.kind == "dividend" and isinstance(event, Split)  # on the shares that a late split adds
    return event.known_at if isinstance(event, Action) and record.time == now and not is_later_dividend else record.time


def _is_alike(old: EquitySnapshot, new: EquitySnapshot) -> bool:
    """Whether two rows differ by no more than the rounding of sums that were taken in another order."""
    amounts = zip((old.equity, old.costs, old.gross, old.net), (new.equity, new.costs, new.gross, new.net), strict=True)
    return all(abs(one - other) <= 1 for one, other in amounts) and isclose(old.benchmark, new.benchmark, abs_tol=1e-12)


def _profits(sessions: Iterable[ClosedDay]) -> dict[int, dict[str, tuple[int, int]]]:
    """By day and book: the equity that it started with, and its profit."""
    profits: dict[int, dict[str, tuple[int, int]]] = {}
    for previous, day in pairwise(each for each in sessions if each.rows):
        for name in day.rows.keys() & previous.rows.keys():
            row, last = day.rows[name], previous.rows[name]
            start = last.equity + row.funded - last.funded
            profits.setdefault(day.time, {})[name] = start, row.equity - start
    return profits


def _changes(before: Mapping[str, tuple[int, int]], after: Mapping[str, tuple[int, int]]) -> dict[str, Restated]:
    return {
        name: Restated(start, start + before.get(name, (0, 0))[1], start + profit)
        for name, (start, profit) in after.items()
    }
