"""One symbol's indicators on one timeframe, and the bars behind them."""

from collections.abc import Callable, Sequence
from math import isfinite
from operator import attrgetter, itemgetter
from struct import Struct
from typing import Any, NoReturn

import numpy as np

from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.events import Bar
from tidewheel.daemon.core.indicators import Indicator, Outputs, Part, Reading, Update, upstream_first
from tidewheel.daemon.core.times import FOREVER

_DOUBLE = 8  # bytes

# A cell, the function that takes its next inputs, what reads those from a bar, and whether there are several.
_Step = tuple["Cell", Update, Callable[[Any], Any], bool]


class _NotOpen(Exception):
    """An indicator has had too few bars to be taken on one at a time."""


def _not_open(*numbers: float) -> NoReturn:
    raise _NotOpen


class Cell:
    """One indicator's last two values for one symbol."""

    __slots__ = ("before", "now")

    def __init__(self, blank: Any) -> None:
        self.now = self.before = blank


class Track:
    """Takes each bar through some indicators, which are in order: each comes after those that it takes.

    It keeps every bar's inputs. An indicator is started again from those after a split, a late bar or a checkpoint, and
    so always has the value that its whole adjusted history gives.
    """

    def __init__(self, indicators: Sequence[Indicator], length: int, fields: Sequence[str] = ()) -> None:
        """With `fields`, it takes tuples of a time and those numbers in place of bars."""
        self.length, self.last_end = length, 0
        self.cells = [(indicator, Cell(indicator.blank)) for indicator in indicators]
        taken = dict.fromkeys(source for each in indicators for source in each.sources if isinstance(source, str))
        self._fields, self._takes_bars = ("known_at", *(fields or taken)), not fields
        self._rows = bytearray()  # of doubles
        self._row_of = self._getter(self._fields)
        self._steps: list[_Step] = []  # made at the next bar, as is `_pack`

    def add(self, bar: Any) -> None:
        """Take the newest bar."""
        if not self._steps:
            self._run()
        pack, row_of = self._pack, self._row_of
        row = row_of(bar)
        self.last_end = row[0]
        self._rows += pack(*row)
        for cell, update, inputs_of, takes_several in self._steps:
            cell.before = cell.now
            try:
                cell.now = update(*inputs_of(bar)) if takes_several else update(inputs_of(bar))
            except Exception as error:
                self._after_refusal(cell, inputs_of(bar) if takes_several else [inputs_of(bar)], error)

    def put(self, bar: Bar) -> None:
        """Take a bar that is not the newest, in its place or in that of the one with its end."""
        table = self.table()
        first, last = (int(table[:, 0].searchsorted(bar.known_at, side)) for side in ("left", "right"))
        self._restate(np.vstack([table[:first], self._row_of(bar), table[last:]]))

    def adjust(self, time: int, price_factor: float, volume_factor: float) -> None:
        """Adjust the bars up to a time."""
        table = self.table()
        table[table[:, 0] <= time, 1:] *= [
            volume_factor if each == "volume" else price_factor for each in self._fields[1:]
        ]
        self._restate(table)

    def table(self) -> Floats:
        """A copy of its rows: each bar's end, and then its inputs."""
        return np.frombuffer(self._rows.copy()).reshape(-1, len(self._fields))

    def columns(self, until: int = FOREVER) -> dict[str, Floats]:
        table = self.table()
        return dict(zip(self._fields, table[: table[:, 0].searchsorted(until, "right")].T, strict=True))

    def _restate(self, table: Floats) -> None:
        self._rows = bytearray(table.tobytes())
        for (indicator, cell), values in zip(self.cells, self._run(), strict=True):
            _set(cell, indicator, values)

    def _run(self) -> list[Floats]:
        """Start each indicator on the bars so far, lay out what the next go through, and return each one's values."""
        results = run_all([indicator for indicator, _ in self.cells], self.columns())
        self._pack = Struct(f"{len(self._fields)}d").pack
        self._steps = [self._step(indicator, cell, results[id(indicator)][0]) for indicator, cell in self.cells]
        return [results[id(indicator)][1] for indicator, _ in self.cells]

    def _step(self, indicator: Indicator, cell: Cell, update: Update | None) -> _Step:
        if update and indicator.outputs:
            update = _with_names(update, indicator.outputs)
        return cell, update or _not_open, self._reader(indicator.sources), len(indicator.sources) > 1

    def _after_refusal(self, cell: Cell, numbers: Sequence[float], error: Exception) -> None:
        """Deal with a bar that an indicator did not take: it lacks a number, or the indicator has yet to start."""
        place, indicator = next((place, each) for place, (each, own) in enumerate(self.cells) if own is cell)
        are_numbers = all(map(isfinite, numbers))
        if (are_numbers or not indicator.skips_nan) and not isinstance(error, _NotOpen):
            raise error
        cell.now = indicator.blank
        if are_numbers and len(self._rows) > indicator.lookback * len(self._fields) * _DOUBLE:
            update, values = run_all([indicator], self.columns())[id(indicator)]
            self._steps[place] = self._step(indicator, cell, update)
            _set(cell, indicator, values)

    def _getter(self, fields: Sequence[str]) -> Callable[[Any], Any]:
        return attrgetter(*fields) if self._takes_bars else itemgetter(*map(self._fields.index, fields))

    def _reader(self, sources: Sequence[str | Reading]) -> Callable[[Any], Any]:
        """The function that gives an indicator's inputs for a bar: one number, or several."""
        if len(fields := [each for each in sources if isinstance(each, str)]) == len(sources):
            return self._getter(fields)
        if len(sources) > 1:
            readers = [self._reader([each]) for each in sources]
            return lambda bar: [read(bar) for read in readers]
        source = sources[0]
        assert isinstance(source, Reading)
        cell = next(own for each, own in self.cells if each is source.indicator)
        return (lambda _: source.pick(cell)) if isinstance(source, Part) else lambda _: cell.now

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_steps": [], "_pack": None}  # neither TA-Lib's functions nor this can be pickled


def _with_names(update: Update, names: tuple[str, ...]) -> Update:
    return lambda *numbers: Outputs(update(*numbers), names)


def _set(cell: Cell, indicator: Indicator, values: Floats) -> None:
    last = [Outputs(row, indicator.outputs) if indicator.outputs else row[0] for row in values[-2:].tolist()]
    cell.before, cell.now = [indicator.blank, indicator.blank, *last][-2:]


def run_all(indicators: Sequence[Indicator], columns: dict[str, Floats]) -> dict[int, tuple[Update | None, Floats]]:
    """Run these indicators, and those that they take, over whole columns. The results are by each one's `id`."""
    results: dict[int, tuple[Update | None, Floats]] = {}
    for indicator in upstream_first(indicators):
        inputs = (columns[each] if isinstance(each, str) else values_of(each, results) for each in indicator.sources)
        results[id(indicator)] = indicator.run(list(inputs))
    return results


def values_of(reading: Reading, results: dict[int, tuple[Update | None, Floats]]) -> Floats:
    """The one number of a reading on each row."""
    part = reading if isinstance(reading, Part) else Part(reading.indicator, None)
    values = results[id(reading.indicator)][1][:, part.output or 0]
    return np.r_[np.nan, values][:-1] if part.is_previous else values
