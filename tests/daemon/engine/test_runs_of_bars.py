"""Whatever breaks into a run of like bars, each still reaches its own history and indicators."""

import pytest
from msgspec.structs import replace

from tests.support.markets import daily, ex_date, hourly
from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.events import Bars, EarlierBar, Rename, WarmupEnd
from tidewheel.daemon.core.records import StrategyFailed
from tidewheel.daemon.engine.paper import PaperEngine
from tidewheel.strategies import Strategy, ta

DAYS = daily("XYZ", "2024-03-04", 10, 20, 30)
HOURS = hourly("XYZ", "2024-03-04T15:00", 1, 2, 3) + hourly("XYZ", "2024-03-05T15:00", 4)


def with_another(bar):
    return Bars.gather([bar, replace(bar, symbol="ABC")])


def stepped(strategy, events):
    """The records of the daemon's engine, given these inputs in this order."""
    engine = PaperEngine(load_config({"strategies": {"s": {"use": strategy}}}).plan, lambda hook: hook)
    records, now = [], 0
    for event in [WarmupEnd(DAYS[0].start, ("s",)), *events]:
        engine.step(event, now := max(now, event.known_at))
        records += engine.drain_records()[0]
    return records


@pytest.mark.parametrize(
    ("events", "closes"),
    [
        pytest.param([*HOURS[:2], DAYS[0], DAYS[1]], [10, 20], id="longer bars"),
        pytest.param([*HOURS[:3], DAYS[0], HOURS[3]], [3, 4], id="one longer bar"),
        pytest.param([HOURS[0], HOURS[2], HOURS[1], HOURS[3]], [3, 4], id="a late bar"),
        pytest.param([*HOURS[:3], with_another(DAYS[0]), HOURS[3]], [3, 4], id="a cross-section"),
        pytest.param([DAYS[0], EarlierBar.of(HOURS[0]), DAYS[1]], [10, 20], id="a shorter bar that is late"),
        pytest.param([DAYS[0], Rename(ex_date("2024-03-05"), "XYZ", "NEW"), *DAYS[1:]], [20, 30], id="a reused symbol"),
        pytest.param([*map(with_another, [*HOURS[:3], DAYS[0], HOURS[3]])], [3, 4], id="longer cross-sections"),
        pytest.param([with_another(HOURS[n]) for n in (0, 2, 1, 3)], [3, 4], id="a late cross-section"),
    ],
)
def test_the_last_bar_follows_the_one_before_it_of_its_length(events, closes):
    seen = []

    class Watch(Strategy):
        mean = ta.SMA(2)

        def on_bar(self, bar, ctx):
            if bar.symbol == "XYZ":
                seen.append((ctx.series("XYZ", "close", 2).tolist(), self.mean["XYZ"]))

    stepped(Watch, events)
    assert seen[-1] == (closes, sum(closes) / 2)


def test_a_hook_that_fails_is_not_called_with_the_rest_of_a_cross_section():
    class Fails(Strategy):
        def on_bar(self, bar, ctx):
            raise KeyError(bar.symbol)

    assert [type(each) for each in stepped(Fails, [with_another(DAYS[0])])].count(StrategyFailed) == 1
