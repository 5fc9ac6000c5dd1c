"""What an operator does to a running desk: halts, edits, new strategies and restored backups."""

import json
import shutil
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from tests.support.commands import tidewheel
from tests.support.daemons import status
from tests.support.ledgers import text_of
from tests.support.markets import hourly, query
from tests.support.simulation import Simulated
from tidewheel.daemon.core.times import SECOND
from tidewheel.daemon.live.outbox import Outbox

STRATEGIES = """
from datetime import date
from tidewheel.strategies import Strategy

class Hold(Strategy):
    spare: float = 0
    since: date | None = None

    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 1000)

class Once(Strategy):
    refit, training, min_training, fit_delay = "once", "2d", "1h", "0s"

    def fit(self, past):
        return {"bars": len(past.times) + 0}

    def on_bar(self, bar, ctx):
        ctx.explain(f"model {ctx.model}")
"""
HOLD = '[account]\ncash = 10_000\n[broker]\ncosts = "none"\n[strategies.s]\nuse = "mine.py:Hold"\n'


@pytest.fixture
def daemon(tmp_path):
    (tmp_path / "mine.py").write_text(STRATEGIES)
    (tmp_path / "config.toml").write_text(HOLD)
    with Simulated(tmp_path / "config.toml", tmp_path / "paper.db", "2024-01-09T10:00") as simulated:
        yield simulated


def live(daemon, start, *prices):
    for bar in hourly("EURUSD", start, *prices):
        daemon.at(bar.known_at + SECOND).bring(bar)


def today(daemon):
    daemon.status()
    return status(daemon.db)["books"][0]["profit_today"]


@pytest.mark.parametrize("scope", [(), ("--strategy", "s"), ("--symbol", "EURUSD")])
def test_halt_and_resume_leave_todays_profit_unchanged(daemon, scope):
    daemon.start()
    live(daemon, "2024-01-09T19:00", 1.0, 1.0, 1.1, 1.1, 1.15)  # the day ends at 22:00, at 1.1
    assert today(daemon) == 50

    for action in ("halt", "resume"):
        tidewheel(action, daemon.db, *scope)
        assert today(daemon.at(daemon.now + SECOND)) == 50
    assert query(daemon.db, "SELECT halted FROM halts") == [(1,), (0,)]
    daemon.start()
    assert today(daemon) == 50


def test_resuming_after_a_loss_limit_keeps_the_days_loss_and_does_not_trip_again(daemon):
    daemon.config.write_text(HOLD + "[risk]\nmax_daily_loss = 0.01\n")
    daemon.start()
    live(daemon, "2024-01-09T10:00", 1.0, 1.0, 0.8)
    tidewheel("resume", daemon.db)
    live(daemon, "2024-01-09T13:00", 0.8, 0.79)
    assert (today(daemon), query(daemon.db, "SELECT halted FROM halts")) == (-210, [(1,), (0,)])


def test_cash_that_moves_to_a_new_strategy_is_logged_once_and_is_no_loss(daemon):
    daemon.start()
    live(daemon, "2024-01-09T10:00", 1.0, 1.0, 1.05)
    daemon.config.write_text(HOLD + '[strategies.t]\nuse = "mine.py:Hold"\n')
    with capture_logs() as logged:
        daemon.start()
        daemon.start()

    message = "5,000.00 USD moves out of s, because the config changes its share of the cash from 10,000.00 to 5,000.00"
    assert query(daemon.db, "SELECT message FROM alerts WHERE kind = 'transfer'") == [(message,)]
    assert [line["event"] for line in logged if "cash" in line["event"]] == [
        message,
        "t opens with 5,000.00 of the account's cash",
    ]
    assert today(daemon) == 50


@pytest.mark.parametrize(
    ("old", "new", "refits"),
    [
        ("class Once", "# Fitted once.\nclass Once", False),
        ("past):\n", 'past):\n        """Count the bars."""\n\n', False),
        ('{"bars": len(past.times) + 0}', "{\n            'bars': len(past.times)+0,\n        }", False),
        ("+ 0", "+ 1", True),
        ("+ 0", "+ 0.0", True),
    ],
)
def test_only_an_edit_that_changes_the_code_costs_a_model(daemon, old, new, refits):
    daemon.config.write_text(HOLD.replace("Hold", "Once"))
    daemon.start(hourly("EURUSD", "2024-01-09T07:00", 1, 1, 1))
    daemon.finish_fits()

    daemon.config.with_name("mine.py").write_text(STRATEGIES.replace(old, new))
    daemon.start()
    live(daemon, "2024-01-09T10:00", 1)

    assert bool(daemon.requests) == refits
    assert (daemon.status().books[0].why == "model {'bars': 3}") != refits
    assert "identical" in tidewheel("verify", daemon.db).stdout


def test_a_restored_backup_gives_no_published_id_to_other_news(daemon, tmp_path):
    def published(start, *prices):
        daemon.start()
        outbox = Outbox(daemon.session, "test", ("signals", "fills", "alerts"))
        live(daemon, start, *prices)
        tidewheel("halt", daemon.db)
        daemon.at(daemon.now + SECOND)
        first = {news["id"]: topic for topic, _, news in outbox.unsent()}
        daemon.start()
        again = Outbox(daemon.session, "test", ("signals", "fills", "alerts")).unsent()
        assert [news["id"] for *_, news in again] == list(first), "what is sent twice keeps its id"
        return first

    daemon.start()
    backup = Path(tidewheel("backup", daemon.db, tmp_path / "backups").stdout.strip())
    before = published("2024-01-09T10:00", 1.0, 1.1)

    daemon.db = shutil.copy(backup, tmp_path / "restored.db")
    after = published("2024-01-09T13:00", 1.0, 1.1)

    assert sorted(before.values()) == sorted(after.values()) == ["alerts", "fills", "signals"]
    assert not before.keys() & after.keys()


@pytest.mark.parametrize("line", ["spare = inf", "spare = -inf", "spare = nan", "since = 2020-01-02"])
def test_a_config_value_that_json_lacks_is_verified_and_reported_as_it_was(daemon, tmp_path, line):
    daemon.config.write_text(f"{HOLD}{line}\n")
    daemon.start()
    live(daemon, "2024-01-09T10:00", 1.0, 1.0)
    daemon.start()
    daemon.status()

    (period,) = json.loads(tidewheel("verify", daemon.db, "--json").stdout)["periods"]
    assert (period["starts"], period["only_reconciled"]) == (2, "")
    tidewheel("report", daemon.db, "--out", tmp_path / "page.html")
    assert line in text_of(tmp_path / "page.html")
