"""Live data that the simulator lacks: long silences, wrong first prices, and actions told twice or very late."""

import random

import pytest

from tests.support.markets import daily, ex_date, query
from tests.support.simulation import Simulated
from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.events import Bars, Delisting, Dividend, EarlierBar, FeedCoverage, Quote, Rename, Split
from tidewheel.daemon.core.times import HOUR, MINUTE
from tidewheel.daemon.feeds.manager import Batch
from tidewheel.daemon.live.symbols import LiveSymbols
from tidewheel.daemon.live.verification import verify

MINE = """
from tidewheel.strategies import Strategy

class Hold(Strategy):
    weight: float = 0.9

    def on_bar(self, bar, ctx):
        if not ctx.expected(bar.symbol):
            ctx.target(bar.symbol, weight=self.weight)

class Guarded(Strategy):
    def on_bar(self, bar, ctx):
        if not ctx.expected("AAA"):
            ctx.target("AAA", 100)
        elif ctx.now.day == 4:
            ctx.order("AAA", -100, stop=95)

class Dip(Strategy):
    def on_bar(self, bar, ctx):
        if ctx.now.day == 5:
            ctx.order("AAA", 10, limit=40)

class Restless(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target("AAA", 100 + 10 * (ctx.now.toordinal() % 2))
"""
FIRST = "2024-01-02"
AFTER_THE_DAY = 2 * HOUR


class Desk(Simulated):
    def trade(self, *stocks, lag=MINUTE):
        """Bring these stocks' bars, each period's together."""
        for end in sorted({bar.known_at for bars in stocks for bar in bars}):
            period = [bar for bars in stocks for bar in bars if bar.known_at == end]
            self.at(end + lag).bring(period[0] if len(period) == 1 else Bars.gather(period))

    def rows(self, sql):
        return query(self.db, sql)

    def equities(self):
        return [equity for (equity,) in self.rows("SELECT equity FROM equity")]


@pytest.fixture
def desk(tmp_path):
    def start(book="", strategy="Hold", symbols=("AAA",)):
        (tmp_path / "mine.py").write_text(MINE)
        feed = f'[feeds.prices]\nuse = "mqtt"\nsymbols = {list(symbols)}\n'
        table = f'[strategies.a]\nuse = "mine.py:{strategy}"\nsymbols = {list(symbols)}\n{book}'
        daemon.config.write_text(f'[broker]\ncosts = "none"\n{feed}{table}')
        daemon.start()
        return daemon

    with Desk(tmp_path / "desk.toml", tmp_path / "desk.db", f"{FIRST}T12:00") as daemon:
        yield start
        assert verify(daemon.ledger.connection).problem == ""


def test_a_drawdown_halts_though_every_bar_comes_after_its_day(desk):
    daemon = desk("risk.max_drawdown = 0.1")
    daemon.trade(daily("AAA", FIRST, 100, 100, 95, 90, 88, 80), lag=AFTER_THE_DAY)
    assert daemon.rows("SELECT time FROM halts") == [("2024-01-08T23:00:00Z",)]  # 900 shares have lost 12 each


@pytest.mark.parametrize(("answering", "sales"), [(True, [("BBB", -800, 50)]), (False, [])])
@pytest.mark.parametrize("lag", [MINUTE, AFTER_THE_DAY])
def test_a_silent_stock_is_closed_out_only_while_its_feed_answers_for_it(desk, answering, sales, lag):
    daemon = desk("weight = 0.4", symbols=["AAA", "BBB"])
    daemon.bring(FeedCoverage(daemon.now, "prices", ("AAA", "BBB")))
    daemon.bring(FeedCoverage(daemon.now, "prices", ("BBB",), answering))
    aaa = daily("AAA", FIRST, *[100] * 66)
    daemon.trade(aaa[:62], daily("BBB", FIRST, 50, 50, 50), lag=lag)
    assert not daemon.rows("SELECT 1 FROM fills WHERE units < 0")
    daemon.trade(aaa[62:], lag=lag)
    assert daemon.rows("SELECT symbol, units, price FROM fills WHERE units < 0") == sales


def test_a_recovery_keeps_the_days_that_sizing_has_seen_late(desk):
    daemon, rng = desk('weight = 0.5\nsizing = {method = "volatility", volatility = 0.05}'), random.Random(1)
    bars = daily("AAA", FIRST, *(100 + rng.gauss(0, 3) for _ in range(95)))
    daemon.trade(bars[:90], lag=AFTER_THE_DAY)
    daemon.start()
    daemon.trade(bars[90:], lag=AFTER_THE_DAY)
    assert daemon.rows("SELECT scale FROM scales")[-1][0] < 0.4


def test_absurd_prices_that_are_days_apart_do_not_confirm_each_other(desk):
    daemon = desk("weight = -0.3", symbols=["AAA", "BBB"])
    daemon.trade(daily("AAA", FIRST, 50, 50, 5000, 50, 50, 5000, 50), daily("BBB", FIRST, *[20] * 7))
    assert set(daemon.equities()) == {100_000}


@pytest.mark.parametrize("first", [1796137200, 0.5])
def test_an_order_that_was_sized_at_a_wrong_first_price_is_cancelled_and_trading_goes_on(desk, first):
    daemon = desk()
    daemon.trade(daily("AAA", FIRST, first, 50, 50, 50))
    assert daemon.rows("SELECT units, price FROM fills") == [(1800, 50)]


def test_a_bar_with_an_absurd_low_keeps_its_close(desk):
    daemon = desk(strategy="Guarded")
    daemon.trade(daily("AAA", FIRST, 100, 100, 100, (100, 102, 0.01, 101)))
    assert daemon.status().equity == 100_100


def test_a_quote_that_comes_before_its_split_does_not_keep_a_stop_from_being_restated(desk):
    daemon, bars = desk(strategy="Guarded"), daily("AAA", FIRST, 100, 100, 100, 50)
    daemon.trade(bars[:3])
    early = bars[3].start - 2 * HOUR
    daemon.at(early).bring(Quote(early, "AAA", early, 50.0))
    daemon.at(early + HOUR).bring(Split(ex_date("2024-01-05"), "AAA", 2))
    daemon.trade(bars[3:])
    assert daemon.rows("SELECT units, stop_price FROM orders WHERE status = 'open'") == [(-200, 47.5)]


def test_a_late_split_leaves_alone_an_order_that_was_placed_on_its_terms(desk):
    daemon = desk(strategy="Dip")
    daemon.trade(daily("AAA", FIRST, 100, 100, 50, 50, 50))
    daemon.bring(Split(ex_date("2024-01-04"), "AAA", 2))
    assert daemon.rows("SELECT units, limit_price FROM orders") == [(10, 40)]


def test_a_late_reverse_split_leaves_no_false_peak(desk):
    daemon, bars = desk("risk.max_drawdown = 0.2"), daily("AAA", FIRST, 100, 100, 1000, 1000, 1000, 1000)
    daemon.trade(bars[:5])
    daemon.bring(Split(ex_date("2024-01-04"), "AAA", 0.1))
    daemon.trade(bars[5:])
    assert (set(daemon.equities()), daemon.rows("SELECT * FROM halts")) == ({100_000}, [])


def test_a_split_that_is_weeks_late_goes_by_what_was_held_before_all_the_trades_since(desk):
    daemon = desk(strategy="Restless")
    daemon.trade(daily("AAA", FIRST, 100, 100, *[50] * 38))
    daemon.bring(Split(ex_date("2024-01-04"), "AAA", 2))
    assert len(daemon.rows("SELECT * FROM fills")) > 32
    assert set(daemon.equities()) == {100_000}


@pytest.mark.parametrize(("sessions", "paid"), [(12, [(4500,)]), (50, [])])
def test_a_late_dividend_is_paid_or_else_alerted(desk, sessions, paid):
    daemon = desk()
    daemon.trade(daily("AAA", FIRST, *[100] * sessions))
    daemon.bring(Dividend(ex_date("2024-01-05"), "AAA", 5))
    assert daemon.rows("SELECT cash FROM entries WHERE kind = 'dividend'") == paid
    assert len(daemon.rows("SELECT 1 FROM alerts WHERE message LIKE '%too late%'")) == (not paid)


def test_a_dividend_of_more_than_the_price_is_not_paid(desk):
    daemon = desk()
    daemon.trade(daily("AAA", FIRST, 100, 100))
    daemon.at("2024-01-04T12:00").bring(Dividend(ex_date("2024-01-04"), "AAA", 1500))
    assert daemon.status().equity == 100_000


@pytest.mark.parametrize("told_again_after", [2, 4])
def test_a_split_whose_date_is_corrected_counts_once(desk, told_again_after):
    daemon, bars = desk(), daily("AAA", FIRST, 100, 100, 100, 50, 50, 50)
    first, second = ("2024-01-09", "2024-01-05") if told_again_after == 2 else ("2024-01-05", "2024-01-09")
    daemon.bring(Split(ex_date(first), "AAA", 2))
    daemon.trade(bars[:told_again_after])
    daemon.bring(Split(ex_date(second), "AAA", 2))
    daemon.trade(bars[told_again_after:])
    assert set(daemon.equities()) == {100_000}


@pytest.mark.parametrize("again", ["2024-01-04", "2024-01-08"])
def test_a_rename_that_is_told_twice_with_two_dates_counts_once(desk, again):
    daemon = desk()
    daemon.trade(daily("AAA", FIRST, 100, 100, 100))
    daemon.at("2024-01-05T12:00").bring(Rename(ex_date("2024-01-05"), "AAA", "NEW"))
    daemon.trade(daily("NEW", "2024-01-05", 110, 110))
    daemon.bring(Rename(ex_date(again), "AAA", "NEW"))
    assert daemon.status().equity == 109_000
    assert daemon.rows("SELECT count(*) FROM journal WHERE kind = 'Rename'") == [(1,)]


def test_a_rename_that_comes_after_the_new_symbols_bars_restates_their_days(desk):
    daemon = desk()
    daemon.trade(daily("AAA", FIRST, 100, 100), daily("NEW", "2024-01-04", 110, 120, 120))
    daemon.bring(Rename(ex_date("2024-01-04"), "AAA", "NEW"))
    assert daemon.equities()[-2:] == [109_000, 118_000]


@pytest.mark.parametrize("symbols", [["AAA"], ["AAA", "NEW"]])
def test_the_feeds_follow_a_rename_though_both_symbols_are_named_or_the_old_one_is_reused(desk, symbols):
    daemon = desk("weight = 0.4", symbols=symbols)
    daemon.trade(daily("AAA", FIRST, 100, 100))
    daemon.at("2024-01-04T12:00").bring(Rename(ex_date("2024-01-04"), "AAA", "NEW"))
    daemon.trade(daily("NEW", "2024-01-04", 100), daily("AAA", "2024-01-04", 7))
    daemon.start()
    plan = LiveSymbols(load_config(daemon.config), daemon.engine).plan
    plan.check_served()
    assert plan.symbols == ("NEW",)


def test_a_pre_market_price_that_comes_before_its_split_calls_no_margin(desk):
    daemon, bars = desk("weight = -0.9"), daily("AAA", FIRST, 100, 100, 100, 25)
    daemon.trade(bars[:3])
    early = bars[3].start - 2 * HOUR
    daemon.at(early).bring(Quote(early, "AAA", early, 25.0))
    daemon.at(early + HOUR).bring(
        Split(ex_date("2024-01-05"), "AAA", 4), Quote(early + HOUR, "AAA", early + HOUR, 25.0)
    )
    assert (daemon.status().equity, daemon.rows("SELECT * FROM halts")) == (100_000, [])


def test_a_wrong_split_is_taken_back_by_a_ratio_of_one_and_then_taken_on_its_true_day(desk):
    daemon, bars = desk("risk.max_drawdown = 0.2"), daily("AAA", FIRST, 100, 100, 100, 100, 100, 50, 50)
    wrong = Split(ex_date("2024-01-04"), "AAA", 2)
    daemon.bring(wrong)
    daemon.trade(bars[:4])
    daemon.bring(Split(wrong.known_at, "AAA", 1), wrong, Split(ex_date("2024-01-09"), "AAA", 2))
    daemon.trade(bars[4:])
    assert (set(daemon.equities()), daemon.rows("SELECT * FROM halts")) == ({100_000}, [])


def test_a_split_that_two_sources_date_and_round_differently_counts_once(desk):
    daemon = desk()
    daemon.bring(Split(ex_date("2024-01-04"), "AAA", 1 / 3))
    daemon.trade(daily("AAA", FIRST, 100, 100, 300, 300))
    daemon.bring(Split(ex_date("2024-01-05"), "AAA", 0.333333))
    assert daemon.status().equity == 100_000


def test_a_rename_into_a_delisted_companys_symbol_changes_no_day(desk):
    daemon = desk("weight = 0.4\nrisk.max_drawdown = 0.05", symbols=["AAA", "BBB"])
    daemon.trade(daily("AAA", FIRST, 100, 100, 100), daily("BBB", FIRST, 127, 127, 127))
    daemon.at("2024-01-05T12:00").bring(
        Delisting(ex_date("2024-01-05"), "BBB"), Rename(ex_date("2024-01-05"), "AAA", "BBB")
    )
    assert daemon.status().equity == pytest.approx(100_000)
    daemon.trade(daily("BBB", "2024-01-05", 100, 100, 100))
    assert daemon.equities() == pytest.approx([100_000] * 6)
    assert [gain for (gain,) in daemon.rows("SELECT benchmark_return FROM equity")] == pytest.approx([0] * 6)
    assert not daemon.engine.securities["BBB"].delisted_at


def test_a_day_that_only_fills_a_gap_counts_towards_the_peak(desk):
    daemon, bars = desk("risk.max_drawdown = 0.15"), daily("AAA", FIRST, 100, 100, 120, 110, 99)
    daemon.trade([*bars[:2], bars[3]])
    daemon.driver.deliver(Batch([EarlierBar.of(bars[2])]), daemon.now)
    daemon.trade(bars[4:])
    assert daemon.rows("SELECT time FROM halts") == [("2024-01-08T21:01:00Z",)]
