"""A verdict is about what a strategy adds to its own benchmark, over the days that it could trade."""

import json

import numpy as np
import pytest
import statsmodels.api as sm

from tests.support.commands import tidewheel
from tests.support.ledgers import text_of
from tests.support.markets import acting, daily, feed, run
from tests.support.research import desk
from tidewheel.daemon import replay
from tidewheel.daemon.core.events import Rate
from tidewheel.daemon.core.lab import Curve
from tidewheel.daemon.core.times import DAY
from tidewheel.daemon.models.performance import measure, rolling_sharpe
from tidewheel.daemon.models.verdict import judge
from tidewheel.daemon.report.runs import open_runs
from tidewheel.daemon.report.standings import standings
from tidewheel.daemon.report.verdict import verdict

MARKET, NOISE = np.random.default_rng(3).normal(0, [[0.01], [0.002]], (2, 500))
CASH = np.where(np.arange(500) % 5, 1e-4, 3e-4)


def curve_of(returns, benchmark):
    own, held, cash = (np.r_[0, each] for each in (returns, benchmark, CASH))
    ones = np.ones(len(own))
    return Curve(np.arange(len(own)) * DAY, ones, own, own, held, ones, ones, ones, cash)


def holder(symbol, weight=1.0, after=0):
    return acting(*[None] * after, lambda ctx: ctx.target(symbol, weight=weight))


def lines_of(result):
    return [" ".join(line.split()) for line in str(result).splitlines()]


@pytest.mark.parametrize(
    ("beta", "drift", "alpha", "finding"),
    [
        (1, 0.003, 0, "luck"),  # a rising market is no skill
        (1, 0.003, -0.001, "trails"),  # though it made money
        (0.2, 0.003, 0.001, "adds"),  # though it made less than its benchmark
        (-1, 0.003, 0.001, "adds, but trails cash"),
    ],
)
@pytest.mark.parametrize("tries", [1, 50])
def test_the_verdict_is_that_of_least_squares_on_returns_above_cash(beta, drift, alpha, finding, tries):
    held, own = MARKET + drift, beta * (MARKET + drift) + NOISE + alpha
    found = judge(curve_of(own + CASH, held + CASH), "SPY", tries)

    interval = sm.OLS(own, sm.add_constant(held)).fit(use_t=False).conf_int(0.05 / tries)[0]
    assert [found.alpha_low, found.alpha_high] == pytest.approx((1 + interval) ** 365.25 - 1)
    assert found.finding == finding and "its benchmark (SPY)" in found.text


def test_a_crumb_above_the_benchmark_is_not_skill():
    assert judge(curve_of(MARKET + 1e-7 + NOISE / 1e6, MARKET)).brief == "only follows its benchmark"


def test_each_strategy_stands_beside_its_own_named_benchmark():
    prices = {"UP": (100, 100, 600), "SLOW": (100, 100, 120), "SPY": (100, 100, 110)}
    books = {
        "fast": {"use": holder("UP"), "symbol": "UP"},
        "slow": {"use": holder("SLOW"), "symbol": "SLOW", "benchmark": "spy"},
        "both": {"use": holder("SLOW", -1), "symbols": ["UP", "SLOW"]},
    }
    events = [bar for symbol, each in prices.items() for bar in daily(symbol, "2024-03-04", *each)]
    lines = lines_of(replay({"broker": {"costs": "none"}, "feeds": {"m": feed(events)}, "strategies": books}))

    assert [line.partition(" - ")[0] for line in lines[1:4]] == [
        "both -20.0% equal-weighted universe +260.0%",
        "fast +500.0% UP +500.0%",
        "slow +20.0% SPY +10.0%",
    ]


def test_the_summary_counts_closed_trades():
    turns = [lambda ctx, units=units: ctx.target("ACME", units) for units in (10, -10, 10, 0, 10)]
    result = run(acting(*turns), daily("ACME", "2024-03-04", 100, 100, 106, 108, 109, 50, 60))

    # They make 60, -20 and 10, and a fourth is still open.
    figures = [result.stats[key] for key in ("trades", "win_rate", "profit_factor", "expectancy")]
    assert figures == pytest.approx([3, 2 / 3, 70 / 20, 50 / 3])
    assert {"Closed trades 3", "win rate 66.7%", "profit factor 3.50", "expectancy, USD +16.67"} < {*lines_of(result)}


def test_a_ruined_book_says_when_and_its_figures_end_there(tmp_path):
    prices = [*np.linspace(100, 50, 80), 250, *np.linspace(260, 900, 80)]
    bars = daily("ACME", "2024-01-02", *prices)
    result = run(holder("ACME", -1), bars, db=tmp_path / "run.db")
    stats = result.stats

    assert stats["end"][:10] == "2024-04-26" and stats["benchmark_total_return"] == pytest.approx(1.5)
    assert stats["equity"] == pytest.approx(10_000 + stats["profit"]) and stats["total_return"] == -1
    assert np.isnan([stats[key] for key in ("sharpe", "sortino", "alpha", "kelly_leverage")]).all()
    assert lines_of(result)[1] == "s -100.0% ACME +150.0% - ruined on 2024-04-26"
    with open_runs([tmp_path / "run.db"]) as (ledger,):
        (standing,) = standings(ledger)
    words = verdict("It", standing.curve, standing.benchmark)
    assert "to 2024-04-26. Its benchmark (ACME) made 150.0%" in words and "ruined on 2024-04-26" in words
    assert "luck" not in words and "held nothing" not in words


def test_returns_that_never_vary_have_no_ratios():
    steady = curve_of(0.002 + NOISE / 1e9, 0.002 + MARKET / 1e9)
    figures = measure(steady)

    assert np.isnan([figures.sharpe, figures.sharpe_low, figures.kelly_leverage, figures.benchmark_sharpe]).all()
    assert np.isnan(rolling_sharpe(steady.returns[1:], 50, 252)).all()
    assert judge(steady).finding == "untestable"


def test_holding_a_price_that_rises_steadily_has_none_either():
    stats = run(holder("ACME"), daily("ACME", "2023-01-03", *100 * 1.002 ** np.arange(100))).stats
    assert np.isnan([stats["sharpe"], stats["benchmark_sharpe"]]).all()
    assert stats["verdict"]["finding"] == "untestable"


def test_a_book_that_first_trades_years_into_its_data_is_measured_from_then():
    bars = daily("ACME", "2021-01-04", *[100] * 504, *np.linspace(100, 120, 252))
    stats = run(holder("ACME", after=502), bars).stats

    assert stats["start"][:10] == stats["strategies"]["s"]["start"][:10] == "2022-12-30"
    assert stats["cagr"] == pytest.approx(1.2 ** (365.25 / 370) - 1, abs=0.001)


def test_if_every_fit_fails_the_cause_comes_first_and_the_status_is_1(tmp_path):
    code = """
    class Mine(Strategy):
        training = "10d"
        def fit(self, past):
            return {"slope": 1 / 0}
    """
    config = desk(tmp_path, code, days=70)
    first = tidewheel("replay", config, status=1).stdout.splitlines()[0]
    assert first.startswith("Every fit of mine failed") and "ZeroDivisionError" in first
    printed = json.loads(tidewheel("replay", config, "--json", status=1).stdout)
    assert printed["strategies"]["mine"]["verdict"]["finding"] == "failed"


def test_an_fx_run_starts_on_the_date_of_its_first_session(tmp_path):
    feeds = {"m": {"use": "synthetic", "pairs": ["EURUSD"], "start": "2020-01-01", "end": "2020-01-10"}}
    result = replay({"feeds": feeds, "strategies": {"s": {"use": holder("EURUSD")}}}, db=tmp_path / "run.db")
    tidewheel("report", tmp_path / "run.db", "--out", tmp_path / "run.html")

    assert "From 2020-01-01" in lines_of(result)
    assert "from 2020-01-01 to 2020-01-10" in text_of(tmp_path / "run.html")


def test_a_run_ends_on_the_day_that_was_asked_for(tmp_path):
    bars = daily("ACME", "2019-12-20", *range(100, 115))
    result = run(holder("ACME"), bars, end="2019-12-31", db=tmp_path / "run.db")
    tidewheel("report", tmp_path / "run.db", "--out", tmp_path / "run.html")

    assert "To 2019-12-31" in lines_of(result)
    assert "from 2019-12-20 to 2019-12-31" in text_of(tmp_path / "run.html")


@pytest.mark.parametrize("end", ["2023-06-02", "2023-06-04"])
def test_the_hours_after_the_last_close_are_no_further_day(end):
    bars = daily("ACME", "2023-01-03", *100 * 1.002 ** np.arange(120))
    steady = run(holder("ACME"), bars, end=end)
    assert np.isnan(steady.stats["sharpe"])
    assert str(steady.returns().index[-1].date()) == steady.stats["end"][:10] == "2023-06-02"

    paid = run(holder("ACME", 0.5), bars, end=end, broker={"interest": True}).stats
    assert paid["total_return"] * 10_000 == pytest.approx(paid["profit"])


def test_a_coins_last_return_has_the_date_that_was_asked_for():
    result = run(holder("BTC-USD"), daily("BTC-USD", "2023-01-03", *range(100, 110), market="24/7"), end="2023-01-08")
    assert str(result.returns().index[-1].date()) == "2023-01-08"


def test_a_page_is_not_written_under_the_name_of_another_format(tmp_path):
    run(holder("ACME"), daily("ACME", "2024-03-04", 100, 101), db=tmp_path / "run.db")

    assert "x.html" in tidewheel("report", tmp_path / "run.db", "-o", tmp_path / "x.pdf", status=2).stderr
    assert not (tmp_path / "x.pdf").exists()


def test_only_holding_a_pair_adds_nothing_since_its_benchmark_has_its_carry():
    prices = 130 * np.exp(np.random.default_rng(1).normal(0, 0.004, 200).cumsum())
    rates = [Rate(0, "USD", 0.05), Rate(0, "JPY", 0.0)]
    events = [*daily("USDJPY", "2026-01-05", *prices, market="FX"), *rates]
    result = run(holder("USDJPY"), events, cash=1e7, currency="JPY", broker={"interest": True})
    days = result.equity.iloc[2:]
    nights = result.equity.time.diff().dt.round("D").dt.days.iloc[2:]
    growth = prices[1:] / prices[:-1] * (1 + 0.05 / 365) ** nights.to_numpy()
    assert days.benchmark_return.to_numpy()[:-1] == pytest.approx(growth[:-1] - 1, abs=2e-6)  # the last has no night
    assert "adds to its benchmark" not in str(result)
