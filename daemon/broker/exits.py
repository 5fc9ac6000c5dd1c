"""Orders that depend on others: attached exits, one-cancels-other groups, and those that only reduce a position."""

from collections.abc import Iterator

from msgspec.structs import replace

from tidewheel.daemon.broker.base import Broker
from tidewheel.daemon.core.money import SCALE, fixed
from tidewheel.daemon.core.records import Exits, Order, order_type
from tidewheel.daemon.portfolio.books import Position

_TINY = 1e-9  # a stop for a trail that is wider than the price


def follow_fill(broker: Broker, order: Order, position: Position, held: int, price: float, time: int) -> None:
    """Bring a position's other orders into line with a fill of this one, before which it was of `held` units."""
    filled = position.units - held
    cancel_entries_behind(broker, order, position, time)
    for other in position.orders():
        if other.id != order.id:
            units, reason = _size_after(other, order, held, filled)
            units = units and rounded_up(units, _lot_of(other, position))
            broker.resize(other, time, reason, units, cut=other.origin != "exit")
    if position.units * filled > 0 and (exits := order.exits):
        if order.origin == "order":
            _protect_fill(broker, order.id, exits, position, _within(filled, position.units), price, time)
        else:
            protect_position(broker, position, exits, price, time)


def cancel_entries_behind(broker: Broker, reached: Order, position: Position, time: int) -> None:
    """Once an exit is reached, cancel what would still add to its trade: the rest of an entry, or a sizing order."""
    for other in position.orders() if reached.origin == "exit" else ():
        if other.fixed_units * reached.fixed_units < 0 and (is_unfinished_entry(other) or other.origin == "sizing"):
            broker.amend(other, time, "an exit ended the trade before it had all filled", status="cancelled")


def is_unfinished_entry(order: Order) -> bool:
    """Whether an order has partly filled, and so armed its exits."""
    return bool(order.fixed_filled and order.exits)


def _size_after(other: Order, order: Order, held: int, filled: int) -> tuple[int, str]:
    """What is left of another open order once `order` has filled these units, and why."""
    units, now_held = other.fixed_units, held + filled
    if other.origin == "operator":  # an entry that was too late to cancel may yet give it something to close
        return units, ""
    if other.reduce_only and units * held < 0 and held * now_held <= 0:
        return 0, "the position has closed"
    if order.oco and other.oco == order.oco:
        return units - units * filled // order.fixed_units, f"order {order.id} filled"
    if order.origin == "exit":
        if other.origin == "exit" and other.parent == order.parent:
            return units - filled, f"order {order.id} filled"
        if other.origin in ("target", "sizing") and units * filled > 0:  # or it would go past its target
            return units - filled, "an exit has already traded towards the target"
    if other.origin != "exit" or not held:
        return units, ""
    if other.type != "market" and other.parent is None:
        return -now_held, "the position changed"
    if other.type != "market" and order.origin in ("target", "sizing"):
        return units * now_held // held, "the position changed"
    return _within(units, now_held), "the position changed"


def _protect_fill(
    broker: Broker, entry: int, exits: Exits, position: Position, units: int, price: float, time: int
) -> None:
    """Cover the units that an order has opened with its exits, which an earlier fill of it may have placed."""
    placed = [each for each in position.security.orders.values() if each.parent == entry and each.type != "market"]
    for order in placed:
        broker.resize(order, time, "more of its entry filled", order.fixed_units - units)
    if not placed:
        for order in _exit_orders(broker, position, exits, -units, price, time, entry):
            broker.submit(order, position)


def protect_position(broker: Broker, position: Position, exits: Exits, price: float, time: int) -> None:
    """Place or move the exits that cover a whole position. A trailing stop starts from `price`."""
    own = [each for each in position.orders() if each.origin == "exit" and each.parent is None]
    placed = {(each.type, bool(each.trail)): each for each in own}
    for order in _exit_orders(broker, position, exits, -position.units, price, time):
        if (old := placed.get((order.type, bool(order.trail)))) is None:
            broker.submit(order, position)
        elif order.trail and old.trail and old.stop:
            if order.trail != old.trail:
                stop = old.stop + (order.trail - old.trail) * (1 if order.fixed_units > 0 else -1)
                broker.amend(old, time, "moved by a new target", after=time, stop=max(stop, _TINY), trail=order.trail)
        elif (order.limit, order.stop) != (old.limit, old.stop):
            broker.amend(old, time, "moved by a new target", after=time, limit=order.limit, stop=order.stop)


def _exit_orders(
    broker: Broker, position: Position, exits: Exits, units: int, price: float, time: int, entry: int | None = None
) -> Iterator[Order]:
    """The orders that make up these exits. Each has the id that is next when it is drawn."""
    name, symbol = position.book.name, position.security.symbol

    def exit_order(reason: str, limit: float | None, stop: float | None, trail: float | None = None) -> Order:
        number, kind = broker.account.last_order_id + 1, order_type(limit, stop)
        order = Order(time, name, number, symbol, units, time, "exit", reason, "", kind, limit, stop)
        return replace(order, reduce_only=True, trail=trail, parent=entry)

    if exits.stop_loss:
        yield exit_order("stop loss", None, exits.stop_loss)
    if exits.trail:
        stop = price + exits.trail if units > 0 else max(price - exits.trail, _TINY)
        yield exit_order("trailing stop", None, stop, exits.trail)
    if exits.take_profit:
        yield exit_order("take profit", exits.take_profit, None)


def _lot_of(order: Order, position: Position) -> int:
    """The lot that an order and its position are both in. After a split that may be only whole shares."""
    lots = fixed(position.security.instrument.lot), SCALE * position.is_in_whole_shares()
    return next((lot for lot in lots if lot and not (position.units % lot or order.fixed_units % lot)), 1)


def rounded_up(units: int, lot: int = SCALE) -> int:
    """These units, long or short, with any part of a lot made whole."""
    return -(-units // lot) * lot if units > 0 else units // lot * lot


def _within(units: int, held: int) -> int:
    """These units, or as many as are held if that is fewer, with their own sign."""
    return min(units, abs(held)) if units > 0 else max(units, -abs(held))
