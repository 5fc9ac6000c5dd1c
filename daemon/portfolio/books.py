"""One strategy's cash and positions. Amounts and units are fixed-point."""

from datetime import timedelta
from math import nan

import msgspec

from tidewheel.daemon.core.events import Split
from tidewheel.daemon.core.records import EquitySnapshot, Fill, Order
from tidewheel.daemon.core.times import DAY, FOREVER, WEEK
from tidewheel.daemon.portfolio.securities import Securities, Security

NO_EQUITY = "it has no equity left"  # the reason for the halt of a book that is finished
LATEST_ACTION = 60 * DAY  # how late a split or a dividend can be booked
_ROWS_KEPT = 100


class Position:
    """What a book holds, and has on order, in one security."""

    def __init__(self, book: "Book", security: Security) -> None:
        self.book, self.security = book, security
        self.units = 0
        self.basis = 0  # what the units cost, in the instrument's currency
        self.expected = 0  # `units` once the open market orders have filled
        self.buying = self.selling = 0  # the units in resting limit and stop orders that could open or add, signed
        self.opened_at = 0  # when it last left flat, or reversed
        self.low = self.high = 0.0  # the range of prices since then; `low` is zero if that is not known
        self.opened_by_resting = False  # whether a limit or stop order opened it, and so perhaps inside a bar
        self.last_weight: float | None = None  # the target that it last traded to, if that was a weight
        self.halt = ""  # the reason, while it alone is halted
        self._in_bar = 0, 0  # the end of the security's last bar, and the units that have traded since
        self.last_refusal = ""  # why its last order was refused, so that a repeat is not recorded again
        self.bought: dict[int, int] = {}  # the net units of each recent day, by its end; only the daemon keeps these

    def units_at(self, time: int) -> int:
        """What it held at a recent midnight at its exchange, for a corporate action that is reported late."""
        units, until = self.units, FOREVER
        for split in reversed(self.security.recent_actions):
            if isinstance(split, Split) and split.known_at > time:
                units, until = round((units - self._bought(split.known_at, until)) / split.ratio), split.known_at
        return units - self._bought(time, until)

    def _bought(self, since: int, until: int) -> int:
        return sum(units for day_end, units in self.bought.items() if since < day_end <= until)

    def remember(self, fill: Fill) -> None:
        """Count a fill in its day's net units, from which `units_at` works back."""
        calendar = self.security.instrument.calendar
        day_end = calendar.midnight(calendar.day_of(fill.time - 1) + timedelta(days=1))
        if day_end not in self.bought:
            self.bought = {each: units for each, units in self.bought.items() if each > day_end - LATEST_ACTION - WEEK}
        self.bought[day_end] = self.bought.get(day_end, 0) + fill.fixed_units

    def note_range(self, start: int, low: float, high: float, only_against: bool = False) -> None:
        """Widen its range by a bar's. Of a bar that it was held for only part of, just the side against it counts."""
        if start < self.opened_at:
            if not self.opened_by_resting:
                return
            only_against = True
        if low < self.low and (self.units > 0 or not only_against):
            self.low = low
        if high > self.high and (self.units < 0 or not only_against):
            self.high = high

    def average_price(self) -> float:
        return self.basis / self.security.instrument.value(self.units, 1.0) if self.units else nan

    def unrealised(self) -> float:
        """Its profit if it were closed at the last price, in the account's currency."""
        return self.security.value(self.units) - self.basis * self.security.rate() if self.units else 0.0

    def is_in_whole_shares(self) -> bool:
        return self.book.whole_shares or self.security.lot >= 1

    def traded_in_bar(self) -> int:
        """The units that count against the volume cap of the bar that is under way."""
        return self._in_bar[1] if self._in_bar[0] == self.security.last_bar_end else 0

    def count_in_bar(self, units: int) -> None:
        self._in_bar = self.security.last_bar_end, self.traded_in_bar() + units

    def orders(self) -> list[Order]:
        """Its open orders, in the order in which they were last placed or changed."""
        orders = self.security.orders
        return [order for order in orders.values() if order.strategy == self.book.name] if orders else []

    def worst_case_position(self, market: int = 0, resting: int = 0) -> int:
        """The most units, long or short, that its open orders could lead to, with one more of either kind."""
        expected = self.expected + market
        if resting or self.buying or self.selling:
            return max(abs(expected + self.buying + max(resting, 0)), abs(expected + self.selling + min(resting, 0)))
        return abs(expected)


class HighWaterMark:
    """What loss limits measure from: the equity at the last daily snapshot or `resume`, and the highest of those."""

    def __init__(self) -> None:
        self.day = self.peak = 0
        self.recent: dict[int, int] = {}  # the last snapshots' equity by time, since late data can restate them
        self.reset_at = self._older_peak = 0

    def note(self, time: int, equity: int) -> None:
        """Count a day's equity towards the peak, in place of any that the day had."""
        recent = self.recent
        is_new, recent[time] = time not in recent, equity
        if len(recent) > _ROWS_KEPT and (oldest := recent.pop(next(iter(recent)))) > self._older_peak:
            self._older_peak = oldest
        if not is_new:
            self.peak = max(self._older_peak, *recent.values())
        elif equity > self.peak:
            self.peak = equity

    def reset(self, time: int, equity: int) -> None:
        self.day = self.peak = self._older_peak = equity
        self.reset_at, self.recent = time, {}

    def forget(self, time: int) -> None:
        """Go back to how it stood before the snapshots from a time on."""
        self.recent = {each: equity for each, equity in self.recent.items() if each < time}
        self.day = self.recent[max(self.recent)] if self.recent else self._older_peak
        self.peak = max([self._older_peak, *self.recent.values()])

    def shift(self, cash: int) -> None:
        """Allow for a deposit or a transfer, which is no profit."""
        self.day += cash
        self.peak += cash
        self._older_peak += cash
        self.recent = {time: equity + cash for time, equity in self.recent.items()}


class Valuation(msgspec.Struct, gc=False):
    """A book at the latest prices; for stocks, those of the regular session."""

    balance: int
    unrealised: float
    gross: float  # exposure
    net: float
    margin: float  # that its positions take

    @property
    def equity(self) -> int:
        return self.balance + round(self.unrealised)


class Book(dict[str, Position]):
    """One strategy's positions by symbol, made when first asked for, and its cash.

    Only P&L is converted into the account's currency, as in a margin account: a foreign position is funded by a loan
    in its own currency.
    """

    __slots__ = (
        "active",
        "balance",
        "costs",
        "day_start",
        "funded",
        "halt",
        "high_water",
        "last_shown",
        "last_snapshot",
        "margin_orders",
        "name",
        "opened",
        "securities",
        "traded",
        "wants_reports",
        "whole_shares",
    )

    def __init__(self, name: str, securities: Securities) -> None:
        self.name, self.securities = name, securities
        self.active: dict[str, Position] = {}  # those with units or an open order
        self.opened = False  # whether it has had its first deposit
        self.balance = 0  # deposits, and all profit that has been realised
        self.funded = self.costs = self.traded = 0  # totals so far
        self.halt = ""  # the reason, while halted
        self.day_start = 0  # what today's profit counts from: the last snapshot's equity, and transfers since
        self.last_snapshot = 0  # its time
        self.high_water = HighWaterMark()
        self.margin_orders: set[int] = set()  # those of a margin call that have yet to fill
        self.last_shown = FOREVER  # as of its latest report: when its strategy last saw anything but its own orders
        self.whole_shares = False
        self.wants_reports = False  # whether its strategy has a hook for fills or orders

    def __missing__(self, symbol: str) -> Position:
        position = self[symbol] = Position(self, self.securities[symbol])
        return position

    def valuation(self) -> Valuation:
        cost = gross = net = margin = 0.0
        for position in self.active.values():
            if not position.units:  # it has only an order, and may have no price yet
                continue
            security, basis = position.security, float(position.basis)
            value = security.instrument.value(position.units, security.session_close or security.price)
            if security.foreign:
                value, basis = value * security.rate(), basis * security.rate()
            cost += basis
            net += value
            gross += (size := abs(value))
            margin += size * security.instrument.margin
        return Valuation(self.balance, net - cost, gross, net, margin)

    def snapshot(self, time: int, benchmark: float, valuation: Valuation | None = None) -> EquitySnapshot:
        valuation = valuation or self.valuation()
        equity, gross, net, traded = valuation.equity, round(valuation.gross), round(valuation.net), float(self.traded)
        return EquitySnapshot(time, self.name, equity, self.funded, self.costs, traded, gross, net, benchmark)

    def margin_required(self) -> tuple[float, float, float]:
        """The margin and gross exposure that its open orders could lead to at worst, and the equity behind them."""
        margin = gross = unrealised = 0.0
        for position in self.active.values():
            security = position.security
            value = security.instrument.value(position.units, security.price)
            if value != value:  # only a reduce-only order can wait on what has no price
                continue
            rate = security.rate() if security.foreign else 1.0
            unrealised += (value - position.basis) * rate
            worst = security.value(position.worst_case_position()) if security.orders else abs(value) * rate
            margin += worst * security.instrument.margin
            gross += worst
        return margin, gross, unrealised + self.balance

    def cash(self) -> int:
        """Its balance, less what its stocks and coins cost. FX and futures are held on margin, and take no cash."""
        paid_for = (position for position in self.active.values() if position.units and position.security.is_paid_for)
        return self.balance - sum(
            round(each.basis * each.security.rate()) if each.security.foreign else each.basis for each in paid_for
        )
