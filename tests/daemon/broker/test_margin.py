"""Margin calls, halts, and books that nobody runs any more."""

import pandas as pd
import pytest
from msgspec.structs import replace

from tests.support.commands import tidewheel
from tests.support.daemons import status
from tests.support.markets import acting, daily, fills, hourly, query, run
from tests.support.outside import shared
from tests.support.simulation import Simulated
from tidewheel.daemon import replay
from tidewheel.daemon.core.events import Bars
from tidewheel.daemon.core.times import SECOND
from tidewheel.strategies import Strategy


def trades(result):
    return [(units, price) for _, units, price in fills(result)]


@pytest.mark.parametrize("others", [[], daily("ABC", "2024-03-04", *[1] * 6)])
def test_a_book_below_its_maintenance_margin_is_closed_out_at_the_next_price(others):
    strategy = acting(lambda ctx: (ctx.order("XYZ", 400), ctx.order("XYZ", -400, limit=200)))
    result = run(strategy, daily("XYZ", "2024-03-04", 100, 100, 86, 85, 83, 200) + others)
    assert trades(result) == [(400, 100), (-400, 83)]
    assert result.orders.status.tolist() == ["filled", "cancelled", "filled"]
    assert (result.stats["margin_calls"], result.stats["equity"]) == (1, 3200)
    assert "1 margin call, the first at 2024-03-07T21:00:00Z: its equity of 4,000.00 fell below" in str(result)


def test_the_maintenance_margin_can_be_set_and_the_sale_pays_its_costs():
    bars = daily("XYZ", "2024-03-04", 100, 100, 99, 99)
    broker = {"maintenance_margin": 1, "stock": {"commission_per_fill": 5}}
    assert run(acting(lambda ctx: ctx.order("XYZ", 399)), bars, broker=broker).fills.fee.tolist() == [5, 5]


def test_a_slow_fall_and_a_position_that_grows_between_checks_are_both_caught():
    class Adds(Strategy):
        def on_bar(self, bar, ctx):
            if ctx.now.day == 4:
                ctx.order("EURUSD", 10_000)

    prices = [1.0] * 24 + [1 - 0.0005 * step for step in range(1, 90)]
    result = run(Adds, hourly("EURUSD", "2024-03-04T00:00", *prices))
    called = next(price for price in prices if 10_000 + 230_000 * (price - 1) < 230_000 * price / 60)
    assert trades(result)[-1] == (-230_000, pytest.approx(called - 0.0005))


def test_a_book_with_no_equity_is_finished():
    class Insists(Strategy):
        def on_bar(self, bar, ctx):
            ctx.target("XYZ", 300)

    result = run(Insists, daily("XYZ", "2024-03-04", 100, 100, 50, 50, 200, 200))
    assert trades(result) == [(300, 100), (-300, 50)]
    assert (result.stats["equity"], result.stats["strategies"]["s"]["state"]) == (-5000, "finished")
    assert result.orders.reason.iloc[-1] == "halted: it has no equity left"


@pytest.mark.parametrize(("symbol", "weight", "start"), [("AAPL", 2, "2008-01-02"), ("NFLX", -1, "2012-10-01")])
def test_real_levered_books_are_called_while_they_still_have_equity(symbol, weight, start):
    class Once(Strategy):
        done = False

        def on_bar(self, bar, ctx):
            if not self.done and f"{ctx.now:%Y-%m-%d}" >= start:
                self.done = True
                ctx.target(bar.symbol, weight=weight)

    prices = pd.read_csv(path := shared("data/equities/raw_with_actions_8_tickers_2006-2016.csv.gz"))
    assert symbol in set(prices.iloc[:, 0]) | set(prices.iloc[:, 1])
    config = {"feeds": {"p": {"use": "file", "path": str(path)}}, "strategies": {"s": {"use": Once, "symbol": symbol}}}
    result = replay(config, start=start)
    assert result.stats["margin_calls"] == 1 and result.positions.empty
    assert len(result.fills) == 2 and result.stats["equity"] < 25_000


def test_a_halted_book_never_adds_to_a_position():
    def bracket(ctx):
        ctx.order("XYZ", -100, stop=40)
        ctx.order("XYZ", -100, limit=55)

    bars = daily("XYZ", "2024-03-04", 50, 50, 45, 39, 56)
    result = run(acting(lambda ctx: ctx.order("XYZ", 100), bracket), bars, book={"risk": {"max_drawdown": 0.04}})
    assert trades(result) == [(100, 50), (-100, 39)]


class Holds(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 1000, stop_loss=0.5)


class Rests(Strategy):
    def on_bar(self, bar, ctx):
        if not ctx.position(bar.symbol) and not ctx.open_orders(bar.symbol):
            ctx.order(bar.symbol, 1000, stop_loss=0.5)
            ctx.order(bar.symbol, 2_000_000, limit=0.9)


class Remembers(Strategy):
    def memory(self):
        return "2h"

    def on_bar(self, bar, ctx):
        if ctx.now.hour in (1, 9):
            ctx.target(bar.symbol, weight=0.5)


@pytest.fixture
def daemon(tmp_path):
    def start(**strategies):
        simulated.config = {
            "broker": {"costs": "none"},
            "strategies": {name: {"use": use} for name, use in strategies.items()},
        }
        simulated.start()
        return simulated

    with Simulated({}, tmp_path / "paper.db", "2024-03-04T00:00") as simulated:
        yield start


def live(daemon, *markets):
    for bars in zip(*markets, strict=True):
        daemon.at(bars[0].known_at + SECOND).bring(Bars.gather(bars) if bars[1:] else bars[0])
    daemon.status()


def test_the_entries_of_a_strategy_that_has_left_the_config_are_cancelled(daemon):
    bars = hourly("EURUSD", "2024-03-04T00:00", 1, 1, 0.8, 0.4)
    live(daemon(old=Rests), bars[:2])
    live(running := daemon(new=acting()), bars[2:])
    assert query(running.db, "SELECT units, price FROM fills") == [(1000, 1), (-1000, 0.4)]


def test_a_restart_that_skips_old_calls_makes_no_extra_trade(daemon):
    bars = hourly("EURUSD", "2024-03-04T00:00", 1, *[1.002] * 10)
    live(daemon(s=Remembers), bars[:7])
    live(running := daemon(s=Remembers), bars[7:])
    assert query(running.db, "SELECT units FROM fills") == [(50_000,)]


def test_flatten_can_close_one_symbol_which_stays_closed_until_it_is_resumed(daemon):
    markets = [hourly(pair, "2024-03-04T00:00", *[1] * 8) for pair in ("EURUSD", "GBPUSD")]
    live(running := daemon(s=Holds), *(bars[:2] for bars in markets))
    assert "did you mean 'EURUSD'" in tidewheel("flatten", running.db, "--symbol", "EURSUD", status=2).stderr

    tidewheel("flatten", running.db, "--symbol", "eur/usd")
    live(running, *(bars[2:5] for bars in markets))
    live(running := daemon(s=Holds), *(bars[5:6] for bars in markets))
    assert query(running.db, "SELECT symbol, units FROM positions") == [("GBPUSD", 1000)]
    assert query(running.db, "SELECT symbol FROM orders WHERE status = 'open'") == [("GBPUSD",)]
    assert [(book["state"], book["why"]) for book in status(running.db)["books"]] == [("trading", "halted in EURUSD")]

    tidewheel("resume", running.db, "--symbol", "EURUSD")
    running.at(running.now + 1)
    live(running, *(bars[6:] for bars in markets))
    assert query(running.db, "SELECT symbol, units FROM positions") == [("EURUSD", 1000), ("GBPUSD", 1000)]


def test_a_conversion_pair_that_stops_is_reported_as_stale(daemon):
    running = daemon(s=type("Cross", (Holds,), {"symbol": "EURGBP"}))
    live(running, hourly("EURGBP", "2024-03-04T00:00", 1, 1), hourly("GBPUSD", "2024-03-04T00:00", 1, 1))
    assert running.status().stale == []
    live(running, hourly("EURGBP", "2024-03-04T02:00", 1, 1, 1))
    assert running.status().stale == ["GBPUSD"]


def pairs(euro, start="2024-03-04T00:00"):
    """Hourly cross-sections of EURUSD at these prices, and of a pair that stands still."""
    return hourly("EURUSD", start, *euro) + hourly("GBPUSD", start, *[1] * len(euro))


def called_at(result):
    """When a margin call ordered each position closed."""
    orders = result.orders
    return orders.time[orders.origin == "margin"].dt.strftime("%d %H:%M").tolist()


@pytest.mark.parametrize("side", [1, -1])
def test_a_slow_move_of_hourly_cross_sections_is_called_at_the_first_close_past_the_margin(side):
    prices = [1] + [1 - side * 0.001 * step for step in range(40)]
    idle = {"a": {"use": acting(), "allocation": 0.9}}
    books = idle | {"s": {"use": acting(lambda ctx: ctx.order("EURUSD", side * 200_000))}}
    result = run(None, pairs(prices), cash=100_000, extra={"strategies": books})
    called = next(price for price in prices if 10_000 + side * 200_000 * (price - 1) < 200_000 * price / 60)
    assert trades(result) == [(side * 200_000, 1), (-side * 200_000, pytest.approx(called - side * 0.001))]


def test_a_fall_is_called_though_it_comes_with_other_symbols():
    later = hourly("EURUSD", "2024-03-04T03:00", 0.96, 0.96) + hourly("USDCHF", "2024-03-04T03:00", 1, 1)
    first = hourly("AUDUSD", "2024-03-04T00:00", *[0.96] * 3) + hourly("EURUSD", "2024-03-04T00:00", 1, 1, 1)
    assert called_at(run(acting(lambda ctx: ctx.order("EURUSD", 200_000)), first + later)) == ["04 04:00"]


def test_a_fill_far_from_the_closes_is_called_at_once():
    bars = pairs([1, (0.2, 1, 0.2, 1), 1])
    assert called_at(run(acting(lambda ctx: ctx.order("EURUSD", -12_400)), bars)) == ["04 02:00"]


def test_a_nights_charge_that_tips_a_book_is_called_at_the_next_close():
    broker = {"maintenance_margin": 1, "fx": {"financing_rate": 0.365}}  # 299 a night, with 33 to spare
    result = run(acting(lambda ctx: ctx.order("EURUSD", 299_000)), pairs([1] * 26), broker=broker)
    assert called_at(result) == ["04 23:00"]


def test_the_margin_of_a_stock_that_is_bought_between_hourly_bars_counts():
    def buy(ctx):
        ctx.order("EURUSD", 150_000)
        ctx.order("XYZ", 199)

    bars = daily("XYZ", "2024-03-04", 100, 100) + pairs([1] * 17 + [0.999] * 9, "2024-03-04T21:00")
    assert called_at(run(acting(None, buy), bars, broker={"maintenance_margin": 1})) == ["05 15:00"] * 2


@pytest.mark.parametrize("others", [[], ["GBPUSD"]])
def test_a_rate_that_adds_to_a_large_foreign_loss_is_called_at_once(others):
    stock = daily("SAP.DE", "2024-03-04", 100, 100, 4, market="XETR")  # which leaves 400, and a loss of 9,600 euros
    rates = hourly("EURUSD", "2024-03-04T00:00", *[1] * 68, 1.04, 1.04)
    rates += [replace(bar, symbol=symbol, open=1, high=1, low=1, close=1) for bar in rates for symbol in others]
    buy = lambda self, bar, ctx: ctx.position("SAP.DE") or ctx.target("SAP.DE", 100)  # noqa: E731
    result = run(type("Buy", (Strategy,), {"symbol": "SAP.DE", "on_bar": buy}), stock + rates)
    assert called_at(result) == ["06 21:00"]


@pytest.mark.parametrize("symbols", [["EURUSD"], ["EURUSD", "GBPUSD"]])
def test_a_finished_book_that_is_resumed_is_finished_again_at_the_next_price(daemon, symbols):
    markets = [hourly(symbol, "2024-03-04T00:00", 1, 1, *[0.5] * 5) for symbol in symbols]
    running = daemon(a=acting(), s=acting(lambda ctx: ctx.order("EURUSD", 200_000)))
    live(running, *(bars[:6] for bars in markets))
    tidewheel("resume", running.db)
    running.at(running.now + 1)
    live(running, *(bars[6:] for bars in markets))
    assert query(running.db, "SELECT halted FROM halts ORDER BY time") == [(1,), (0,), (1,)]


def with_volume(bars):
    return [replace(bar, volume=1e6) for bar in bars]


@pytest.mark.parametrize("other", ["ABC", "ZAL.DE"])
def test_a_fall_before_the_open_is_called_at_the_first_close_of_the_session(other):
    bars = hourly("XYZ", "2024-03-04T19:00", 100, 100) + hourly("XYZ", "2024-03-05T13:00", 80, 80, 80)
    bars += hourly(other, "2024-03-04T15:00", 1) + hourly(other, "2024-03-05T13:00", 1, 1, 1)
    bars += hourly("EURUSD", "2024-03-04T15:00", 1)
    assert called_at(run(acting(None, lambda ctx: ctx.order("XYZ", 399)), with_volume(bars))) == ["05 15:00"]


def test_a_days_equity_is_after_its_nights_charge():
    bars = daily("XYZ", "2024-03-04", 100, 100, 100) + daily("ABC", "2024-03-04", 1, 1, 1)
    result = run(acting(lambda ctx: ctx.order("XYZ", -100)), bars, broker={"stock": {"borrow_rate": 0.365}})
    assert result.equity.equity.tolist()[-3:-1] == [10_000, 9990]
