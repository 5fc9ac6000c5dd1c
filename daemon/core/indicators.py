"""The contract between an indicator and the engine, and how a strategy reads one."""

from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from functools import cached_property
from math import isfinite, nan
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.errors import InputError, unknown
from tidewheel.daemon.core.settings import Stateful, class_state
from tidewheel.daemon.core.timeframes import timeframe_length

BAR_FIELDS = ("open", "high", "low", "close", "volume")
_SETTLING = 4  # times its lookback: the history after which an average has all but forgotten where it started
_ENGINES_OWN = ("of", "sources", "previous", "by_symbol", "_keeper")
_updating: list["Indicator"] = []  # the one of the user's own that is taking a bar

Update: TypeAlias = Callable[..., Any]
Source: TypeAlias = "str | Reading | Callable[[Prices], float]"


class Prices(NamedTuple):
    """What a formula is shown of a bar."""

    open: float
    high: float
    low: float
    close: float
    volume: float


class Latest(Protocol):
    """One symbol's last two values of an indicator: numbers, or `Outputs`."""

    now: Any
    before: Any


class Keeper(Protocol):
    """The engine's side of an indicator."""

    @property
    def symbols(self) -> tuple[str, ...]: ...

    def latest(self, indicator: "Indicator", symbol: str) -> Latest: ...

    def add_numbers(self, source: "Input", symbol: str, numbers: Sequence[float]) -> None: ...


class Reading(Stateful):
    """A number for each symbol: an indicator, one of its outputs, or the value of either a bar ago."""

    def __getitem__(self, symbol: str) -> Any:
        raise NotImplementedError

    @property
    def indicator(self) -> "Indicator":
        raise NotImplementedError

    @cached_property
    def previous(self) -> "Reading":
        """The same, as it was one bar earlier."""
        return Part(self.indicator, self.output if isinstance(self, Part) else None, is_previous=True)

    @property
    def values(self) -> Floats:
        """Its value for each of `ctx.symbols`. With several outputs, a row for each."""
        return np.array([self[symbol] for symbol in self.indicator.keeper.symbols], float).T

    def crossed_above(self, other: "Reading | float", symbol: str) -> bool:
        """Whether its last bar took it above another indicator or a number."""
        now, before = _last_two(other, symbol)
        return bool(self[symbol] > now and self.previous[symbol] <= before)

    def crossed_below(self, other: "Reading | float", symbol: str) -> bool:
        """Whether its last bar took it below another indicator or a number."""
        now, before = _last_two(other, symbol)
        return bool(self[symbol] < now and self.previous[symbol] >= before)

    def __iter__(self) -> Any:
        raise TypeError("an indicator has a value for each symbol: write it with [symbol], or with .values")

    def __bool__(self, *_: object) -> bool:
        return bool(self.__iter__())

    __lt__ = __le__ = __gt__ = __ge__ = __bool__


def _read_while_updating() -> InputError:
    """The error for an indicator that reads another. Run again after a split, it would see only today's value."""
    return InputError(f"{_updating[-1]!r} cannot read another indicator. Give it that one as an input, with of=")


def _last_two(other: Reading | float, symbol: str) -> tuple[float, float]:
    return (other[symbol], other.previous[symbol]) if isinstance(other, Reading) else (other, other)


class Indicator(Reading):
    """A number that the engine keeps up to date for each symbol. For one of your own, define `update`.

    Each symbol gets a copy of its own, which may keep what it likes on `self`.
    """

    inputs: tuple[str, ...] = ("close",)  # the fields of a bar that `update` takes
    outputs: tuple[str, ...] = ()  # their names, if `update` returns several numbers
    lookback = 0  # how many bars pass before its first value
    timeframe = ""
    of: "Source | Sequence[Source] | None" = None  # in place of `inputs`

    skips_nan = True  # a bar that lacks one of its inputs is passed over, and has no value

    _keeper: Keeper | None = None

    def __init__(self, *, of: "Source | Sequence[Source] | None" = None, timeframe: str = "") -> None:
        self.of, self.timeframe = self.of if of is None else of, timeframe or self.timeframe

    def update(self, *numbers: Any) -> Any:
        """Take one bar's inputs, and return the value; NaN or None while there is none."""
        raise NotImplementedError

    def __getitem__(self, symbol: str) -> Any:
        if _updating:
            raise _read_while_updating()
        try:
            return self.by_symbol[symbol].now
        except KeyError:
            pass
        return self.keeper.latest(self, symbol).now

    def __getattr__(self, name: str) -> Reading:
        if name in self.outputs:
            return Part(self, self.outputs.index(name))
        raise AttributeError(unknown("output", name, self.outputs) if self.outputs and name[0] != "_" else name)

    @property
    def indicator(self) -> "Indicator":
        return self

    @property
    def keeper(self) -> Keeper:
        if self._keeper is None:
            raise InputError(
                "this indicator is not being kept. Make it in `__init__` and put it on `self`; "
                "in `fit`, read it with `past.indicator(...)`"
            )
        return self._keeper

    def attach(self, keeper: Keeper) -> None:
        self._keeper = keeper

    @cached_property
    def by_symbol(self) -> dict[str, Latest]:
        """Filled in by the engine."""
        return {}

    @property
    def blank(self) -> Any:
        """Its value while it has none."""
        return Outputs((nan,) * len(self.outputs), self.outputs) if self.outputs else nan

    @cached_property
    def sources(self) -> tuple["str | Reading", ...]:
        """Where each of its inputs comes from: a field, or one number of another indicator."""
        given: Any = self.inputs if self.of is None else self.of if isinstance(self.of, list | tuple) else [self.of]
        found = tuple(each for source in given for each in _single_sources(source))
        if self.of is not None and len(found) != len(self.inputs):
            raise InputError(f"{self!r} takes {', '.join(self.inputs)}, and `of` gives {len(found)} numbers")
        return found

    @property
    def upstream(self) -> list["Indicator"]:
        return [each.indicator for each in self.sources if isinstance(each, Reading)]

    @property
    def origin(self) -> "int | Input | None":
        """What drives it: the length of a timeframe, or an input of the strategy's; None for the strategy's bars."""
        own = [timeframe_length(self.timeframe)] if self.timeframe else []
        origins = {*own, *(each.origin for each in self.upstream if not isinstance(each, Formula))}
        takes_bars = any(isinstance(each, str | Formula) for each in self.sources)
        if len(origins) > 1 or (takes_bars and any(isinstance(each, Input) for each in origins)):
            raise InputError(f"{self!r} must have one timeframe, which is also that of any indicator that it takes")
        return origins.pop() if origins else None

    @property
    def bars_needed(self) -> int:
        """How much history a first start should fetch for it."""
        return _SETTLING * (self.lookback + 1) + max((each.bars_needed for each in self.upstream), default=0)

    def run(self, columns: Sequence[Floats]) -> tuple[Update | None, Floats]:
        """Go through a whole history. Return what takes the next bar, if it can yet, and rows x outputs."""
        twin, state = copy(self), class_state(type(self)) | vars(self)
        own = {name: value for name, value in state.items() if name not in _ENGINES_OWN}
        vars(twin).update(deepcopy(own, {id(self._keeper): self._keeper}))
        blank, skips_nan = self.blank, self.skips_nan

        def update(*numbers: float) -> Any:
            if skips_nan and not all(map(isfinite, numbers)):
                return blank
            _updating.append(self)
            try:
                value = twin.update(*numbers)
            finally:
                _updating.pop()
            return blank if value is None else tuple(value) if self.outputs else value

        values = np.array(list(map(update, *(column.tolist() for column in columns))), float)
        return update, values.reshape(len(columns[0]), len(self.outputs) or 1)

    def __repr__(self) -> str:
        return type(self).__name__


class Outputs(tuple[float, ...]):
    """An indicator's several numbers, by place or by name."""

    _names: tuple[str, ...] = ()

    def __new__(cls, values: Sequence[float], names: tuple[str, ...] = ()) -> "Outputs":
        outputs = super().__new__(cls, values)
        outputs._names = names
        return outputs

    def __getattr__(self, name: str) -> float:
        if name not in self._names:
            raise AttributeError(unknown("output", name, self._names))
        return self[self._names.index(name)]


class Part(Reading):
    """One output of an indicator, or its values a bar ago."""

    def __init__(self, whole: Indicator, output: int | None, is_previous: bool = False) -> None:
        self._whole, self.output, self.is_previous = whole, output, is_previous

    @property
    def indicator(self) -> Indicator:
        return self._whole

    @cached_property
    def previous(self) -> Reading:
        if self.is_previous:
            raise InputError("an indicator keeps only its last two values")
        return Part(self._whole, self.output, is_previous=True)

    def __getitem__(self, symbol: str) -> Any:
        if _updating:
            raise _read_while_updating()
        whole = self._whole
        return self.pick(whole.by_symbol.get(symbol) or whole.keeper.latest(whole, symbol))

    def __getattr__(self, name: str) -> Reading:
        if name.startswith("_") or self.output is not None:
            raise AttributeError(name)
        return Part(self._whole, getattr(self._whole, name).output, self.is_previous)

    def pick(self, latest: Latest) -> Any:
        value = latest.before if self.is_previous else latest.now
        return value if self.output is None else value[self.output]


class Price(Indicator):
    """One of a bar's own fields, to have its previous value and its crossings."""

    def __init__(self, field: str = "close", *, timeframe: str = "") -> None:
        super().__init__(of=field, timeframe=timeframe)

    def update(self, price: float) -> float:
        return price


class Formula(Indicator):
    """A function of one bar's prices."""

    inputs = BAR_FIELDS
    skips_nan = False  # a bar may have no volume

    def __init__(self, function: Callable[[Prices], float]) -> None:
        self._function = function

    def __repr__(self) -> str:
        return "a function of a bar"

    def update(self, *numbers: float) -> float:
        return float(self._function(Prices(*numbers)))


class Input(Indicator):
    """Numbers that the strategy works out itself, for other indicators to take."""

    skips_nan = False

    def __init__(self, *names: str) -> None:
        self.inputs, self.outputs = names or ("value",), names if len(names) > 1 else ()

    def add(self, symbol: str, *numbers: float) -> None:
        """Give the next number for a symbol, or for any name that you choose."""
        if len(numbers) != len(self.inputs):
            raise TypeError(f"add takes a symbol, and then {', '.join(self.inputs)}")
        self.keeper.add_numbers(self, symbol, numbers)

    def update(self, *numbers: float) -> Any:
        return numbers if self.outputs else numbers[0]

    @cached_property
    def sources(self) -> tuple[str, ...]:
        return self.inputs

    @property
    def origin(self) -> "Input":
        return self


def _single_sources(source: Source) -> list[str | Reading]:
    """A source as the single numbers that it gives."""
    if isinstance(source, str):
        if source not in BAR_FIELDS:
            raise InputError(f"an indicator cannot take {source!r} from a bar: {unknown('field', source, BAR_FIELDS)}")
        return [source]
    if not isinstance(source, Reading):
        if not callable(source):
            raise InputError(f"`of` takes a field's name, an indicator or a function of a bar, and not {source!r}")
        return [Formula(source)]
    whole, is_previous = source.indicator, isinstance(source, Part) and source.is_previous
    if whole.outputs and (not isinstance(source, Part) or source.output is None):
        return [Part(whole, place, is_previous) for place in range(len(whole.outputs))]
    return [source]


def upstream_first(indicators: Sequence[Indicator]) -> list[Indicator]:
    """These indicators and all that they take, each once, and after whatever it takes."""
    found: dict[int, Indicator] = {}
    for indicator in indicators:
        for each in [*upstream_first(indicator.upstream), indicator]:
            found.setdefault(id(each), each)
    return list(found.values())
