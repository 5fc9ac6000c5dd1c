"""The latest that is known of each symbol."""

from math import nan, prod
from typing import NamedTuple, Protocol

import msgspec

from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.costs import Costs, CostTable
from tidewheel.daemon.core.events import Action, Bar, Bars, Delisting, Dividend, Rename, Split, in_order
from tidewheel.daemon.core.instruments import Instrument, Instruments
from tidewheel.daemon.core.rates import PolicyRates
from tidewheel.daemon.core.records import Order
from tidewheel.daemon.core.terms import Terms
from tidewheel.daemon.core.times import DAY, FOREVER, HOUR

_STALE_AFTER_BARS = 2
_RECENT_ACTIONS = 8
_PRE_MARKET = 6 * HOUR


class Triggers(msgspec.Struct, gc=False):
    """The mid prices between which none of a security's resting orders is reached, so most bars need no other look."""

    below: float
    above: float
    first_expiry: int
    spread_share: float  # how much of a spread lies between mid and the side that an order trades on

    def miss(self, open_: float, low: float, high: float, quoted_spread: float, time: int) -> bool:
        """Whether prices that are known by this time concern no order. A modelled spread is allowed for already."""
        below, above = self.below, self.above
        if quoted_spread:
            below, above = below + quoted_spread * self.spread_share, above - quoted_spread * self.spread_share
        return below < low and high < above and below < open_ < above and time < self.first_expiry


class RegularPart(msgspec.Struct, gc=False):
    """The part of a bar that is in the regular session."""

    start: int
    covers_range: bool  # if not, its open, high and low may be pre-market prices


class Holder(Protocol):
    """A position, as its security sees it."""

    opened_at: int
    low: float
    high: float

    def note_range(self, start: int, low: float, high: float) -> None: ...


class Security:
    """An instrument, its last price, and the orders of every book that wait on it."""

    def __init__(self, instrument: Instrument, costs: Costs, account_currency: str) -> None:
        self.symbol = instrument.symbol
        self.set_terms(instrument, costs, account_currency)
        self.orders: dict[int, Order] = {}
        self.holders: list[Holder] = []  # the positions in it that are not flat
        self.trailing: set[int] = set()  # the ids of those that are trailing stops
        self.earlier_stops: dict[int, list[Order]] = {}  # by id: their states before each move since the last bar
        self.triggers: Triggers | None = None  # until an order changes
        self.direct = self.inverse = self  # if foreign: the pairs that convert it, as CADUSD and USDCAD
        self.was_renamed = False
        self.last_adjustment = 1.0  # the `price_factor` of its latest corporate action
        self.reset()

    def set_terms(self, instrument: Instrument, costs: Costs, account_currency: str) -> None:
        self.instrument, self.costs = instrument, costs.of(instrument)
        self.is_stock = instrument.asset_class == "stock"
        self.is_paid_for = instrument.is_paid_for
        self.is_capped = costs.volume_share > 0  # whether its volume limits its fills
        self.foreign = instrument.currency != account_currency
        self.has_conditions = self.foreign or bool(instrument.doubt) or instrument.expiry < FOREVER  # on its entries
        self.lot = 0 if instrument.asset_class == "fx" and instrument.lot == 1 else instrument.lot  # binds any order
        self._session = 0, 0  # the open and close that were last looked up

    def reset(self) -> None:
        """Become a symbol that has never had a price."""
        self.price = nan
        self.session_close = 0.0  # while `price` is from outside the regular session: the last from inside it
        self.session_closed_at = 0  # when that traded
        self.volume = nan  # the regular session's last. A zero counts only once the symbol has had some volume
        self.last_bar_end = self.bar_length = 0
        self.last_quote = 0  # the time of the latest quote that set its price
        self.delisted_at = 0
        self.recent_actions: list[Split | Dividend] = []  # in order, since a live feed may report an earlier one late

    def value(self, units: float) -> float:
        """What these units are worth at the last price, in the account's currency."""
        value = self.instrument.value(units, self.price)
        return value * self.rate() if self.foreign else value

    @property
    def priced_at(self) -> int:
        return max(self.last_bar_end, self.last_quote)

    @property
    def close(self) -> float:
        """Its last price of the regular session."""
        return self.session_close or self.price

    def closing_price(self) -> tuple[int, float]:
        """The price that a position is valued at, after the time at which it traded."""
        return (self.session_closed_at, self.session_close) if self.session_close else (self.priced_at, self.price)

    def rate(self) -> float:
        """What one unit of its currency is worth in the account's. NaN until a rate is known: none is assumed."""
        if not self.foreign:
            return 1.0
        pair = self.conversion_pair()
        return pair.price if pair is self.direct else 1 / pair.price

    def conversion_pair(self) -> "Security":
        """Whichever of its two pairs has the later price."""
        is_fresher = self.inverse.last_bar_end > self.direct.last_bar_end
        return self.inverse if is_fresher or self.direct.price != self.direct.price else self.direct

    def is_far_from(self, price: float) -> bool:
        """Whether a price is further from its last than any market moves at once."""
        factor = self.instrument.absurd_move
        return price > self.price * factor or price < self.price / factor

    def has_shorter_bars(self, bar: Bar | Bars) -> bool:
        """Whether it has had shorter bars in the same period, which are then the only ones that count."""
        return 0 < self.bar_length < bar.length and self.last_bar_end > bar.start

    def is_stale(self, now: int) -> bool:
        """Whether it has had no bar for two bar lengths of open market."""
        if now - self.last_bar_end <= _STALE_AFTER_BARS * self.bar_length or not self.bar_length:
            return False
        return now > self.instrument.calendar.liquid.after_bars(self.last_bar_end, self.bar_length, _STALE_AFTER_BARS)

    def is_open(self, time: int) -> bool:
        """Whether its orders work at this time. A stock's do only in the regular session."""
        return not self.is_stock or self.instrument.calendar.is_open(time)

    def regular_part(self, bar: Bar | Bars) -> RegularPart | None:
        """The part of its next bar in which orders work, if there is any."""
        if not self.is_stock or bar.length >= DAY:
            return RegularPart(bar.start, True)
        if not self._session[0] <= bar.start < self._session[1]:
            self._session = self.instrument.calendar.session_at(bar.start)
        opens = self._session[0]
        if bar.start >= opens:
            return RegularPart(bar.start, True)
        # A bar that starts before the open holds only regular trading, unless the feed has pre-market bars.
        return RegularPart(opens, self.last_bar_end < opens - _PRE_MARKET) if bar.known_at > opens else None

    def note_change(self, old: Order, new: Order) -> None:
        """Keep the state of a stop that is changed after its last bar, since the next may have begun."""
        if old.stop and new.stop and new.after > max(old.after, self.last_bar_end):
            earlier = self.earlier_stops.get(new.id, []) if old.after > self.last_bar_end else []
            self.earlier_stops[new.id] = [*earlier, old]
        elif new.status != "open" or new.after != old.after:
            self.earlier_stops.pop(new.id, None)

    def note_session(self, is_regular: bool, volume: float = nan) -> None:
        """Prepare for a new price. One from outside the regular session may be a thin print, and sets nothing else."""
        if is_regular:
            self.session_close = 0.0
            if volume > 0.0 or (volume == 0.0 and self.volume > 0.0):
                self.volume = volume
        elif not self.session_close and self.price > 0.0:
            self.session_closed_at, self.session_close = self.priced_at, self.price

    def next_bar_start(self, time: int) -> int:
        """The first moment from `time` on at which one of its bars is due to open."""
        calendar = self.instrument.calendar
        if self.bar_length >= DAY:
            return calendar.next_open(time)
        if self.bar_length:
            time += (self.last_bar_end - time) % self.bar_length
        return max(time, calendar.session_at(time)[0])

    def already_reflects(self, action: Action) -> bool:
        """Whether its price is from after an action, as when a live source reports one late."""
        return self.priced_at > action.known_at

    def knew_of(self, action: Action, order: Order) -> bool:
        """Whether an order was placed on prices from after an action that is reported late."""
        first_bar = self.instrument.calendar.next_bar_end(action.known_at, self.bar_length or DAY)
        return self.already_reflects(action) and order.time >= min(first_bar, self.priced_at)

    def split_ranges(self, split: Split) -> None:
        """Restate its holders' ranges in new shares. One that has prices from both sides of a late split is lost."""
        for holder in self.holders:
            holder.low = 0.0 if self.already_reflects(split) else holder.low / split.ratio
            holder.high /= split.ratio

    def actions_after(self, action: Action) -> list[Split | Dividend]:
        """The splits and dividends that have been taken, although they took effect after this one."""
        return [each for each in self.recent_actions if in_order(each) > in_order(action)]

    def price_factor(self, action: Action) -> float:
        """What an action multiplies the price by, with no gain or loss to a holder."""
        if isinstance(action, Split):
            return 1 / action.ratio
        if isinstance(action, Dividend):
            splits_since = prod(each.ratio for each in self.actions_after(action) if isinstance(each, Split))
            before = self.price * splits_since + (action.amount if self.already_reflects(action) else 0)
            return 1 - action.amount / before if action.amount < before else 1.0
        return 1.0


def price_after(action: Action, price: float) -> float:
    """What a price from before an action comes to after it."""
    if isinstance(action, Split):
        return price / action.ratio
    return price - action.amount if isinstance(action, Dividend) and action.amount < price else price


class CrossSection(NamedTuple):
    """The closes of many securities at one time."""

    time: int
    securities: list[Security]
    closes: Floats


class Securities(dict[str, Security]):
    """Securities by symbol, made when first asked for."""

    __slots__ = (
        "_cross_sections",
        "_held",
        "_held_in",
        "_markets",
        "costs",
        "currency",
        "instruments",
        "last_bar_end",
        "last_daily",
        "rates",
        "shortest_bar",
    )

    def __init__(self, instruments: Instruments, currency: str, costs: CostTable) -> None:
        self.instruments, self.currency, self.costs = instruments, currency, costs
        self.rates = PolicyRates()
        self.last_bar_end = 0  # the latest of any
        self.shortest_bar = FOREVER  # the length of any
        self.last_daily: CrossSection | None = None  # of daily bars, until an action or a quote outdates it
        self._cross_sections: dict[int, tuple[tuple[str, ...], list[Security]]] = {}
        self._held_in: list[Security] | None = None  # the last cross-section, until its holders change
        self._held: list[tuple[int, Holder]] = []  # those, each after its column
        self._markets: tuple[list[Security], list[Security]] = [], []  # the last cross-section, and `_one_a_market`

    def __missing__(self, symbol: str) -> Security:
        instrument = self.instruments[symbol]
        security = self[symbol] = Security(instrument, self.costs[instrument.asset_class], self.currency)
        self._find_pairs(security)
        return security

    def cash_rate(self, time: int) -> float:
        """What the broker pays on idle cash at a time, as a fraction a year."""
        return self.costs["stock"].on_cash(self.rates.at(self.currency, time))

    def update_terms(self) -> None:
        """Take up the terms that a feed has given since a security was made."""
        for security in list(self.values()):
            if (instrument := self.instruments[security.symbol]) != security.instrument:
                security.set_terms(instrument, self.costs[instrument.asset_class], self.currency)
                self._find_pairs(security)
                self._markets = [], []

    def terms_to_keep(self) -> dict[str, Terms]:
        """The terms of each that has had a price, and that the ledger does not have yet."""
        priced = (
            symbol
            for symbol in self.keys() - self.instruments.kept
            if self[symbol].priced_at or self[symbol].was_renamed
        )
        return {
            symbol: self.instruments.terms(symbol) for symbol in sorted(priced) if not self[symbol].instrument.doubt
        }

    def _find_pairs(self, security: Security) -> None:
        if security.foreign:
            own = security.instrument.currency
            security.direct, security.inverse = self[own + self.currency], self[self.currency + own]

    def of(self, symbols: tuple[str, ...], bar_length: int = 0) -> list[Security]:
        """The securities of a cross-section, which then count as having bars of its length, if that is given."""
        # Cached, since the symbols seldom change: looking each one up makes a replay of 500 stocks 45% slower.
        known, securities = self._cross_sections.get(bar_length, ((), []))
        if symbols is not known and symbols != known:
            securities = [self[symbol] for symbol in symbols]
            for security in securities if bar_length else ():
                if security.bar_length != bar_length:
                    self.note_length(security, bar_length)
            self._cross_sections[bar_length] = symbols, securities
        return securities

    def note_length(self, security: Security, bar_length: int) -> None:
        """Let a security's bars be of another length from now on."""
        self._cross_sections.pop(security.bar_length or -1, None)
        security.bar_length, self.shortest_bar = bar_length, min(bar_length, self.shortest_bar)

    def finest_of(self, bars: Bars) -> Bars | None:
        """A cross-section without the symbols that have shorter bars, if any are left."""
        kept = [column for column, each in enumerate(self.of(bars.symbols)) if not each.has_shorter_bars(bars)]
        if len(kept) == len(bars.symbols):
            return bars
        return Bars.gather([bars.bar(column) for column in kept]) if kept else None

    def take_bars(self, bars: Bars) -> None:
        """Take the closes and volumes of a cross-section."""
        securities, end = self.of(bars.symbols, bars.length), bars.known_at
        self.last_bar_end = max(end, self.last_bar_end)
        self._widen_ranges(securities, bars)
        if bars.length >= DAY:
            self.last_daily = CrossSection(end, securities, bars.close)
        are_regular = bars.length >= DAY or all(each.regular_part(bars) for each in self._one_a_market(securities))
        for security, close, volume in zip(securities, bars.numbers("close"), bars.numbers("volume"), strict=True):
            if are_regular and volume > 0.0:  # the usual case, without a call for each
                security.session_close = 0.0
                security.volume = volume
            else:
                security.note_session(are_regular or bool(security.regular_part(bars)), volume)
            security.price = close
            security.last_bar_end = end

    def _one_a_market(self, securities: list[Security]) -> list[Security]:
        """One stock of each exchange, to stand for the rest in what depends only on its hours."""
        if securities is not self._markets[0]:
            stocks = {each.instrument.calendar: each for each in securities if each.is_stock}
            self._markets = securities, [*stocks.values()]
        return self._markets[1]

    def note_holding(self, security: Security, holder: Holder, is_held: bool) -> None:
        """Count a position among a security's holders, or no longer."""
        (security.holders.append if is_held else security.holders.remove)(holder)
        self._held_in = None

    def _widen_ranges(self, securities: list[Security], bars: Bars) -> None:
        # Finding the holders afresh, and calling `note_range` for each, would double what this adds to a wide replay.
        if securities is not self._held_in:
            self._held_in = securities
            self._held = [(at, each) for at, own in enumerate(securities) if own.holders for each in own.holders]
        if not self._held:
            return
        start, lows, highs = bars.start, bars.numbers("low"), bars.numbers("high")
        for column, holder in self._held:
            if start < holder.opened_at:
                holder.note_range(start, lows[column], highs[column])
                continue
            if (low := lows[column]) < holder.low:
                holder.low = low
            if (high := highs[column]) > holder.high:
                holder.high = high

    def adjust(self, action: Action) -> None:
        """Bring a last price up to date with a corporate action, so that equity does not jump before the next bar."""
        security, self.last_daily = self[action.symbol], None
        security.last_adjustment = security.price_factor(action)
        if security.session_closed_at <= action.known_at:
            security.session_close *= security.last_adjustment
        if not security.already_reflects(action):
            security.price *= security.last_adjustment
            security.volume *= action.ratio if isinstance(action, Split) else 1
        if isinstance(action, Split | Dividend):
            security.recent_actions = sorted([*security.recent_actions, action], key=in_order)[-_RECENT_ACTIONS:]
        elif isinstance(action, Delisting):
            security.delisted_at = max(action.known_at, security.last_bar_end)
        elif isinstance(action, Rename):
            new = self[action.new_symbol]
            if self.instruments.is_assumed(new.symbol) and not self.instruments.is_assumed(security.symbol):
                self.instruments.learn(new.symbol, self.instruments.terms(security.symbol))
                self.update_terms()
            new.last_adjustment, new.delisted_at = 1.0, 0
            if security.last_bar_end and new.last_bar_end <= max(action.known_at, security.last_bar_end - 1):
                if new.price > 0:  # another company had the symbol
                    new.last_adjustment = security.close / new.close
                new.price, new.session_close, new.volume = security.price, security.session_close, security.volume
                new.last_bar_end, new.bar_length = security.last_bar_end, security.bar_length
                new.last_quote, new.session_closed_at = security.last_quote, security.session_closed_at
            new.recent_actions = security.recent_actions
            security.reset()
            security.was_renamed = True
            self._cross_sections.clear()
