"""What one strategy has been shown: its symbols, their bars and, if it fits a model, its other events."""

from collections import defaultdict, deque
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.core.arrays import Flags, Ints
from tidewheel.daemon.core.calendars import Calendar
from tidewheel.daemon.core.events import Action, Bar, Bars, Event, Filing, Gap, Snapshot, Statement
from tidewheel.daemon.core.instruments import Instruments, canonical
from tidewheel.daemon.core.strategy import Strategy
from tidewheel.daemon.core.subscriptions import Subscription
from tidewheel.daemon.core.times import FOREVER, duration
from tidewheel.daemon.engine.knowledge import Knowledge
from tidewheel.daemon.engine.universe import members
from tidewheel.daemon.engine.windows import Windows


class _Layout(NamedTuple):
    """Where the bars of a cross-section go."""

    symbols: tuple[str, ...]
    sources: Ints  # the places of those that are covered
    targets: Ints | None  # their columns; None if these are the same
    calendars: list[Calendar]  # theirs, the one with the longest hours last


class History:
    """Bars in one window for each timeframe, with a column for each company.

    A column is added at the company's first bar, so as not to foretell a listing, and follows it through a rename.
    """

    def __init__(self, strategy: Strategy, instruments: Instruments, knowledge: Knowledge) -> None:
        self.subscription = subscription = Subscription.of(strategy)
        self.instruments, self.knowledge, self.universe = instruments, knowledge, knowledge.universe
        self.funds = tuple(map(canonical, strategy.funds()))
        self.lookback = subscription.bars
        self.training = duration(strategy.training) if strategy.implements("fit") else 0
        self.symbols = self.named = subscription.symbols  # those that it names, too, follow a rename
        self.columns = {symbol: column for column, symbol in enumerate(self.symbols)}
        self.windows = Windows(self.columns, self.lookback, self.training)  # of the feeds' bars
        self.built: dict[int, Windows] = {}  # of the bars that are built from those, by length
        self.events: defaultdict[type[Event], deque[Event]] = defaultdict(deque)
        self.first_bar = FOREVER
        self._layouts: dict[int, _Layout] = {}  # by bar length
        self._members: tuple[object, object, Flags] = (None, None, np.empty(0, bool))

    def covers(self, symbol: str) -> bool:
        """Whether the strategy is shown this symbol."""
        return symbol in self.columns or self.subscription.takes(self.instruments[symbol])

    def members(self, now: int) -> Flags:
        """Which of the symbols are in the universe."""
        # Cached: working it out each day would double the time of a replay of 500 stocks.
        if self._members[0] is not self.universe.changes or self._members[1] is not self.symbols:
            flags = members(self.universe.changes, self.symbols, self.funds, np.array([now]))[0]
            self._members = self.universe.changes, self.symbols, flags
        return self._members[2]

    def build(self, length: int) -> None:
        """Make room for bars of a length that are built from the feeds'."""
        self.built[length] = Windows(self.columns, self.lookback, self.training)

    @property
    def last_end(self) -> int:
        """The end of the newest bar of any market."""
        return self.windows.last_end

    def calendars(self, offered: Iterable[str] = ()) -> set[Calendar]:
        """The markets of its symbols, and of those among these that it would be shown."""
        return {self.instruments[symbol].calendar for symbol in (*self.symbols, *filter(self.covers, offered))}

    def add_bar(self, bar: Bar) -> bool:
        """Keep a bar, if it is covered. Return whether to show it: a late one only joins the history."""
        if bar.symbol not in self.columns:
            if not self.covers(bar.symbol):
                return False
            self._add_columns([bar.symbol])
        self.first_bar = min(self.first_bar, bar.start)
        return self.windows.add(bar, self.instruments[bar.symbol].calendar)

    def add_earlier(self, bar: Bar) -> None:
        """Keep a bar that fills a gap, or that has come after a longer one of its symbol."""
        if bar.symbol in self.columns:
            self.windows.of(bar.length, self.instruments[bar.symbol].calendar).add(bar)

    def add_bars(self, bars: Bars, windows: Windows | None = None) -> bool:
        """Keep a cross-section that has just been aligned. Return whether to show it."""
        self.first_bar = min(self.first_bar, bars.start)
        calendars = self._layouts[bars.length].calendars
        return bool([calendar for calendar in calendars if (windows or self.windows).add(bars, calendar)])

    def add_built(self, period: list[Bar]) -> Bar | Bars | None:
        """Keep one period's built bars. Return them as a strategy is shown them, unless they are late."""
        windows, first = self.built[period[0].length], period[0]
        if len(period) == 1:
            return first if windows.add(first, self.instruments[first.symbol].calendar) else None
        return bars if (bars := self.align(Bars.gather(period))) and self.add_bars(bars, windows) else None

    def add_event(self, event: Event) -> None:
        if self.training:
            self.events[type(event)].append(event)

    def align(self, bars: Bars) -> Bars | None:
        """A cross-section in the order of these columns, or None if it has none of their symbols."""
        # Cached, since the symbols seldom change: laying them out each day makes a replay of 500 stocks 40% slower.
        known, sources, targets, _ = self._layouts.get(bars.length) or self._lay_out(bars)
        if bars.symbols is not known and bars.symbols != known:
            known, sources, targets, _ = self._lay_out(bars)
        if targets is None:
            return bars
        if not len(sources):
            return None
        given = bars.all_values
        values = np.full((len(given), len(self.symbols)), np.nan)
        values[:, targets] = given[:, sources]
        return Bars(bars.known_at, self.symbols, bars.start, bars.length, values.tobytes())

    def adjust(self, action: Action, price_factor: float, volume_factor: float) -> None:
        """Adjust the bars from before a split or a dividend."""
        if action.symbol in self.columns and price_factor != 1:
            for window in (window for each in self._all_windows() for window in each.each.values()):
                window.adjust(action.symbol, action.known_at, price_factor, volume_factor)

    def rename(self, old: str, new: str) -> None:
        """Give a company's column and events its new symbol. Whoever used that symbol before gives it up."""
        self.named = tuple(dict.fromkeys(new if each == old else each for each in self.named))
        if old in self.columns:
            for windows in self._all_windows():
                windows.flush()
            if new in self.columns:
                self.columns[f"{new}~{self.columns[new]}"] = self.columns[new]
            self.columns[new] = self.columns.pop(old)
            self.symbols = tuple(sorted(self.columns, key=self.columns.__getitem__))
            self._layouts.clear()
        for kind, events in self.events.items():
            if issubclass(kind, Action | Statement | Filing | Snapshot | Gap):
                self.events[kind] = deque(
                    replace(event, symbol=new) if getattr(event, "symbol", "") == old else event for event in events
                )

    def trim(self, now: int) -> None:
        """Let go of what no fit will see again."""
        for windows in self._all_windows():
            windows.flush()
        for events in self.events.values():
            while events and events[0].known_at < now - self.subscription.span:
                events.popleft()

    def _all_windows(self) -> list[Windows]:
        return [self.windows, *self.built.values()]

    def _add_columns(self, symbols: list[str]) -> None:
        if new := [symbol for symbol in symbols if symbol not in self.columns]:
            self.columns.update((symbol, column) for column, symbol in enumerate(new, len(self.symbols)))
            self.symbols += tuple(new)
            self._layouts.clear()

    def _lay_out(self, bars: Bars) -> _Layout:
        sources = [source for source, symbol in enumerate(bars.symbols) if self.covers(symbol)]
        covered = [bars.symbols[source] for source in sources]
        self._add_columns(covered)
        targets = None if bars.symbols == self.symbols else np.array([self.columns[name] for name in covered], np.int64)
        calendars = sorted(
            {self.instruments[name].calendar for name in covered}, key=lambda each: (each.open_share, each.name)
        )
        layout = self._layouts[bars.length] = _Layout(bars.symbols, np.array(sources, np.int64), targets, calendars)
        return layout
