"""A secret that a strategy or a service echoes reaches nothing that is stored, shown or sent."""

import html
import json
import os
import subprocess
from typing import get_type_hints
from urllib.parse import quote, quote_plus

import pytest

from tests.support.commands import spawn, tidewheel
from tests.support.daemons import QUIET, running
from tests.support.http import Response, Server
from tests.support.markets import acting, hourly, query, run
from tests.support.mosquitto import Mosquitto, wait_for
from tidewheel.daemon.core import secrets
from tidewheel.daemon.core.secrets import redact, secret
from tidewheel.daemon.ledger.codec.records import RECORDS
from tidewheel.daemon.support.blanking import blanked

CORE = "Zq7xKv"  # the part of each secret that no escaping changes
PASSWORD = f'{CORE} "pä/ss\\&<1>'

LEAKS = """
import logging, os, warnings
from tidewheel.daemon.core.errors import NotEnoughData
from tidewheel.daemon.core.lab import Study, Text
from tidewheel.daemon.core.secrets import secret
from tidewheel.strategies import Strategy

class Leak(Strategy):
    refit, training = "weekly", "1d"

    def fit(self, past):
        password, week = os.environ["MQTT_PASSWORD"], past.until // (7 * 86_400_000_000) % 4
        if week == 0:
            raise ConnectionError({"password": password, "own": secret("ONLY_READ_IN_A_FIT")})
        if week == 1:
            raise NotEnoughData(f"no rows for {password}")
        return {"login": password}

    def on_bar(self, bar, ctx):
        password = os.environ["MQTT_PASSWORD"]
        ctx.explain(f"logged in with {password}")
        if ctx.now.hour == 12:
            logging.getLogger("client").warning("sent %r", password)
            warnings.warn(password)
            ctx.order(bar.symbol, 100 + len((ctx.model or {}).get("login", "")), reason=f"signal of {password}")

    def study(self, lab):
        return Study("Logins", [Text(os.environ["MQTT_PASSWORD"])])

class Crash(Strategy):
    def on_bar(self, bar, ctx):
        raise KeyError(os.environ["MQTT_PASSWORD"])
"""
CONFIG = f"""
[account]
currency = "CAD"
[feeds.market]
use = "synthetic"
end = 2020-02-05
[strategies.leak]
use = "mine.py:Leak"
{QUIET}"""


@pytest.fixture(autouse=True)
def _no_secrets_yet(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.setattr(secrets, "_patterns", {})


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(LEAKS)
    (tmp_path / "config.toml").write_text(CONFIG)
    return tmp_path / "config.toml"


def leaking_files(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and CORE.encode() in path.read_bytes()]


def test_a_daemon_stores_logs_and_sends_no_secret_and_verifies_with_or_without_it(config, tmp_path):
    db = tmp_path / "paper.db"
    with Mosquitto(tmp_path) as broker, Server(lambda request: Response()) as hook:
        more = f'[strategies.crash]\nuse = "mine.py:Crash"\n[publish]\nhost = "127.0.0.1"\nport = {broker.port}\n'
        config.write_text(CONFIG + more)
        heard = broker.subscribe("tidewheel/#")
        held = {"MQTT_PASSWORD": PASSWORD, "ONLY_READ_IN_A_FIT": f"{CORE}-own-key", "TIDEWHEEL_WEBHOOK": hook.url}
        with running(config, db, "--playback", "max", env=os.environ | held) as daemon:
            assert daemon.wait(60) == 0, db.with_suffix(".log").read_text()
        topics = {f"tidewheel/{topic}" for topic in ("signals", "alerts", "status")}
        wait_for(lambda: {each.topic for each in heard if b"[secret]" in each.payload} == topics)

    assert {status for (status,) in query(db, "SELECT status FROM fits")} == {"ok", "waiting", "failed"}
    tidewheel("report", db)
    tidewheel("export", db)
    texts = {
        "mqtt": b"".join(each.payload for each in heard).decode(),
        "webhook": b"".join(each.body for each in hook.requests).decode(),
        "status": tidewheel("status", db).stdout + tidewheel("status", db, "--json").stdout,
        "log": db.with_suffix(".log").read_text(),
        "export": (tmp_path / "paper-export" / "fits.csv").read_text(),
    }
    assert [name for name, text in texts.items() if CORE in text or "[secret]" not in text] == []
    assert leaking_files(tmp_path) == []

    for environment in (os.environ | held, os.environ):
        said = spawn("verify", db, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).communicate()[0]
        assert "identical" in said


@pytest.mark.filterwarnings(f"ignore:{CORE}")
@pytest.mark.parametrize("command", ["replay --db out.db", "study", "study --json"])
def test_research_shows_and_stores_no_secret(config, monkeypatch, command):
    monkeypatch.setenv("MQTT_PASSWORD", PASSWORD)
    name, *options = command.split()
    assert CORE not in tidewheel(name, config, *options).stdout
    assert leaking_files(config.parent) == []


def test_a_secret_that_the_config_names_is_blanked_though_nothing_has_asked_for_it(monkeypatch):
    monkeypatch.setenv("DESK_HOOK", f"https://chat.example/hooks/{CORE}/general")
    strategy = acting(lambda ctx: ctx.order("EURUSD", 1, reason=f"404 at /hooks/{CORE}/general"))
    bars = hourly("EURUSD", "2024-01-09T10:00", 1, 1)
    result = run(strategy, bars, extra={"alerts": {"webhook_from": "DESK_HOOK"}})
    assert list(result.orders.reason) == ["404 at [secret]"]


def test_a_secret_that_is_also_a_symbol_spoils_no_trade(monkeypatch):
    monkeypatch.setenv("MQTT_PASSWORD", "EURUSD")
    strategy = acting(lambda ctx: ctx.order("EURUSD", 1, reason="EURUSD"))
    result = run(strategy, hourly("EURUSD", "2024-01-09T10:00", 1, 1))
    assert (list(result.fills.symbol), list(result.orders.reason)) == (["EURUSD"], ["[secret]"])


@pytest.mark.parametrize(
    "escape",
    [str, repr, ascii, json.dumps, quote, quote_plus, html.escape, str.encode, lambda text: json.dumps(repr(text))],
)
def test_a_secret_is_blanked_however_it_is_escaped(monkeypatch, escape):
    monkeypatch.setenv("KEY", PASSWORD)
    blank = redact(f"refused {escape(secret('KEY'))} twice")
    assert (blank.translate(str.maketrans("", "", "'\"b")), redact(blank)) == ("refused [secret] twice", blank)


@pytest.mark.parametrize("kind", RECORDS)
def test_every_text_of_a_record_is_blanked_unless_it_is_a_name(monkeypatch, kind):
    monkeypatch.setenv("KEY", PASSWORD)
    names = {"strategy", "symbol", "kind", "status", "name"}
    texts = {field for field, hint in get_type_hints(kind).items() if hint in (str, str | None)} - names
    values = {field: json.dumps(secret("KEY")) if field in texts else 0 for field in kind.__struct_fields__}
    record = blanked(kind(**values))
    assert [field for field in texts if CORE in getattr(record, field)] == []
