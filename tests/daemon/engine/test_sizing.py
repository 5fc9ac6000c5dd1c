import random

import numpy as np
import pytest

from tests.support.commands import tidewheel
from tests.support.daemons import QUIET, contents, play_with_kills
from tests.support.markets import acting, daily, feed, fills, hourly, query, run
from tidewheel.daemon import replay
from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.events import Rate, WarmupEnd
from tidewheel.daemon.core.records import ScaleChange
from tidewheel.daemon.engine.engine import Engine
from tidewheel.daemon.ledger.journal import Step
from tidewheel.daemon.live.recovery import journal_broker, restore
from tidewheel.strategies import Strategy


class Hold(Strategy):
    weight: float = 1.0

    def on_bars(self, bars, ctx):
        ctx.targets(weights=np.full(len(ctx.symbols), self.weight))


class BuyOnce(Strategy):
    def on_bar(self, bar, ctx):
        if not ctx.expected(bar.symbol):
            ctx.order(bar.symbol, 100)


def walk(returns, symbol="A", market="XNYS"):
    closes = 100 * np.cumprod(1 + np.asarray(returns))
    bars = [(a, max(a, b), min(a, b), b) for a, b in zip([100, *closes], closes, strict=False)]
    return daily(symbol, "2015-01-02", *bars, market=market)


def zigzag(days, deviation, mean=0.0):
    return mean + deviation * np.resize([1.0, -1.0], days)


def scales(db):
    return query(db, "SELECT time, scale FROM scales")


@pytest.fixture
def db(tmp_path):
    return tmp_path / "ledger.db"


def test_a_fixed_scale_multiplies_units_weights_and_orders():
    steps = acting(
        lambda ctx: ctx.target("A", 10), lambda ctx: ctx.target("A", weight=0.4), lambda ctx: ctx.order("A", -4)
    )
    result = run(steps, daily("A", "2024-03-04", 100, 100, 100, 100), book={"sizing": {"scale": 0.5}})
    assert [units for _, units, _ in fills(result)] == [5, 15, -2]


def test_a_volatility_target_is_met_in_calm_and_in_storm():
    noise = np.random.default_rng(1).standard_normal(800) * np.repeat([0.005, 0.03], 400)
    returns = run(Hold, walk(noise), book={"sizing": {"method": "volatility", "days": 60}}).curve().returns
    for period in (returns[100:400], returns[500:]):
        assert period.std() * 252**0.5 == pytest.approx(0.1, rel=0.12)


@pytest.mark.parametrize(("mean", "fraction", "scale"), [(0.0008, 1, 2), (0.0008, 0.25, 0.5), (-0.0008, 1, 0.05)])
def test_kelly_holds_its_fraction_of_the_mean_over_the_variance(db, mean, fraction, scale):
    sizing = {"method": "kelly", "fraction": fraction, "days": 100, "min_days": 100}
    run(Hold, walk(zigzag(105, 0.02, mean)), book={"sizing": sizing}, db=db)
    assert scales(db)[0][1] == pytest.approx(scale, rel=0.02)


def test_kelly_counts_only_what_is_made_above_cash(db):
    sizing = {"method": "kelly", "fraction": 1, "days": 101, "min_days": 101}  # on the first, it has only been bought
    events = [*walk(zigzag(105, 0.02, 0.0012), "BTC-USD", "24/7"), Rate(0, "USD", 0.0004 * 365)]
    run(Hold, events, broker={"interest": True, "cash_margin": 0}, book={"sizing": sizing}, db=db)
    assert scales(db)[0][1] == pytest.approx((100 / 101 * 0.0012 - 0.0004) / 0.02**2, rel=0.01)


@pytest.mark.parametrize(
    ("symbol", "market", "currency", "days"), [("BTC-USD", "24/7", "USD", 365), ("7203.T", "XTKS", "JPY", 245)]
)
def test_a_volatility_target_follows_the_markets_own_days_and_hours(db, symbol, market, currency, days):
    sizing = {"method": "volatility", "days": 20, "min_days": 20, "volatility": 0.02 * days**0.5 / 1.5}
    run(Hold, walk(zigzag(60, 0.02), symbol, market), cash=1e7, currency=currency, book={"sizing": sizing}, db=db)
    assert [scale for _, scale in scales(db)] == [pytest.approx(1 / 1.5, rel=0.05)]


def test_the_scale_depends_on_no_later_price(db, tmp_path):
    noise, book = np.random.default_rng(2).normal(0.001, 0.02, 200), {"sizing": {"method": "kelly", "min_days": 20}}
    run(Hold, walk(noise), book=book, db=db)
    run(Hold, walk([*noise[:120], *-noise[120:]]), book=book, db=tmp_path / "other.db")
    first_other_close = "2015-06-25T20:00"
    real, other = ([row for row in scales(each) if row[0] < first_other_close] for each in (db, tmp_path / "other.db"))
    assert len(real) > 5 and real == other
    assert scales(db) != scales(tmp_path / "other.db")


@pytest.mark.parametrize(
    ("book", "account", "gross"),
    [
        ({"max_leverage": 2}, {}, 2),
        ({"max_position": 0.6}, {}, 1.2),
        ({}, {"max_leverage": 1.5}, 1.5),
        ({}, {"max_position": 0.4}, 0.8),
        ({}, {}, 4),  # the broker's margin
    ],
)
def test_a_scale_past_a_cap_is_cut_to_fit_and_keeps_the_book_in_proportion(book, account, gross):
    market = daily("A", "2024-03-04", *[100] * 5) + daily("B", "2024-03-04", *[50] * 5)
    steps = acting(lambda ctx: ctx.targets(weights=[0.5, -0.5]))
    result = run(steps, market, book={"sizing": {"scale": 10}, "risk": book}, extra={"risk": account})
    assert set(result.orders.status) == {"filled"}
    assert result.curve().gross[-1] == pytest.approx(gross * 0.98, rel=0.005)
    assert result.curve().net[-1] == pytest.approx(0, abs=1e-6)


def test_a_sized_book_leaves_the_other_books_their_share_of_the_accounts_cap():
    books = {"a": {"use": Hold}, "b": {"use": Hold, "sizing": {"scale": 4}}}
    feeds = {"market": feed(daily("A", "2024-03-04", *[100] * 5))}
    result = replay({"broker": {"costs": "none"}, "risk": {"max_leverage": 1.5}, "feeds": feeds, "strategies": books})
    assert [result.curve(name).gross[-1] for name in books] == pytest.approx([1, 1.96])


def test_a_position_that_is_never_restated_is_resized_too():
    result = run(BuyOnce, walk(zigzag(80, 0.02)), book={"sizing": {"method": "volatility"}, "whole_shares": True})
    assert list(result.orders.reason) == ["order", "sizing"]
    assert list(result.positions.units) == [31]  # 100 shares swing by 32% a year


def test_a_target_that_is_restated_on_every_bar_does_the_resizing_itself():
    class Restates(Strategy):
        def on_bar(self, bar, ctx):
            ctx.target(bar.symbol, 100)

    result = run(Restates, walk(zigzag(80, 0.02)), book={"sizing": {"method": "volatility"}, "whole_shares": True})
    assert list(result.orders.reason) == ["target", "target"]
    assert list(result.positions.units) == [31]


def test_a_strategy_sees_its_own_units_and_can_sell_just_what_it_holds():
    seen, told = set(), []

    class Bracket(Strategy):
        days = 0

        def on_bar(self, bar, ctx):
            self.days += 1
            seen.add((ctx.position("EURUSD"), *(order.units for order in ctx.open_orders("EURUSD"))))
            if self.days == 1:
                ctx.order("EURUSD", 1000)
            elif self.days == 200:
                ctx.cancel("EURUSD")
                ctx.order("EURUSD", -ctx.position("EURUSD"))

        def on_fill(self, fill, ctx):
            told.append(fill.units)
            if fill.units > 0:
                ctx.order("EURUSD", -fill.units, stop=0.5)

    prices = np.exp(np.random.default_rng(3).normal(0, 0.01, 210).cumsum())
    sizing = {"method": "volatility", "days": 2, "scale": 0.37}
    result = run(Bracket, hourly("EURUSD", "2024-03-04", *prices), book={"sizing": sizing})
    assert (result.orders.reason == "sizing").sum() >= 2
    assert told == [1000, -1000] and seen == {(0,), (1000, -1000)}
    assert result.positions.empty


@pytest.mark.parametrize("lot", [0, 10])
def test_a_stop_covers_the_position_at_its_new_size(lot):
    steps = acting(lambda ctx: (ctx.order("A", 100), ctx.order("A", -100, stop=80)))
    book = {"sizing": {"method": "volatility"}}
    result = run(steps, walk([*zigzag(70, 0.02), -0.3, 0]), book=book, extra={"instruments": {"A": {"lot": lot}}})
    assert len(result.fills) == 3 and result.positions.empty


def test_resizing_keeps_an_order_for_the_close_at_the_close():
    class Intraday(Strategy):
        def on_bar(self, bar, ctx):
            ctx.target("A", 100)
            ctx.target("A", 0, at="close")

    result = run(Intraday, walk(zigzag(70, 0.02)), book={"sizing": {"method": "volatility"}})
    units = result.fills.units.to_numpy()
    assert units[0] == 100 and 25 < units[-2] < 40
    assert list(units[::2]) == list(-units[1::2]) and len(units) == 2 * 69


def test_days_spent_flat_do_not_pass_for_calm(db):
    steps = acting(lambda ctx: ctx.target("A", weight=1), *[None] * 70, lambda ctx: ctx.target("A", 0))
    run(steps, walk(zigzag(200, 0.02)), book={"sizing": {"method": "volatility", "days": 60}}, db=db)
    assert max(scale for _, scale in scales(db)) < 0.35


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tidewheel.strategies import Strategy\n"
        "class Mine(Strategy):\n"
        "    def on_bar(self, bar, ctx):\n"
        "        if not ctx.position(bar.symbol):\n"
        "            ctx.target(bar.symbol, 50_000)\n"
    )

    def write(sizing):
        market = '[account]\ncurrency = "CAD"\n[feeds.market]\nuse = "synthetic"\nend = 2020-04-01\n'
        (tmp_path / "config.toml").write_text(f'{market}[strategies.mine]\nuse = "mine.py"\nsizing = {sizing}\n{QUIET}')
        return tmp_path / "config.toml"

    return write


def test_sizing_is_the_same_however_the_daemon_is_killed(config, db, tmp_path):
    path = config('{ method = "volatility", days = 5, volatility = 0.05 }')
    assert play_with_kills(path, db, 1, 700, random.Random(1), speed="4e6") >= 1
    tidewheel("replay", path, "--db", tmp_path / "replay.db")
    assert len(scales(db)) > 10 and scales(db) == scales(tmp_path / "replay.db")
    assert contents(db) == contents(tmp_path / "replay.db")
    tidewheel("verify", db)


def test_sizing_turned_on_at_a_restart_measures_the_old_days_at_the_scale_they_had():
    def engine(**sizing):
        config = {"broker": {"costs": "none"}, "strategies": {"s": {"use": Hold, "sizing": sizing}}}
        return Engine(load_config(config).plan)

    before, after = engine(scale=2), engine(method="volatility", min_days=20)
    *old, new = bars = walk(zigzag(90, 0.02))
    for event in (WarmupEnd(bars[0].start, ("s",)), *old):
        before.step(event, event.known_at)
        with journal_broker(after) as broker:
            restore(after, broker, Step(0, event.known_at, event, *before.drain_records()))
    after.step(new, new.known_at)
    assert [each.scale for each in after.drain_records()[0] if type(each) is ScaleChange] == [
        pytest.approx(0.315, rel=0.03)
    ]
