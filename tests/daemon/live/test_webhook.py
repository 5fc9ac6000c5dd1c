"""How often a webhook that fails is asked again."""

import asyncio
from itertools import pairwise

import pytest

from tests.support.http import Response, Server
from tests.support.simulation import Simulated
from tidewheel.daemon.live.publishing import Webhook

NOON = "Tue, 05 Mar 2024 12:00:00 GMT"


def pauses(tmp_path, monkeypatch, *answers):
    """The seconds waited after each of these answers, while two alerts are sent."""
    asked, sleep = [], asyncio.sleep

    async def note_sleep(seconds):
        asked.extend([seconds] if seconds else [])
        await sleep(0)

    async def send(journalled):
        webhook = Webhook(server.url, journalled)
        for message in ("first", "second"):
            journalled.alert("test", message)
        journalled.commit()
        sending = asyncio.create_task(webhook.run())
        async with asyncio.timeout(20):
            while webhook.outbox.unsent():
                await sleep(0.01)
        sending.cancel()

    config = tmp_path / "config.toml"
    config.write_text('[feeds.prices]\nuse = "synthetic"\n[strategies.a]\nuse = "ar-garch"\nsymbol = "AUDCAD"\n')
    monkeypatch.setattr(asyncio, "sleep", note_sleep)
    with Server(lambda request: "ok") as server, Simulated(config, tmp_path / "paper.db", "2024-03-05") as daemon:
        daemon.start()
        server.fail_next(*answers)
        asyncio.run(send(daemon.session))
    return asked


def test_a_dead_address_is_asked_ever_less_often_down_to_once_an_hour(tmp_path, monkeypatch):
    assert pauses(tmp_path, monkeypatch, *[Response(status=404)] * 8) == [60, 120, 240, 480, 960, 1920, 3600, 3600]


def test_an_outage_is_waited_out_and_the_next_starts_afresh(tmp_path, monkeypatch):
    down = Response(status=503)
    *first, second = pauses(tmp_path, monkeypatch, *[down] * 12, Response(), down)
    assert all(earlier < later for earlier, later in pairwise(first))
    assert (first[-1], second) == (300, first[0])


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [("90", 90), ("1.5", 1.5), ("Tue, 05 Mar 2024 12:02:00 GMT", 120), ("9" * 400, 3600), ("soon", 0.25)],
    ids=["seconds", "fraction", "date", "endless", "unreadable"],
)
def test_retry_after_is_honoured(tmp_path, monkeypatch, asked, seconds):
    monkeypatch.setattr("http.server.BaseHTTPRequestHandler.date_time_string", lambda handler: NOON)
    assert pauses(tmp_path, monkeypatch, Response(status=429, headers={"Retry-After": asked})) == [seconds]
