"""A real daemon process among outages, splits, absurd messages and a broker that dies."""

import json
import time
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.support.clocks import ProcessClock
from tests.support.commands import tidewheel
from tests.support.daemons import QUIET, count, running, status
from tests.support.http import OUTAGE_PAGE, Response
from tests.support.markets import daily, query
from tests.support.mosquitto import Mosquitto, wait_for
from tests.support.yahoo import Yahoo
from tidewheel.daemon.core.times import HOUR, SECOND, iso

CASH = 100_000
STRATEGIES = """
from tidewheel.strategies import Strategy

class Hold(Strategy):
    lookback = 5

    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, {"AAA": 100, "BBB": 200}[bar.symbol])

class BuyOnce(Strategy):
    limit: float | None = None
    has_ordered = False

    def on_bar(self, bar, ctx):
        if not self.has_ordered:
            self.has_ordered = True
            if self.limit:
                ctx.order(bar.symbol, 100, limit=self.limit)
            else:
                ctx.target(bar.symbol, 100)

class Watch(Strategy):
    def on_bar(self, bar, ctx):
        pass
"""


class Desk:
    """A config, a ledger and a clock, for one daemon after another."""

    def __init__(self, folder):
        self.folder, self.db, self.clock = folder, folder / "paper.db", ProcessClock(folder, "2024-03-05T15:00")
        (folder / "mine.py").write_text(STRATEGIES)

    def configure(self, strategy, feeds, dashboard=QUIET, **parameters):
        tables = {f"feeds.{name}": table for name, table in feeds.items()}
        tables["strategies.s"] = {"use": f"mine.py:{strategy}", **parameters}
        lines = [f'{dashboard}[account]\ncash = {CASH}\n[broker]\ncosts = "none"\n[daemon]\ncall_limit = "30d"']
        for name, table in tables.items():
            lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
        (self.folder / "config.toml").write_text("\n".join(lines))

    def running(self):
        return running(self.folder / "config.toml", self.db, env=self.clock.env)

    def rows(self, sql):
        return query(self.db, sql)

    def alerts(self, kind):
        return [message for (message,) in query(self.db, "SELECT message FROM alerts WHERE kind = ?", kind)]

    def feed(self, name="prices"):
        return next(feed for feed in status(self.db)["feeds"] if feed["name"] == name)

    def prices(self):
        return {each["symbol"]: each["price"] for each in status(self.db)["books"][0]["positions"]}

    def equity_by_day(self, since):
        """From this day's end on, which leaves out the row with which a book opens."""
        sql = "SELECT substr(time, 1, 10), equity FROM equity WHERE time >= ? ORDER BY time"
        return query(self.db, sql, f"{since}T21")

    def health(self):
        started = next(line for line in self.db.with_suffix(".log").read_text().splitlines() if '"dashboard"' in line)
        try:
            reply = build_opener(ProxyHandler({})).open(f"{json.loads(started)['dashboard'].rstrip('/')}/healthz")
        except HTTPError as error:
            reply = error
        with reply:
            return reply.status, reply.read().decode().strip()

    def until(self, condition):
        with suppress(AssertionError):
            return wait_for(lambda: condition() or time.sleep(0.05))
        pytest.fail(f"gave up waiting:\n{status(self.db)}\n{self.db.with_suffix('.log').read_text()}")

    def skip_pause(self):
        """Spare the test the daemon's wait for its next quote or retry."""
        self.clock.skip_to(self.clock.now() + 2 * SECOND)

    def verifies(self):
        return json.loads(tidewheel("verify", self.db, "--json").stdout)["problem"] == ""


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def mqtt(broker, interval):
    return {"use": "mqtt", "interval": interval, **broker.table}


def send(broker, *payloads):
    broker.publish("tidewheel/in/bars", *payloads)


def flat_bar(symbol, start, price):
    return {"symbol": symbol, "start": start, **dict.fromkeys(("open", "high", "low", "close"), price)}


@pytest.mark.parametrize("sessions", [12, 75])
def test_a_chart_that_fails_after_downtime_sells_nothing_and_its_gap_is_filled(desk, sessions):
    falling = daily("AAA", "2024-03-05", *(50 - day / 2 for day in range(sessions)))
    rising = daily("BBB", "2024-03-05", *(20 + day / 8 for day in range(sessions)))
    before = daily("AAA", "2024-02-26", *[50] * 6) + daily("BBB", "2024-02-26", *[20] * 6)
    bought = [("AAA", 100, 50), ("BBB", 200, 20)]
    expected = [(iso(bar.start)[:10], CASH - 100 * day / 2 + 200 * day / 8) for day, bar in enumerate(falling)]

    with Yahoo(before + falling + rising, desk.clock.now) as yahoo:
        desk.configure("Hold", {"prices": yahoo.table}, symbols=["AAA", "BBB"])
        with desk.running():
            desk.until(lambda: count(desk.db, "journal WHERE kind = 'Quote'") >= 2)
            desk.skip_pause()
            desk.until(lambda: count(desk.db, "fills") == 2)

        desk.clock.skip_to(falling[-1].known_at + 3 * HOUR)
        yahoo.broken["AAA"] = Response(OUTAGE_PAGE, 503)
        yahoo.requests.clear()
        with desk.running():
            for tries in (1, 2):
                desk.until(lambda tries=tries: sum(each.path.endswith("/AAA") for each in yahoo.charts) >= tries)
                desk.skip_pause()
            desk.until(lambda: desk.feed()["failing"] == ["AAA"] and desk.prices()["BBB"] == rising[-1].close)
            desk.until(lambda: len(desk.equity_by_day("2024-03-05")) == sessions)
            assert sum(request.path.endswith("/AAA") for request in yahoo.charts) >= 3
            assert desk.prices()["AAA"] == 50

            yahoo.broken.clear()
            desk.clock.skip_to(desk.clock.now() + 10 * SECOND)
            desk.until(lambda: desk.feed()["state"] == "ok" and desk.prices()["AAA"] == falling[-1].close)

    assert desk.rows("SELECT symbol, units, price FROM fills ORDER BY symbol") == bought
    assert count(desk.db, "orders") == 2
    assert desk.equity_by_day("2024-03-05") == expected
    assert status(desk.db)["equity"] == expected[-1][1]
    assert desk.verifies()


SPLIT = {"symbol": "AAA", "action": "split", "date": "2024-03-07", "value": 7}
ACROSS_THE_SPLIT = [
    ("2024-03-05", CASH),
    ("2024-03-06", CASH + 100 * (707 - 700)),
    ("2024-03-07", CASH + 700 * 102 - 100 * 700),
]


def buy_100_at_700(desk, broker):
    desk.until(lambda: desk.feed()["state"] == "ok")
    send(broker, flat_bar("AAA", "2024-03-04", 700))
    desk.until(lambda: count(desk.db, "orders"))
    send(broker, {"symbol": "AAA", "time": desk.clock.now() / SECOND, "price": 700})
    desk.until(lambda: count(desk.db, "fills"))
    end_day(desk, broker, "2024-03-05", 700)


def end_day(desk, broker, day, price):
    """Send a day's raw bar just after the close, and go on to the evening."""
    desk.clock.skip_to(f"{day}T21:00:05")
    send(broker, flat_bar("AAA", day, price))
    desk.until(lambda: desk.feed()["last_event"] == f"{day}T21:00:00Z")
    desk.clock.skip_to(f"{day}T23:00")
    desk.until(lambda: desk.equity_by_day(day))


def assert_split_was_taken(desk):
    assert desk.rows("SELECT units, average_price FROM positions") == [(700, 100)]
    assert desk.rows("SELECT units, price FROM fills") == [(100, 700)]
    assert desk.equity_by_day("2024-03-05") == ACROSS_THE_SPLIT
    assert desk.alerts("split") == []
    assert desk.verifies()


def test_a_split_that_a_file_lists_ahead_is_taken_on_its_day(desk, broker):
    (desk.folder / "actions.csv").write_text("date,symbol,action,value\n2024-03-07,AAA,split,7\n")
    actions = {"use": "file", "kind": "actions", "path": "actions.csv"}
    desk.configure("BuyOnce", {"prices": mqtt(broker, "1d"), "actions": actions}, symbol="AAA")
    with desk.running():
        buy_100_at_700(desk, broker)
        end_day(desk, broker, "2024-03-06", 707)
        assert desk.rows("SELECT units FROM positions") == [(100,)]
        end_day(desk, broker, "2024-03-07", 102)

    assert_split_was_taken(desk)


def test_a_split_announced_over_mqtt_outlasts_a_restart(desk, broker):
    desk.configure("BuyOnce", {"prices": mqtt(broker, "1d")}, symbol="AAA")
    with desk.running():
        buy_100_at_700(desk, broker)
        send(broker, SPLIT)
        desk.until(lambda: desk.feed()["last_event"] > "2024-03-05T23")
        end_day(desk, broker, "2024-03-06", 707)
    with desk.running():
        desk.until(lambda: desk.feed()["state"] == "ok")
        assert desk.rows("SELECT units FROM positions") == [(100,)]
        end_day(desk, broker, "2024-03-07", 102)

    assert_split_was_taken(desk)


def test_a_feed_s_latest_data_outlasts_a_restart(desk, broker):
    desk.configure("Watch", {"prices": mqtt(broker, "1d")}, symbol="AAA")
    with desk.running():
        desk.until(lambda: desk.feed()["state"] == "ok")
        send(broker, flat_bar("AAA", "2024-03-04", 700))
        desk.until(lambda: desk.feed()["last_event"])
    stopped = status(desk.db)["written"]
    desk.clock.skip_to("2024-03-05T16:00")
    with desk.running():
        desk.until(lambda: status(desk.db)["written"] != stopped)
        assert desk.feed()["last_event"] == "2024-03-04T21:00:00Z"


def test_an_unreported_split_raises_an_alert_and_a_late_report_mends_the_books(desk, broker):
    desk.configure("BuyOnce", {"prices": mqtt(broker, "1d")}, symbol="AAA")
    with desk.running():
        buy_100_at_700(desk, broker)
        end_day(desk, broker, "2024-03-06", 707)
        end_day(desk, broker, "2024-03-07", 102)
        [alert] = desk.alerts("split")
        assert "AAA went from 707 to 102" in alert
        assert "7-for-1" in alert
        assert desk.equity_by_day("2024-03-07") == [("2024-03-07", CASH + 100 * (102 - 700))]

        send(broker, SPLIT)
        desk.until(lambda: desk.rows("SELECT units FROM positions") == [(700,)])

    assert desk.equity_by_day("2024-03-05") == ACROSS_THE_SPLIT
    assert status(desk.db)["equity"] == ACROSS_THE_SPLIT[-1][1]
    assert desk.verifies()


def test_absurd_bars_are_counted_acknowledged_and_skipped(desk, broker):
    def end_hour(hour, price, **changes):
        desk.clock.skip_to(f"2024-03-05T{hour + 1}:00:02")
        send(broker, flat_bar("EURUSD", f"2024-03-05T{hour}:00Z", price) | changes)

    desk.configure("BuyOnce", {"prices": mqtt(broker, "1h")}, symbol="EURUSD", limit=1.05)
    with desk.running():
        desk.until(lambda: desk.feed()["state"] == "ok")
        end_hour(15, 1.1)
        desk.until(lambda: count(desk.db, "orders"))
        end_hour(16, 1796137200)
        desk.until(lambda: desk.feed()["unreadable"] == 1)
        assert "1796137200" in desk.feed()["last_error"]
        end_hour(17, 1.0, interval="9" * 400 + "h")
        end_hour(17, 1.0, interval="9" * 400 + "h", end="2024-03-05T18:00Z")
        desk.until(lambda: desk.feed()["unreadable"] == 3)
        assert desk.rows("SELECT status FROM orders") == [("open",)]
        end_hour(18, 1.04)
        desk.until(lambda: count(desk.db, "fills"))

    with desk.running():
        desk.until(lambda: desk.feed()["state"] == "ok")
        end_hour(19, 1.06)
        desk.until(lambda: desk.prices() == {"EURUSD": 1.06})
        assert (desk.feed()["unreadable"], desk.feed()["repeated"]) == (0, 0), "the broker must send nothing again"

    assert desk.rows("SELECT units, price FROM fills") == [(100, 1.04)]
    assert status(desk.db)["equity"] == CASH + 2
    assert "1796137200" in desk.alerts("bad_data")[0]
    assert desk.verifies()


def test_health_names_a_dead_broker_and_then_a_symbol_that_never_has_a_bar(desk, broker):
    desk.configure("Watch", {"prices": mqtt(broker, "1h")}, "[dashboard]\nport = 0\n", symbol="MSFT")
    with desk.running():
        desk.until(lambda: '"dashboard"' in desk.db.with_suffix(".log").read_text())
        desk.until(lambda: desk.feed()["state"] == "ok" and desk.health() == (200, "running"))

        broker.kill()  # no time is skipped here, so the daemon's own pauses must be short
        desk.until(lambda: desk.health() == (503, "feed prices is failing"))
        broker.start()
        desk.clock.skip_to(desk.clock.now() + 10 * SECOND)
        desk.until(lambda: desk.health() == (200, "running"))
        assert len(desk.alerts("feed_failing")) == len(desk.alerts("feed_recovered")) == 1

        [book] = status(desk.db)["books"]
        assert (book["state"], book["why"]) == ("warming up", "no bar for MSFT yet")
        desk.clock.skip_to("2024-03-05T18:00:05")
        desk.until(lambda: desk.health() == (503, "stale: MSFT"))
        send(broker, flat_bar("MSFT", "2024-03-05T17:00Z", 400))
        desk.until(lambda: desk.health() == (200, "running"))

    assert [alert.rpartition(": ")[2] for alert in desk.alerts("stale")] == ["MSFT"]
