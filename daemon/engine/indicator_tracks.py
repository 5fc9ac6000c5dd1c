"""One symbol's indicators on one timeframe, and the bars behind them."""

from collections.abc import Callable, Sequence
from math import isfinite
from operator import attrgetter, itemgetter
from struct import pack
from typing import Any, NoReturn

import numpy as np

from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.indicators import Indicator, Outputs, Part, Reading, Update, upstream_first
from tidewheel.daemon.core.times import FOREVER

_DOUBLE = 8  # bytes
_PACKED_AT_A_TIME = 128  # numbers

Row = Sequence[float]  # a bar's end, and then its inputs
# A cell; the function that takes its next inputs; the place in a row of its only input, or else 0; and the function
# that reads all its inputs from a row.
_Step = tuple["Cell", Update, int, Callable[[Row], Sequence[float]]]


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

    def __init__(self, indicators: Sequence[Indicator], length: int, fields: Sequence[str]) -> None:
        """`fields` name the numbers of a row."""
        self.length, self.last_end = length, 0.0
        self.cells = [(indicator, Cell(indicator.blank)) for indicator in indicators]
        self._fields = fields
        self.row_of = attrgetter(*fields)  # gives a bar's row
        self._packed = bytearray()  # its rows, as doubles
        self._unpacked: list[float] = []  # the numbers of its latest rows
        self._steps: list[_Step] = []  # made at the next bar

    def add(self, row: Row) -> None:
        """Take the newest bar."""
        if not self._steps:
            self._run()
        self.last_end = row[0]
        self._unpacked += row
        if len(self._unpacked) >= _PACKED_AT_A_TIME:
            self._pack()
        for cell, update, place, inputs_of in self._steps:
            cell.before = cell.now
            try:
                cell.now = update(row[place]) if place else update(*inputs_of(row))
            except Exception as error:
                self._after_refusal(cell, inputs_of(row), error)

    def take(self, row: Row) -> None:
        """Take any bar. One that is not the newest goes in its place, or in that of the one with its end."""
        if row[0] > self.last_end:
            self.add(row)
            return
        table = self.table()
        first, last = (int(table[:, 0].searchsorted(row[0], side)) for side in ("left", "right"))
        self._restate(np.vstack([table[:first], row, table[last:]]))

    def adjust(self, time: int, price_factor: float, volume_factor: float) -> None:
        """Adjust the bars up to a time."""
        table = self.table()
        table[table[:, 0] <= time, 1:] *= [
            volume_factor if each == "volume" else price_factor for each in self._fields[1:]
        ]
        self._restate(table)

    def table(self) -> Floats:
        """A copy of its rows: each bar's end, and then its inputs."""
        self._pack()
        return np.frombuffer(self._packed.copy()).reshape(-1, len(self._fields))

    def columns(self, until: int = FOREVER) -> dict[str, Floats]:
        table = self.table()
        return dict(zip(self._fields, table[: table[:, 0].searchsorted(until, "right")].T, strict=True))

    def _pack(self) -> None:
        self._packed += pack(f"{len(self._unpacked)}d", *self._unpacked)
        self._unpacked.clear()

    def _restate(self, table: Floats) -> None:
        self._packed = bytearray(table.tobytes())
        for (indicator, cell), values in zip(self.cells, self._run(), strict=True):
            _set(cell, indicator, values)

    def _run(self) -> list[Floats]:
        """Start each indicator on the bars so far, lay out what the next go through, and return each one's values."""
        results = run_all([indicator for indicator, _ in self.cells], self.columns())
        self._steps = [self._step(indicator, cell, results[id(indicator)][0]) for indicator, cell in self.cells]
        return [results[id(indicator)][1] for indicator, _ in self.cells]

    def _step(self, indicator: Indicator, cell: Cell, update: Update | None) -> _Step:
        if update and indicator.outputs:
            update = _with_names(update, indicator.outputs)
        first, *others = sources = indicator.sources
        place = self._fields.index(first) if isinstance(first, str) and not others else 0
        return cell, update or _not_open, place, self._inputs_reader(sources)

    def _after_refusal(self, cell: Cell, numbers: Sequence[float], error: Exception) -> None:
        """Deal with a bar that an indicator did not take: it lacks a number, or the indicator has yet to start."""
        place, indicator = next((place, each) for place, (each, own) in enumerate(self.cells) if own is cell)
        are_numbers = all(map(isfinite, numbers))
        if (are_numbers or not indicator.skips_nan) and not isinstance(error, _NotOpen):
            raise error
        cell.now = indicator.blank
        if are_numbers and len(self._packed) // _DOUBLE + len(self._unpacked) > indicator.lookback * len(self._fields):
            update, values = run_all([indicator], self.columns())[id(indicator)]
            self._steps[place] = self._step(indicator, cell, update)
            _set(cell, indicator, values)

    def _inputs_reader(self, sources: Sequence[str | Reading]) -> Callable[[Row], Sequence[float]]:
        if len(sources) > 1 and all(isinstance(each, str) for each in sources):
            return itemgetter(*map(self._fields.index, sources))
        readers = list(map(self._input_reader, sources))
        return lambda row: [read(row) for read in readers]

    def _input_reader(self, source: str | Reading) -> Callable[[Row], Any]:
        if isinstance(source, str):
            return itemgetter(self._fields.index(source))
        cell = next(own for each, own in self.cells if each is source.indicator)
        return (lambda _: source.pick(cell)) if isinstance(source, Part) else lambda _: cell.now

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_steps": []}  # TA-Lib's functions cannot be pickled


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
