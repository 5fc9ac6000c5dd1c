"""Paper trading on Yahoo as it really behaves, with the waits skipped."""

from datetime import date

import pytest

from tests.support.commands import tidewheel
from tests.support.fast_forward import SkippingClock, run_live
from tests.support.markets import daily, ex_date, query
from tests.support.outside import shared
from tests.support.yahoo import Yahoo
from tests.support.yahoo_desk import ROWS, trade_real_rows
from tidewheel.daemon.core.events import Split
from tidewheel.daemon.core.times import new_york_time

MINE = """
from tidewheel.daemon.core.feed import Member, Page, PolledFeed
from tidewheel.daemon.core.times import HOUR, to_time
from tidewheel.strategies import Strategy

class Hold(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, units=10)

class Index(PolledFeed):
    kind = "membership"

    def streams(self, wanted):
        return ["members"]

    def next_poll(self, stream, now):
        return now + HOUR

    async def fetch(self, stream, wanted, web):
        ticker = "OLD" if wanted.until < to_time("2024-03-07T10:00") else "NEW"
        yield Page((), wanted.until, universe=[Member(ticker, 900)])
"""


def write_config(folder, yahoo, rest):
    (folder / "mine.py").write_text(MINE)
    prices = f'[feeds.prices]\nuse = "yahoo"\nurl = "{yahoo.url}"\n'
    (folder / "desk.toml").write_text(f'[broker]\ncosts = "none"\n{prices}[strategies.a]\nuse = "mine.py:Hold"\n{rest}')
    return folder / "desk.toml", folder / "desk.db"


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("2024-03-08T18:00", "2024-03-11T04:00"),  # New York's clocks go forward, three weeks before London's
        ("2024-04-26T18:00", "2024-04-29T03:00"),  # two stray bars
    ],
)
def test_a_real_weekend_brings_no_alert_and_no_trade_while_the_market_is_shut(tmp_path, start, end):
    outcome = trade_real_rows(shared(ROWS), tmp_path, start, end)
    assert outcome.fills, "it must trade, or this test proves nothing"
    assert outcome.inputs_replayed
    assert outcome.alerts == outcome.orders_while_shut == outcome.fills_while_shut == []
    assert outcome.difference == ""


@pytest.mark.parametrize(
    ("start", "end"), [("2023-12-22T20:00", "2023-12-26T03:00"), ("2023-12-29T20:00", "2024-01-02T03:00")]
)
def test_the_gaps_at_christmas_and_new_year_are_no_fault(tmp_path, start, end):
    clock = SkippingClock(start)
    with Yahoo(clock=clock) as yahoo:
        yahoo.add_recorded("GBPUSD", shared(ROWS))
        config, db = write_config(tmp_path, yahoo, 'symbol = "GBPUSD"\n')
        assert not run_live(config, db, clock, end)
    assert query(db, "SELECT units FROM fills") == [(10,)]


def test_an_order_from_the_evening_before_fills_at_todays_open(tmp_path):
    clock = SkippingClock("2024-03-05T22:00")
    with Yahoo(daily("AAA", "2024-03-04", 93.0, 93.83, 99.6), clock) as yahoo:
        config, db = write_config(tmp_path, yahoo, 'symbol = "AAA"\n')
        run_live(config, db, clock, "2024-03-06T15:00")
    assert query(db, "SELECT price FROM fills") == [(99.6,)]


def test_a_feed_that_stays_silent_after_the_weekend_is_reported(tmp_path):
    clock = SkippingClock("2024-09-27T20:00")
    with Yahoo(clock=clock) as yahoo:
        yahoo.add_recorded("GBPUSD", shared(ROWS))  # they end on this Friday
        (alert,) = run_live(*write_config(tmp_path, yahoo, 'symbol = "GBPUSD"\n'), clock, "2024-09-30T03:00")
    assert alert.startswith("2024-09-30T01:0") and alert.endswith("no new entries: GBPUSD")


@pytest.mark.parametrize("down_until", [None, "2024-03-07T12:00"])
def test_a_position_follows_its_stock_to_a_new_ticker_and_gets_no_bar_or_split_twice(tmp_path, down_until):
    def history(symbol):
        return [*daily(symbol, "2024-03-01", 20, 10, 11, 12, 13, 14), Split(ex_date("2024-03-04"), symbol, 2)]

    def trade(until):
        assert not run_live(config, db, clock, until)

    clock, renamed_at = SkippingClock("2024-03-05T22:00"), new_york_time(date(2024, 3, 7))
    with Yahoo([*history("OLD"), *history("NEW")], clock) as yahoo:
        answer = yahoo.answer
        yahoo.answer = lambda request: None if "OLD" in request.path and clock() > renamed_at else answer(request)
        config, db = write_config(tmp_path, yahoo, '[feeds.index]\nuse = "mine.py:Index"\n')
        if down_until:
            trade("2024-03-06T22:00")
            yahoo.clock = clock = SkippingClock(down_until)
        trade("2024-03-08T22:00")

    assert query(db, "SELECT symbol, units, price FROM fills") == [("OLD", 10, 12)]
    assert query(db, "SELECT symbol, units FROM positions") == [("NEW", 10)]
    counts = dict(query(db, "SELECT kind, count(*) FROM journal GROUP BY kind"))
    assert (counts["Bar"], counts["Split"], counts["Rename"]) == (6, 1, 1)
    tidewheel("verify", db)
