"""What a ledger's trades come to on the true market, by plain arithmetic."""

import sqlite3
from contextlib import closing
from typing import NamedTuple

from tests.world.market import DAY
from tests.world.services import NEVER, published

_FILLS = """
SELECT fill.time, fill.strategy, fill.symbol, fill.fixed_units / 1e6, price, origin, reason, type != 'market'
FROM fill_log AS fill JOIN order_log ON order_log.rowid = (SELECT min(rowid) FROM order_log WHERE id = order_id)
"""


class Trade(NamedTuple):
    time: int
    book: str
    asset: object
    units: float
    price: float
    origin: str
    reason: str
    resting: bool


class Truth:
    """Takes from the ledger only its fills and its financing, each of which the judge checks by itself."""

    def __init__(self, scenario, evidence):
        self._scenario, self._evidence = scenario, evidence
        self.assets = {each.symbol_at(time): each for each in scenario.assets for time in (0, NEVER)}
        self.trades = [Trade(*row[:2], self.assets[row[2]], *row[3:]) for row in self.query(_FILLS)]
        self.charges = self.query("SELECT time, strategy, -cash / 1e6 FROM entry_log WHERE kind = 'financing'")

    def query(self, sql):
        with closing(sqlite3.connect(self._evidence.db)) as db:
            return db.execute(sql).fetchall()

    def units(self, book, asset, time):
        if any(each.kind == "delisting" and each.time <= time for each in asset.actions):
            return 0
        return sum(each.units * asset.splits(each.time, time) for each in self._trades_by(book, asset, time))

    def equity(self, book, time, funded):
        """None if a closing price that it needs has not been published."""
        equity = funded - sum(charge for night, own, charge in self.charges if own == book and night <= time)
        for asset in self._scenario.assets:
            units, price = self.units(book, asset, time), asset.last_trade(time)[1]
            if abs(units) > 1e-3 and not self.has_close(asset, time):
                return None
            profit = units * price - sum(each.units * each.price for each in self._trades_by(book, asset, time))
            for action in asset.actions:
                if action.time <= time and action.kind in ("dividend", "delisting"):
                    profit += self.units(book, asset, action.time - 1) * action.value
            equity += profit / price if asset.symbol == "USDJPY" else profit
        return equity

    def total_return(self, asset, since, until):
        before, after = asset.last_trade(since)[1], asset.last_trade(until)[1]
        paid = sum(each.value for each in asset.actions if each.kind == "dividend" and since < each.time <= until)
        return after * asset.splits(since, until) / (before - paid) - 1

    def has_close(self, asset, time):
        """Whether the bar with an asset's last price by then was published while the daemon ran."""
        traded = asset.last_trade(time)[0]
        bar = next(each for each in asset.bars if each.end >= traded)
        return self.published(asset, bar) < self._scenario.end

    def is_session(self, end):
        bars = ((asset, bar) for asset in self._scenario.assets for bar in asset.bars if end - DAY < bar.end <= end)
        return any(self.published(asset, bar) < NEVER for asset, bar in bars)

    def published(self, asset, bar):
        """When a bar could first be had. The price service forgets a delisted stock, even if the daemon was down."""
        is_polled = asset.symbol not in self._scenario.pushed
        is_forgotten = is_polled and any(each.kind == "delisting" for each in asset.actions)
        if is_forgotten and (asset.symbol, bar.end) not in self._evidence.served:
            return NEVER
        time = published(self._scenario, asset, bar)
        return time if is_polled or time > self._scenario.start else NEVER  # MQTT has no history

    def _trades_by(self, book, asset, time):
        own = (each for each in self.trades if each.book == book and each.asset is asset and each.origin != "broker")
        # FX opens at the very instant at which the day before ends.
        return [
            each for each in own if each.time < time or (each.time == time and each.price != asset.prices_at(time)[1])
        ]
