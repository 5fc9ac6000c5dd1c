"""One bar length's recent history, as arrays of time x symbol."""

from collections import deque
from math import isnan
from typing import Self

import numpy as np

from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.errors import unknown
from tidewheel.daemon.core.events import FIELDS, Bar, Bars, bar_values

# From the first action on, each bar has its day's running adjustments beside it, so an action rewrites no history.
_PRICE_SCALE, _VOLUME_SCALE = len(FIELDS), len(FIELDS) + 1
_LAYERS = {field: layer for layer, field in enumerate(FIELDS)}
_CLOSE, _VOLUME = _LAYERS["close"], _LAYERS["volume"]


class BarWindow:
    """Keeps at least the last `rows` periods, and all of the last `span`.

    Bars wait in a queue as the events that they came as, and reach the arrays only when someone asks for those.
    A `Bars` must already be in the order of `columns`.
    """

    def __init__(self, columns: dict[str, int], rows: int, span: int, length: int = 0) -> None:
        self.length = length
        self._pending: deque[Bar | Bars] = deque(maxlen=None if span else rows)
        self.last_end = 0  # the end of the newest period
        self._last_start = 0
        self._columns = columns
        self._rows, self._span = rows, span
        self._count = self._room = 0
        self._width = -1  # of the views; it differs from the columns until they are made
        self._times: Ints = np.empty(0, np.int64)
        self._cells: Floats = np.empty((len(FIELDS), 0, 0))
        self._scales: Floats = np.ones((2, 0))
        self._adjusted = False
        self._views: dict[str, Floats] = {}

    def add(self, bars: Bar | Bars) -> bool:
        """Keep a period's bars, and return whether they are the newest so far."""
        if bars.known_at > self.last_end:
            self.append(bars)
            return True
        self._insert(bars)
        # A stock's bar that is cut at the open ends with a currency's whole one, and is a period of its own.
        if is_new := bars.known_at == self.last_end and bars.start > self._last_start:
            self._last_start = bars.start
        return is_new

    def append(self, bars: Bar | Bars) -> None:
        """Keep the bars of a period that ends after all so far."""
        self._pending.append(bars)
        self.last_end = bars.known_at
        self._last_start = bars.start

    def times(self) -> Ints:
        """The end of each period that is kept."""
        self.flush()
        return self._times[: self._count]

    def last(self, field: str, rows: int, adjusted: bool = True) -> Floats:
        """The last rows of a field, read-only."""
        if self._pending or self._width != len(self._columns):
            self.flush()
        try:
            view = self._views[field]
        except KeyError:
            raise ValueError(unknown("field", field, FIELDS)) from None
        last = self._count
        recent = slice(last - rows if last > rows else 0, last)
        return self._scaled(field, recent, slice(self._width)) if adjusted and self._adjusted else view[recent]

    def series(self, column: int, field: str, rows: int, adjusted: bool = True) -> Floats:
        """The last rows in which one column has a bar, as far back as the window reaches."""
        if len(self._columns) == 1:
            return self.last(field, rows, adjusted)[:, 0]
        self.last(field, 1, False)
        own: slice | Ints = slice(max(0, self._count - rows), self._count)
        # Searching only when the last rows have a gap makes a strategy that asks on every bar a quarter faster.
        if isnan(sum(self._cells[_CLOSE, own, column].data)):
            first = max(0, self._count - self._rows)
            own = first + np.flatnonzero(self._cells[_CLOSE, first : self._count, column] > 0)[-rows:]
        if adjusted and self._adjusted:
            return self._scaled(field, own, column)
        return self._views[field][own, column].copy()

    def _scaled(self, field: str, rows: slice | Ints, columns: slice | int) -> Floats:
        kind = int(_LAYERS[field] == _VOLUME)
        values: Floats = self._scales[kind, columns] / self._cells[_PRICE_SCALE + kind, rows, columns]
        values *= self._cells[_LAYERS[field], rows, columns]
        values.flags.writeable = False
        return values

    def adjust(self, symbol: str, time: int, price_factor: float, volume_factor: float) -> None:
        """Adjust a symbol's bars from before `time`."""
        self.flush()
        if not self._adjusted:
            self._cells = np.concatenate([self._cells, np.ones((2, *self._cells.shape[1:]))])
            self._adjusted = True
            self._reserve(0)
        column = self._columns[symbol]
        self._scales[:, column] *= price_factor, volume_factor
        if self.last_end > time:  # the action was reported late, and the bars since already reflect it
            since = slice(int(self.times().searchsorted(time, "right")), self._count)
            self._cells[_PRICE_SCALE:, since, column] *= [[price_factor], [volume_factor]]

    def _insert(self, bars: Bar | Bars) -> None:
        """Put late bars in their place in time."""
        row = int(np.searchsorted(self.times(), bars.known_at))
        if row == self._count or self._times[row] != bars.known_at:
            self._reserve(1)
            row, last = int(np.searchsorted(self.times(), bars.known_at)), self._count
            self._times[row + 1 : last + 1], self._cells[:, row + 1 : last + 1] = (
                self._times[row:last].copy(),
                self._cells[:, row:last].copy(),
            )
            self._times[row], self._cells[: len(FIELDS), row] = bars.known_at, np.nan
            self._count += 1
        for bar in [bars] if isinstance(bars, Bar) else bars:
            column = self._columns[bar.symbol]
            self._cells[:_PRICE_SCALE, row, column] = bar_values(bar)
            if self._adjusted:
                self._cells[_PRICE_SCALE:, row, column] = self._scales[:, column]

    def cut(self, since: int, until: int) -> Self:
        """A copy of the periods that ended after `since` and by `until`, which leads to no others."""
        first, last = np.searchsorted(self.times(), [since, until], "right").tolist()
        copy = type(self)(dict(self._columns), last - first, 0, self.length)
        copy._times, copy._cells = self._times[first:last].copy(), self._cells[:, first:last, : self._width].copy()
        copy._scales, copy._adjusted = self._scales[:, : self._width].copy(), self._adjusted
        copy._count = last - first
        return copy

    def flush(self) -> None:
        """Move the bars that wait into the arrays."""
        pending = self._pending
        if self._count + len(pending) > self._room or self._width != len(self._columns):
            self._reserve(len(pending))
        while pending:
            bars, row = pending.popleft(), self._count
            self._count, self._times[row] = row + 1, bars.known_at
            if type(bars) is Bar:
                self._cells[:_PRICE_SCALE, row, self._columns[bars.symbol]] = bar_values(bars)
            elif type(bars) is Bars:
                self._cells[:_PRICE_SCALE, row, : len(bars.symbols)] = bars.values
            if self._adjusted:
                self._cells[_PRICE_SCALE:, row] = self._scales

    def _reserve(self, extra: int) -> None:
        """Make room for more rows and for any new columns, letting go of what has grown too old to keep."""
        width, room = len(self._columns), self._cells.shape[2]
        if self._count + extra > len(self._times) or width > room:
            times = self._times[: self._count]
            recent = int(np.searchsorted(times, self.last_end - self._span)) if self._span else self._count
            first = max(0, min(self._count - self._rows, recent))
            kept = self._count - first
            shape = (
                kept + extra + max(kept // 4 if self._span else 2 * kept, 64),
                max(room, width if not room else width + width // 16),
            )
            cells = np.full((len(self._cells), *shape), np.nan)
            cells[_PRICE_SCALE:] = 1
            cells[:, :kept, :room] = self._cells[:, first : self._count]
            self._times = np.concatenate([times[first:], np.zeros(shape[0] - kept, np.int64)])
            self._scales = np.hstack([self._scales, np.ones((2, shape[1] - room))])
            self._cells, self._count = cells, kept
        self._width = width
        self._room = len(self._times)
        readable = self._cells[:, :, :width]
        readable.flags.writeable = False
        self._views = dict(zip(FIELDS, readable, strict=False))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_views": {}, "_width": -1}  # views would be pickled as second copies
