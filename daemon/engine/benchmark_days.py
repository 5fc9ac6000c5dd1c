"""What a benchmark was worth on each day that has ended, kept so that late prices can restate its returns."""

from collections.abc import Mapping
from math import prod

import msgspec

from tidewheel.daemon.engine.benchmark import Benchmark
from tidewheel.daemon.portfolio.securities import Security


class _Day(msgspec.Struct):
    """The value of its shares of each symbol, as the day began and as it ended."""

    start: dict[str, float]
    end: dict[str, float] = {}
    is_rebalanced: bool = False  # whether it bought equal amounts afresh at this day's closes
    carry: float = 1.0  # the growth from its night
    bought_at: int = 0  # when it had last rebalanced, before this day's end

    def price_growth(self) -> float:
        """Its end over its start. A symbol with no start was bought when the book opened, for 1."""
        return sum(self.end.values()) / sum(self.start.get(symbol, 1.0) for symbol in self.end) if self.end else 1.0


class BenchmarkDays:
    """One benchmark's days, by the time at which each ended."""

    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._days: dict[int, _Day] = {}
        self._today = _Day({})

    def end_day(self, time: int, carry: float) -> None:
        """Note its value, before any rebalancing, and its growth from the night's carry."""
        self._today.end, self._today.carry = self._benchmark.values(), carry
        self._today.bought_at = self._benchmark.rebalanced_at
        self._days[time] = self._today

    def begin_day(self, time: int) -> None:
        """Note its value as the day after this time begins."""
        self._today = _Day(self._benchmark.values())
        self._days[time].is_rebalanced = self._benchmark.rebalanced_at == time

    def keep(self, first: int, last: int) -> None:
        self._days = {time: day for time, day in self._days.items() if first <= time <= last}

    def reopen(self, time: int, closes: Mapping[Security, float]) -> None:
        """Go back to the shares that it held before a day ended, given that day's closes in today's shares."""
        day = self._days[time]
        held = [security for security in closes if security.symbol in day.end]
        self._benchmark.rebalance(held, day.bought_at)
        for security in held:
            self._benchmark.adjust(security, closes[security] / (security.close * day.end[security.symbol]))
        self._today = _Day(day.start)

    def growth(self, since: int, until: int) -> float:
        return prod(day.price_growth() * day.carry for time, day in self._days.items() if since < time <= until)

    def rebase(self, last_session: int, last_day: int) -> None:
        """Make its next return count from the last session, as that now stands."""
        if self._today.start:
            self._benchmark.rebase(sum(self._today.start.values()) / self.growth(last_session, last_day))

    def reprice(self, time: int, security: Security, factor: float) -> None:
        """Multiply what a symbol was worth at one day's end."""
        day, later = self._days[time], [*(day for end, day in self._days.items() if end > time), self._today]
        _scale(security.symbol, factor, day.end)
        if not day.is_rebalanced:
            _scale(security.symbol, factor, later[0].start)
            return
        # The same amount would have bought another number of shares, which it holds until it next rebalances.
        for each in later:
            _scale(security.symbol, 1 / factor, each.end, {} if each is later[0] else each.start)
            if each.is_rebalanced:
                return
        self._benchmark.adjust(security, factor)

    def rename(self, old: str, new: str) -> None:
        for day in (*self._days.values(), self._today):
            for values in (day.start, day.end):
                if old in values:
                    values[new] = values.get(new, 0.0) + values.pop(old)


def _scale(symbol: str, factor: float, *values: dict[str, float]) -> None:
    for each in values:
        if symbol in each:
            each[symbol] *= factor
