"""Ordinary mistakes, and ordinary habits, in a user's strategy."""

import numpy as np
import pandas as pd
import pytest

from tests.support.markets import acting, daily, fills, hourly, run
from tidewheel.daemon.core.calendars import FX
from tidewheel.daemon.core.errors import InputError, StrategyError
from tidewheel.daemon.core.events import Bar, Bars
from tidewheel.daemon.core.times import DAY, in_new_york
from tidewheel.strategies import Strategy

FLAT = daily("XYZ", "2024-03-04", *[100] * 8)


def nothing(self, event, ctx):
    pass


async def awaited(self, event, ctx):
    pass


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"on_candle": nothing}, "unknown hook 'on_candle'"),
        ({"on_bar": nothing, "on_fills": nothing}, "did you mean 'on_fill'"),
        ({}, "has no hook"),
        ({"on_bar": awaited}, "no `async`"),
        ({"on_timer": nothing}, "no `timers`"),
        ({"on_bar": nothing, "timers": lambda self: {"a": "open"}}, "no `on_timer`"),
        ({"on_bar": nothing, "memory": []}, "`memory` is one of Strategy's methods"),
        ({"on_bar": nothing, "lookback": 0}, "lookback = 0"),
        ({"on_bar": nothing, "symbols": "XYZ"}, "symbols = 'XYZ': expected array"),
        ({"fit": lambda self, past: {}, "training": "6M"}, "months or minutes"),
    ],
)
def test_a_strategy_that_could_not_work_is_refused_with_the_cause(body, message):
    with pytest.raises(InputError, match=message):
        run(type("Mine", (Strategy,), body), FLAT)


def test_a_rate_in_percent_is_refused():
    with pytest.raises(InputError, match="financing_rate"):
        run(acting(), FLAT, broker={"stock": {"financing_rate": 6}})


def test_a_list_on_the_class_is_not_shared_between_runs():
    class Collect(Strategy):
        closes = []  # noqa: RUF012

        def on_bar(self, bar, ctx):
            self.closes.append(bar.close)
            ctx.target(bar.symbol, len(self.closes))

    assert [run(Collect, FLAT).positions.units[0] for _ in range(2)] == [7, 7]


def test_forgotten_stops_cannot_stack_up_past_the_caps():
    stop = lambda ctx: ctx.order("XYZ", -ctx.position("XYZ"), stop=90)  # noqa: E731
    bars = daily("XYZ", "2024-03-04", *[100] * 7, 80)
    result = run(acting(lambda ctx: ctx.target("XYZ", 40), *[stop] * 6), bars, book={"risk": {"max_position": 0.5}})
    assert result.positions.units.tolist() == [-40]


def test_an_order_asked_for_on_a_fill_is_seen_by_the_bar_and_can_be_cancelled_by_itself():
    class Trail(Strategy):
        def on_fill(self, fill, ctx):
            ctx.order(fill.symbol, -100, stop=0.5)

        def on_bar(self, bar, ctx):
            ctx.target(bar.symbol, 100)
            for order in ctx.open_orders(bar.symbol):
                ctx.cancel(bar.symbol, order)
            if ctx.position(bar.symbol):
                ctx.order(bar.symbol, -100, stop=0.9)

    orders = run(Trail, hourly("EURUSD", "2024-03-04T00:00", 1, 1, 1)).orders.dropna(subset="stop_price")
    assert orders[["stop_price", "status"]].values.tolist() == [[0.5, "cancelled"], [0.9, "cancelled"], [0.9, "open"]]


@pytest.mark.parametrize(
    ("order", "then"),
    [
        ({}, ("2024-03-06 14:30", 5, 95)),
        ({"stop": 91}, ("2024-03-05 21:00", 5, 91)),
        ({"limit": 99}, ("2024-03-05 21:00", 5, 92)),
    ],
)
def test_an_order_placed_on_a_fill_does_not_get_the_open_that_it_has_seen(order, then):
    class Probe(acting(lambda ctx: ctx.order("XYZ", 1))):
        def on_fill(self, fill, ctx):
            if fill.units == 1:
                ctx.order("XYZ", 5, **order)

    assert fills(run(Probe, daily("XYZ", "2024-03-04", 100, (90, 93, 89, 92), 95)))[1] == then


def test_a_target_can_move_from_the_close_to_the_open():
    strategy = acting(lambda ctx: (ctx.target("XYZ", 5, at="close"), ctx.target("XYZ", 5, at="open")))
    assert fills(run(strategy, FLAT)) == [("2024-03-05 14:30", 5, 100)]


def test_a_daily_conversion_rate_leaves_no_holes_in_a_stocks_history():
    stock, seen = daily("XYZ", "2024-03-04", 1, 2, None, 4, 5) + daily("ABC", "2024-03-04", *[9] * 5), []
    days = sorted({FX.hours(in_new_york(bar.start).date()) for bar in stock})
    rates = [Bar(end, "USDCAD", start, DAY, 1.3, 1.3, 1.3, 1.3) for start, end in days]

    class Look(Strategy):
        def on_bar(self, bar, ctx):
            if bar.symbol == "XYZ":
                seen.append((ctx.series("XYZ", "close", 3).tolist(), len(ctx.history("close", 99))))

    run(Look, stock + rates, currency="CAD")
    assert seen[-1] == ([2, 4, 5], 5)


def test_a_large_yen_account_can_trade_for_ever():
    flip = lambda ctx: ctx.target("USDJPY", weight=-10 if ctx.position("USDJPY") > 0 else 10)  # noqa: E731
    result = run(acting(*[flip] * 99), hourly("USDJPY", "2024-03-04T00:00", *[150] * 99), cash=1e10, currency="JPY")
    assert (result.stats["fills"], result.stats["equity"]) == (98, 1e10)


def test_ruin_is_said():
    result = run(acting(lambda ctx: ctx.target("XYZ", -300)), daily("XYZ", "2024-03-04", 100, 100, 200, 110))
    assert "lost everything by 2024-03-06" in result.stats["notes"][0]


@pytest.mark.parametrize("end", ["2024-03-06", pd.Timestamp("2024-03-06")])
def test_a_day_is_included_however_it_is_given(end):
    assert run(acting(), FLAT, start=np.datetime64("2024-03-05"), end=end).stats["end"] == "2024-03-06T22:00:00Z"


def test_history_gives_numpys_own_answers():
    checked = []

    def look(ctx):
        for closes in (ctx.history("close", 3), ctx.series("XYZ", "close", 99)):
            plain = np.array(closes)
            checked.append(
                np.allclose(
                    [closes.mean(), closes.std(), np.mean(closes)], [plain.mean(), plain.std(), plain.mean()], 1e-13
                )
            )
            checked.append(type(closes.max()) is np.float64 and type(closes * 2) is np.ndarray)
            checked.append(closes.mean(axis=0).shape == plain.mean(axis=0).shape)

    run(acting(*[look] * 80), daily("XYZ", "2024-03-04", *np.linspace(1, 9, 80)))
    assert checked == [True] * 480


@pytest.mark.parametrize("at", ["", None])
def test_a_target_with_no_time_given_is_for_the_next_price(at):
    assert fills(run(acting(lambda ctx: ctx.target("XYZ", 5, at=at)), FLAT)) == [("2024-03-05 14:30", 5, 100)]


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({}, "either as units= or as weight="),
        ({"units": 1, "weight": 1}, "either as units= or as weight="),
        ({"units": 0, "at": "noon"}, "at must be"),
        ({"units": 0, "stoploss": 1}, "did you mean 'stop_loss'"),
        ({"position": 1, "units": 1}, "unknown keyword 'position'"),
    ],
)
def test_a_mistake_in_a_target_is_named(terms, message):
    with pytest.raises(StrategyError, match=message):
        run(acting(lambda ctx: ctx.target("XYZ", **terms)), FLAT)


def test_a_cross_sections_bars_can_be_counted_from_its_end():
    bars = [FLAT[0], *daily("ABC", "2024-03-04", (2, 4, 1, 3))]
    both = Bars.gather(bars)
    assert [repr(both.bar(column)) for column in (0, 1, -2, -1)] == [*map(repr, bars * 2)]
