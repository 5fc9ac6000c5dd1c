"""Whether a live price or corporate action can be true, given its symbol's last price."""

from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

from msgspec.structs import replace

from tidewheel.daemon.core.events import Action, Bar, Delisting, Dividend, Quote, Split
from tidewheel.daemon.core.money import LARGEST, LARGEST_POSITION, SCALE
from tidewheel.daemon.core.times import iso
from tidewheel.daemon.portfolio.account import Account
from tidewheel.daemon.portfolio.securities import Security

USUAL_MOVE = 1.4  # times the last price, either way. The smallest common split is 3 for 2
_IMPOSSIBLE_MOVE = 1000.0  # which no position is ever valued at
_SPLIT_TOLERANCE = 0.06


class _Doubted(NamedTuple):
    time: int
    price: float
    bar: Bar | None  # to be taken if the price is confirmed


class Plausibility:
    """Sets aside a price that is far from the last one, unless the next agrees with it."""

    def __init__(self, account: Account, set_aside: Callable[[str, str], None], alert: Callable[[str, str], None]):
        self._account, self._securities, self._set_aside, self._alert = account, account.securities, set_aside, alert
        self._doubted: dict[str, _Doubted] = {}

    def accepted(self, new: Bar | Quote) -> Sequence[Bar | Quote]:
        """A bar or quote if it can be true, after any bar that it confirms."""
        security = self._securities[new.symbol]
        new = self._without_stray_extremes(new) if isinstance(new, Bar) else new
        time, prices = (new.known_at, _prices(new)) if isinstance(new, Bar) else (new.time, (new.mid,))
        move, doubted = _move(security.price, prices), self._doubted.pop(new.symbol, None)
        if move <= USUAL_MOVE:
            return [new]
        if not (doubted and security.priced_at < doubted.time < time and _is_usual(doubted.price, prices)):
            doubted = None
        held = self._held(security)
        is_too_large = security.instrument.value(held, max(prices)) > 2 * LARGEST_POSITION
        is_far = any(map(security.is_far_from, prices)) if security.price > 0 else move > _IMPOSSIBLE_MOVE
        if is_too_large or (held and move > _IMPOSSIBLE_MOVE) or (is_far and not doubted):
            bar = new if isinstance(new, Bar) and _is_usual(new.close, prices) else None
            self._doubted[new.symbol] = _Doubted(time, prices[-1], bar)
            far = max(prices, key=lambda price: _move(security.price, (price,)))
            last = security.price if security.price > 0 else prices[-1]
            self._set_aside(new.symbol, f"a price of {far:.10g} for {new.symbol} at {iso(time)}, after {last:.10g}")
            return []
        if security.is_stock and self._account.open_books:
            self._alert_on_split(security, prices[0], time)
        return [doubted.bar, new] if doubted and doubted.bar else [new]

    def accepted_longer(self, bar: Bar) -> Sequence[Bar]:
        """A bar whose symbol has shorter ones, unless it closes far from those. It confirms and doubts none of them."""
        security = self._securities[bar.symbol]
        if not security.is_far_from(bar.close):
            return [self._without_stray_extremes(bar)]
        what = f"a price of {bar.close:.10g} for {bar.symbol} at {iso(bar.known_at)}"
        self._set_aside(bar.symbol, f"{what}, where its shorter bars have {security.price:.10g}")
        return []

    def accepts_earlier(self, bar: Bar) -> bool:
        """Whether an old bar is near today's price, allowing for the splits since."""
        security = self._securities[bar.symbol]
        since = (each for each in security.recent_actions if each.known_at >= bar.known_at)
        shares = prod(each.ratio for each in since if isinstance(each, Split))
        return not any(security.is_far_from(price / shares) for price in _prices(bar))

    def explained_by(self, split: Split) -> Bar | None:
        """The bar that was set aside before this split was taken, if it is no longer far from the price."""
        doubted = self._doubted.get(split.symbol)
        if not (doubted and doubted.bar and doubted.time > split.known_at):
            return None
        return None if any(map(self._securities[split.symbol].is_far_from, _prices(doubted.bar))) else doubted.bar

    def accepts_action(self, action: Action) -> bool:
        security = self._securities[action.symbol]
        units = self._held(security) + sum(abs(order.fixed_units) for order in security.orders.values())
        match action:
            case Split(ratio=ratio):
                is_absurd = units * ratio > LARGEST * SCALE
            case Dividend(amount=amount):
                is_absurd = security.is_far_from(
                    security.price + (amount if security.already_reflects(action) else -amount)
                )
            case Delisting(payout=float(payout)):
                is_absurd = payout > security.price and security.is_far_from(payout)
            case _:
                is_absurd = False
        if is_absurd:
            what = f"a {action.label.lower()} of {action.symbol} at {iso(action.known_at)}"
            self._set_aside(action.symbol, f"{what}, which is too large to be true")
            return False
        return True

    def alert_on_missing_bars(self, delisting: Delisting) -> None:
        """Say so if a held stock is paid out without its last bars. Services drop a delisted stock's history."""
        security = self._securities[delisting.symbol]
        next_close = security.instrument.calendar.next_close(security.last_bar_end)
        if self._held(security) and next_close <= delisting.known_at:
            self._alert(
                "bad_data",
                f"{security.symbol} is delisted, and has had no bar since {iso(security.last_bar_end)}. "
                "If it split or paid a dividend after that, its payout is wrong until a feed reports that",
            )

    def _without_stray_extremes(self, bar: Bar) -> Bar:
        """A bar whose open and close are sound, without a high or a low that is not."""
        is_far = self._securities[bar.symbol].is_far_from
        if not (is_far(bar.high) or is_far(bar.low)) or is_far(bar.open) or is_far(bar.close):
            return bar
        self._set_aside(bar.symbol, f"the range of {bar.symbol} at {iso(bar.known_at)}, {bar.low:g} to {bar.high:g}")
        return replace(bar, high=max(bar.open, bar.close), low=min(bar.open, bar.close))

    def _alert_on_split(self, security: Security, price: float, time: int) -> None:
        move = _move(security.price, (price,))
        ratio = 1.5 if USUAL_MOVE < move < 1.75 and price < security.price else round(move)
        if 1 < ratio < _IMPOSSIBLE_MOVE and abs(move / ratio - 1) < _SPLIT_TOLERANCE:
            split = f"{ratio:g}-for-1" if price < security.price else f"1-for-{ratio:g}"
            self._alert(
                "split",
                f"{security.symbol} went from {security.price:.6g} to {price:.6g} at {iso(time)}, which looks like "
                f"a {split} split that no feed has reported. Until one does, it counts as a move in price",
            )

    def _held(self, security: Security) -> int:
        return sum(abs(book[security.symbol].units) for book in self._account.open_books if security.symbol in book)


def _prices(bar: Bar) -> tuple[float, ...]:
    return bar.open, bar.high, bar.low, bar.close


def _is_usual(last: float, prices: Sequence[float]) -> bool:
    return _move(last, prices) <= USUAL_MOVE


def _move(last: float, prices: Sequence[float]) -> float:
    """How many times the last price the furthest of these is, either way. With no last price, their own last serves."""
    last = last if last > 0 else prices[-1]
    return max(max(prices) / last, last / min(prices)) if min(prices) > 0 else float("inf")
