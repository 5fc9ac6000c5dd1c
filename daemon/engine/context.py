"""The `Context` that a strategy is handed. It answers the strategy's questions, and collects its intents."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from math import isfinite
from operator import index
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from tidewheel.daemon.broker.base import Broker
from tidewheel.daemon.core.arrays import Flags, Floats
from tidewheel.daemon.core.errors import unknown
from tidewheel.daemon.core.events import Bar, Bars, Event, Tick, Timer
from tidewheel.daemon.core.instruments import Instrument, canonical
from tidewheel.daemon.core.money import LARGEST, SCALE, fixed
from tidewheel.daemon.core.past import Model
from tidewheel.daemon.core.records import Exits, Order, Recorded, When, order_type
from tidewheel.daemon.core.symbols import known_currency
from tidewheel.daemon.core.times import MINUTE, YEAR, duration, to_datetime
from tidewheel.daemon.engine.history import History
from tidewheel.daemon.engine.intents import Amend, Cancel, Intent, NewOrder, UnitsTarget, WeightTarget
from tidewheel.daemon.engine.sizing import PositionSizer
from tidewheel.daemon.engine.timeframes import Timeframes
from tidewheel.daemon.portfolio.books import Book, Position

ON_TIME = MINUTE  # a bar or timer that is handled within this counts as handled at once, as it is in replay
_LONGEST_LIFE = round(100 * YEAR)  # of an order with an expiry, so that the ledger can hold the date
_NO_EXITS = Exits()


class CurrentInput:
    """The input that the engine is handling, and the time at which it took it."""

    def __init__(self) -> None:
        self.now = 0
        self.event: Event = Tick(0)
        self.reported_at = 0  # while a strategy is being told of a fill in the middle of a bar

    def decision_time(self) -> int:
        """The date of an order placed now: the end of a bar, or a timer's time, if that is on time; or else now."""
        if self.reported_at:
            return self.reported_at
        known_at = self.event.known_at
        if known_at == self.now or (0 < self.now - known_at < ON_TIME and isinstance(self.event, Bar | Bars | Timer)):
            return known_at
        return self.now


class StrategyContext:
    """What a strategy's hooks are handed. `core.strategy.Context` says what each method does."""

    def __init__(
        self,
        current: CurrentInput,
        book: Book,
        history: History,
        timeframes: Timeframes,
        sizer: PositionSizer,
        cash: float,
        broker: Callable[[], Broker],
    ) -> None:
        self.intents: list[Intent] = []
        self.explanation = ""
        self.warming_up = True
        self.last_model: Model | None = None
        self.model_expires = 0
        self._current, self._book, self._history, self._sizer = current, book, history, sizer
        self._allocation = cash  # stands for equity during the first warm-up, before the book has its cash
        self._positions: dict[str, Position] = {}  # under any spelling of their symbols
        self._broker, self._timeframes = broker, timeframes
        self._windows = history.built.get(timeframes.own, history.windows)  # of the bars that it is called with

    @property
    def time(self) -> int:
        return self._current.event.known_at if self.warming_up else self._current.decision_time()

    @property
    def now(self) -> datetime:
        return to_datetime(self.time)

    @property
    def symbols(self) -> tuple[str, ...]:
        return self._history.symbols

    @property
    def members(self) -> Flags:
        return self._history.members(self._current.now)

    @property
    def model(self) -> Model | None:
        return self.last_model if self._current.now < self.model_expires else None

    @property
    def equity(self) -> float:
        return self._book.valuation().equity / SCALE if self._book.opened else self._allocation

    @property
    def cash(self) -> float:
        return self._book.cash() / SCALE if self._book.opened else self._allocation

    @property
    def free_margin(self) -> float:
        margin, _, _ = self._book.margin_required()
        return self.equity - margin / SCALE

    def history(self, field: str, bars: int, *, adjusted: bool = True, timeframe: str = "") -> Floats:
        if not 0 < bars <= self._history.lookback:
            raise self._beyond_lookback(bars)
        windows = self._timeframes.windows(timeframe, bars) if timeframe else self._windows
        return windows.latest.last(field, bars, adjusted)

    def series(self, symbol: str, field: str, bars: int, *, adjusted: bool = True, timeframe: str = "") -> Floats:
        if not 0 < bars <= self._history.lookback:
            raise self._beyond_lookback(bars)
        security, history = self._position(symbol).security, self._history
        if (column := history.columns.get(security.symbol)) is None:
            if not history.covers(security.symbol):
                raise ValueError(f"{unknown('symbol', symbol, history.symbols)} (a strategy sees only its own symbols)")
            return np.empty(0)
        windows = self._timeframes.windows(timeframe, bars) if timeframe else self._windows
        # Of a symbol with bars of two lengths: those of this call, or else the shortest.
        is_bar_call = windows is not history.windows or isinstance(self._current.event, Bar | Bars)
        for length in (windows.latest.length if is_bar_call else 0, security.bar_length):
            window = windows.each.get((length, security.instrument.calendar))
            if window and len(values := window.series(column, field, bars, adjusted)):
                return values
        return np.empty(0)

    def value(self, name: str, symbol: str = "") -> Any:
        return self._history.knowledge.observations.at(name, symbol and self._symbol(symbol), self.time)

    def values(self, name: str) -> NDArray[Any]:
        return self._history.knowledge.observations.across(name, self.symbols, self.time)

    def fundamental(self, name: str, symbol: str, *, quarters: int = 1) -> float:
        return self._history.knowledge.fundamentals.at(name, self._symbol(symbol), quarters, self.time)

    def fundamentals(self, name: str, *, quarters: int = 1) -> Floats:
        return np.array([self.fundamental(name, symbol, quarters=quarters) for symbol in self.symbols])

    def price(self, symbol: str) -> float:
        return self._position(symbol).security.price

    def rate(self, currency: str) -> float:
        return self._book.securities.rates.at(known_currency(currency), self.time)

    def instrument(self, symbol: str) -> Instrument:
        return self._position(symbol).security.instrument

    def position(self, symbol: str) -> float:
        position = self._positions.get(symbol) or self._position(symbol)
        return self._sizer.held(position) if position.units else 0.0

    def positions(self) -> dict[str, float]:
        return {symbol: self._sizer.held(each) for symbol, each in sorted(self._book.active.items()) if each.units}

    def average_price(self, symbol: str) -> float:
        return self._position(symbol).average_price()

    def unrealised(self, symbol: str) -> float:
        return self._position(symbol).unrealised() / SCALE

    def age(self, symbol: str) -> timedelta:
        position = self._position(symbol)
        return timedelta(microseconds=max(self.time - position.opened_at, 0) if position.units else 0)

    def expected(self, symbol: str) -> float:
        return self._sizer.expected(self._position(symbol))

    def open_orders(self, symbol: str) -> list[Order]:
        position = self._position(symbol)
        orders = [self._sizer.unscaled_order(each) for each in position.orders() if each.origin != "sizing"]
        # What has been asked for, and is yet to be placed, counts already.
        for intent in self.intents:
            if intent.position is not position:
                continue
            if isinstance(intent, Cancel):
                orders = [each for each in orders if intent.order_id not in (None, each.id)]
            elif isinstance(intent, Amend):
                orders = [_amended(each, intent) if each.id == intent.order_id else each for each in orders]
            elif isinstance(intent, NewOrder):
                orders.append(intent.order)
        return [order for order in orders if order.fixed_units]

    def target(self, symbol: str, units: float | None = None, **terms: Any) -> None:
        position = self._positions.get(symbol) or self._position(symbol)
        if terms or units is None:
            self._add_target(position, units, **terms)
        # Dropping a target that is already met makes a strategy that states one on every bar a third faster.
        elif units * self._sizer.unit != position.expected or self.intents or self.warming_up or self._sizer.review_due:
            self.intents.append(UnitsTarget(position, "", "", None, float(units)))

    def _add_target(
        self,
        position: Position,
        units: float | None,
        /,
        weight: float | None = None,
        at: When = "",
        reason: str = "",
        **exits: float | None,
    ) -> None:
        if weight is None and units is not None:
            if units * self._sizer.unit != position.expected or at or exits or self._met_targets_matter():
                at = _checked(at) if at else ""
                self.intents.append(UnitsTarget(position, str(reason), at, _exits(exits), float(units)))
        elif weight is not None and units is None:
            self._add_weights([(position, float(weight))], _checked(at), str(reason), _exits(exits))
        else:
            raise TypeError("give a target either as units= or as weight=")

    def targets(
        self,
        units: ArrayLike | Mapping[str, float] | None = None,
        *,
        weights: ArrayLike | Mapping[str, float] | None = None,
        at: When = "",
        reason: str = "",
    ) -> None:
        at, reason = _checked(at), str(reason)
        if units is None and weights is not None:
            self._add_weights(self._by_position(weights), at, reason)
        elif weights is None and units is not None:
            every = at or self._met_targets_matter()
            self.intents += [
                UnitsTarget(position, reason, at, None, amount)
                for position, amount in self._by_position(units)
                if amount or position.expected or every
            ]
        else:
            raise TypeError("give targets either as units= or as weights=")

    def order(
        self,
        symbol: str,
        units: float,
        limit: float | None = None,
        stop: float | None = None,
        *,
        at: When = "",
        reason: str = "",
        reduce_only: bool = False,
        oco: Order | None = None,
        expires: str | timedelta | None = None,
        **exits: float | None,
    ) -> Order:
        position, time, units = self._position(symbol), self.time, float(units)
        if oco is not None and self._position_of(oco) is not position:
            raise ValueError(f"oco must be an order in {position.security.symbol}, and this one is in {oco.symbol}")
        limit, stop = _number(limit), _number(stop)
        stop_loss, take_profit, trail = _exit_prices(exits)
        order = Order(
            time=time,
            strategy=self._book.name,
            symbol=position.security.symbol,
            fixed_units=fixed(units) if abs(units) < LARGEST else 0,
            after=time,
            origin="order",
            reason=str(reason) or "order",
            at=_checked(at),
            type=order_type(limit, stop),
            limit=limit,
            stop=stop,
            reduce_only=bool(reduce_only),
            oco=None if oco is None else oco.id,
            expires=None if expires is None else _expiry(expires, position, time),
            stop_loss=stop_loss,
            take_profit=take_profit,
            trail=trail,
            id=self._broker().take_order_id(self._book.name, time),  # last, so that a bad term uses none up
        )
        self.intents.append(NewOrder(position, order, units))
        return order

    def amend(
        self, order: Order, *, units: float | None = None, limit: float | None = None, stop: float | None = None
    ) -> None:
        self.intents.append(Amend(self._position_of(order), order.id, _number(units), _number(limit), _number(stop)))

    def cancel(self, symbol: str | Order, order: Order | int | None = None) -> None:
        if isinstance(symbol, Order):
            self.intents.append(Cancel(self._position_of(symbol), symbol.id))
        elif isinstance(order, Order):
            self.intents.append(Cancel(self._position_of(order), order.id))
        else:
            self.intents.append(Cancel(self._position(symbol), None if order is None else index(order)))

    def record(self, name: str, value: float, symbol: str = "") -> None:
        if not isinstance(name, str):
            raise TypeError("record takes a name, a number and, if it is about one, a symbol")
        if isfinite(value := float(value)) and (self._book.opened or not self.warming_up):  # a catch-up leaves no hole
            self._broker().post(Recorded(self.time, self._book.name, name, symbol and self._symbol(symbol), value))

    def explain(self, text: str) -> None:
        self.explanation = str(text)

    def _symbol(self, spelling: str) -> str:
        return self._position(spelling).security.symbol

    def _position(self, symbol: str) -> Position:
        if symbol not in self._positions:
            self._positions[symbol] = self._book[canonical(symbol)]
        return self._positions[symbol]

    def _position_of(self, order: Order) -> Position:
        """The position that an order is for, even if its symbol has been renamed since the strategy was handed it."""
        if not isinstance(order, Order):
            raise TypeError(f"expected an order, as `ctx.order` returns, and got {order!r}")
        if order.id in (position := self._position(order.symbol)).security.orders:
            return position
        return next((each for each in self._book.active.values() if order.id in each.security.orders), position)

    def _met_targets_matter(self) -> bool:
        """Whether even a target that is already met must be passed on, because something else may undo that."""
        return bool(self.intents) or self.warming_up or self._sizer.review_due

    def _by_position(self, amounts: ArrayLike | Mapping[str, float]) -> Iterable[tuple[Position, float]]:
        position_of, symbols = self._position, self._history.symbols
        if hasattr(amounts, "items"):  # a mapping, or a pandas Series
            whole = dict.fromkeys(map(position_of, (*symbols, *sorted(self._book.active))), 0.0)
            return (whole | {position_of(symbol): float(amount) for symbol, amount in amounts.items()}).items()
        values = np.asarray(amounts, dtype=np.float64)
        if values.shape != (len(symbols),):
            raise ValueError(
                f"targets need one number for each of the {len(symbols)} symbols, not shape {values.shape}"
            )
        positions = [self._positions.get(symbol) or position_of(symbol) for symbol in symbols]
        return zip(positions, values.tolist(), strict=True)

    def _add_weights(
        self, weights: Iterable[tuple[Position, float]], at: When, reason: str, exits: Exits | None = None
    ) -> None:
        every = self._met_targets_matter()
        self.intents += [
            WeightTarget(position, reason, at, exits, weight)
            for position, weight in weights
            if weight or position.expected or every
        ]

    def _beyond_lookback(self, bars: int) -> ValueError:
        cure = f"set `lookback = {bars}`" if bars > 0 else "ask for at least one"
        lookback = self._history.lookback
        return ValueError(f"asked for {bars} bars of history, and the strategy's lookback is {lookback}; {cure}")


def _checked(at: When) -> When:
    if at not in ("", "open", "close"):
        raise ValueError(f'at must be "open" or "close", not {at!r}')
    return at


def _number(value: float | None) -> float | None:
    return None if value is None else float(value)


def _exits(keywords: Mapping[str, float | None]) -> Exits | None:
    exits = Exits(*_exit_prices(keywords)) if keywords else None
    return None if exits == _NO_EXITS else exits


def _exit_prices(keywords: Mapping[str, float | None]) -> list[float | None]:
    """Each of the exits in its order, or None for one that is not given."""
    for name in keywords:
        if name not in Exits._fields:
            raise TypeError(unknown("keyword", name, Exits._fields))
    return [None if price is None else float(price) for price in map(keywords.get, Exits._fields)]


def _expiry(expires: str | timedelta, position: Position, time: int) -> int:
    """When an order placed at this time ends: at the session's close for "day", or else after a duration."""
    if not isinstance(expires, str | timedelta):
        raise TypeError(f'expires must be "day" or a duration such as "4h", not {expires!r}')
    if isinstance(expires, str) and expires.strip().lower() == "day":
        return position.security.instrument.calendar.next_close(time)
    length = duration(expires) if isinstance(expires, str) else expires // timedelta(microseconds=1)
    return time + min(max(length, 0), _LONGEST_LIFE)


def _amended(order: Order, change: Amend) -> Order:
    is_size = change.units is not None and abs(change.units) < LARGEST
    units = fixed(change.units) if change.units is not None and is_size else order.fixed_units
    return replace(order, fixed_units=units, limit=change.limit or order.limit, stop=change.stop or order.stop)
