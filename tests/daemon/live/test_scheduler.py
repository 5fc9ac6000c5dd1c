"""Live, APScheduler's jobs wake the daemon for refits and timers, and the triggers say what is due."""

import asyncio
from datetime import UTC, datetime

import pytest

from tests.support.markets import feed, hourly
from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.times import HOUR, SECOND, Clock, iso
from tidewheel.daemon.engine.fits import run_fit
from tidewheel.daemon.engine.paper import PaperEngine
from tidewheel.daemon.engine.schedules import CoalescedTrigger
from tidewheel.daemon.ledger.writing import paper_ledger
from tidewheel.daemon.live import realtime
from tidewheel.daemon.live.journalled_engine import JournalledEngine
from tidewheel.daemon.live.steady_clock import SteadyClock
from tidewheel.strategies import Strategy


def first_calls(db, hook, looking_around=False):
    """Run live until a hook has been called twice on its schedule, and return the times that it was scheduled for."""
    times = []

    class Scheduled(Strategy):
        symbol, training, min_training, fit_delay = "EURUSD", "1d", "1h", "0s"
        refit = "every 1s" if hook == "fit" else "yearly"

        def timers(self):
            return {"tick": "every 1s" if hook == "on_timer" else "yearly"}

        def on_timer(self, timer, ctx):
            if timer.known_at > began:
                times.append(timer.known_at)

        def fit(self, past):
            if not past.until % SECOND:
                times.append(past.until)
            return {}

    class Here:
        async def fit(self, request):
            return run_fit(request)

    async def run(session):
        mode = realtime.RealTime(config, session, Here(), lambda: None)
        task = asyncio.create_task(mode.run())
        async with asyncio.timeout(20):
            while len(times) < 2 and not task.done():
                await asyncio.sleep(0.02)
                if looking_around:
                    mode.look_around()
        task.cancel()

    began = Clock().now()
    bars = hourly("EURUSD", iso(began - 2 * HOUR - SECOND), 1.1, 1.1)
    config = load_config({"feeds": {"market": feed(bars)}, "strategies": {"s": {"use": Scheduled}}})
    with paper_ledger(db, lambda: None) as ledger:
        session = JournalledEngine(PaperEngine(config.plan), ledger, config.setup("live"), SteadyClock(Clock()))
        session.start(lambda: None)
        asyncio.run(run(session))
    return times[:2]


@pytest.mark.parametrize("hook", ["fit", "on_timer"])
def test_its_job_alone_wakes_the_daemon(tmp_path, hook):
    first, second = first_calls(tmp_path / "paper.db", hook)
    assert (first % SECOND, second - first) == (0, SECOND)


def test_a_missed_wake_up_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(CoalescedTrigger, "get_next_fire_time", lambda *_: None)
    first, second = first_calls(tmp_path / "paper.db", "on_timer", looking_around=True)
    assert (first % SECOND, second - first) == (0, SECOND)


def test_a_year_of_missed_times_makes_one_run():
    last, now = datetime(2023, 1, 1, tzinfo=UTC), datetime(2024, 1, 1, 0, 0, 30, tzinfo=UTC)
    assert CoalescedTrigger("every 1m").get_next_fire_time(last, now) == datetime(2024, 1, 1, 0, 1, tzinfo=UTC)
