"""Notifications through Apprise, to servers on this machine."""

import asyncio
import json
import os
import subprocess
import threading
from contextlib import contextmanager

import pytest

from tests.support.clocks import Machine
from tests.support.commands import spawn, tidewheel
from tests.support.http import HANG, Response, Server
from tests.support.markets import hourly, query
from tests.support.mosquitto import wait_for
from tests.support.simulation import Simulated
from tests.support.smtp import mail_server
from tidewheel.daemon.config.sections import AlertsSection
from tidewheel.daemon.core.errors import Unavailable
from tidewheel.daemon.core.times import MINUTE, SECOND, to_time
from tidewheel.daemon.live.notifications.channels import Channel, Notice
from tidewheel.daemon.live.notifications.messages import trial_message
from tidewheel.daemon.live.notifications.notifier import Notifier
from tidewheel.strategies import Strategy

START = "2024-03-04T10:00"
TOPIC, PASSWORD = "t0pic4desk", "hunter2pw"


class InAndOut(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 10_000 if bar.close < 1.12 else 0)


CONFIG = {"broker": {"costs": "none"}, "strategies": {"fx": {"use": InAndOut}}}


def ntfy(server):
    return f"{server.url.replace('http://', f'ntfy://me:{PASSWORD}@')}/{TOPIC}?mode=private"


def received(server):
    return [json.loads(request.body) for request in server.requests]


class Phone:
    """Takes a channel's place, where only the timing and the words matter. It spares a process for each message."""

    def __init__(self, name="phone"):
        self.name, self.messages, self.is_down, self.tries = name, [], False, 0

    async def send(self, compose):
        self.tries += 1
        if self.is_down:
            raise Unavailable("it answered 503")
        self.messages += filter(None, [compose()])

    def titles(self):
        return [message.title for message in self.messages]


class Desk(Simulated):
    def restart(self, *channels, backlog=(), **settings):
        self.start(backlog)
        section = AlertsSection(**settings)
        self.notifiers = [Notifier(each, section, self.session, self.db, self._idle) for each in channels]

    async def _idle(self):
        raise TimeoutError  # ends the round

    def run(self, span=0):
        """Let time pass, and each notifier take one round."""
        self.clock.run(span)
        self.at(self.clock.now()).status()
        for notifier in self.notifiers:
            with pytest.raises(TimeoutError):
                asyncio.run(notifier.run())
        self.status()

    def run_to(self, moment):
        self.run(to_time(moment) - self.clock.now())

    def follow(self, bars):
        for bar in bars:
            self.clock.run(bar.known_at - self.clock.now())
            self.at(bar.known_at).bring(bar)

    def alert(self, *messages, kind="test"):
        for message in messages:
            self.session.alert(kind, message)


@pytest.fixture
def desk(tmp_path):
    with Desk(CONFIG, tmp_path / "desk.db", START, clock=Machine(START)) as desk:
        yield desk


@contextmanager
def accepting():
    with Server(lambda request: {}) as server:
        yield server


def test_one_secret_reaches_each_service_and_a_failure_is_told_without_its_url(monkeypatch, capfd):
    with accepting() as phone, Server(lambda request: Response(TOPIC, 401)) as locked, mail_server() as (mail, mails):
        monkeypatch.setenv("TIDEWHEEL_NOTIFY", f"{ntfy(phone)}, {ntfy(locked)}\n{mail}\n")
        result = tidewheel("notify", status=1)

    assert result.stdout == "ntfy: sent\nntfy 2: not sent, as it answered 401\nE-Mail: sent\n"
    assert [(each["topic"], each["title"]) for each in received(phone)] == [(TOPIC, "Tidewheel: a test")]
    assert [each["Subject"] for each in mails] == ["Tidewheel: a test"]
    assert capfd.readouterr() == ("", "")


def test_the_test_message_waits_for_no_other_service(monkeypatch):
    both = threading.Barrier(2, timeout=30)
    with Server(lambda request: {"place": both.wait()}) as phone:
        monkeypatch.setenv("TIDEWHEEL_NOTIFY", f"{ntfy(phone)} {ntfy(phone)}&priority=low")

        assert tidewheel("notify").stdout == "ntfy: sent\nntfy 2: sent\n"


def test_a_bad_url_stops_the_start_and_is_not_quoted(tmp_path):
    (tmp_path / "desk.toml").write_text('feeds.m.use = "synthetic"\nstrategies.s = {use = "ou", symbol = "EURUSD"}')
    secrets = os.environ | {"TIDEWHEEL_NOTIFY": f"json://127.0.0.1:1/ nfty://127.0.0.1/{TOPIC} json://[{PASSWORD}"}
    daemon = spawn("run", tmp_path / "desk.toml", env=secrets, stderr=subprocess.PIPE)
    errors = daemon.communicate()[1]

    assert daemon.returncode == 2
    assert errors.startswith("Error: URL 2 of 3 in TIDEWHEEL_NOTIFY is not one that Apprise can use")
    assert TOPIC not in errors and PASSWORD not in errors
    assert not (tmp_path / "desk.db").exists()


def test_a_missing_secret_and_a_url_in_the_config_are_explained(tmp_path):
    assert "TIDEWHEEL_NOTIFY is not set" in tidewheel("notify", status=2).stderr
    (tmp_path / "desk.toml").write_text(f'alerts.notify_from = "ntfy://127.0.0.1/{TOPIC}"')
    complaint = tidewheel("notify", tmp_path / "desk.toml", status=2).stderr
    assert "the name of a secret" in complaint and TOPIC not in complaint


def test_text_from_data_is_no_markup_mention_or_header(desk):
    with accepting() as chat, mail_server() as (mail, mails):
        desk.restart(Channel("chat", f"{chat.url.replace('http', 'json')}/?format=html"), Channel("mail", mail))
        desk.alert("<b>x</b> @everyone <!channel> [a](b)\r\n.\r\nBcc: x@desk.test", kind="a\r\nBcc: x@desk.test")
        desk.run()

    (posted,), (sent,) = received(chat), mails
    assert "&lt;b&gt;x" in posted["message"]
    assert (sent["Bcc"], sent.get_content_type()) == (None, "text/plain")
    (line,) = sent.get_content().splitlines()
    assert "<b>x</b>" in line and "everyone" in line
    assert not [each for each in ("@everyone", "<!channel>", "](") if each in line]


def test_a_service_that_hangs_is_given_up():
    with Server(lambda request: HANG) as server, pytest.raises(Unavailable, match="did not answer in time"):
        asyncio.run(Channel("ntfy", ntfy(server) + "&rto=60").send(trial_message, limit_seconds=1))


def test_a_failing_channel_loses_nothing_and_makes_no_other_repeat(desk):
    phone, mail = Phone(), Phone("mail")
    mail.is_down = True
    desk.restart(phone, mail)
    desk.alert("first")
    for _ in range(120):
        desk.run(30 * SECOND)
    assert mail.tries < 12
    desk.restart(phone, mail)
    mail.is_down = False
    desk.run()
    desk.run(10 * MINUTE)

    told = ["first", "cannot notify mail: it answered 503; its messages wait"]
    for channel, count in ((phone, 2), (mail, 1)):
        assert len(channel.messages) == count
        assert [line.partition("UTC: ")[2] for each in channel.messages for line in each.lines] == told


def test_a_storm_of_alerts_and_restarts_is_paced_and_hides_no_other_kind(desk):
    phone = Phone()
    for number in range(20):
        desk.restart(phone)
        desk.alert(*["closed out"] * (number == 6), kind="margin call")
        desk.alert(*(f"stale {number}.{each}" for each in range(50)), kind="stale")
        desk.run(10 * SECOND)
    assert len(phone.messages) == 5

    desk.run(2 * MINUTE)
    title, lines, _ = phone.messages[-1]
    assert title == "desk: 751 alerts (stale, margin call)"
    assert len(lines) == 11 and lines[-1].endswith("closed out") and lines[-2].startswith("And 741 earlier")


def test_a_new_channel_and_fills_that_are_turned_on_start_at_the_present(desk):
    phone, bars = Phone(), hourly("EURUSD", START, 1.10, 1.10, 1.13, 1.13, 1.10, 1.10)
    desk.restart()
    desk.alert("old")
    desk.follow(bars[:2])
    desk.run()
    desk.restart(phone)
    desk.follow(bars[2:4])
    desk.run()
    desk.restart(phone, fills=True)
    desk.follow(bars[4:])
    desk.run()

    assert len(query(desk.db, "SELECT * FROM fills")) == 3
    assert phone.messages == [Notice("desk: 1 fill", ["2024-03-04 15:00 UTC: fx bought 10,000 EURUSD at 1.1"])]


def test_the_digest_comes_once_after_the_days_end(desk):
    phone = Phone()
    desk.restart(phone)
    desk.follow(hourly("EURUSD", START, 1.10, 1.10, 1.13, 1.13, *[1.13] * 8))
    desk.run_to("2024-03-04T22:05")
    assert phone.messages == []
    desk.run_to("2024-03-04T22:16")
    desk.restart(phone)
    desk.run(MINUTE)

    ((title, lines, _),) = phone.messages
    assert title.startswith("desk: +300.00 USD on 2024-03-04")
    assert lines[1:] == [
        "Equity now: 100,300.00 USD; profit since the start +300.00.",
        "fx: +300.00; trading, 0 positions.",
        "2 fills; 1 trade closed, 1 with a profit, for +300.00 in all.",
        "It was EURUSD in fx: +300.00.",
    ]


def test_days_that_were_missed_are_one_digest_and_a_silent_feed_gets_one_too(desk):
    phone, bars = Phone(), hourly("EURUSD", START, 1.10, 1.10, *[1.11] * 59)
    desk.restart(phone)
    desk.follow(bars[:2])
    desk.run()
    desk.clock.run(bars[-1].known_at - desk.clock.now())
    desk.now = desk.clock.now()
    desk.restart(phone, backlog=bars[2:])
    desk.run()
    desk.run_to("2024-03-07T22:16")
    desk.run_to("2024-03-08T22:16")

    assert phone.titles() == [
        "desk: +100.00 USD from 2024-03-04 to 2024-03-06",
        "desk: +0.00 USD on 2024-03-07, needs care",
        "desk: no bars on 2024-03-08, needs care",
    ]
    assert "stale: EURUSD" in phone.messages[-1].lines[0]


def test_the_daemon_notifies_from_a_credential_while_another_channel_hangs(tmp_path):
    (tmp_path / "loud.py").write_text(
        "from tidewheel.strategies import Strategy\nfrom tidewheel.daemon.core.secrets import secret\n"
        "class Loud(Strategy):\n    def on_bar(self, bar, ctx): raise ValueError(secret('TIDEWHEEL_NOTIFY').split()[1])"
    )
    (tmp_path / "desk.toml").write_text(
        'dashboard.enabled = false\nstrategies.s.use = "loud.py:Loud"\nalerts.digest = false\n'
        'feeds.m = {use = "synthetic", pairs = ["EURUSD"], end = 2020-01-10}'
    )
    with Server(lambda request: HANG) as hung, accepting() as phone, accepting() as webhook:
        (tmp_path / "TIDEWHEEL_NOTIFY").write_text(f"{ntfy(hung)}\n{ntfy(phone)}\n")
        secrets = os.environ | {"CREDENTIALS_DIRECTORY": str(tmp_path), "TIDEWHEEL_WEBHOOK": webhook.url}
        with spawn("run", tmp_path / "desk.toml", "--playback", 36_000, env=secrets, stderr=subprocess.PIPE) as daemon:
            try:
                wait_for(lambda: phone.requests and hung.requests and webhook.requests, 60)
            finally:
                daemon.kill()
            log = daemon.stderr.read()

    (message,) = received(phone)
    assert message["title"] == "desk-playback (playback, synthetic data): 1 alert (strategy)"
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("*.db*")).decode("latin-1")
    for text in (message["message"], log, stored):
        assert "[secret]" in text and TOPIC not in text and PASSWORD not in text
