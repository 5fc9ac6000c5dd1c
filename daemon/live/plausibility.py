"""Whether a live price or corporate action can be true, given its symbol's last price."""

from collections.abc import Callable

from tidewheel.daemon.core.events import Action, Bar, Delisting, Dividend, Quote, Split
from tidewheel.daemon.core.money import LARGEST, LARGEST_POSITION, SCALE
from tidewheel.daemon.core.times import iso
from tidewheel.daemon.portfolio.account import Account
from tidewheel.daemon.portfolio.securities import Security

USUAL_MOVE = 1.4  # times the last price, either way. The smallest common split is 3 for 2
_DOUBTED_STOCK_MOVE, _DOUBTED_FX_MOVE = 20.0, 2.0  # beyond which a price needs the next one to confirm it
_IMPOSSIBLE_MOVE = 1000.0  # which no position is ever valued at
_SPLIT_TOLERANCE = 0.06


class Plausibility:
    """Sets aside a price that is far from the last one, until a later price agrees with it."""

    def __init__(self, account: Account, set_aside: Callable[[str, str], None], alert: Callable[[str, str], None]):
        self._account, self._securities, self._set_aside, self._alert = account, account.securities, set_aside, alert
        self._doubted: dict[str, tuple[int, float, Bar | None]] = {}  # by symbol: the time, the price and its bar

    def accepted_bars(self, bar: Bar) -> list[Bar]:
        """The bar, if it can be true; after the one that it confirms, if any."""
        _, _, confirmed = self._doubted.get(bar.symbol, (0, 0.0, None))
        was_near = self.is_near(bar.symbol, bar.open, bar.high, bar.low, bar.close)
        if not self._accepts(bar.symbol, bar.known_at, (bar.open, bar.high, bar.low, bar.close), bar):
            return []
        return [confirmed, bar] if confirmed and not was_near and confirmed.known_at <= bar.start else [bar]

    def accepts_quote(self, quote: Quote) -> bool:
        return self._accepts(quote.symbol, quote.time, (quote.mid,), None)

    def accepts_earlier(self, bar: Bar) -> bool:
        """Whether an old bar is near today's price, or that from before the last corporate action."""
        security = self._securities[bar.symbol]
        lasts = security.price, security.price / security.last_adjustment
        return any(_move(last, (bar.low, bar.high, bar.close)) <= _doubted_move(security) for last in lasts)

    def accepts_action(self, action: Action) -> bool:
        security = self._securities[action.symbol]
        paid = action.amount if isinstance(action, Dividend) else action.payout if isinstance(action, Delisting) else 0
        too_many = isinstance(action, Split) and self._most_units(security) * action.ratio > LARGEST * SCALE
        if too_many or (paid or 0) > security.price * _DOUBTED_STOCK_MOVE:
            what = f"a {action.label.lower()} of {action.symbol} at {iso(action.known_at)}"
            self._set_aside(action.symbol, f"{what}, which is too large to be true")
            return False
        return True

    def is_near(self, symbol: str, *prices: float) -> bool:
        security = self._securities[symbol]
        return _move(security.price, prices) <= _doubted_move(security)

    def _accepts(self, symbol: str, time: int, prices: tuple[float, ...], bar: Bar | None) -> bool:
        security = self._securities[symbol]
        move, (doubted_at, doubted, _) = _move(security.price, prices), self._doubted.pop(symbol, (time, 0.0, None))
        if move <= USUAL_MOVE:
            return True
        is_confirmed = time > doubted_at and _move(doubted, prices) <= USUAL_MOVE
        units = self._most_units(security)
        is_too_large = security.instrument.value(units, max(prices)) > 2 * LARGEST_POSITION
        if is_too_large or (units and move > _IMPOSSIBLE_MOVE) or (move > _doubted_move(security) and not is_confirmed):
            self._doubted[symbol] = time, prices[-1], bar if _move(prices[-1], prices) <= USUAL_MOVE else None
            far = max(prices, key=lambda price: _move(security.price, (price,)))
            self._set_aside(symbol, f"a price of {far:.10g} for {symbol} at {iso(time)}, after {security.price:.10g}")
            return False
        if security.is_stock and self._account.open_books:
            self._alert_on_split(security, prices[0], time)
        return True

    def _alert_on_split(self, security: Security, price: float, time: int) -> None:
        move = _move(security.price, (price,))
        ratio = round(move) if move > 2.75 else round(2 * move) / 2
        if ratio > 1 and abs(move / ratio - 1) < _SPLIT_TOLERANCE:
            split = f"{ratio:g}-for-1" if price < security.price else f"1-for-{ratio:g}"
            self._alert(
                "split",
                f"{security.symbol} went from {security.price:.6g} to {price:.6g} at {iso(time)}, which looks like "
                f"a {split} split that no feed has reported. Until one does, it counts as a move in price",
            )

    def _most_units(self, security: Security) -> int:
        """All that is held of it, or on order."""
        held = sum(abs(book[security.symbol].units) for book in self._account.open_books if security.symbol in book)
        return held + sum(abs(order.fixed_units) for order in security.orders.values())


def _doubted_move(security: Security) -> float:
    return _DOUBTED_STOCK_MOVE if security.is_stock else _DOUBTED_FX_MOVE


def _move(last: float, prices: tuple[float, ...]) -> float:
    """How many times the last price the furthest of these is, either way. With no last price, their own last serves."""
    last = last if last > 0 else prices[-1]
    return max(max(prices) / last, last / min(prices)) if min(prices) > 0 else float("inf")
