"""The daemon's engine. Unlike a replay's, its inputs can be early, late or out of order, and its clock can be wrong."""

from collections import deque

from msgspec.structs import replace

from tidewheel.daemon.core.calendars import next_rollover
from tidewheel.daemon.core.events import (
    Action,
    Announcement,
    Bar,
    Bars,
    ClockSetBack,
    EarlierBar,
    Event,
    Rename,
    Tick,
)
from tidewheel.daemon.core.records import LedgerEntry
from tidewheel.daemon.engine.closed_days import RestatingDayEnd
from tidewheel.daemon.engine.engine import Engine
from tidewheel.daemon.engine.plan import EnginePlan
from tidewheel.daemon.engine.runner import Guard

_GAPS_KEPT = 100  # for each symbol; a stock has one every night


class PaperEngine(Engine):
    """Adds to the step what only the daemon needs. Its records must be drained after every step."""

    _day_end: RestatingDayEnd

    def __init__(self, plan: EnginePlan, guard: Guard | None = None) -> None:
        super().__init__(plan, guard)
        self.announced: dict[str, Action] = {}  # by key: the corporate actions that have yet to be taken
        self.renames: dict[str, Rename] = {}  # by old symbol
        self.last_actions: dict[str, int] = {}  # by symbol: when its latest corporate action took effect
        self.actions_taken = 0
        self._day_end = RestatingDayEnd(self.account, self.runners, plan)
        self._gaps: dict[str, deque[tuple[int, int]]] = {}  # by symbol: the spans between its bars
        self._charges: list[LedgerEntry] = []  # for the nights since the last bar, which may not really have come
        self._handlers |= {
            EarlierBar: self._on_earlier_bar,
            Announcement: self._on_announcement,
            ClockSetBack: self._on_clock_set_back,
        }

    @property
    def has_rows_to_restate(self) -> bool:
        """Whether late data has changed past days. Their rows are written at the next input that is not late."""
        return self._day_end.is_outdated

    def lacks(self, bar: Bar) -> bool:
        """Whether a bar lies between two of its symbol's that have been taken."""
        return any(start <= bar.start and bar.known_at <= end for start, end in self._gaps.get(bar.symbol, ()))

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
        if type(event) is Bar or type(event) is Bars:
            self._note_gaps(event)

        super().step(event, now)

        if records := self.broker.records:
            day_end.note_records(records, event, now)
            charges = (each for each in records if type(each) is LedgerEntry and each.kind in ("financing", "borrow"))
            self._charges = [each for each in (*self._charges, *charges) if each.time > self.securities.last_bar_end]
        if isinstance(event, Action):
            self._note_action(event)
        elif isinstance(event, Bar | Bars) and self._is_late(event):
            for bar in [event] if isinstance(event, Bar) else event:
                if self.securities[bar.symbol].regular_part(bar):
                    day_end.note_bar(bar)

    def _is_late(self, event: Event) -> bool:
        """Whether it belongs to a day that has ended."""
        return event.known_at <= self._day_end.last_time

    def _check_losses(self, now: int) -> None:
        if not self._is_late(self.current.event):  # its loss is that day's, and is judged when the day is restated
            super()._check_losses(now)

    def _note_gaps(self, bars: Bar | Bars) -> None:
        for symbol in (bars.symbol,) if isinstance(bars, Bar) else bars.symbols:
            if 0 < (last := self.securities[symbol].last_bar_end) < bars.start:
                self._gaps.setdefault(symbol, deque(maxlen=_GAPS_KEPT)).append((last, bars.start))

    def _note_action(self, action: Action) -> None:
        self._day_end.note_action(action)
        self.actions_taken += 1
        self.announced.pop(action.key, None)
        if not isinstance(action, Rename):
            self.last_actions[action.symbol] = max(action.known_at, self.last_actions.get(action.symbol, 0))
            return
        old, new = action.symbol, action.new_symbol
        self.account.carry_fills(action)
        self.renames.pop(new, None)
        self.renames[old] = action
        self.last_actions[new] = self.last_actions.pop(old, 0)
        self._gaps[new] = self._gaps.pop(old, deque(maxlen=_GAPS_KEPT))
        for key, each in list(self.announced.items()):
            if each.symbol == old and each.known_at <= action.known_at:
                moved = replace(self.announced.pop(key), symbol=new)
                self.announced[moved.key] = moved

    def _on_announcement(self, announcement: Announcement) -> None:
        action = announcement.action()
        self.announced[action.key] = action

    def _on_earlier_bar(self, earlier: EarlierBar) -> None:
        gaps = self._gaps.get(earlier.symbol, deque())
        for start, end in [gap for gap in gaps if gap[0] <= earlier.start and earlier.known_at <= gap[1]]:
            gaps.remove((start, end))
            gaps.extend(gap for gap in ((start, earlier.start), (earlier.known_at, end)) if gap[0] < gap[1])
        # History is adjusted as each action comes, so it has no place for a raw price from before one.
        if earlier.start >= self.last_actions.get(earlier.symbol, 0):
            for runner in self.runners.values():
                runner.history.add_earlier(earlier.as_bar())

    def _on_clock_set_back(self, event: ClockSetBack) -> None:
        """Undo what the wrong time has caused: days that have not ended, and orders and fits dated in the future."""
        now = event.known_at
        self.next_rollover = min(self.next_rollover, next_rollover(now))
        self._day_end.reopen(now)
        for charge in self._charges:
            if charge.time >= now:
                self.broker.post(replace(charge, cash=-charge.cash))
        for order in self.account.open_orders():
            if order.time > now:
                calendar = self.securities[order.symbol].instrument.calendar
                after = {"": now, "open": calendar.next_open(now), "close": calendar.next_close(now)}[order.at]
                expires = order.expires and order.expires - (order.time - now)
                self.broker.amend(order, now, "the clock was set back", after=after, expires=expires)
        for name, runner in self.runners.items():
            runner.set_back(now)
            runner.book.last_snapshot = min(runner.book.last_snapshot, self._day_end.last_time)
            if name in self.refitters:
                self.refitters[name].set_back(now)
