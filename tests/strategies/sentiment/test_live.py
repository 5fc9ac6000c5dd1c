"""The daemon itself, on a Tuesday morning, against a local StockTwits and a real MQTT broker."""

from datetime import date
from subprocess import PIPE

import pytest

from tests.support.clocks import ProcessClock
from tests.support.commands import spawn, tidewheel
from tests.support.daemons import count, running
from tests.support.markets import query
from tests.support.mosquitto import Mosquitto, wait_for
from tests.support.stocktwits import StockTwits, post
from tidewheel.daemon.core.calendars import NYSE
from tidewheel.daemon.core.times import HOUR, MINUTE, SECOND, iso

OPEN = NYSE.hours(date(2024, 3, 5))[0]
CONFIG = """
[dashboard]
enabled = false

[feeds]
history = {{ use = "file", path = "bars.csv" }}
quotes = {{ use = "mqtt", host = "127.0.0.1", port = {port} }}
posts = {{ use = "mqtt", kind = "messages", host = "127.0.0.1", port = {port} }}
counts = {{ use = "mqtt", kind = "sentiment", host = "127.0.0.1", port = {port} }}
stocktwits = {{ use = "stocktwits", url = "{url}", symbols = ["AAA", "BBB"] }}

[strategies]
polled = {{ use = "sentiment", form = "text", before_open = "1m", symbols = ["AAA", "BBB"] }}
pushed = {{ use = "sentiment", form = "text", before_open = "1m", symbols = ["CCC", "DDD"] }}
warming = {{ use = "sentiment", symbols = ["AAA", "BBB"] }}
"""
STOCKS = ("AAA", "BBB", "CCC", "DDD")


@pytest.fixture
def broker(tmp_path):
    posts = [post(1, OPEN - HOUR, ["AAA"], None, "breakout"), post(2, OPEN - HOUR, ["BBB"], None, "crash")]
    with Mosquitto(tmp_path) as broker, StockTwits(STOCKS, posts) as server:
        (tmp_path / "live.toml").write_text(CONFIG.format(port=broker.port, url=server.url))
        rows = [f"{day},{stock},100,100,100,100,1e6\n" for day in ("2024-03-01", "2024-03-04") for stock in STOCKS]
        (tmp_path / "bars.csv").write_text("date,symbol,open,high,low,close,volume\n" + "".join(rows))
        yield broker


def test_it_paper_trades_posts_from_stocktwits_and_from_mqtt(tmp_path, broker):
    db, earlier, clock = tmp_path / "live.db", iso(OPEN - HOUR), ProcessClock(tmp_path, "2024-03-05T14:24")

    def has_heard():
        # The daemon's subscriptions begin at a moment of its own, and it drops repeats.
        broker.publish("tidewheel/in/messages", {"id": 9, "time": earlier, "symbols": ["CCC"], "text": "selling"})
        broker.publish("tidewheel/in/sentiment", {"symbol": "DDD", "start": earlier, "interval": "5m", "score": 1})
        return count(db, "journal WHERE kind IN ('Message', 'Snapshot')") == 4

    def has_traded():
        quotes = [{"symbol": each, "time": iso(OPEN + SECOND), "price": 100} for each in STOCKS]
        broker.publish("tidewheel/in/bars", quotes)
        return count(db, "fills") == 4

    with running(tmp_path / "live.toml", db, env=clock.env):
        wait_for(has_heard, 60)
        wait_for(lambda: count(db, "equity") == 3)
        clock.skip_to(OPEN - MINUTE + SECOND)
        wait_for(lambda: count(db, "orders WHERE reason = 'sentiment'") == 4)
        clock.skip_to(OPEN + 2 * SECOND)
        wait_for(has_traded)
        status = spawn("status", db, env=clock.env, stdout=PIPE).communicate()[0]

    fills = query(db, "SELECT strategy, symbol, sign(units) FROM fills ORDER BY strategy, symbol")
    assert fills == [("polled", "AAA", 1), ("polled", "BBB", -1), ("pushed", "CCC", -1), ("pushed", "DDD", 1)]
    assert "warming up: 19 more trading days" in status
    tidewheel("verify", db)
