"""Markets whose past is real and whose future is drawn from a price model, for the engine to replay."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from math import inf, isfinite
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.calendars import Calendar, market_precedence
from tidewheel.daemon.core.errors import InputError, NotEnoughData
from tidewheel.daemon.core.events import Action, Membership, Observation, Rate
from tidewheel.daemon.core.feed import Recording
from tidewheel.daemon.core.instruments import Instruments
from tidewheel.daemon.core.lab import Curve
from tidewheel.daemon.core.strategy import Strategy
from tidewheel.daemon.core.subscriptions import Subscription
from tidewheel.daemon.core.tables import BarTable
from tidewheel.daemon.core.times import WEEK, iso
from tidewheel.daemon.engine.training_window import TrainingWindow
from tidewheel.daemon.feeds.recorded import MarketData
from tidewheel.daemon.ledger.trades.statistics import TradeStatistics
from tidewheel.daemon.models.performance import ruined_at
from tidewheel.daemon.models.prices import PriceModel, fit_price_model
from tidewheel.daemon.models.simulation import By
from tidewheel.daemon.research.lab import StrategyLab
from tidewheel.daemon.research.market_data import subscribed_news
from tidewheel.daemon.research.sweep.objectives import Ranking

if TYPE_CHECKING:
    import pandas as pd

_PRICED_SHARE = 0.9  # of the rows, for a symbol's history to be resampled beside the others'


class Simulation(msgspec.Struct, frozen=True):
    """The settings of `sweep --simulate`."""

    model: str
    options: Mapping[str, Any] = {}
    paths: int = 100
    bars: int = 1000  # at most, on each path
    holdout: float = 0.25  # the last share of the period, which the choice does not see
    by: By = "mode"
    seed: int = 0


class SimulatedMarkets:
    """Draws markets. Each path replaces the first held-out bars and keeps their times, spreads and volumes.

    The symbols of one calendar are drawn together, and apart from those of any other.
    """

    def __init__(
        self, lab: StrategyLab, subscriptions: Sequence[Subscription], simulation: Simulation, ranking: Ranking
    ) -> None:
        self.simulation, self._objective = simulation, ranking.scores
        if news := subscribed_news(subscriptions):
            raise InputError(f"--simulate draws prices, and {lab.strategy.name} also needs {news[0]}; sweep it without")
        traded = {
            symbol
            for symbol in lab.data.symbols
            if any(each.covers(lab.plan.instruments[symbol]) for each in subscriptions)
        }
        table, *others = (each for each in lab.data.timeline.tables if traded.intersection(each.symbols))
        if others:
            raise InputError(f"--simulate needs bars of one length, and {lab.strategy.name} is shown several")
        times = np.unique(table.end[table.end <= lab.end])
        held_out = round((times > (lab.start or 0)).sum() * simulation.holdout)
        if not 0 < held_out < len(times):
            raise InputError(f"--holdout {simulation.holdout:g} leaves no bars on one side of it; give more data")
        self.start, markets = int(times[-held_out - 1]), _by_calendar(traded, lab.plan.instruments)
        ends = [_bar_ends(table, symbols) for symbols in markets]
        later = [own[(own > self.start) & (own <= lab.end)] for own in ends]
        self.end = int(min([times[-1], *(own[simulation.bars - 1] for own in later if len(own) >= simulation.bars)]))
        self._times = [own[own <= self.end] for own in later]
        self._models = self._fitted(lab, markets)
        self.bars, self.symbols = max(map(len, self._times)), sorted(chain(*self._models))
        # Enough of the real past to train and warm up on, but not so much that it is most of each replay.
        rows = max(self.bars, *(each.bars for each in subscriptions))
        firsts = (int(own[max(0, int(own.searchsorted(self.start, "right")) - rows - 1)]) for own in ends)
        since = min(*firsts, self.start - max(each.span for each in subscriptions) - WEEK)
        kept = [each.take((each.end >= since) & (each.end <= self.end)) for each in lab.data.timeline.tables]
        own = next(each for each in kept if each.length == table.length)
        gone = [code for code, symbol in enumerate(own.symbols) if symbol in traded and symbol not in self.symbols]
        self._own = own.take((own.end <= self.start) | ~np.isin(own.codes, gone))
        self._others = [each for each in kept if each is not own]
        if any(
            isinstance(each, Observation) and each.known_at > self.start for each in lab.data.timeline.other_events()
        ):
            raise InputError("--simulate draws only prices, and the config also has outside series; sweep it without")
        self._events = [
            event
            for event in lab.data.timeline.other_events()
            if isinstance(event, Rate)
            or (isinstance(event, Action | Membership | Observation) and event.known_at <= self.start)
        ]
        draws = simulation.model, sorted(simulation.options.items()), simulation.seed, self.symbols
        self.name = repr((*draws, ranking.version, since, self.start, self.end))  # all that a recorded score depends on

    def market(self, path: int) -> MarketData:
        table, seed = self._own, [self.simulation.seed, path]
        values, wicks = table.values.copy(), np.random.default_rng([*seed, 1])
        for market, (times, models) in enumerate(zip(self._times, self._models, strict=True)):
            if not len(times):
                continue
            for symbol, model in models.items():
                # One seed for a market has the bootstrap draw the same days for each, which keeps their correlation.
                drawn = model.simulate(len(times), 1, np.random.default_rng([*seed, 2 * market]))
                rows = np.flatnonzero((table.codes == table.symbols.index(symbol)) & (table.end > self.start))
                steps = times.searchsorted(table.end[rows])
                opens, closes = drawn.prices[steps, 0], drawn.closes[steps, 0]
                values[5:, rows] *= closes / values[3, rows]
                values[:4, rows] = opens, *_extremes(opens, closes, drawn.volatility[steps, 0], wicks), closes
        tables: list[BarTable] = [replace(table, values=values), *self._others]
        return MarketData({"simulated": Recording(tables, self._events, synthetic=True)})

    def score(self, curve: Curve, trades: TradeStatistics) -> float:
        if ruined_at(curve) is not None:
            return -inf
        returns = curve.excess_returns[1:, None]
        return float(self._objective(returns, [trades])[0]) if len(returns) else 0.0

    def _fitted(self, lab: StrategyLab, markets: Sequence[tuple[str, ...]]) -> list[dict[str, PriceModel]]:
        """For each market, the price model of each of its symbols."""
        observers = (
            replace(lab.strategy, kind=Strategy, params={"symbols": own, "training": "100y"}) for own in markets
        )
        series = [_full_histories(lab.training_window(observer, self.start)) for observer in observers]
        name, count, options = self.simulation.model, sum(map(len, series)), self.simulation.options
        if not count:
            raise InputError(f"no symbol has a full history up to {iso(self.start)} to fit a price model to")
        if count > 1 and name != "bootstrap":
            raise InputError(
                f"{name} models one price, and the strategy is shown {count}. Either name one `symbol`, "
                "or use --simulate bootstrap, which draws them together"
            )
        try:
            return [{symbol: fit_price_model(name, each, **options) for symbol, each in own.items()} for own in series]
        except NotEnoughData as error:
            raise InputError(f"--simulate {name}, on the bars up to {iso(self.start)}: {error}") from None


def _by_calendar(symbols: Iterable[str], instruments: Instruments) -> list[tuple[str, ...]]:
    markets = defaultdict[Calendar, list[str]](list)
    for symbol in sorted(symbols):
        markets[instruments[symbol].calendar].append(symbol)
    return [tuple(markets[calendar]) for calendar in sorted(markets, key=market_precedence)]


def _bar_ends(table: BarTable, symbols: Sequence[str]) -> Ints:
    return np.unique(table.end[np.isin(table.symbols, symbols)[table.codes]])


def _full_histories(past: TrainingWindow) -> dict[str, "pd.Series[float]"]:
    import pandas as pd  # only here, as it would double the time that a worker takes to start

    closes = past.history("close")
    return {
        symbol: pd.Series(column).ffill().bfill()
        for symbol, column in zip(past.symbols, closes.T, strict=True)
        if len(column) and isfinite(column[-1]) and (len(closes.T) == 1 or np.isfinite(column).mean() >= _PRICED_SHARE)
    }


def _extremes(opens: Floats, closes: Floats, volatility: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The high and the low of a Brownian bridge from each open to its close."""
    move = np.log(closes / opens)
    up, down = np.sqrt(move**2 + 2 * volatility**2 * rng.standard_exponential((2, len(move))))
    return opens * np.exp((move + up) / 2), opens * np.exp((move - down) / 2)
