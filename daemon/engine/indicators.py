"""A strategy's indicators, kept up to date for each of its symbols."""

from collections.abc import Sequence
from itertools import compress, repeat

import numpy as np

from tidewheel.daemon.core.errors import unknown
from tidewheel.daemon.core.events import Bar, Bars
from tidewheel.daemon.core.indicators import Formula, Indicator, Input, upstream_first
from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.engine.history import History
from tidewheel.daemon.engine.indicator_tracks import Cell, Track


class Tracks:
    """The indicators that one timeframe, or one of the strategy's inputs, drives: a track for each symbol."""

    def __init__(self, indicators: Sequence[Indicator], fields: Sequence[str] = ()) -> None:
        """With `fields`, it takes numbers of those names in place of bars."""
        self.by_symbol: dict[str, Track] = {}  # those that the strategy reads
        self._by_length: dict[str, dict[int, Track]] = {}
        self._indicators = upstream_first(indicators)
        taken = dict.fromkeys(name for each in self._indicators for name in each.sources if isinstance(name, str))
        self._fields = ("known_at", *(fields or taken))

    def add(self, bars: Sequence[Bar] | Bars) -> None:
        """Take bars, which may be late."""
        if isinstance(bars, Bars):
            self._add_cross_section(bars)
            return
        for bar in bars:
            track = self._track_for(bar.symbol, bar)
            track.take(track.row_of(bar))

    def _add_cross_section(self, bars: Bars) -> None:
        by_symbol, length, end = self.by_symbol, bars.length, float(bars.known_at)
        rows = zip(bars.symbols, zip(repeat(end), *map(bars.numbers, self._fields[1:])), strict=True)
        for symbol, row in compress(rows, np.isfinite(bars.close).data):
            track = by_symbol.get(symbol)
            if track and track.length == length and track.last_end < end:
                track.add(row)
            else:
                self._track_for(symbol, bars).take(row)

    def _track_for(self, symbol: str, period: Bar | Bars) -> Track:
        """The track of a symbol's bars of this length. The shortest that still has bars is the one that is read."""
        track = shown = self.by_symbol.get(symbol)
        if track is None or period.length != track.length:
            track = self._track(symbol, period.length)
            if shown is None or period.length < shown.length or shown.last_end <= period.start:
                self._show(symbol, track)
        return track

    def add_numbers(self, name: str, numbers: Sequence[float]) -> None:
        if name not in self.by_symbol:
            self._show(name, self._track(name, 0))
        self.by_symbol[name].add((0, *map(float, numbers)))

    def adjust(self, symbol: str, time: int, price_factor: float, volume_factor: float) -> None:
        for track in self._by_length.get(symbol, {}).values():
            track.adjust(time, price_factor, volume_factor)

    def rename(self, old: str, new: str) -> None:
        if track := self.by_symbol.pop(old, None):
            for indicator in self._indicators:
                indicator.by_symbol.pop(old, None)
            self._by_length[new] = self._by_length.pop(old)
            self._show(new, track)

    def _track(self, symbol: str, length: int) -> Track:
        if length not in (tracks := self._by_length.setdefault(symbol, {})):
            tracks[length] = Track(self._indicators, length, self._fields)
        return tracks[length]

    def _show(self, symbol: str, track: Track) -> None:
        self.by_symbol[symbol] = track
        for indicator, cell in track.cells:
            indicator.by_symbol[symbol] = cell


class Indicators:
    """All of one strategy's indicators. Those that name no timeframe are on the one that it is called on."""

    def __init__(self, indicators: Sequence[Indicator], history: History, own_timeframe: int) -> None:
        self._history = history
        groups: dict[int | Input, list[Indicator]] = {}
        for indicator in indicators:
            indicator.attach(self)
            if not isinstance(indicator, Formula):  # it goes with whatever takes it
                origin = indicator.origin
                groups.setdefault(own_timeframe if origin is None else origin, []).append(indicator)
        self.by_timeframe = {key: Tracks(each) for key, each in groups.items() if isinstance(key, int)}
        self._by_input = [(key, Tracks(each, key.inputs)) for key, each in groups.items() if isinstance(key, Input)]

    @property
    def symbols(self) -> tuple[str, ...]:
        return self._history.symbols

    def latest(self, indicator: Indicator, symbol: str) -> Cell:
        """The values of a symbol that is spelled another way, or that has had no bar."""
        if not isinstance(symbol, str):
            raise TypeError(f"an indicator is read by symbol, not by {symbol!r}; its last value is `.previous[symbol]`")
        if isinstance(cell := indicator.by_symbol.get(canonical(symbol)), Cell):
            return cell
        if not (self._history.covers(canonical(symbol)) or isinstance(indicator.origin, Input)):
            raise ValueError(f"{unknown('symbol', symbol, self.symbols)} (a strategy sees only its own symbols)")
        return Cell(indicator.blank)

    def add_numbers(self, source: Input, symbol: str, numbers: Sequence[float]) -> None:
        next(each for key, each in self._by_input if key is source).add_numbers(symbol, numbers)

    def adjust(self, symbol: str, time: int, price_factor: float, volume_factor: float) -> None:
        for tracks in self.by_timeframe.values():
            tracks.adjust(symbol, time, price_factor, volume_factor)

    def rename(self, old: str, new: str) -> None:
        for tracks in (*self.by_timeframe.values(), *(each for _, each in self._by_input)):
            tracks.rename(old, new)
