"""Which live prices and corporate actions the engine is given, and when.

Feeds know nothing of each other, so only here can a price be set against the last one, or an action against the bars.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate
from math import isclose
from operator import mul

import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.core.events import (
    Action,
    Announcement,
    Bar,
    Bars,
    Delisting,
    Dividend,
    EarlierBar,
    Event,
    Opening,
    Quote,
    Rename,
    Split,
    in_order,
)
from tidewheel.daemon.core.times import DAY, FOREVER, HOUR, SECOND, WEEK, to_datetime
from tidewheel.daemon.engine.paper import RATIOS_DIFFER_BY, is_same_action
from tidewheel.daemon.live.journalled_engine import JournalledEngine
from tidewheel.daemon.live.plausibility import USUAL_MOVE, Plausibility
from tidewheel.daemon.portfolio.books import LATEST_ACTION

_LAPSED = 2 * WEEK  # bars of a length that are this far behind their symbol's last are not waited for


class Admission:
    """Turns each input into those that the engine should take. Each must be taken before the next is asked for.

    `set_aside` is told the symbol of anything that cannot be true, and why.
    """

    def __init__(self, journalled: JournalledEngine, set_aside: Callable[[str, str], None], now: int) -> None:
        self._journalled, self._engine, self._securities = journalled, journalled.engine, journalled.engine.securities
        self._plausibility = Plausibility(self._engine.account, set_aside, journalled.alert)
        self._clock_is_proven = now + HOUR  # a clock that was wrong at the start has been corrected by then

    def admit(self, event: Event, now: int) -> Iterator[Event]:
        if isinstance(event, Action):
            yield from self._admit_action(event, now)
        elif isinstance(event, Bars):
            yield from self._admit_cross_section(event)
        elif isinstance(event, Bar):
            yield from self._actions_before(event.symbol, event.known_at)
            yield from self._admit_bar(event)
        elif isinstance(event, Quote):
            yield from self._actions_before(event.symbol, event.time)
            if not self._is_outdated(event.symbol, event.time):
                yield from self._plausibility.accepted(event)
        elif isinstance(event, Opening):
            yield from self._admit_opening(event)
        else:
            yield event

    def due_actions(self, now: int) -> Iterator[Event]:
        """The announced actions that are due, with no earlier bar still to come; and any bars that they explain."""
        while due := [each for each in self._engine.announced.values() if self._time_due(each) <= now]:
            yield from self._in_turn(min(due, key=in_order))

    def next_due(self) -> int:
        return min(map(self._time_due, self._engine.announced.values()), default=FOREVER)

    def _time_due(self, action: Action) -> int:
        security, time = self._securities[action.symbol], action.known_at
        if self._delisting_after(action):
            return time  # no more bars will come
        calendar, last, length = security.instrument.calendar, security.last_bar_end, security.bar_length
        renames = (each for each in self._engine.announced.values() if isinstance(each, Rename))
        if any(each.new_symbol == action.symbol and in_order(each) < in_order(action) for each in renames):
            return FOREVER  # the stock has yet to get this symbol
        if isinstance(action, Split | Dividend) and not length:
            return time + DAY  # the stock's first bar may be on its way, and be from before the action
        lasts = {length: last} if length else {}
        if isinstance(action, Split | Dividend) and last < time:  # history has no place for a raw bar after one
            others = self._engine.last_bars(action.symbol).items()
            lasts |= {each: end for each, end in others if each > length and end > last - _LAPSED}
        has_its_bars = all(end >= time or calendar.next_bar_end(end, each) > time for each, end in lasts.items())
        if has_its_bars and not isinstance(action, Delisting):  # which a wrong clock must not bring forward
            return time
        if not isinstance(action, Rename | Delisting):
            return FOREVER  # its next price releases it
        # The missing bars may only come under the new symbol, or never.
        if isinstance(action, Delisting) and not has_its_bars:  # with no payout it pays the last close, so waits longer
            time += WEEK if action.payout is None else 2 * DAY
        return time if self._securities.last_bar_end >= time else max(time, self._clock_is_proven)

    def _admit_action(self, action: Action, now: int) -> Iterator[Event]:
        if isinstance(action, Rename) and self._is_renamed(action):
            return
        action = replace(action, symbol=self._engine.current_symbol(action.symbol, action.known_at))
        action = self._as_correction(action) if isinstance(action, Split) else action
        if self._has_had(action) or self._is_long_past(action) or not self._plausibility.accepts_action(action):
            return
        if self._time_due(action) <= now:
            yield from self._in_turn(action)
        elif self._engine.announced.get(action.key) != action:
            yield Announcement.of(min(now, action.known_at), action)

    def _in_turn(self, action: Action) -> Iterator[Event]:
        if not isinstance(action, Rename):
            yield from self._actions_before(action.symbol, action.known_at)
        yield from self._release(action)

    def _release(self, action: Action) -> Iterator[Event]:
        """An action, and then any bar that seemed absurd only because it came first."""
        if isinstance(action, Delisting):
            self._plausibility.alert_on_missing_bars(action)
        delisting = self._delisting_after(action)
        # With no payout it was closed out at its last price, which may be from before this action and so include it.
        if not delisting or delisting.payout is not None or self._securities[action.symbol].already_reflects(action):
            yield action
            if delisting and isinstance(action, Split):  # again, an instant later, for the shares that this adds
                yield replace(delisting, known_at=delisting.known_at + 1)
        self._engine.announced.pop(action.key, None)  # even if it was not taken, it is not offered again
        if isinstance(action, Split) and (bar := self._plausibility.explained_by(action)):
            yield from self.admit(bar, bar.known_at)

    def _delisting_after(self, action: Action) -> Delisting | None:
        """The delisting that has been taken, if this is a split or a dividend from before it."""
        security, delisting = self._securities[action.symbol], self._engine.delistings.get(action.symbol)
        is_gone = isinstance(action, Split | Dividend) and security.delisted_at >= security.last_bar_end
        return delisting if delisting and is_gone and action.known_at <= delisting.known_at else None

    def _actions_before(self, symbol: str, time: int) -> Iterator[Event]:
        """The announced actions that a symbol's price of this time already reflects."""
        announced = self._engine.announced
        while found := [each for each in announced.values() if each.known_at < time and symbol in _symbols(each)]:
            yield from self._release(min(found, key=in_order))

    def _is_renamed(self, rename: Rename) -> bool:
        """Whether its stock already has the new symbol, or has had it. Sources differ on the date."""
        last = self._engine.renames.get(rename.symbol)
        is_same = last and last.new_symbol == rename.new_symbol and not self._securities[rename.symbol].price > 0
        return bool(is_same) or self._engine.current_symbol(rename.symbol, rename.known_at) == rename.new_symbol

    def _as_correction(self, split: Split) -> Split:
        """For a new ratio on a day whose split has been taken: the further split, an instant later, that gives it."""
        taken = [each.ratio for each in self._splits(split.symbol) if 0 <= each.known_at - split.known_at < SECOND]
        stated = list(accumulate(taken, mul))
        if not taken or any(isclose(split.ratio, ratio, rel_tol=RATIOS_DIFFER_BY) for ratio in stated):
            return split  # a repeat of an earlier ratio undoes no correction
        return Split(split.known_at + len(taken), split.symbol, split.ratio / stated[-1])

    def _splits(self, symbol: str) -> list[Split]:
        return [each for each in self._securities[symbol].recent_actions if isinstance(each, Split)]

    def _has_had(self, action: Action) -> bool:
        """Whether the journal has it, under this symbol or the one before. A service repeats both under the new."""
        if any(is_same_action(action, last) for last in self._splits(action.symbol)[-1:]):
            return True
        former = [old for old, rename in self._engine.renames.items() if rename.new_symbol == action.symbol]
        return any(self._journalled.has_had(replace(action, symbol=each)) for each in (action.symbol, *former))

    def _is_long_past(self, action: Action) -> bool:
        """Whether it is too old to take. The ledger's prices already reflect it, so it matters only to a holder."""
        age = self._securities[action.symbol].last_bar_end - action.known_at
        if age <= (LATEST_ACTION if isinstance(action, Split) else WEEK):
            return False
        positions = [book[action.symbol] for book in self._engine.account.open_books if action.symbol in book]
        if age < LATEST_ACTION and isinstance(action, Dividend):
            return not any(position.units_at(action.known_at) for position in positions)
        if any(position.units and position.opened_at < action.known_at for position in positions):
            what = f"the {action.label.lower()} of {action.symbol} on {to_datetime(action.known_at).date()}"
            self._journalled.alert("bad_data", f"{what} has come too late to be booked")
        return True

    def _is_outdated(self, symbol: str, time: int) -> bool:
        """Whether a price is from before an action that has been taken, and so no longer on the orders' terms."""
        return time <= self._engine.last_actions.get(symbol, 0) or symbol != self._engine.current_symbol(symbol, time)

    def _admit_bar(self, bar: Bar) -> Iterator[Event]:
        bar = bar.as_bar() if isinstance(bar, EarlierBar) else bar
        if self._engine.renames:
            bar = replace(bar, symbol=self._engine.current_symbol(bar.symbol, bar.known_at))
        if self._is_next(bar):
            is_longer = self._securities[bar.symbol].has_shorter_bars(bar)
            yield from self._plausibility.accepted_longer(bar) if is_longer else self._plausibility.accepted(bar)
        elif self._engine.lacks(bar) and self._plausibility.accepts_earlier(bar):
            yield EarlierBar.of(bar)

    def _is_next(self, bar: Bar) -> bool:
        """Whether strategies are to be called with a bar: it is its length's newest, and takes no price back."""
        security, end = self._securities[bar.symbol], bar.known_at
        if end <= self._engine.last_bars(bar.symbol).get(bar.length, 0) or self._is_outdated(bar.symbol, end):
            return False
        # A longer bar that ends with it may have stood in for it, and moved trailing stops by its prices.
        is_last_part = end == security.last_bar_end and not security.trailing
        return end > security.last_bar_end or is_last_part or security.has_shorter_bars(bar)

    def _admit_cross_section(self, bars: Bars) -> Iterator[Event]:
        if self._engine.announced:
            for symbol in bars.symbols:
                yield from self._actions_before(symbol, bars.known_at)
        if self._is_usual(bars):
            yield bars
            return
        admitted = [each for bar in bars for each in self._admit_bar(bar)]
        together = [each for each in admitted if type(each) is Bar and each.known_at == bars.known_at]
        yield from (each for each in admitted if type(each) is not Bar or each.known_at != bars.known_at)
        if together:
            yield together[0] if len(together) == 1 else Bars.gather(together)

    def _is_usual(self, bars: Bars) -> bool:
        """Whether every bar is its symbol's next, near its last price. Years of history are spared a closer look."""
        engine, end = self._engine, bars.known_at
        securities = [self._securities[symbol] for symbol in bars.symbols]
        if any(each.last_bar_end >= end or engine.last_actions.get(each.symbol, 0) >= end for each in securities):
            return False
        if any(engine.last_bars(symbol).get(bars.length, 0) >= end for symbol in bars.symbols):
            return False
        prices = np.array([each.price for each in securities])
        moves = bars.values[:4] / np.where(prices > 0, prices, bars.close)
        is_near = not ((moves > USUAL_MOVE) | (moves < 1 / USUAL_MOVE)).any()
        return is_near and engine.renames.keys().isdisjoint(bars.symbols)

    def _admit_opening(self, opening: Opening) -> Iterator[Event]:
        if self._engine.announced:
            for symbol in opening.symbols:
                yield from self._actions_before(symbol, opening.start)
        prices, spreads = opening.values
        columns = [
            column
            for column, (symbol, price) in enumerate(zip(opening.symbols, prices.tolist(), strict=True))
            if not self._is_outdated(symbol, opening.start) and not self._securities[symbol].is_far_from(price)
        ]
        if columns:
            symbols = [opening.symbols[column] for column in columns]
            yield Opening.of(opening.known_at, symbols, opening.start, prices[columns], spreads[columns])


def _symbols(action: Action) -> tuple[str, ...]:
    return (action.symbol, action.new_symbol) if isinstance(action, Rename) else (action.symbol,)
