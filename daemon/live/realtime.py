"""The daemon's live mode: it connects a `LiveDriver` to the feeds, the scheduler, the fit workers and the clock."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from tidewheel.daemon.config import Config
from tidewheel.daemon.core.errors import some
from tidewheel.daemon.core.feed import PushedFeed
from tidewheel.daemon.core.times import SECOND
from tidewheel.daemon.engine.fits import FitRequest
from tidewheel.daemon.engine.schedules import CoalescedTrigger, schedules_of
from tidewheel.daemon.engine.status import Status
from tidewheel.daemon.feeds.health import FeedHealth
from tidewheel.daemon.feeds.manager import FeedManager
from tidewheel.daemon.live.driver import LiveDriver
from tidewheel.daemon.live.fit_workers import FitWorkers
from tidewheel.daemon.live.journalled_engine import JournalledEngine
from tidewheel.daemon.live.logs import log


class RealTime:
    """Runs a `LiveDriver` on the event loop, with the feeds, the scheduler and the fit workers."""

    def __init__(self, config: Config, journalled: JournalledEngine, workers: FitWorkers) -> None:
        self._config, self._journalled, self._workers = config, journalled, workers
        self._stale: set[str] = set()
        self._woken = asyncio.Event()
        engine = journalled.engine
        self._feeds = FeedManager(
            config.feed_plan(held={symbol for book in engine.account.values() for symbol in book.active}),
            journalled.clock,
            cursors=journalled.cursors,
            last_bars={symbol: each.last_bar_end for symbol, each in engine.securities.items() if each.last_bar_end},
            waiting=lambda: {order.symbol for order in engine.account.open_orders()},
            alert=journalled.alert,
            name=journalled.ledger_id,
        )
        journalled.on_commit.append(self._feeds.note_orders)

    def time(self) -> int:
        return max(self._journalled.clock.now(), self._journalled.engine.current.now)

    def feeds(self) -> Sequence[FeedHealth]:
        return self._feeds.health()

    def alert_on_stale(self, status: Status) -> None:
        """Raise one alert for each time that a symbol goes stale."""
        if newly := set(status.stale) - self._stale:
            self._journalled.alert(
                "stale", f"no bar for two bar lengths of open market, so no new entries: {some(newly)}"
            )
        self._stale = set(status.stale)

    def look_around(self) -> None:
        """Take any command, and whatever a missed wake-up has left."""
        self._woken.set()

    async def run(self) -> None:
        async def fit(request: FitRequest) -> None:
            driver.add_result(await self._workers.fit(request))
            self._woken.set()

        async with asyncio.TaskGroup() as tasks:
            driver = LiveDriver(self._journalled, lambda request: tasks.create_task(fit(request)), self.time())
            pushed = any(isinstance(feed, PushedFeed) for feed in self._config.feeds.values())
            if pushed and any("messages" in each.kinds for each in self._config.subscriptions.values()):
                driver.note_downtime(self.time())
            tasks.create_task(self._feeds.run(lambda batch: driver.deliver(batch, self.time())))
            with self._scheduler():
                while True:
                    with suppress(TimeoutError):
                        async with asyncio.timeout((driver.next_wake(self.time()) - self.time()) / SECOND):
                            await self._woken.wait()
                    self._woken.clear()
                    driver.wake(self.time())

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        """Run a job for each refit and timer. It only wakes the driver, which asks the same triggers what is due."""
        # A late job runs late and once: by default APScheduler would drop it.
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        for name, runner in self._journalled.engine.runners.items():
            for timer, schedule in schedules_of(runner.strategy).items():
                job = "refit" if timer is None else f"timer {timer}"
                scheduler.add_job(self._wake, CoalescedTrigger(schedule), name=f"{name} {job}")
                log.info("scheduled", strategy=name, job=job, schedule=schedule)
        scheduler.start()
        try:
            yield
        finally:
            scheduler.shutdown(wait=False)

    async def _wake(self) -> None:
        self._woken.set()
