"""Filling an order at one price: its limit and stop, the costs, the volume cap, and the booking."""

from math import floor
from typing import NamedTuple

import numpy as np

from tidewheel.daemon.broker.base import Broker, Listener
from tidewheel.daemon.broker.exits import cancel_entries_behind, follow_fill
from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.events import Bars
from tidewheel.daemon.core.money import SCALE
from tidewheel.daemon.core.records import NIGHTLY, Fill, Halt, LedgerEntry, Order, Record
from tidewheel.daemon.portfolio.account import Account
from tidewheel.daemon.portfolio.books import Position, Valuation
from tidewheel.daemon.portfolio.securities import Security

_MARGIN_SLACK = 1.01  # an order that was accepted at full margin is not lost to its costs


class SafeCloses(NamedTuple):
    """The prices between which a cross-section can close with no book needing a margin call."""

    symbols: tuple[str, ...]
    lows: Floats
    highs: Floats

    def hold(self, bars: Bars) -> bool:
        if bars.symbols != self.symbols:
            return False
        closes = bars.close
        return int(np.count_nonzero((self.lows < closes) & (closes < self.highs))) == len(closes)


class FillingBroker(Broker):
    """The part of the simulated broker that takes orders, and fills them at a price that it is given."""

    def __init__(self, account: Account, listener: Listener, maintenance_margin: float) -> None:
        super().__init__(account, listener)
        self._maintenance_margin = maintenance_margin
        self._safe_loss = 0.0  # what trades and nightly charges may cost before margins must be checked again
        self._safe_move = 0.0  # how far a price may go before then, as a share of it
        self._safe_closes: SafeCloses | None = None
        self._reviewed: dict[str, Valuation] = {}  # by book, at a day's closes; its snapshot reuses that
        self._at_bar_end = False  # whether the prices on offer are dated at a bar's end, and so tie with the next open

    def submit(self, order: Order, position: Position) -> None:
        self.records.append(order)
        self.account.apply_order(order, position)

    def post(self, record: Record) -> None:
        self.records.append(record)
        self.account.apply(record)
        if type(record) is LedgerEntry and record.kind in NIGHTLY:
            self._count_charge(record)
        elif type(record) is LedgerEntry or type(record) is Halt:  # a finished book that is resumed must halt again
            self.forget_review()

    def _count_charge(self, charge: LedgerEntry) -> None:
        """Keep the last review through a night's charge, which changes only a balance."""
        self._safe_loss -= abs(charge.cash)
        if reviewed := self._reviewed.get(charge.strategy):
            reviewed.balance += charge.cash
        elif self._safe_loss <= 0.0:
            self.forget_review()

    def forget_review(self) -> None:
        """Have the books valued afresh, since they have changed by more than their last review allowed for."""
        self._safe_security, self._safe_closes, self._safe_loss = None, None, 0.0
        self._reviewed.clear()

    def _offer(
        self, order: Order, security: Security, time: int, mid: float, spread: float, guessed: bool = False
    ) -> None:
        """Fill as much of an order as can trade at one price."""
        costs, position = security.costs, self.account[order.strategy][order.symbol]
        side = 1 if order.fixed_units > 0 else -1
        bid_or_ask, price = mid + side * spread * costs.spread_multiple / 2, mid + side * costs.markup(mid, spread)
        if order.reduce_only and position.units * side >= 0:
            if order.type == "market":
                self.amend(order, time, "there is no position to reduce", status="cancelled")
            return
        if order.stop and not reaches(bid_or_ask, order.stop, side):
            return
        is_in_limit = not order.limit or reaches(bid_or_ask, order.limit, -side)
        if is_in_limit and order.reduce_only and abs(order.fixed_units) > abs(position.units):
            order = self.amend(order, time, "cut to the position", cut=True, fixed_units=-position.units)
        if order.limit:
            price = min(price, order.limit) if side > 0 else max(price, order.limit)
        if is_in_limit and order.type != "market" and not _can_afford(position, order.fixed_units, price):
            self.resize(order, time, "not enough margin when it was reached", -position.units, cut=True)
            if order.id not in security.orders:  # or else the half of a reversal that closes is left
                return
            order = security.orders[order.id]
        size = side * order.fixed_units if is_in_limit else 0
        if size and security.is_capped and security.volume >= 0:
            size = _take_volume(position, size, costs.volume_share)
        if not size:
            if is_in_limit:
                cancel_entries_behind(self, order, position, time)
            self._keep_waiting(order, time)
            return
        fee = costs.commission(size / SCALE, security.instrument.value(1, price))
        self._book(order, security, time, side * size, price, mid, fee, guessed)
        self._after_fill(order, security, time, mid, spread)

    def _keep_waiting(self, order: Order, time: int) -> None:
        """Leave an order that could not fill, for its limit or for volume, ready for the next price."""
        if order.stop:  # it stays triggered
            self.amend(order, time, "stop reached", after=time, type=_triggered(order), stop=None, trail=_kept(order))
        elif order.type == "market" and order.at == "close":  # or it would wait for a close with volume to spare
            self.amend(order, time, "no volume was left at the close", after=time, at="")

    def _after_fill(self, order: Order, security: Security, time: int, mid: float, spread: float) -> None:
        """Tell the strategy of a fill, and then offer its price to the exits that it armed."""
        self.report(time if self._at_bar_end else time + 1)
        if order.exits:
            orders = self.account[order.strategy][order.symbol].orders()
            for number in [each.id for each in orders if is_new_exit(each, order, time)]:
                if exit_order := security.orders.get(number):
                    self._offer(exit_order, security, time, mid, spread)

    def _book(
        self,
        order: Order,
        security: Security,
        time: int,
        units: int,
        price: float,
        mid: float,
        fee: float,
        guessed: bool,
    ) -> None:
        """Book a fill, and bring the position's other orders into line with it."""
        position, instrument = self.account[order.strategy][order.symbol], security.instrument
        held, cost, is_buy = position.units, round(instrument.value(units, price)), units > 0
        low = high = 0.0
        if not held or (held > 0) is is_buy:
            realised = 0
        elif (held + units > 0) is is_buy:  # it closes the whole position, and any more opens a new one at this price
            realised = round(instrument.value(held, price)) - position.basis
            low, high = position.low, position.high
        else:
            realised = -cost - position.basis * -units // held
            if not held + units:
                low, high = position.low, position.high
        basis, value, slippage, fixed_fee = cost + realised, cost if is_buy else -cost, 0, 0
        if security.foreign or price != mid or fee:
            rate = 1 / mid if security.foreign and security.inverse is security else security.rate()
            slippage, fixed_fee = round(instrument.value(units, price - mid) * rate), round(fee * rate * SCALE)
            if security.foreign:
                realised, value = round(realised * rate), round(value * rate)
            self._safe_loss -= fixed_fee + slippage
        name, number = order.strategy, order.id
        fill = Fill(
            time,
            name,
            number,
            order.symbol,
            units,
            price,
            fixed_fee,
            slippage,
            realised,
            basis,
            value,
            guessed,
            low,
            high,
        )
        self.records.append(fill)
        self.account.apply_fill(fill, position)
        # The most that the new units can lose while prices stay near, and the margin that they take.
        self._safe_loss -= value * (4 * self._safe_move + 2 * self._maintenance_margin * instrument.margin)
        valued_at = security.session_close or security.price
        if self._safe_loss <= 0.0 or not abs(price - valued_at) < self._safe_move * price:
            self.forget_review()
        if units != order.fixed_units:
            self._leave_open(order, security, units, time)
        if security.orders or order.stop_loss or order.take_profit or order.trail:
            follow_fill(self, order, position, held, price, time)

    def _leave_open(self, order: Order, security: Security, filled: int, time: int) -> None:
        """Keep the rest of a partly filled order for the next bar."""
        self.amend(
            order,
            time,
            "partly filled",
            fixed_units=order.fixed_units - filled,
            fixed_filled=(order.fixed_filled or 0) + filled,
            after=time if self._at_bar_end else security.next_bar_start(time + 1),
            at="",
            type=_triggered(order),
            stop=None,
            trail=_kept(order),
        )


def reaches(price: float, level: float, heading: int) -> bool:
    """Whether a price that moves up (1) or down (-1) is at a level or past it, forgiving float rounding."""
    return (price - level) * heading >= -1e-12 * level


def is_new_exit(order: Order, entry: Order, time: int) -> bool:
    """Whether an order is an exit that this entry's fill at this time has armed."""
    return order.origin == "exit" and order.after == time and order.parent in (None, entry.id)


def _take_volume(position: Position, size: int, share: float) -> int:
    """As much of this size as the volume cap has left for a position in this bar. That is then counted as taken."""
    security = position.security
    lot = security.lot or (1 if security.is_stock or not security.is_paid_for else 1 / SCALE)
    cap = round(max(1, floor(security.volume * share / lot)) * lot * SCALE) if security.volume else 0
    size = max(0, min(size, cap - position.traded_in_bar()))
    position.count_in_bar(size)
    return size


def _can_afford(position: Position, units: int, price: float) -> bool:
    """Whether a book has the margin for a trade now. It may have lost money since a resting order was accepted."""
    if abs(position.units + units) <= abs(position.units):
        return True
    book, security = position.book, position.security
    value, rate, equity = security.instrument.value, security.rate(), book.valuation().equity
    if position.units:
        equity += round(value(position.units, price - (security.session_close or security.price)) * rate)
    margin = value(abs(position.units + units), price) * rate * security.instrument.margin
    for other in book.active.values():
        if other.units and other is not position:  # a sale that is on its way has freed its margin
            kept = min(abs(other.units), abs(other.expected))
            margin += other.security.value(kept) * other.security.instrument.margin
    return margin <= equity * _MARGIN_SLACK


def _triggered(order: Order) -> str:
    """An order's type once any stop has been reached."""
    return "limit" if order.limit else "market"


def _kept(order: Order) -> float | None:
    """An order's `trail` once any stop has been reached: an entry keeps it for its exits."""
    return None if order.origin == "exit" else order.trail
