"""Turning a strategy's intents into the orders that risk allows."""

from collections.abc import Sequence
from math import isfinite, nan, trunc
from typing import Any

from msgspec.structs import replace

from tidewheel.daemon.broker.base import Broker
from tidewheel.daemon.broker.exits import protect_position
from tidewheel.daemon.core.money import LARGEST, SCALE
from tidewheel.daemon.core.records import Exits, Order, order_type
from tidewheel.daemon.engine.intents import Amend, Cancel, Intent, NewOrder, Target, UnitsTarget, WeightTarget
from tidewheel.daemon.engine.order_terms import why_invalid, why_no_size, why_not_amendable
from tidewheel.daemon.engine.risk import PreTradeCheck, why_untradable
from tidewheel.daemon.portfolio.books import Position

_DRIFT = 0.01  # how far a position may drift from an unchanged weight before it is traded back
_NOT_QUITE = 1 + 1e-15  # so that 0.3 is three lots of 0.1
_OWN = ("target", "order", "exit")  # the origins of the orders that a strategy may change


class OrderManager:
    """Places one book's orders with a broker."""

    def __init__(self, broker: Broker, risk: PreTradeCheck, whole_shares: bool) -> None:
        self._broker, self._account, self._risk, self._whole_shares = broker, broker.account, risk, whole_shares
        self.scale = 1.0  # what the intents are multiplied by
        self.is_sized = False  # if so, units that were worked out at another scale may have fractions even at 1
        self._time, self._may_postpone = 0, False

    def place(self, intents: Sequence[Intent], time: int) -> None:
        self._time = time
        self._risk.begin(time)
        if len(intents) == 1:
            self._act_on(intents[0])
        else:
            self._place_batch(self._without_met_targets(intents))

    def _without_met_targets(self, intents: Sequence[Intent]) -> Sequence[Intent]:
        """A batch without its idle targets, unless risk might cut those too.

        Judging each of them would make a strategy that states a target for each of 50 symbols a tenth slower.
        """
        changes = [each for each in intents if not _is_met(each)]
        are_mostly_met = 2 * len(changes) <= len(intents)
        if self.is_sized or not are_mostly_met or len({each.position for each in intents}) < len(intents):
            return intents
        sizes = {each.position: each.units * SCALE for each in changes if type(each) is UnitsTarget}
        return changes if len(sizes) == len(changes) and self._risk.surely_allows(sizes) else intents

    def _place_batch(self, intents: Sequence[Intent]) -> None:
        """Judge targets and market orders together, by where they end. Other entries get a second try after them."""
        targets: dict[Position, float] = {}
        orders: dict[Position, float] = {}
        rest: list[Intent] = []
        for intent in intents:
            position = intent.position
            if type(intent) is UnitsTarget or type(intent) is WeightTarget:
                size = self._size_of(intent) * SCALE
                # Of a target for the open and one for the close, the larger counts.
                targets[position] = max(size, targets[position], key=abs) if position in targets else size
            elif isinstance(intent, NewOrder):
                orders[position] = orders.get(position, 0.0) + self._market_units(intent)
            elif isinstance(intent, Cancel) and position not in targets and position not in orders:
                self._act_on(intent)  # it frees room for the rest
                continue
            rest.append(intent)
        self._risk.approve(targets, orders)
        postponed: list[Intent] = []
        blocked: set[Position] = set()  # whose later intents must keep their place behind a postponed one
        self._may_postpone = True
        for intent in rest:
            if intent.position in blocked or not self._act_on(intent):
                postponed.append(intent)
                blocked.add(intent.position)
        self._may_postpone = False
        for intent in postponed:
            self._act_on(intent)
        self._risk.end_batch()

    def _act_on(self, intent: Intent) -> bool:
        """Place or cancel the orders for one intent. Return False, as the methods below do, if it is postponed."""
        if type(intent) is UnitsTarget or type(intent) is WeightTarget:
            return self._trade_to(intent)
        if type(intent) is NewOrder:
            return self._place_order(intent)
        assert isinstance(intent, Amend | Cancel)
        for order in intent.position.orders():
            if order.origin in _OWN and intent.order_id in (None, order.id):
                if isinstance(intent, Amend) and intent.units != 0:
                    return self._amend(order, intent)
                self._cancel(order, intent.position, "cancelled by the strategy")
        return True

    def _scaled(self, units: float) -> float:
        return round(units * self.scale, 0) if self._whole_shares and self.is_sized else units * self.scale

    def _market_units(self, intent: NewOrder) -> float:
        is_plain = intent.order.type == "market" and not intent.order.reduce_only
        size = self._scaled(intent.units) if is_plain else 0.0
        return self._tradable_units(size, intent.position) if intent.position.security.lot else size * SCALE

    def _size_of(self, target: UnitsTarget | WeightTarget) -> float:
        """The units that a target comes to; NaN for a weight of something that has no price."""
        if type(target) is UnitsTarget and not (self.is_sized or target.position.security.lot):
            return target.units
        size, position = self._exact_size_of(target), target.position
        return self._in_lots(size, position) if position.security.lot or isinstance(target, WeightTarget) else size

    def _exact_size_of(self, target: UnitsTarget | WeightTarget) -> float:
        if isinstance(target, UnitsTarget):
            return self._scaled(target.units) if self.is_sized else target.units
        if not (weight := target.weight * self.scale):
            return 0.0
        unit_value = target.position.security.value(1)
        return weight * max(self._risk.equity, 0) / SCALE / unit_value if unit_value > 0 else nan

    def _in_lots(self, size: float, position: Position) -> float:
        lot = position.security.instrument.lot or int(self._whole_shares)
        return trunc(size / lot * _NOT_QUITE) * lot if lot and isfinite(size) else size

    def _tradable_units(self, size: float, position: Position) -> int:
        """An order's size in whole lots, if its security has them. It may always close the position."""
        units = round(size * SCALE) if abs(size) < LARGEST else 0
        if position.security.lot and units and units not in (-position.expected, -position.units):
            return round(self._in_lots(size, position) * SCALE)
        return units

    def _trade_to(self, target: UnitsTarget | WeightTarget) -> bool:
        """Order the gap between a target and what its position is already heading for."""
        position, cut, size = target.position, self._risk.cut, self._size_of(target)
        if not (size or position.expected) and position.security.lot and (exact := self._exact_size_of(target)):
            return self._refuse(self._order_for(target, round(exact * SCALE)), position, _under_a_lot(position))
        if not -LARGEST < size < LARGEST:
            unpriced = isinstance(target, WeightTarget) and why_untradable(position.security, self._time)
            return self._refuse(self._order_for(target, 0), position, unpriced or why_no_size(size))
        if cut and self._risk.approved.get(position):
            size = self._in_lots(size * cut.share, position)
        units = round(size * SCALE)
        if type(target) is WeightTarget and _is_unchanged(target, units):
            units = position.expected
        if position.security.orders:
            target = _with_waiting_exits(target, units)
            self._cancel_replaced(target, units)
        if target.exits or cut:
            return self._trade_with_terms(target, units)
        return self._submit(self._order_for(target, gap), position) if (gap := units - position.expected) else True

    def _order_for(self, target: UnitsTarget | WeightTarget, units: int) -> Order:
        position, time, at = target.position, self._time, target.at
        name, number, symbol = position.book.name, self._account.last_order_id + 1, position.security.symbol
        after = self._first_price(position, at) if at else time
        if isinstance(target, UnitsTarget):
            return Order(time, name, number, symbol, units, after, target.origin, target.reason or target.origin, at)
        reason = target.reason or f"target weight {target.weight:.4g}"
        return Order(time, name, number, symbol, units, after, "target", reason, at, weight=target.weight or None)

    def _first_price(self, position: Position, at: str) -> int:
        """The time from which an order may fill."""
        calendar = position.security.instrument.calendar
        return self._time if not at else (calendar.next_open if at == "open" else calendar.next_close)(self._time)

    def _trade_with_terms(self, target: UnitsTarget | WeightTarget, units: int) -> bool:
        """Trade to a target that has exits, or that risk has cut."""
        position, exits, cut = target.position, target.exits if units else None, self._risk.cut
        order, is_held = self._order_for(target, units - position.expected), position.units * units > 0
        if exits:
            order = replace(order, **exits._asdict())
            # Exits for what is already held may be past the price: they then close it at once.
            if problem := why_invalid(replace(order, fixed_units=units), nan if is_held else position.security.price):
                return self._refuse(order, position, problem)
            if is_held:
                protect_position(self._broker, position, exits, position.security.price, self._time)
            for waiting in position.orders():
                if waiting.origin == "target" and _ends_on_side_of(units, waiting, position) and waiting.exits != exits:
                    self._broker.amend(waiting, self._time, "new exits", **exits._asdict())
        if cut and self._risk.approved.get(position):
            order = replace(order, cut=True, reason=f"{order.reason}, cut to {cut.share:.1%}: {cut.reason}")
        return self._submit(replace(order, id=self._account.last_order_id + 1), position) if order.fixed_units else True

    def _cancel_replaced(self, target: Target, units: int) -> None:
        """Cancel the unfilled order of an earlier target, if this one differs or brings a close forward to the open."""
        position, security = target.position, target.position.security
        orders = position.orders()
        if units == position.expected and not (target.at == "open" and any(each.at == "close" for each in orders)):
            return
        for order in orders:
            trades_first = (
                target.at == "close"
                and order.at != "close"
                and security.next_bar_start(order.after) < security.instrument.calendar.next_close(self._time)
            )
            if order.origin in ("target", "sizing") and not trades_first:
                self._cancel(order, position, "replaced by a new target")

    def _place_order(self, intent: NewOrder) -> bool:
        position, size = intent.position, self._scaled(intent.units)
        units = self._tradable_units(size, position)
        order = replace(
            intent.order, time=self._time, fixed_units=units, after=self._first_price(position, intent.order.at)
        )
        if problem := why_no_size(size):
            return self._refuse(order, position, problem)
        if units != (asked := round(size * SCALE)):
            if not units:
                return self._refuse(replace(order, fixed_units=asked), position, _under_a_lot(position))
            order = replace(order, cut=True, reason=f"{order.reason}, cut to whole lots")
        if not units:
            return True
        if problem := why_invalid(order, position.security.price):
            return self._refuse(order, position, problem)
        if order.reduce_only and order.type == "market":
            if position.expected * units >= 0:
                return self._refuse(order, position, "there is no position to reduce")
            if abs(units) > abs(position.expected):
                order = replace(
                    order, fixed_units=-position.expected, cut=True, reason=f"{order.reason}, cut to the position"
                )
        return self._place_in_group(order, position) if order.oco else self._submit(order, position)

    def _place_in_group(self, order: Order, position: Position) -> bool:
        """Place an order whose `oco` is the id of another, so that either's fill cancels the other."""
        partner = next((each for each in position.orders() if each.id == order.oco), None)
        if partner is None:
            return self._refuse(order, position, f"order {order.oco}, which it was to cancel, is not open")
        is_done = self._submit(replace(order, oco=partner.oco or partner.id), position)
        if order.id in position.security.orders and not partner.oco:
            self._broker.amend(partner, self._time, f"order {order.id} cancels it", oco=partner.id)
        return is_done

    def _submit(self, order: Order, position: Position) -> bool:
        """Send the broker an order, if risk allows it. While a book is halted, its orders can only reduce."""
        if refusal := self._risk.reserve_or_refuse(order, position):
            if self._may_postpone:
                return False
            held, units = position.expected, order.fixed_units
            if order.origin != "order" and held * (held + units) < 0:  # the half of a reversal that closes is allowed
                self._submit(replace(order, fixed_units=-held), position)
                order = replace(order, id=self._account.last_order_id + 1, fixed_units=units + held)
            return self._refuse(order, position, refusal)
        self._broker.submit(replace(order, reduce_only=True) if self._risk.halt or position.halt else order, position)
        return True

    def _amend(self, order: Order, intent: Amend) -> bool:
        position, size = intent.position, order.units if intent.units is None else self._scaled(intent.units)
        units = (
            order.fixed_units
            if intent.units is None and position.security.lot
            else self._tradable_units(size, position)
        )
        problem = why_no_size(size) or why_not_amendable(order, units, intent.limit, intent.stop)
        if not problem and self._broker.has_traded(order, self._time):
            problem = "it has already traded"
        if not problem and abs(units) > abs(order.fixed_units):
            problem = self._risk.reserve_or_refuse(replace(order, fixed_units=units - order.fixed_units), position)
        terms: dict[str, Any] = {
            "fixed_units": units,
            "limit": intent.limit or order.limit,
            "stop": intent.stop or order.stop,
        }
        if problem:
            request = replace(order, time=self._time, id=self._account.last_order_id + 1, origin="order", **terms)
            request = replace(request, type=order_type(request.limit, request.stop))  # as the journal will read it
            return self._refuse(request, position, f"order {order.id} was not amended: {problem}")
        if replace(order, **terms) != order:
            self._broker.amend(order, self._time, "amended", after=max(order.after, self._time), **terms)
        return True

    def _refuse(self, order: Order, position: Position, reason: str) -> bool:
        """Record a refusal. That of a target, which may be stated on every bar, is not recorded twice running."""
        if reason != position.last_refusal or order.origin == "order":
            self._broker.post(replace(order, reason=reason, status="refused", cut=False, **_finite_prices(order)))
        return True

    def _cancel(self, order: Order, position: Position, reason: str) -> None:
        before = position.worst_case_position()
        self._broker.cancel(order, self._time, reason)
        if order.type != "market" or position not in self._risk.approved:  # or else the batch has counted it
            self._risk.add_exposure(position.security, position.security.value(position.worst_case_position() - before))


def _under_a_lot(position: Position) -> str:
    return f"it is less than one lot of {position.security.lot:g}"


def _is_met(intent: Intent) -> bool:
    """Whether an intent is a target for just what is held, with nothing on order."""
    position = intent.position
    return (
        type(intent) is UnitsTarget
        and intent.units * SCALE == position.expected
        and not (intent.exits or position.security.orders or position.security.lot)
    )


def _is_unchanged(target: WeightTarget, units: int) -> bool:
    """Whether a weight is the one last traded to, and its position has not drifted far from it."""
    position = target.position
    return target.weight == position.last_weight and abs(units - position.expected) < _DRIFT * abs(units)


def _with_waiting_exits(target: UnitsTarget | WeightTarget, units: int) -> UnitsTarget | WeightTarget:
    """A target with those exits of an unfilled earlier one, on the same side, that it does not give itself."""
    for order in target.position.orders():
        if order.origin == "target" and order.exits and _ends_on_side_of(units, order, target.position):
            given = target.exits or Exits()
            target = replace(target, exits=Exits(*(new or old for new, old in zip(given, order.exits, strict=True))))
    return target


def _ends_on_side_of(units: int, order: Order, position: Position) -> bool:
    """Whether an order's fill would leave a position long if these units are, or short if they are."""
    return (position.units + order.fixed_units) * units > 0


def _finite_prices(order: Order) -> dict[str, None]:
    """The changes that clear an order's prices where they are no positive number, so that it can be stored."""
    return {name: None for name, price in order.prices().items() if not (isfinite(price) and price > 0)}
