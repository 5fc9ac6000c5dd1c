"""Everything that the engine can be told. Each input carries `known_at`: when it could first be acted on."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from math import isnan, nan
from operator import attrgetter
from typing import Any, ClassVar, Literal, Self

import msgspec
import numpy as np

from tidewheel.daemon.core.arrays import Floats

FIELDS = ("open", "high", "low", "close", "volume", "open_spread", "close_spread")
bar_values = attrgetter(*FIELDS)  # a `Bar`'s numbers, in that order

# Only a source that quotes a side's own high and low has the last two. Arrays get rows for them only where some are
# known, so that other data pays nothing for them.
ALL_FIELDS = (*FIELDS, "high_spread", "low_spread")


def padded(values: Floats, rows: int = len(ALL_FIELDS)) -> Floats:
    """Fields x bars, with rows of NaN added to make this many."""
    return values if len(values) == rows else np.pad(values, ((0, rows - len(values)), (0, 0)), constant_values=nan)


def side_by_side(blocks: Sequence[Floats]) -> Floats:
    """Several arrays of fields x bars as one, with every field that any of them has."""
    rows = max(map(len, blocks))
    return np.hstack([padded(block, rows) for block in blocks])


class Event(msgspec.Struct, frozen=True, gc=False):
    known_at: int

    @property
    def key(self) -> str | None:
        """What two deliveries of one event have in common; it is stored. Prices have none: time tells their repeats."""
        return None


class Bar(Event, frozen=True, gc=False):
    """Raw mid prices for one period, known at its end. A volume or spread that the source lacks is NaN.

    Adapters give these fields by position, so a new one goes last.
    """

    symbol: str
    start: int
    length: int  # nominal: DAY for a daily bar, however long its session
    open: float
    high: float
    low: float
    close: float
    volume: float = nan
    open_spread: float = nan
    close_spread: float = nan
    high_spread: float = nan  # the highest ask less the highest bid
    low_spread: float = nan  # the lowest ask less the lowest bid


class EarlierBar(Bar, frozen=True, gc=False):
    """A live bar that comes after a later bar or corporate action of its symbol. It fills no order."""

    @classmethod
    def of(cls, bar: Bar) -> Self:
        return cls(*msgspec.structs.astuple(bar))

    def as_bar(self) -> Bar:
        return Bar(*msgspec.structs.astuple(self))


def fields_of(bars: Sequence[Bar]) -> tuple[str, ...]:
    """The fields that an array of these bars needs."""
    return FIELDS if all(isnan(bar.high_spread) and isnan(bar.low_spread) for bar in bars) else ALL_FIELDS


class Bars(Event, frozen=True, gc=False):
    """The bars of many symbols for one period. Each field is a read-only array in the order of `symbols`."""

    symbols: tuple[str, ...]
    start: int
    length: int
    packed: bytes  # float64, `all_values`. Being bytes, it cannot be changed and leads to no other period

    @classmethod
    def gather(cls, bars: Sequence[Bar]) -> Self:
        first = bars[0]
        values = np.array(list(map(attrgetter(*fields_of(bars)), bars)), dtype=np.float64)
        return cls(first.known_at, tuple(bar.symbol for bar in bars), first.start, first.length, values.T.tobytes())

    @property
    def values(self) -> Floats:
        """FIELDS x symbols."""
        return np.frombuffer(self.packed, np.float64, len(FIELDS) * len(self.symbols)).reshape(len(FIELDS), -1)

    @property
    def all_values(self) -> Floats:
        """`values`, and then the rest of ALL_FIELDS if the source has them."""
        return np.frombuffer(self.packed).reshape(-1, len(self.symbols))

    def field(self, position: int) -> Floats:
        count = len(self.symbols)
        return np.frombuffer(self.packed, np.float64, count, position * count * 8)

    def numbers(self, field: str) -> "memoryview[float]":
        """A field as plain floats, which a loop takes faster than an array's."""
        count, position = len(self.symbols), FIELDS.index(field)
        return memoryview(self.packed).cast("d")[position * count : (position + 1) * count]

    @property
    def open(self) -> Floats:
        return self.field(0)

    @property
    def high(self) -> Floats:
        return self.field(1)

    @property
    def low(self) -> Floats:
        return self.field(2)

    @property
    def close(self) -> Floats:
        return self.field(3)

    @property
    def volume(self) -> Floats:
        return self.field(4)

    @property
    def widest_spread(self) -> Floats:
        """The widest of each bar's quoted spreads; 0 where it has none."""
        widest: Floats = np.fmax.reduce(self.all_values[FIELDS.index("open_spread") :], initial=0.0)
        return widest

    def bar(self, column: int) -> Bar:
        """The bar of one of `symbols`."""
        count = len(self.symbols)
        numbers = memoryview(self.packed).cast("d")[column % count :: count]  # a column may count from the end
        return Bar(self.known_at, self.symbols[column], self.start, self.length, *numbers)

    def __iter__(self) -> Iterator[Bar]:
        """One `Bar` for each symbol that had one."""
        rows = self.all_values.tolist()
        bars = map(Bar, repeat(self.known_at), self.symbols, repeat(self.start), repeat(self.length), *rows)
        closes = rows[FIELDS.index("close")]
        return (bar for bar in bars if not isnan(bar.close)) if isnan(sum(closes)) else bars


class Opening(Event, frozen=True, gc=False):
    """The first prices of a session. The broker sees them at once; strategies wait for the bar."""

    symbols: tuple[str, ...]
    start: int
    packed: bytes  # float64: the prices, then the spreads

    @classmethod
    def of(
        cls, known_at: int, symbols: Sequence[str], start: int, prices: Floats, spreads: Floats | None = None
    ) -> Self:
        spreads = np.full(len(prices), nan) if spreads is None else spreads
        return cls(known_at, tuple(symbols), start, np.array([prices, spreads], dtype=np.float64).tobytes())

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.packed).reshape(2, -1)


class Quote(Event, frozen=True, gc=False):
    """The latest price. For a source with one indicative price, the spread is NaN and the broker models it."""

    symbol: str
    time: int
    mid: float
    spread: float = nan


class Action(Event, frozen=True, gc=False):
    """Something that happens to a stock. It takes effect at the midnight that starts its day, at its exchange."""

    symbol: str

    label: ClassVar[str]  # starts its key

    @property
    def key(self) -> str:
        return f"{self.label} {self.symbol} {self.known_at}"


class Split(Action, frozen=True, gc=False):
    label = "Split"
    ratio: float  # new shares for each old one


class Dividend(Action, frozen=True, gc=False):
    label = "Dividend"
    amount: float  # for each share, after any split of the same day


class Delisting(Action, frozen=True, gc=False):
    label = "Delisting"
    payout: float | None = None  # for each share; the last close if not given


class Rename(Action, frozen=True, gc=False):
    label = "Rename"
    new_symbol: str


class Announcement(Event, frozen=True, gc=False):
    """A corporate action that must wait: for its day, or for the bars from before it."""

    symbol: str
    label: Literal["Split", "Dividend", "Delisting", "Rename"]
    effective: int
    terms: float | str | None

    @classmethod
    def of(cls, known_at: int, action: Action) -> Self:
        effective, symbol, terms = msgspec.structs.astuple(action)
        return cls(known_at, symbol, action.label, effective, terms)  # type: ignore[arg-type]

    def action(self) -> Action:
        kinds: dict[str, Any] = {kind.label: kind for kind in (Split, Dividend, Delisting, Rename)}
        action: Action = kinds[self.label](self.effective, self.symbol, self.terms)
        return action


class Membership(Event, frozen=True, gc=False):
    """A stock joins or leaves the universe."""

    symbol: str
    member: bool

    @property
    def key(self) -> str:
        return f"Membership {self.symbol} {self.known_at} {self.member}"


class Statement(Event, frozen=True, gc=False):
    """One fiscal quarter's figures as known then. A restatement is a later event for the same `period_end`."""

    symbol: str
    period_end: int
    values: dict[str, float]  # flows cover the quarter alone; a figure that the source lacks is absent

    @property
    def key(self) -> str:
        return f"Statement {self.symbol} {self.period_end} {self.known_at}"


class Owner(msgspec.Struct, frozen=True, gc=False):
    cik: int | None
    name: str = ""
    director: bool = False
    officer: bool = False
    ten_percent: bool = False
    other: bool = False
    title: str = ""


class Transaction(msgspec.Struct, frozen=True, gc=False):
    """One row of an ownership form, as filed."""

    derivative: bool
    security: str
    traded_at: int | None
    code: str
    acquired: bool | None
    shares: float | None
    price: float | None
    shares_after: float | None = None
    direct: bool | None = None


class Filing(Event, frozen=True, gc=False):
    """One SEC ownership form. An amendment is a new event, never an edit."""

    symbol: str
    accession: str
    form: str
    issuer_cik: int | None
    issuer_name: str
    filed_on: int  # midnight UTC of the filing date
    owners: tuple[Owner, ...]
    transactions: tuple[Transaction, ...]
    planned: bool | None = None  # made under a Rule 10b5-1 plan

    @property
    def key(self) -> str:
        return f"Filing {self.accession}"


class Message(Event, frozen=True, gc=False):
    """One social post. `tag` is its author's own: 1 for bullish, -1 for bearish, 0 for none."""

    id: str
    posted_at: int
    symbols: tuple[str, ...]
    tag: int
    text: str = ""

    @property
    def key(self) -> str:
        return f"Message {self.id}"


class Snapshot(Event, frozen=True, gc=False):
    """Message counts, or a vendor's score, for one symbol over a period; known at the period's end."""

    symbol: str
    start: int
    bullish: float = nan
    bearish: float = nan
    messages: float = nan
    score: float = nan

    @property
    def key(self) -> str:
        return f"Snapshot {self.symbol} {self.start} {self.known_at}"


class Gap(Event, frozen=True, gc=False):
    """Messages about a symbol may be missing from `start` until now: an outage, not a silence."""

    symbol: str  # empty for every symbol
    start: int
    ongoing: bool = False  # it lasts until the symbol's next gap

    @property
    def key(self) -> str:
        return f"Gap {self.symbol} {self.start} {self.known_at}"


class Rate(Event, frozen=True, gc=False):
    """A central bank's policy rate from now on, as a fraction a year."""

    currency: str
    rate: float

    @property
    def key(self) -> str:
        return f"Rate {self.currency} {self.known_at}"


class Observation(Event, frozen=True, gc=False):
    """New values of series that are never traded, by name; or of one symbol's own numbers and facts."""

    values: dict[str, float | str]
    symbol: str = ""
    period_end: int = 0  # of the day, month or bar that they describe, if they do

    @property
    def key(self) -> str:
        return f"Observation {self.symbol} {self.known_at} {self.period_end} {','.join(sorted(self.values))}"


class FeedCoverage(Event, frozen=True, gc=False):
    """Which symbols a feed has prices of, so that one dead stock can be told from a dead feed."""

    feed: str
    symbols: tuple[str, ...]
    answering: bool = True  # if not, their silence says nothing; with no symbols, that of all the feed's


class Timer(Event, frozen=True, gc=False):
    strategy: str
    name: str


class Refit(Event, frozen=True, gc=False):
    """A fit is due. `known_at` is its scheduled time, which fixes its data and its seed."""

    strategy: str


class Fitted(Event, frozen=True, gc=False):
    """A fit's model, or why there is none."""

    strategy: str
    version: str  # of the strategy's code and parameters; a model of another version is not used
    scheduled: int
    status: Literal["ok", "waiting", "failed"]
    model: dict[str, Any] | None = None
    error: str = ""


class WarmupStart(Event, frozen=True, gc=False):
    """Past data follows. These strategies are called with it, but place no order until their warm-up ends."""

    strategies: tuple[str, ...]


class WarmupEnd(Event, frozen=True, gc=False):
    """These strategies are up to date: each orders the last target that it stated, and fits if it has no model."""

    strategies: tuple[str, ...]


class Command(Event, frozen=True, gc=False):
    """An operator's instruction, for one strategy or, if none is named, for the account."""

    id: int
    action: Literal["halt", "resume", "flatten"]
    strategy: str = ""
    symbol: str = ""  # if given, only the positions in this


class Start(Event, frozen=True, gc=False):
    """A process took over the ledger, with these strategies at these versions."""

    versions: dict[str, str]


class ClockSetBack(Event, frozen=True, gc=False):
    """The clock was fast, and this is the true time. It is the only input at which the engine's time goes back."""


class Tick(Event, frozen=True, gc=False):
    """Time has passed with nothing else to say."""


class End(Event, frozen=True, gc=False):
    """The recorded data is over."""


# Inputs of one instant are taken in this order, so that the order of the config changes nothing.
_IN_ORDER: tuple[type[Event], ...] = (
    Start,
    ClockSetBack,
    Announcement,
    FeedCoverage,
    WarmupStart,
    Rename,
    Split,
    Dividend,
    Delisting,
    Membership,
    Rate,
    Observation,
    Bar,
    Bars,
    Quote,
    Statement,
    Filing,
    Message,
    Snapshot,
    Gap,
    WarmupEnd,
    Command,
    Refit,
    Fitted,
    Timer,
    Opening,
    Tick,
    End,
)
RANK: dict[type[Event], int] = {kind: rank for rank, kind in enumerate(_IN_ORDER)}
RANK[Bars] = RANK[EarlierBar] = RANK[Bar]


def in_order(event: Event) -> tuple[int, int]:
    """The sort key that puts events in the order in which the engine takes them."""
    return event.known_at, RANK[type(event)]
