"""The dashboard's pages, searches and charts, on a ledger of two books."""

import html
import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium, plotted, scrolls_sideways, visit
from tests.support.ledgers import live_daemon
from tests.support.markets import acting, hourly, query, run
from tidewheel.daemon.config.sections import DashboardSection
from tidewheel.daemon.core.events import Dividend
from tidewheel.daemon.core.times import HOUR, to_time
from tidewheel.daemon.ledger.commands import add_command
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.ledger.trades.statistics import read_statistics
from tidewheel.daemon.live.dashboard import paging, serving
from tidewheel.daemon.live.dashboard.follower import Follower
from tidewheel.daemon.live.dashboard.page import page_html
from tidewheel.daemon.live.dashboard.selection import Selection
from tidewheel.strategies import Strategy

MARKUP = """<img src=x onerror="alert(1)">'&book=%_\\"""
START, HOURS = "2024-03-04T00:00", 64
PRICES = [1.1 + (hour * 7 % 11) / 1000 for hour in range(HOURS + 8)]
EURUSD, GBPUSD = hourly("EURUSD", START, *PRICES), hourly("GBPUSD", START, *PRICES[::-1])


class Flip(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 10_000 if ctx.now.hour % 2 else -10_000, reason="flip")


class Greedy(Strategy):
    def on_bar(self, bar, ctx):
        if ctx.now.hour == 12:
            ctx.order(bar.symbol, 1000, limit=0.5, stop_loss=2.0, reason=MARKUP)
        elif ctx.now.hour in (3, 6):
            ctx.target(bar.symbol, 1000 * (ctx.now.hour == 3), reason=MARKUP)


BOOKS = {"flip": {"use": Flip, "symbols": ["EURUSD", "GBPUSD"]}, MARKUP: {"use": Greedy, "symbols": ["GBPUSD"]}}


class Desk:
    def __init__(self, db, daemon, address):
        self.db, self.daemon, self.address, self._hour = db, daemon, address, HOURS
        self.client = httpx.Client(base_url=address, timeout=60, trust_env=False)

    def next_hour(self):
        self.daemon.follow([EURUSD[self._hour], GBPUSD[self._hour]])
        self.daemon.report()
        self._hour += 1

    def rows(self, **selection):
        """Each row of a view as its cells' text, through all its pages."""
        page, found = self.client.get("", params=selection).text, []
        while True:
            for row in re.findall(r"<tr data-key.*?</tr>", page, re.DOTALL):
                found.append([html.unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("<td.*?</td>", row)])
            if not (older := re.search(r'href="([^"]*)" data-key="(Older|Next)"', page)):
                return found
            page = self.client.get(html.unescape(older[1])).text


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    db = tmp_path_factory.mktemp("desk") / "paper.db"
    with (
        live_daemon(db, {"strategies": BOOKS}, to_time(START)) as daemon,
        serving(DashboardSection(port=0), db) as address,
    ):
        daemon.session.connection.execute("PRAGMA synchronous = OFF")
        daemon.follow([*EURUSD[:HOURS], *GBPUSD[:HOURS]])
        daemon.session.alert(MARKUP, MARKUP)
        daemon.report()
        yield Desk(db, daemon, address)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def tiles(page):
    found = re.findall(r"<dt>(.*?)</dt><dd.*?>(.*?)</dd><dd>(.*?)</dd>", page)
    return {label: (value, detail) for label, value, detail in found}


@pytest.mark.parametrize("view", ["trades", "orders", "fills", "entries"])
def test_the_pages_hold_each_row_of_the_ledger_once(desk, view):
    def count(where):
        return query(desk.db, f"SELECT count(*) FROM {view} WHERE {where}")[0][0]

    rows, time = desk.rows(view=view), "closed" if view == "trades" else "time"
    assert len(rows) == len({tuple(row) for row in rows}) == count("1")
    assert len(desk.rows(view=view, book="flip", symbol="gbpusd")) == count("strategy = 'flip' AND symbol = 'GBPUSD'")
    assert len(desk.rows(view=view, until="2024-03-05")) == count(f"{time} < '2024-03-06'") > 0


def test_orders_have_the_status_that_the_ledger_gives_them(desk):
    listed = {int(row[-2]): row[2] for row in desk.rows(view="orders")}
    assert listed == dict(query(desk.db, "SELECT id, status FROM orders"))
    assert {"filled", "open", "refused"} <= {*listed.values()}
    for status in ("refused", "open"):
        found = [int(row[-2]) for row in desk.rows(view="orders", status=status)]
        assert found == [number for number in listed if listed[number] == status]


def test_cancelled_orders_are_listed_as_they_are_paged_with_the_last_to_be_cancelled_first(tmp_path):
    orders = []
    strategy = acting(
        lambda ctx: orders.extend(ctx.order("EURUSD", 1000, limit=0.5) for _ in range(3)),
        lambda ctx: [ctx.cancel(orders[place]) for place in (2, 0, 1)],
    )
    run(strategy, EURUSD[:3], db=tmp_path / "run.db")

    with reading(tmp_path / "run.db") as connection:
        assert [each["id"] for each in paging.orders(connection, Selection(status="cancelled")).rows] == [2, 1, 3]


def test_a_search_is_only_text(desk):
    greedy = [row for row in desk.rows(view="orders", book=MARKUP) if row[2] != "refused"]
    assert 0 < len(greedy) < 20
    for words in (MARKUP, MARKUP.upper(), "%_\\"):
        assert desk.rows(view="orders", search=words) == greedy
    for view in ("positions", "trades", "orders", "fills", "entries", "alerts"):
        for name, words in (("search", "%%"), ("search", "' OR 1 --"), ("book", "' OR ''='"), ("book", "\0")):
            assert desk.rows(view=view, **{name: words}) == []


@pytest.mark.parametrize("query", ["view=x", "before=-1", f"trade={10**30}", "until=soon", f"search={'x' * 201}"])
def test_a_bad_address_is_explained(desk, query):
    answer = desk.client.get(f"?{query}")
    assert (answer.status_code, query.partition("=")[0] in answer.text) == (400, True)


@pytest.mark.parametrize("query", ["", "trade=9999", "symbol=%27--%20&book=%00", "symbol=EURUSD&until=9999-12-31"])
def test_a_chart_of_nothing_is_empty(desk, query):
    assert desk.client.get(f"chart?{query}").json()["chart"]["fills"]["units"] == []


def test_the_figures_are_those_of_the_report_and_add_up(desk):
    with reading(desk.db) as connection:
        statistics = read_statistics(connection)["flip"]
    shown = tiles(desk.client.get("?view=trades&book=flip").text)
    assert [shown[name][0] for name in ("Win rate", "Profit factor", "Expectancy")] == [
        f"{statistics.win_rate:.1%}",
        f"{statistics.profit_factor:.2f}",
        f"{statistics.expectancy:+.2f}",
    ]

    amounts = [float(cell.replace(",", "")) for row in desk.rows(view="positions", book="flip") for cell in row[2:4]]
    ((interest,),) = query(desk.db, "SELECT total(cash) FROM entries WHERE kind = 'interest' AND strategy = 'flip'")
    (book, *_), shown = desk.rows(book="flip"), tiles(desk.client.get("?book=flip").text)
    assert sum(amounts) + interest == pytest.approx(float(book[4].replace(",", "")), abs=0.03)

    *_, (before,), (after,) = query(desk.db, "SELECT equity FROM equity WHERE strategy = 'flip'")
    assert shown["Last session"] == (f"{after - before:+,.0f}", f"2024-03-05: {after / before - 1:+.2%}")
    assert "ends in" in shown["Today"][1] and "The day ends at 22:00 UTC" in desk.client.get("").text


def test_a_late_dividend_reaches_the_realised_profit_of_a_trade_that_had_closed(tmp_path):
    class Overnight(Strategy):
        def on_bar(self, bar, ctx):
            ctx.target(bar.symbol, 100 if ctx.now.day == 4 else 0)

    bars = [*hourly("ACME", "2024-03-04T15:00", 50, 50, 50), *hourly("ACME", "2024-03-05T15:00", 50, 50, 50)]
    config = {"broker": {"costs": "none"}, "strategies": {"s": {"use": Overnight}}}
    with live_daemon(tmp_path / "paper.db", config, bars[0].start) as daemon:
        daemon.follow(bars)
        daemon.report()
        (follower := Follower(tmp_path / "paper.db")).advance()
        daemon.hear([Dividend(to_time("2024-03-05T14:30"), "ACME", 0.5)], daemon.time + HOUR)
    follower.advance()

    assert tiles(page_html(follower, Selection("trades"), 0))["Profit of closed trades"] == ("+50", "all 1 trade")


def test_the_controls_on_a_dark_phone(desk, browser):
    with visit(browser, desk.address, width=390, color_scheme="dark", has_touch=True) as page:

        def follow(words):
            page.get_by_role("link", name=words).first.click()
            page.wait_for_selector("body[data-drawn]")
            assert page.locator("img").count() == 0
            assert not scrolls_sideways(page)

        rows = page.locator("tbody tr")
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 21, 27)"
        follow("refused in 24 hours")
        expect(page.get_by_label("Status")).to_have_value("refused")
        expect(rows.first).to_contain_text(MARKUP)

        page.get_by_label("Book").select_option(MARKUP)
        page.wait_for_url(re.compile("book="))
        page.wait_for_selector("body[data-drawn]")
        for view in ("Positions", "Orders", "Fills", "Entries", "Overview", "Trades"):
            follow(view)
            expect(rows.first).to_contain_text(MARKUP)

        follow("GBPUSD")
        expect(page.locator("#trade-chart")).to_contain_text(MARKUP)
        assert set(plotted(page, "Trade chart")["Price"]["y"]) == {round(price, 3) for price in PRICES}
        assert plotted(page, "Trade chart")["Bought"]["x"]

        page.get_by_label("Book").select_option("")
        page.get_by_label("Search").fill("FLIP")
        expect(rows).to_have_count(50)
        newest = rows.first.text_content()
        follow("Older")
        expect(rows.first).not_to_have_text(newest)
        page.go_back()
        expect(rows.first).to_have_text(newest)
        page.get_by_label("Symbol").fill("eurusd")
        expect(page.locator("#trade-chart")).to_contain_text("Bars of 1 h")
        page.get_by_label("Up to").fill("2024-03-01")
        expect(rows).to_have_count(0)
        expect(page.locator("#trade-chart")).to_contain_text("no prices by then")


def test_an_update_keeps_the_readers_place_and_puts_trouble_first(desk, browser):
    with visit(browser, desk.address, width=390) as page:

        def update():
            desk.next_hour()
            expect(page.locator(".subtitle")).to_contain_text(f"{desk.daemon.time // HOUR % 24}:00:00")

        page.get_by_role("link", name="Fills").click()
        page.wait_for_selector("body[data-drawn]")  # until then the search is hidden, and takes no keys
        top, search = page.locator("tbody tr").first, page.get_by_label("Search")
        search.press_sequentially("usd")
        page.wait_for_url(re.compile("usd"))
        page.wait_for_selector("body[data-drawn]")
        page.locator(".scroll").evaluate("table => table.scrollLeft = 60")
        before = top.text_content()
        update()
        assert top.text_content() != before
        assert page.locator(".scroll").evaluate("table => table.scrollLeft") == 60
        expect(search).to_be_focused()
        expect(search).to_have_value("usd")

        page.evaluate("document.activeElement.blur(), getSelection().selectAllChildren(document.querySelector('td'))")
        before = top.text_content()
        update()
        assert (page.evaluate("String(getSelection())")[3:], top.text_content()) == ("USD", before)
        expect(page.get_by_role("status")).to_be_visible()

        page.evaluate("getSelection().empty(), scrollTo(0, 900)")
        place = top.bounding_box()
        add_command(desk.db, "halt", "flip", "", desk.daemon.time)
        update()
        assert top.text_content() == before
        assert top.bounding_box() == pytest.approx(place, abs=1)
        expect(page.locator(".troubles li").first).to_have_class(re.compile("bad"))
        expect(page.locator(".troubles li").first).to_contain_text("flip is halted")
        assert page.title().startswith("Needs care")


def test_the_overview_does_not_wait_for_a_long_log_to_be_added_up(desk, monkeypatch):
    def realised():
        page = page_html(follower, Selection(book="flip"), 0)
        row = re.search(r"<tr data-key.*?</tr>", page, re.DOTALL)[0]
        return re.findall("<td.*?>(.*?)</td>", row)[5]

    follower = Follower(desk.db)
    usual = realised()
    monkeypatch.setattr("tidewheel.daemon.live.dashboard.follower._QUICKLY_ADDED", 10)
    assert realised() == "-" != usual
    follower.advance()
    assert realised() == usual
