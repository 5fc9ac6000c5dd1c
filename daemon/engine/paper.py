"""The daemon's engine. Unlike a replay's, its inputs can be early, late or out of order, and its clock can be wrong."""

from collections import defaultdict, deque
from math import isclose

from msgspec.structs import replace

from tidewheel.daemon.core.calendars import next_rollover
from tidewheel.daemon.core.events import (
    Action,
    Announcement,
    Bar,
    Bars,
    ClockSetBack,
    Delisting,
    Dividend,
    EarlierBar,
    Event,
    FeedCoverage,
    Quote,
    Rename,
    Split,
    Start,
    Tick,
)
from tidewheel.daemon.core.records import NIGHTLY, CashReturn, Fill, Halt, LedgerEntry, Record
from tidewheel.daemon.core.times import WEEK
from tidewheel.daemon.engine.closed_days import RestatingDayEnd
from tidewheel.daemon.engine.engine import Engine
from tidewheel.daemon.engine.expiries import LiveExpiries
from tidewheel.daemon.engine.plan import EnginePlan
from tidewheel.daemon.engine.runner import Guard

_DATES_DIFFER_BY = 2 * WEEK
RATIOS_DIFFER_BY = 0.01  # as a third is rounded
_GAPS_KEPT = 100  # for each series; a stock has one every night


class _TakenBars:
    """Which of a symbol's bars of one length the engine has had."""

    def __init__(self) -> None:
        self.last_end = 0
        self._gaps: deque[tuple[int, int]] = deque(maxlen=_GAPS_KEPT)

    def lacks(self, bar: Bar) -> bool:
        return bar.known_at > self.last_end or bool(self._gaps_around(bar))

    def add(self, bar: Bar | Bars) -> None:
        if bar.known_at > self.last_end:
            if 0 < self.last_end < bar.start:
                self._gaps.append((self.last_end, bar.start))
            self.last_end = bar.known_at
            return
        for start, end in self._gaps_around(bar):
            self._gaps.remove((start, end))
            self._gaps.extend(gap for gap in ((start, bar.start), (bar.known_at, end)) if gap[0] < gap[1])

    def _gaps_around(self, bar: Bar | Bars) -> list[tuple[int, int]]:
        return [(start, end) for start, end in self._gaps if start <= bar.start and bar.known_at <= end]


class PaperEngine(Engine):
    """Adds to the step what only the daemon needs. Its records must be drained after every step."""

    _day_end: RestatingDayEnd

    def __init__(self, plan: EnginePlan, guard: Guard | None = None, is_live: bool = True) -> None:
        super().__init__(plan, guard)
        self._is_live = is_live  # a playback must decide just as a replay does
        if is_live:
            self.expiries = LiveExpiries(self.securities)
        self.announced: dict[str, Action] = {}  # by key: the corporate actions that have yet to be taken
        self.renames: dict[str, Rename] = {}  # by old symbol
        self.delistings: dict[str, Delisting] = {}  # by symbol: the latest
        self.last_actions: dict[str, int] = {}  # by symbol: when its latest split or dividend took effect
        self.actions_taken = 0
        self._taken: defaultdict[str, dict[int, _TakenBars]] = defaultdict(dict)  # by symbol and length
        # For the nights since the last bar, which may not really have come.
        self._charges: list[LedgerEntry | CashReturn] = []
        self._handlers |= {
            EarlierBar: self._on_earlier_bar,
            Announcement: self._on_announcement,
            ClockSetBack: self._on_clock_set_back,
        }

    @property
    def has_rows_to_restate(self) -> bool:
        """Whether late data has changed past days. Their rows are written at the next input that is not late."""
        return self._day_end.is_outdated

    def last_bars(self, symbol: str) -> dict[int, int]:
        """The end of the last bar of each length that a symbol has had."""
        return {length: taken.last_end for length, taken in self._taken[symbol].items()}

    def lacks(self, bar: Bar) -> bool:
        """Whether a bar lies after the last of its symbol and length that has been taken, or between two."""
        return (taken := self._taken[bar.symbol].get(bar.length)) is None or taken.lacks(bar)

    def current_symbol(self, symbol: str, time: int) -> str:
        """Today's symbol of the company that had this one at a time."""
        while (rename := self.renames.get(symbol)) and time < rename.known_at:
            symbol, time = rename.new_symbol, rename.known_at
        return symbol

    def step(self, event: Event, now: int) -> None:
        day_end = self._day_end
        if day_end.is_outdated and (type(event) is Tick or now > self.next_rollover or not self._is_late(event)):
            self.current.now = now
            for day in day_end.restate(self.broker):
                self._risk.check_past_day(self.broker, day, now)
        if isinstance(event, Bar | Bars):
            self._note_taken(event)
        elif isinstance(event, Start | ClockSetBack | FeedCoverage) and isinstance(self.expiries, LiveExpiries):
            self.expiries.note(event)
        prices = self._prices_in(event)
        if prices and not isinstance(prices, EarlierBar):
            self._before_prices(prices, now)

        super().step(event, now)

        if self.broker.records:
            self._note_records(self.broker.records, event, now)
        if isinstance(event, Action):
            self._note_action(event)
        elif isinstance(prices, Bar | Bars) and self._is_late(prices):
            for bar in [prices] if isinstance(prices, Bar) else prices:
                if self.securities[bar.symbol].regular_part(bar):
                    day_end.note_bar(bar)

    def _make_day_end(self) -> RestatingDayEnd:
        return RestatingDayEnd(self.account, self.runners, self._risk, self.plan)

    def _is_late(self, event: Event) -> bool:
        """Whether it belongs to a day that has ended."""
        return event.known_at <= self._day_end.last_time

    def _check_losses(self, now: int) -> None:
        # A late price's loss is not today's. It is judged when its own day is restated.
        self._risk.check_losses(self.broker, now, only_drawdown=self._is_late(self.current.event))

    def _prices_in(self, event: Event) -> Bar | Bars | Quote | None:
        """What an input has of prices that count: those of a longer bar do not, where its symbol has shorter ones."""
        if isinstance(event, Bar):
            return None if self.securities[event.symbol].has_shorter_bars(event) else event
        if isinstance(event, Bars):
            return self.securities.finest_of(event) if event.length > self.securities.shortest_bar else event
        return event if isinstance(event, Quote) else None

    def _before_prices(self, prices: Bar | Bars | Quote, now: int) -> None:
        for symbol in () if isinstance(prices, Quote) else _symbols(prices):
            self.securities[symbol].last_quote = 0  # the bar's close is about to replace its price
        if self._is_live and self.account.open_order_count:
            self._cancel_mispriced_orders(prices, now)

    def _cancel_mispriced_orders(self, prices: Bar | Bars | Quote, now: int) -> None:
        """Cancel the entries in a symbol whose last price, by which they were sized, has proved to be absurd."""
        if isinstance(prices, Bars):
            closes = zip(prices.symbols, prices.close.tolist(), strict=True)
        else:
            closes = zip([prices.symbol], [prices.close if isinstance(prices, Bar) else prices.mid], strict=True)
        for symbol, price in closes:
            if (security := self.securities[symbol]).orders and security.is_far_from(price):
                for order in list(security.orders.values()):
                    if order.fixed_units * self.account[order.strategy][symbol].units >= 0:
                        reason = f"the price went from {security.price:.6g} to {price:.6g}"
                        self.broker.amend(order, now, reason, status="cancelled")

    def _note_records(self, records: list[Record], event: Event, now: int) -> None:
        """Keep what late data, or a clock that is set back, may need of a step's records."""
        self._day_end.note_records(records, event, now)
        for record in records:
            if type(record) is Fill and self.securities[record.symbol].is_stock:
                self.account[record.strategy][record.symbol].remember(self._as_priced(record, event))
            elif type(record) is CashReturn or (type(record) is LedgerEntry and record.kind in NIGHTLY):
                self._charges.append(record)
            elif type(record) is Halt and not record.halted:  # a bar that ended in the halt may be on its way
                for name, runner in self.runners.items():
                    if record.strategy in ("", name):
                        runner.date_orders_from(now)
        if self._charges and self._charges[0].time <= self.securities.last_bar_end:
            self._charges = [each for each in self._charges if each.time > self.securities.last_bar_end]

    def _as_priced(self, fill: Fill, event: Event) -> Fill:
        """Date the sale of a split's fraction at its price, which still holds any dividend that has gone ex since."""
        if not (isinstance(event, Split) and event.symbol == fill.symbol):
            return fill
        security = self.securities[fill.symbol]
        last_split = max(each.known_at for each in (event, *security.recent_actions) if isinstance(each, Split))
        return replace(fill, time=max(security.priced_at, last_split + 1))  # its units are the newest shares

    def _note_taken(self, bars: Bar | Bars) -> None:
        for symbol in _symbols(bars):
            if bars.length not in (taken := self._taken[symbol]):
                taken[bars.length] = _TakenBars()
            taken[bars.length].add(bars)

    def _note_action(self, action: Action) -> None:
        self._day_end.note_action(action)
        self.actions_taken += 1
        self._drop_announcements(action)
        if isinstance(action, Split | Dividend):
            self.last_actions[action.symbol] = max(action.known_at, self.last_actions.get(action.symbol, 0))
        elif isinstance(action, Delisting):
            self.delistings[action.symbol] = action
        if not isinstance(action, Rename):
            return
        old, new = action.symbol, action.new_symbol
        for book in self.account.open_books:
            if old in book:  # a late split or dividend will come under the new symbol
                for day_end, units in book[old].bought.items():
                    book[new].bought[day_end] = book[new].bought.get(day_end, 0) + units
                book[old].bought = {}
        self.renames.pop(new, None)
        self.renames[old] = action
        self.last_actions[new] = self.last_actions.pop(old, 0)
        for length, taken in self._taken.pop(old, {}).items():
            if (last := self.last_bars(new).get(length, 0)) > action.known_at:  # its bars have come before the rename
                taken.last_end = max(taken.last_end, last)
            self._taken[new][length] = taken
        for key, each in list(self.announced.items()):
            if each.symbol == old and each.known_at <= action.known_at:
                moved = replace(self.announced.pop(key), symbol=new)
                self.announced[moved.key] = moved

    def _on_announcement(self, announcement: Announcement) -> None:
        action = announcement.action()
        self._drop_announcements(action)
        self.announced[action.key] = action

    def _drop_announcements(self, action: Action) -> None:
        for key in [key for key, each in self.announced.items() if is_same_action(action, each)]:
            del self.announced[key]

    def _on_earlier_bar(self, earlier: EarlierBar) -> None:
        # History is adjusted as each action comes, so it has no place for a raw price from before one.
        if earlier.start >= self.last_actions.get(earlier.symbol, 0):
            for runner in self.runners.values():
                runner.on_earlier_bar(earlier.as_bar())

    def _on_clock_set_back(self, event: ClockSetBack) -> None:
        """Undo what the wrong time has caused: days that have not ended, and books, orders and fits dated ahead."""
        now = event.known_at
        self.next_rollover = min(self.next_rollover, next_rollover(now))
        self._day_end.reopen(now)
        self.account.forget_snapshots(now)
        for charge in self._charges:
            if charge.time >= now and isinstance(charge, CashReturn):
                self.broker.post(replace(charge, fraction=-charge.fraction))
            elif charge.time >= now and isinstance(charge, LedgerEntry):
                self.broker.post(replace(charge, cash=-charge.cash))
        for order in self.account.open_orders():
            if order.time > now:
                calendar = self.securities[order.symbol].instrument.calendar
                after = {"": now, "open": calendar.next_open(now), "close": calendar.next_close(now)}[order.at]
                expires = order.expires and order.expires - (order.time - now)
                self.broker.amend(order, now, "the clock was set back", after=after, expires=expires)
        for name, runner in self.runners.items():
            runner.set_back(now)
            if runner.begun_at > now:
                self._take_opening_snapshot(runner, now)
            if name in self.refitters:
                self.refitters[name].set_back(now)


def _symbols(bars: Bar | Bars) -> tuple[str, ...]:
    return (bars.symbol,) if isinstance(bars, Bar) else bars.symbols


def is_same_action(one: Action, other: Action) -> bool:
    """Whether two reports are of one action. Sources can differ on its date, or correct it; but dividends do recur."""
    if one.key == other.key:
        return True
    if isinstance(one, Dividend) or abs(one.known_at - other.known_at) > _DATES_DIFFER_BY:
        return False
    if isinstance(one, Split) and isinstance(other, Split):
        return one.symbol == other.symbol and isclose(one.ratio, other.ratio, rel_tol=RATIOS_DIFFER_BY)
    return replace(one, known_at=other.known_at) == other
