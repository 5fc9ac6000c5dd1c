"""The report's controls, used in a browser as a trader would use them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.support.browser import chromium, plotted, scrolls_sideways, visit
from tests.support.commands import tidewheel
from tests.support.ledgers import live_daemon
from tests.support.markets import acting, daily, ex_date, feed, hourly, run
from tidewheel.daemon import replay
from tidewheel.daemon.core.events import Dividend, Rename, Split
from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.report.trade_charts import TradeCharts
from tidewheel.strategies import Strategy, ta

MARKUP = "</SCRIPT><IMG SRC=X ONERROR=ALERT(1)><A HREF=X><B>&AMP;"
ODD = canonical(MARKUP)
MONDAY = "2024-03-04"


class Flip(Strategy):
    """Trades on every bar, and its own text is markup."""

    def on_bar(self, bar, ctx):
        if bar.symbol == ODD:
            ctx.record(MARKUP, -bar.close, ODD)
            ctx.target(ODD, -1 if ctx.position(ODD) > 0 else 1, reason=MARKUP)


class Bracket(Strategy):
    def __init__(self):
        self.mean, self.done = ta.SMA(2), False

    def on_bar(self, bar, ctx):
        if bar.symbol == "OLD" and not self.done:
            self.done = ctx.order("OLD", 10, stop_loss=80, take_profit=140, reason="dip")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """OLD splits 4 for 1, becomes NEW, and reaches its target. The other symbol rises by 1, 2, 3 and so on."""
    events = [
        *daily("OLD", MONDAY, (100, 104, 96, 100), 100, 120, 30),
        *daily("NEW", "2024-03-08", 32, (33, 36, 33, 34), *[34] * 10),
        *daily(ODD, MONDAY, *100 + np.arange(16).cumsum()),
        Split(ex_date("2024-03-07"), "OLD", 4.0),
        Rename(ex_date("2024-03-08"), "OLD", "NEW"),
    ]
    books = {MARKUP: {"use": Flip, "benchmark": ODD}, "bracket": {"use": Bracket, "benchmark": "OLD"}}
    return replay({"broker": {"costs": "none"}, "feeds": {"m": feed(events)}, "strategies": books})


@pytest.fixture(scope="module")
def address(result, tmp_path_factory):
    result.plot(path := tmp_path_factory.mktemp("explorer") / "page.html")
    return path.as_uri()


def rows(page, name):
    table = page.get_by_role("group", name=name, exact=True).locator("tbody tr")
    return table.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")


def choose(page, book):
    page.get_by_role("combobox", name="Strategy").select_option(book)
    page.wait_for_selector("body[data-drawn]")


def test_a_trader_finds_each_strategys_result_its_trades_and_a_past_days_holdings(browser, address):
    with visit(browser, address, offline=True, timezone_id="Asia/Tokyo") as page:
        scores = [" ".join(text.split()) for text in page.locator(".scorecard tbody tr").all_inner_texts()]
        assert f"+120.0% {ODD} too few days" in scores[0]
        assert scores[1].startswith("bracket +0.8% +36.0% OLD")

        explorer = page.locator("#explorer")
        explorer.get_by_role("button", name="Profit").click()
        assert [row[7] for row in rows(page, "Trades")[:3]] == ["+400.00", "+14.00", "+12.00"]
        explorer.get_by_role("button", name="Next page").click()
        assert rows(page, "Trades")[-1][7] == "-15.00"
        explorer.get_by_role("searchbox").fill("2024-03-12")
        assert [row[7] for row in rows(page, "Trades")] == ["-7.00"]
        explorer.get_by_role("searchbox").fill("TAKE pro")
        explorer.get_by_role("cell", name="NEW").click()
        expect(explorer).to_contain_text("NEW, long 40 +400.00")

        chart = plotted(page, "Trade chart")
        assert chart["Price"]["close"][:6] == [25, 25, 30, 30, 32, 34], "neither the split nor the rename breaks it"
        assert (chart["Price"]["high"][0], chart["Price"]["low"][0]) == (26, 24)
        assert [(chart[name]["x"], chart[name]["y"]) for name in ("Bought", "Sold")] == [([1], [25]), ([5], [35])]
        assert chart["Bought"]["text"] == ["Bought 10 at 100<br>2024-03-05 14:30"]
        assert (set(chart["Stop"]["y"]), set(chart["Target"]["y"])) == ({20, None}, {35, None})
        assert chart["mean SMA(2)"]["y"][1:6] == [25, 27.5, 30, 31, 33]
        assert chart["Corporate actions"]["text"] == ["S", "R"]

        choose(page, "bracket")
        for day, held in (("06", ["OLD", "+10", "120", "1,200.00"]), ("09", ["NEW", "+40", "32", "1,280.00"])):
            page.get_by_label("Day", exact=True).fill(f"2024-03-{day}")
            assert [[row[0], *row[2:5]] for row in rows(page, "Holdings")] == [held]
        page.get_by_label("Day", exact=True).fill("2024-03-11")
        assert rows(page, "Holdings") == []
        assert rows(page, "Trades by exit reason") == [["take profit", "1", "100%", "+400.00"]]

        choose(page, MARKUP)
        page.get_by_role("group", name="Trades by side").get_by_role("cell", name="short").click()
        assert {(row[0], row[1], row[2], row[-1]) for row in rows(page, "Trades")} == {(ODD, MARKUP, "short", MARKUP)}
        explorer.get_by_role("button", name="Next trade").click()
        expect(explorer).to_contain_text("short 1 -5.00")
        explorer.get_by_role("combobox", name="Symbol").select_option(label=ODD)
        assert len(plotted(page, "Trade chart")["Bought"]["x"]) == 8
        assert MARKUP in explorer.locator("svg text").all_text_contents()
        assert rows(page, "Trades by exit reason")[0][0] == MARKUP
        assert page.locator("img, main a, b").count() == 0

        page.locator(".scorecard").get_by_role("button", name="Return").click()
        assert page.locator(".scorecard tbody td").first.inner_text() == "bracket"


def test_a_phone_in_the_dark_has_the_main_columns_and_can_zoom(browser, address):
    def width(chart):
        return chart.evaluate("chart => chart._fullLayout.xaxis._rl.reduce((from, to) => to - from)")

    with visit(browser, address, width=360, color_scheme="dark", has_touch=True, is_mobile=True) as page:
        for cell in (page.locator("#explorer td.money").first, page.locator(".scorecard td:nth-child(4)").first):
            assert (box := cell.bounding_box())["x"] + box["width"] <= 360
        assert not scrolls_sideways(page)

        for title in ("Equity", "Trade chart"):
            before = width(chart := page.get_by_role("figure", name=title))
            page.locator(".card", has=chart).get_by_role("button", name="Zoom in").tap()
            assert width(chart) < 0.6 * before

        chart.scroll_into_view_if_needed()
        before, box = chart.evaluate("chart => chart.layout.xaxis.range[0]"), chart.bounding_box()
        fingers = page.context.new_cdp_session(page)
        for kind, x in (("touchStart", 120), ("touchMove", 200), ("touchMove", 300), ("touchEnd", 300)):
            fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": box["y"] + 120}]})
        assert chart.evaluate("chart => chart.layout.xaxis.range[0]") < before

        background = chart.locator("svg").first
        expect(background).to_have_css("background-color", "rgb(24, 31, 40)")
        page.get_by_role("button", name="Light or dark").tap()
        expect(background).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_notebook_shows_the_same_page_in_a_frame(browser, result):
    page = browser.new_page()
    page.set_content(result.plot()._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("body[data-drawn]").wait_for(timeout=90_000)
    frame.get_by_role("link", name="Trades").click()
    expect(frame.get_by_role("figure", name="Trade chart")).to_be_in_viewport()
    page.close()


def numbers(packed):
    steps = np.array(packed["steps"], float)
    return np.where(np.isnan(steps), np.nan, np.nancumsum(steps)) / packed["scale"]


def chart_of(db, symbol, **period):
    with reading(db) as connection:
        return TradeCharts(connection, [symbol], **period).chart("s", symbol)


def test_the_lines_are_the_values_that_the_strategy_saw_through_dividends(tmp_path):
    seen = []

    class Own(ta.Indicator):
        def update(self, close):
            return close

    class Watcher(Strategy):
        def __init__(self):
            self.rsi, self.atr, self.bands, self.own = ta.RSI(5), ta.ATR(5), ta.BBANDS(5), Own()
            self.smooth = ta.SMA(3, of=self.rsi.previous)

        def on_bar(self, bar, ctx):
            seen.append([self.rsi["XYZ"], self.atr["XYZ"], *self.bands["XYZ"], self.smooth["XYZ"]])
            ctx.record("level", 0.99 * bar.close, "XYZ")
            ctx.target("XYZ", 1)

    closes = 100 + np.random.default_rng(1).normal(size=40).cumsum().round(2)
    bars = daily("XYZ", MONDAY, *((each, each + 1, each - 1, each) for each in closes))
    run(Watcher, [*bars, Dividend(ex_date("2024-04-02"), "XYZ", 4.0)], db=tmp_path / "run.db")

    chart = chart_of(tmp_path / "run.db", "XYZ")
    *indicators, level = chart["lines"]
    assert np.transpose([numbers(each["values"]) for each in indicators]) == approx(np.array(seen), 5e-3, nan_ok=True)
    assert [each["pane"] for each in chart["lines"]] == ["RSI(5)", "ATR(5)", "", "", "", "smooth SMA(3)", ""]
    assert numbers(level["values"]) == approx(0.99 * closes, abs=0.01)
    assert "Not drawn" in chart["notes"][0] and "Own" in chart["notes"][0]


def test_a_paper_run_and_its_backtest_have_the_candles_of_the_strategys_own_timeframe(tmp_path):
    seen = {}

    class FourHourly(Strategy):
        timeframe = "4h"

        def on_bar(self, bar, ctx):
            seen[bar.known_at // 10**6] = bar.close, bar.high - bar.close
            ctx.target("EURUSD", 1000)

    prices = (1.1 + np.random.default_rng(2).normal(0, 0.001, 32).cumsum()).round(5)
    bars = hourly("EURUSD", "2024-03-04T22:00", *prices)
    run(FourHourly, bars, db=tmp_path / "run.db")
    with live_daemon(tmp_path / "paper.db", {"strategies": {"s": {"use": FourHourly}}}, bars[0].start) as daemon:
        daemon.follow(bars)

    for name in ("run.db", "paper.db"):
        candles = chart_of(tmp_path / name, "EURUSD")["candles"]
        assert (candles["length"], list(numbers(candles["ends"]))) == ("4 h", list(seen))
        found = numbers(candles["close"]), np.array(candles["high"]) / candles["close"]["scale"]
        assert np.transpose(found) == approx(np.array(list(seen.values())))
        part = chart_of(tmp_path / name, "EURUSD", since=bars[8].known_at, until=bars[15].known_at)
        assert list(numbers(part["candles"]["ends"])) == list(seen)[2:4]


def test_a_replay_keeps_no_price_from_after_its_end(tmp_path):
    strategy = acting(lambda ctx: ctx.target("XYZ", 1))
    run(strategy, daily("XYZ", MONDAY, 10, 11, 12, 13), end="2024-03-06", db=tmp_path / "run.db")
    assert list(numbers(chart_of(tmp_path / "run.db", "XYZ")["candles"]["close"])) == [10, 11, 12]


def test_a_past_holding_has_its_sessions_close_and_no_price_from_after_hours(tmp_path):
    bars = hourly("XYZ", f"{MONDAY}T18:00", 10, 10, 11, 15) + hourly("XYZ", "2024-03-05T13:00", 9, 12, 13)
    run(acting(lambda ctx: ctx.target("XYZ", 1)), bars, db=tmp_path / "run.db")

    with reading(tmp_path / "run.db") as connection:
        assert list(numbers(TradeCharts(connection).closes("s", "XYZ")["close"])) == [11, 13]


def test_a_past_holding_is_valued_as_in_the_ledger_before_a_split_and_on_an_ex_date_with_no_bar(tmp_path):
    events = [*daily("XYZ", MONDAY, 647.35, 645.57), *daily("XYZ", "2024-03-07", 91.31)]
    events += [Dividend(ex_date("2024-03-06"), "XYZ", 3.29), Split(ex_date("2024-03-07"), "XYZ", 7.0)]
    run(acting(lambda ctx: ctx.target("XYZ", 1)), events, db=tmp_path / "run.db")

    with reading(tmp_path / "run.db") as connection:
        closes = numbers(TradeCharts(connection).closes("s", "XYZ")["close"])
    assert [f"{close * 7:.7g}" for close in closes[:3]] == ["647.35", "645.57", "642.28"]


def test_an_old_replay_draws_its_trades_on_its_daily_closes(browser, tmp_path):
    shutil.copy(Path(__file__).parents[2] / "formats/format_1/replay.db", tmp_path)
    tidewheel("report", tmp_path / "replay.db", "--out", tmp_path / "page.html")

    with visit(browser, (tmp_path / "page.html").as_uri()) as page:
        expect(page.locator("#explorer")).to_contain_text("This ledger keeps only daily closes")
        assert plotted(page, "Trade chart")["Bought"]["y"]


def test_a_small_part_of_a_coin_is_shown_in_full(browser, tmp_path):
    bars = hourly("BTCUSD", f"{MONDAY}T00:00", 90_000, 91_000, 92_000)
    books = {"s": {"use": acting(lambda ctx: ctx.order("BTCUSD", 0.00042))}}
    replay({"feeds": {"m": feed(bars)}, "strategies": books}).plot(tmp_path / "page.html")

    with visit(browser, (tmp_path / "page.html").as_uri()) as page:
        expect(page.locator("#explorer")).to_contain_text("long 0.00042")
        assert "+0.00042" in rows(page, "Holdings")[0]
