"""What one strategy has been shown: its symbols, their bars and, if it fits a model, its other events."""

from collections import defaultdict, deque

import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.core.arrays import Flags, Ints
from tidewheel.daemon.core.events import Action, Bar, Bars, Event, Filing, Gap, Snapshot, Statement
from tidewheel.daemon.core.instruments import Instruments, canonical
from tidewheel.daemon.core.strategy import Strategy
from tidewheel.daemon.core.subscriptions import Subscription
from tidewheel.daemon.core.times import DAY, FOREVER, duration
from tidewheel.daemon.engine.bar_window import BarWindow
from tidewheel.daemon.engine.universe import Universe, members

# Bars that share rows: their length, and whether they are FX days. An FX day ends an hour after a stock's, so in one
# window each would miss every other row.
Timeframe = tuple[int, bool]


class History:
    """Bars in one window for each timeframe, with a column for each company.

    A column is added at the company's first bar, so as not to foretell a listing, and follows it through a rename.
    """

    def __init__(self, strategy: Strategy, instruments: Instruments, universe: Universe) -> None:
        self.subscription = subscription = Subscription.of(strategy)
        self.instruments, self.universe = instruments, universe
        self.funds = tuple(map(canonical, strategy.funds()))
        self.lookback = subscription.bars
        self.training = duration(strategy.training) if strategy.implements("fit") else 0
        self.symbols = self.named = subscription.symbols  # those that it names, too, follow a rename
        self.columns = {symbol: column for column, symbol in enumerate(self.symbols)}
        self.windows: dict[Timeframe, BarWindow] = {}
        self.latest = BarWindow(self.columns, self.lookback, self.training)  # the window of the latest bars
        self.events: defaultdict[type[Event], deque[Event]] = defaultdict(deque)
        self.first_bar = FOREVER
        self._latest_symbol = ""  # of the latest bar, if that came alone
        self._layouts: dict[int, tuple[tuple[str, ...], Ints, Ints | None]] = {}  # see `_lay_out`; by bar length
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

    def window_of(self, symbol: str, length: int) -> BarWindow | None:
        return self.windows.get(self._timeframe(symbol, length))

    def add_bar(self, bar: Bar) -> bool:
        """Keep a bar, if it is covered. Return whether to show it: a late one only joins the history."""
        # A run of one symbol's bars skips the look-ups, which would make a replay of one symbol 25% slower.
        if bar.symbol is self._latest_symbol and bar.length == self.latest.length:
            return self.latest.add(bar)
        if not self.covers(bar.symbol):
            return False
        self._add_columns([bar.symbol])
        window = self._window_for(bar, bar.symbol)
        if is_new := window.add(bar):
            self.latest, self._latest_symbol = window, bar.symbol
        return is_new

    def add_earlier(self, bar: Bar) -> None:
        """Keep a bar that fills a gap."""
        window = self.window_of(bar.symbol, bar.length)
        if window and bar.symbol in self.columns and bar.known_at < window.last_end:
            window.add(bar)

    def add_bars(self, cross_section: Bars) -> Bars | None:
        """Keep the covered bars of a cross-section. Return them in the order of the columns, unless they are late."""
        if (bars := self.align(cross_section)) is None:
            return None
        window = self._window_for(cross_section, cross_section.symbols[0])
        if not window.add(bars):
            return None
        self.latest, self._latest_symbol = window, ""
        return bars

    def add_event(self, event: Event) -> None:
        if self.training:
            self.events[type(event)].append(event)

    def align(self, bars: Bars) -> Bars | None:
        """A cross-section in the order of these columns, or None if it has none of their symbols."""
        # Cached, since the symbols seldom change: laying them out each day makes a replay of 500 stocks 40% slower.
        known, sources, targets = self._layouts.get(bars.length) or self._lay_out(bars)
        if bars.symbols is not known and bars.symbols != known:
            known, sources, targets = self._lay_out(bars)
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
            for window in self.windows.values():
                window.adjust(action.symbol, action.known_at, price_factor, volume_factor)

    def rename(self, old: str, new: str) -> None:
        """Give a company's column and events its new symbol. Whoever used that symbol before gives it up."""
        self._latest_symbol = ""
        self.named = tuple(dict.fromkeys(new if each == old else each for each in self.named))
        if old in self.columns:
            for window in self.windows.values():
                window.flush()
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
        for window in self.windows.values():
            window.flush()
        for events in self.events.values():
            while events and events[0].known_at < now - self.subscription.span:
                events.popleft()

    def _timeframe(self, symbol: str, length: int) -> Timeframe:
        return length, length >= DAY and self.instruments[symbol].asset_class == "fx"

    def _window_for(self, bars: Bar | Bars, symbol: str) -> BarWindow:
        self.first_bar = min(self.first_bar, bars.start)
        if (timeframe := self._timeframe(symbol, bars.length)) not in self.windows:
            self.windows[timeframe] = BarWindow(self.columns, self.lookback, self.training, bars.length)
        return self.windows[timeframe]

    def _add_columns(self, symbols: list[str]) -> None:
        if new := [symbol for symbol in symbols if symbol not in self.columns]:
            self.columns.update((symbol, column) for column, symbol in enumerate(new, len(self.symbols)))
            self.symbols += tuple(new)
            self._layouts.clear()

    def _lay_out(self, bars: Bars) -> tuple[tuple[str, ...], Ints, Ints | None]:
        """A cross-section's symbols, the places of those covered, and their columns; None if these are the same."""
        sources = [source for source, symbol in enumerate(bars.symbols) if self.covers(symbol)]
        covered = [bars.symbols[source] for source in sources]
        self._add_columns(covered)
        targets = None if bars.symbols == self.symbols else np.array([self.columns[name] for name in covered], np.int64)
        layout = self._layouts[bars.length] = bars.symbols, np.array(sources, np.int64), targets
        return layout
