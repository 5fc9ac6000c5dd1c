import pytest

from tests.support.markets import acting, daily, fills, hourly, run
from tidewheel.daemon.core.events import Filing, Quote
from tidewheel.daemon.core.times import to_time
from tidewheel.strategies import Strategy


def at_timers(**plans):
    """A strategy with a timer for each plan of (schedule, action)."""

    class Timed(Strategy):
        def timers(self):
            return {name: schedule for name, (schedule, _) in plans.items()}

        def on_timer(self, timer, ctx):
            plans[timer.name][1](ctx)

    return Timed


def test_an_order_placed_on_saturday_fills_at_sundays_open():
    bars = hourly("EURUSD", "2024-01-12T21:00", 1.1, spread=2e-4) + hourly(
        "EURUSD", "2024-01-14T22:00", 1.108, spread=2e-4
    )
    strategy = at_timers(buy=("sat 12:00", lambda ctx: ctx.order("EURUSD", 10_000)))
    assert fills(run(strategy, bars, costs="spread")) == [("2024-01-14 22:00", 10_000, 1.1081)]


@pytest.mark.parametrize(
    ("side", "stop", "bar", "price", "profit"),
    [
        (1, 48, (42, 44, 41, 43), 42, -800),
        (1, 48, (49, 49.5, 47, 47.5), 48, -200),
        (-1, 52, (58, 59, 56, 57), 58, -800),
        (-1, 52, (51, 53, 50.5, 52.5), 52, -200),
    ],
)
def test_a_stop_fills_no_better_than_the_market_traded(side, stop, bar, price, profit):
    strategy = acting(lambda ctx: ctx.order("XYZ", 100 * side), lambda ctx: ctx.order("XYZ", -100 * side, stop=stop))
    result = run(strategy, daily("XYZ", "2024-03-04", 50, 50, bar))
    assert result.fills.price.tolist() == [50, price]
    assert result.stats["equity"] == 10_000 + profit


@pytest.mark.parametrize(
    ("order", "bar", "prices"),
    [
        ({"limit": 48}, (50, 51, 47, 50), [48]),
        ({"limit": 48}, (46, 51, 45, 50), [46]),
        ({"limit": 48}, (50, 51, 48.5, 50), []),
        ({"stop": 52, "limit": 53}, (50, 55, 49, 54), [52]),
        ({"stop": 52, "limit": 53}, (56, 57, 55, 56), []),
        ({"stop": 52, "limit": 53}, (56, 57, 52.5, 56), [53]),
        ({"stop": 52, "limit": 51}, (50, 55, 49, 54), []),  # the low may have come before the trigger
        ({"stop": 52, "limit": 51}, (50, 55, 49, 50), [51]),
    ],
)
def test_limits_and_stop_limits(order, bar, prices):
    result = run(acting(lambda ctx: ctx.order("XYZ", 10, **order)), daily("XYZ", "2024-03-04", 50, bar))
    assert result.fills.price.tolist() == prices
    assert result.orders.status.tolist() == ["filled" if prices else "open"]


def test_a_buy_limit_needs_the_ask_to_reach_it():
    bars = hourly("EURUSD", "2024-01-09T10:00", 1.1, (1.1, 1.1, 1.099, 1.1), (1.1, 1.1, 1.0989, 1.1), spread=2e-4)
    result = run(acting(lambda ctx: ctx.order("EURUSD", 1000, limit=1.099)), bars, costs="spread")
    assert fills(result) == [("2024-01-09 13:00", 1000, 1.099)]


def test_an_order_cannot_use_the_part_of_a_bar_from_before_it_was_placed():
    strategy = at_timers(buy=("tue 11:30", lambda ctx: ctx.order("EURUSD", 1000, limit=1.05)))
    assert not fills(run(strategy, hourly("EURUSD", "2024-01-09T10:00", 1.1, (1.1, 1.1, 1.0, 1.1), 1.1)))


def test_a_quote_fills_only_the_orders_placed_before_it():
    placed = to_time("2024-01-09T11:00")
    quotes = [Quote(placed + 5, "EURUSD", placed - 5, 1.2, 2e-4), Quote(placed + 9, "EURUSD", placed + 8, 1.3, 2e-4)]
    bars = hourly("EURUSD", "2024-01-09T10:00", 1.1, 1.4)
    assert run(acting(lambda ctx: ctx.order("EURUSD", 1000)), bars + quotes, costs="spread").fills.price.tolist() == [
        1.3001
    ]


def test_in_at_the_open_and_out_at_the_close_on_a_half_day():
    seen = []

    def leave(ctx):
        seen.append((f"{ctx.now:%m-%d %H:%M}", ctx.position("XYZ")))
        ctx.target("XYZ", 0, at="close")

    strategy = at_timers(enter=("open-20m", lambda ctx: ctx.target("XYZ", 10)), leave=("close-10m", leave))
    result = run(strategy, daily("XYZ", "2024-11-26", 10, (11, 12, 11, 12), (13, 14, 13, 14)))
    assert seen[1:] == [("11-27 20:50", 10), ("11-29 17:50", 10)]
    assert fills(result) == [
        ("2024-11-27 14:30", 10, 11),
        ("2024-11-27 21:00", -10, 12),
        ("2024-11-29 14:30", 10, 13),
        ("2024-11-29 18:00", -10, 14),
    ]


def test_one_call_can_ask_for_both_the_open_and_the_close():
    def round_trip(ctx):
        ctx.target("XYZ", 10)
        ctx.target("XYZ", 0, at="close")

    result = run(acting(round_trip), daily("XYZ", "2024-03-04", 10, (11, 12, 11, 12)))
    assert [fill[1:] for fill in fills(result)] == [(10, 11), (-10, 12)]


def test_a_filing_after_a_half_days_close_is_traded_on_monday():
    class Follow(Strategy):
        def on_filing(self, filing, ctx):
            ctx.target(filing.symbol, 10)

    filing = Filing(to_time("2024-11-29T14:30-05:00"), "XYZ", "1", "4", 1, "Xyz", 0, (), ())
    assert fills(run(Follow, [*daily("XYZ", "2024-11-27", 10, 11, 12), filing])) == [("2024-12-02 14:30", 10, 12)]


def test_an_order_whose_open_has_passed_cannot_be_taken_back():
    strategy = at_timers(
        buy=("tue 11:00", lambda ctx: ctx.target("EURUSD", 1000)),
        undo=("tue 11:30", lambda ctx: ctx.target("EURUSD", 0)),
    )
    result = run(strategy, hourly("EURUSD", "2024-01-09T10:00", 1.1, 1.2, 1.3))
    assert [fill[1:] for fill in fills(result)] == [(1000, 1.2), (-1000, 1.3)]


def test_a_new_target_replaces_an_order_that_has_not_had_its_open():
    strategy = at_timers(
        buy=("tue 11:10", lambda ctx: ctx.target("EURUSD", 1000)),
        undo=("tue 11:30", lambda ctx: ctx.target("EURUSD", 400)),
    )
    result = run(strategy, hourly("EURUSD", "2024-01-09T10:00", 1.1, 1.2, 1.3))
    assert result.orders[["units", "status"]].values.tolist() == [[1000, "cancelled"], [400, "filled"]]


def test_a_large_order_takes_only_its_share_of_each_days_volume():
    bars = daily("XYZ", "2024-03-04", 10, 10, 10, 10, 10, volume=400)
    result = run(acting(lambda ctx: ctx.target("XYZ", 100)), bars, broker={"stock": {"volume_share": 0.1}})
    assert [(time[:10], units) for time, units, _ in fills(result)] == [
        ("2024-03-05", 40),
        ("2024-03-06", 40),
        ("2024-03-07", 20),
    ]
    assert result.orders[["units", "filled_units", "status"]].values.tolist() == [[100, 100, "filled"]]


def test_a_half_filled_order_is_still_open():
    bars = daily("XYZ", "2024-03-04", 10, 10, volume=500)
    result = run(acting(lambda ctx: ctx.target("XYZ", 100)), bars, broker={"stock": {"volume_share": 0.1}})
    assert result.orders[["filled_units", "status"]].values.tolist() == [[50, "open"]]


@pytest.mark.parametrize("others", [[], hourly("GBPUSD", "2024-03-04T00:00", *[1] * 4)])
@pytest.mark.parametrize(("quoted", "modelled_bps"), [(0.02, 0), (float("nan"), 200)])
@pytest.mark.parametrize("side", [1, -1])
def test_a_stop_is_set_off_by_its_side_of_the_quote(side, quoted, modelled_bps, others):
    near = 1 + side * 0.045
    bars = hourly("EURUSD", "2024-03-04T00:00", 1, 1, 1, (1, max(1, near), min(1, near), 1), spread=quoted)
    stop = acting(lambda ctx: ctx.order("EURUSD", side * 100, stop=1 + side * 0.05))
    result = run(stop, bars + others, costs="spread", broker={"fx": {"spread_bps": modelled_bps}})
    assert fills(result) == [("2024-03-04 04:00", side * 100, 1 + side * 0.05)]
