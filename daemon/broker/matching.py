"""Offering each new price to the open orders. An order is only offered prices from after it was placed.

A bar is offered as its open, then its range, then its close. What fills inside it is dated at its end.
"""

from math import inf

from msgspec.structs import replace

from tidewheel.daemon.broker.base import Listener
from tidewheel.daemon.broker.filling import FillingBroker, is_new_exit, reaches
from tidewheel.daemon.broker.priority import (
    Touch,
    are_rivals,
    first_reached,
    for_range,
    in_turn,
    is_exit_by_hand,
    is_for_the_close,
    saw_range,
)
from tidewheel.daemon.core.costs import Costs, CostTable
from tidewheel.daemon.core.events import Bar, Bars, Opening, Quote
from tidewheel.daemon.core.records import Order
from tidewheel.daemon.core.times import FOREVER
from tidewheel.daemon.portfolio.account import Account
from tidewheel.daemon.portfolio.books import Position
from tidewheel.daemon.portfolio.securities import Security, Triggers

_ROUNDING = 1e-9


class MatchingBroker(FillingBroker):
    """The part of the simulated broker that walks each new price past the open orders."""

    def __init__(self, account: Account, listener: Listener, costs: CostTable, maintenance_margin: float) -> None:
        super().__init__(account, listener, maintenance_margin)
        self._is_free = all(replace(each, interest=None) == Costs() for each in costs.values())

    def _match_bar(self, security: Security, bar: Bar) -> None:
        quoted = 0.0
        if triggers := security.triggers:
            if triggers.spread_share:
                quoted = _widest_spread(bar)
            if triggers.miss(bar.open, bar.low, bar.high, quoted, bar.known_at):
                return
        if not (triggers and triggers.miss(bar.open, bar.open, bar.open, quoted, bar.known_at)):
            if security.is_stock:
                self._at_bar_open(security, bar)
            else:
                self._at_open(security, bar.start, bar.open, bar.open_spread)
        if security.orders:
            self._inside_bar(security, bar)

    def _match(self, prices: Bars | Opening | Quote) -> None:
        if isinstance(prices, Quote):
            self._at_quote(self.securities[prices.symbol], prices)
        elif isinstance(prices, Opening):
            opens, spreads = (row.data for row in prices.values)
            for column, security in enumerate(self.securities.of(prices.symbols)):
                if security.orders:
                    mid, spread, triggers = opens[column], spreads[column], security.triggers
                    if not (triggers and triggers.miss(mid, mid, mid, max(0.0, spread), prices.start)):
                        self._at_open(security, prices.start, mid, spread)
        else:
            self._match_cross_section(prices)

    def _match_cross_section(self, bars: Bars) -> None:
        """Offer every open before any range, so that no fill tells a strategy of a price that it could still use."""
        securities, end = self.securities.of(bars.symbols, bars.length), bars.known_at
        ranges: list[tuple[float, float, float, float]] = []  # only resting orders need them
        for offer in (self._at_bar_open, self._inside_bar):
            for column, security in enumerate(securities if self.account.open_order_count else ()):
                if security.orders:
                    if security.triggers:
                        ranges = ranges or _ranges(bars)
                        if security.triggers.miss(*ranges[column], end):
                            continue
                    offer(security, bars.bar(column))

    def _at_quote(self, security: Security, quote: Quote) -> None:
        self._expire(security, quote.time)
        if security.is_open(quote.time):
            spread = self._spread(security, quote.spread, quote.time, quote.mid)
            for number in in_turn(security):
                if (order := security.orders.get(number)) and order.after < quote.time and not order.at:
                    self._offer(order, security, quote.time, quote.mid, spread)

    def _at_bar_open(self, security: Security, bar: Bar) -> None:
        if (session := security.regular_part(bar)) and session.covers_range:
            self._at_open(security, session.start, bar.open, bar.open_spread)

    def _at_open(self, security: Security, time: int, mid: float, quoted_spread: float) -> None:
        orders = security.orders
        for number in in_turn(security) if len(orders) > 1 else [*orders]:
            if not (order := orders.get(number)):
                continue
            if order.expires and order.expires <= time:
                self.amend(order, order.expires, "expired", status="expired")
            elif order.after <= time and order.at != "close":
                # A plain market order takes a short way, here and in `Account.apply_fill`. That speeds up a
                # replay that trades on every other bar.
                if self._is_free and order.type == "market" and not order.reduce_only:
                    self._book(order, security, time, order.fixed_units, mid, mid, 0.0, False)
                    if security.orders or self.account.reports:
                        self._after_fill(order, security, time, mid, 0.0)
                else:
                    self._offer(order, security, time, mid, self._spread(security, quoted_spread, time, mid))

    def _inside_bar(self, security: Security, bar: Bar) -> None:
        """Offer a bar's range to each book's resting orders, and its close to those that are left for it."""
        if not security.triggers:  # the orders are new, as the exits of an entry at the open are
            security.triggers = triggers = self._triggers(security)
            if triggers and triggers.miss(bar.open, bar.low, bar.high, _widest_spread(bar), bar.known_at):
                return
        if session := security.regular_part(bar):
            self._at_bar_end = True
            spread = self._spread(security, bar.close_spread, bar.known_at, bar.close, closing=True)
            for name in sorted({order.strategy for order in security.orders.values()}) if session.covers_range else ():
                self._over_range(self.account[name][security.symbol], bar, session.start, spread)
            for number in in_turn(security) if security.orders else ():
                if (order := security.orders.get(number)) and is_for_the_close(order, bar, session.covers_range):
                    self.account[order.strategy][order.symbol].note_range(bar.start, bar.low, bar.high)
                    self._offer(order, security, bar.known_at, bar.close, spread)
            self._at_bar_end = False
        if security.orders:
            self._expire(security, bar.known_at)
        security.triggers = self._triggers(security) if security.orders else None

    def _over_range(self, position: Position, bar: Bar, start: int, spread: float) -> None:
        """Fill one book's orders as the price leaves the open. Which way it went first is unknown: take the worse."""
        security = position.security
        tried = {each.id for each in position.orders() if each.reduce_only and each.fixed_units * position.units >= 0}
        while touches := [
            touch
            for order in position.orders()
            if order.id not in tried
            and (meeting := for_range(order, position, bar, start))
            and (touch := self._touch(meeting, security, bar, spread))
        ]:
            first = first_reached(touches, bar)
            order, held = security.orders[first.order.id], position.units
            if order is not first.order:
                first = replace(first, order=order)
            tried.add(order.id)
            if reaches(bar.open, first.mid, first.heading):
                if order.after <= start:  # as when its turn there came before it had anything to reduce
                    first = replace(first, mid=bar.open)
                elif order.stop:  # it came too late for the open, but was set off at once
                    first = replace(first, mid=(max if first.heading > 0 else min)(bar.open, bar.close), spread=spread)
                else:  # no later price is known before the close
                    self._offer(order, security, bar.known_at, bar.close, spread)
                    continue
            guessed = len(touches) > 1 and any(
                each.heading != first.heading and are_rivals(order, each.order, held) for each in touches
            )
            self._offer_touch(first, security, bar, guessed)
            if position.units * order.fixed_units > 0 and position.units != held:
                unattached = {
                    each.id
                    for each in position.orders()
                    if (each.reduce_only and each.id in tried and saw_range(each, bar, start))
                    or is_exit_by_hand(each, position, bar, start)
                }
                self._after_entry(position, first, bar, spread, unattached)

    def _after_entry(self, position: Position, entry: Touch, bar: Bar, spread: float, unattached: set[int]) -> None:
        """Offer the rest of a bar to the exits of a position that was opened inside it, as the price went one way.

        The extreme on that side surely came later, as did the close. The other is held against a stop, and not
        counted for a target. An exit that the entry's own price is already past gets that price.
        """
        security = position.security
        orders = position.orders()
        exits = [each for each in orders if each.id in unattached or is_new_exit(each, entry.order, bar.known_at)]
        touches = [touch for order in exits if (touch := self._touch(order, security, bar, spread))]
        for touch in sorted(touches, key=lambda each: (not each.order.stop, each.mid * each.heading)):
            if is_past := reaches(entry.mid, touch.mid, touch.heading):
                touch = replace(touch, mid=entry.mid, spread=entry.spread)
            is_sure = is_past or touch.heading == entry.heading or reaches(bar.close, touch.mid, touch.heading)
            order = security.orders.get(touch.order.id)
            if order and order.fixed_units * position.units < 0 and (is_sure or order.stop):
                guessed = not is_sure or any(each.heading != touch.heading for each in touches)
                self._offer_touch(replace(touch, order=order), security, bar, guessed)
                if order.exits and position.units * order.fixed_units > 0:  # it has reversed the position
                    self._after_entry(position, touch, bar, spread, set())

    def _offer_touch(self, touch: Touch, security: Security, bar: Bar, guessed: bool) -> None:
        """Fill an order at its own price. Of the rest of the bar, only the close can then fill a stop-limit."""
        order, time = touch.order, bar.known_at
        if not order.stop:  # the price may have gone against the position before it reached this limit
            self.account[order.strategy][order.symbol].note_range(bar.start, bar.low, bar.high, only_against=True)
        self._offer(order, security, time, touch.mid, touch.spread, guessed)
        if order.type == "stop_limit" and (triggered := security.orders.get(order.id)):
            at_limit = self._touch(triggered, security, bar, touch.spread)
            if at_limit and reaches(bar.close, at_limit.mid, at_limit.heading):
                self._offer(triggered, security, time, at_limit.mid, at_limit.spread)

    def _touch(self, order: Order, security: Security, bar: Bar, spread: float) -> Touch | None:
        """Where a bar's range reaches a resting order, if the side of the quote that it trades on does."""
        if not (level := order.stop or order.limit):
            return None
        side = 1 if order.fixed_units > 0 else -1
        heading = side if order.stop else -side
        extreme, quoted = (bar.high, bar.high_spread) if heading > 0 else (bar.low, bar.low_spread)
        spread = quoted if quoted == quoted else spread
        half = side * spread * security.costs.spread_multiple / 2
        return Touch(order, heading, level - half, spread) if reaches(extreme + half, level, heading) else None

    def _expire(self, security: Security, time: int) -> None:
        for order in [*security.orders.values()]:
            if order.expires and order.expires <= time:
                self.amend(order, order.expires, "expired", status="expired")

    def _triggers(self, security: Security) -> Triggers | None:
        """What a bar must reach to concern any of a security's orders; None if any bar may."""
        below, above, until = 0.0, inf, FOREVER
        for order in security.orders.values():
            if not (level := order.stop or order.limit) or order.at:
                return None
            if (order.fixed_units > 0) is (order.stop is not None):
                above = level if level < above else above
            elif level > below:
                below = level
            if order.expires:
                until = min(until, order.expires)
        costs, gap = security.costs, 0.0
        if costs.spread_multiple:  # twice the modelled half, since that follows the bar's price and not the order's
            gap = costs.spread_multiple * costs.widest_spread(security.instrument, above if above < inf else below)
        return Triggers(below * (1 + _ROUNDING) + gap, above * (1 - _ROUNDING) - gap, until, costs.spread_multiple / 2)

    def _spread(self, security: Security, quoted: float, time: int, mid: float, closing: bool = False) -> float:
        """The spread as quoted, or else as modelled."""
        costs = security.costs
        if not costs.spread_multiple:
            return 0.0
        return quoted if quoted == quoted else costs.spread(security.instrument, time, mid, closing)


def _ranges(bars: Bars) -> list[tuple[float, float, float, float]]:
    """Each bar's open, low, high and widest spread."""
    return list(zip(bars.open.data, bars.low.data, bars.high.data, bars.widest_spread.data, strict=True))


def _widest_spread(bar: Bar) -> float:
    """The widest of a bar's quoted spreads; 0 if it has none."""
    return max(0.0, bar.open_spread, bar.close_spread, bar.high_spread, bar.low_spread)
