import asyncio
import json
from functools import partial
from itertools import pairwise

import pytest

from tests.support.commands import tidewheel
from tests.support.feeds import QUICK, Clock, bar, needs, plan
from tests.support.http import Response
from tests.support.oanda import TOKEN, Oanda
from tidewheel.adapters.oanda import OandaFeed
from tidewheel.daemon.core import times
from tidewheel.daemon.core.calendars import FX
from tidewheel.daemon.core.feed import Page, PolledFeed
from tidewheel.daemon.core.times import HOUR, iso, to_time
from tidewheel.daemon.feeds import download

NOON = to_time("2024-03-05T12:00")
BARS = [bar("EURUSD", NOON - back * HOUR, 1.1 + back % 7 / 1000) for back in range(6000, 0, -1)]
STRATEGY = """
from tidewheel.strategies import Strategy

class Flip(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, units=1000 if bar.close > 1.103 else 0)
"""


@pytest.fixture
def oanda(monkeypatch):
    monkeypatch.setenv("OANDA_TOKEN", TOKEN)
    monkeypatch.setattr(download, "download", partial(download.download, timing=QUICK))
    with Oanda(BARS, Clock(monkeypatch, "2024-03-05T12:20")) as server:
        yield server


@pytest.fixture
def config(tmp_path, oanda):
    (tmp_path / "flip.py").write_text(STRATEGY)
    path = tmp_path / "desk.toml"
    path.write_text(
        f'[feeds.fx]\nuse = "oanda"\nurl = "{oanda.url}"\n[strategies.a]\nuse = "flip.py:Flip"\nsymbol = "EURUSD"'
    )
    return path


def replayed(config):
    return json.loads(tidewheel("replay", config, "--json").stdout)


def test_replay_asks_for_a_fetch_and_then_needs_neither_network_nor_key(config, oanda, monkeypatch):
    assert "tidewheel fetch" in tidewheel("replay", config, status=2).stderr
    assert not oanda.requests

    assert "fx: 1 of 1 up to date" in tidewheel("fetch", config).stdout
    asked = len(oanda.requests)
    monkeypatch.delenv("OANDA_TOKEN")
    is_long = [round(each.close, 3) > 1.103 for each in BARS if FX.is_open(each.start)]
    assert replayed(config)["fills"] == sum(one != other for one, other in pairwise([False, *is_long[:-1]]))
    assert len(oanda.requests) == asked


def test_a_broken_fetch_resumes_after_its_last_page(config, oanda):
    answer = oanda.answer
    oanda.answer = lambda request: answer(request) if len(oanda.requests) == 1 else Response("", 503)
    broken = tidewheel("fetch", config, status=1)
    assert "unfinished: EURUSD" in broken.stdout
    assert "run this again" in broken.stderr

    oanda.answer = answer
    oanda.requests.clear()
    tidewheel("fetch", config)
    assert [request.query["from"] for request in oanda.requests] == [iso(BARS[4999].known_at)]


def test_an_earlier_start_fetches_only_what_is_missing_and_equals_one_whole_fetch(config, oanda, monkeypatch, tmp_path):
    tidewheel("fetch", config, "--from", "2024-01-01")
    oanda.requests.clear()
    [result] = json.loads(tidewheel("fetch", config, "--from", "2023-10-01", "--json").stdout)
    assert [request.query["from"] for request in oanda.requests] == ["2023-10-01T00:00:00Z", iso(NOON)]
    assert (result["since"], result["unfinished"]) == ("2023-10-01T00:00:00Z", [])
    in_parts = replayed(config)

    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "other"))
    tidewheel("fetch", config, "--from", "2023-10-01")
    assert list((tmp_path / "other").glob("*.db"))
    assert [replayed(config)[figure] for figure in ("fills", "equity")] == [in_parts["fills"], in_parts["equity"]]


def test_a_refusal_of_what_a_strategy_trades_is_a_failure(config, monkeypatch):
    monkeypatch.setenv("OANDA_TOKEN", "mistyped")
    assert "401" in tidewheel("fetch", config, status=1).stdout


def test_a_damaged_cache_is_named_with_the_cure(config, monkeypatch, tmp_path):
    monkeypatch.setenv("CACHE_DIRECTORY", str(tmp_path / "cache"))
    tidewheel("fetch", config, "--from", "2024-03-01")
    next((tmp_path / "cache").glob("*.db")).write_text("not a database" * 100)
    for command in ("fetch", "replay"):
        assert "Delete it" in tidewheel(command, config, status=2).stderr


def test_fetching_one_kind_asks_for_the_streams_that_a_run_would_and_for_no_prices(oanda):
    class Filings(PolledFeed):
        kind = "filings"

        def streams(self, wanted):
            return wanted.symbols

        async def fetch(self, stream, wanted, web):
            asked.append(stream)
            yield Page((), wanted.until)

    asked, feeds = [], {"prices": OandaFeed(url=oanda.url, symbols=("EURUSD",)), "filings": Filings()}
    asyncio.run(
        download.download(plan(feeds, {"a": needs(kinds=["filings"])}), times.Clock(), 0, print, kinds={"filings"})
    )
    assert (asked, oanda.requests) == (["EURUSD"], [])
