"""The daemon's live mode: it connects a `LiveDriver` to the feeds, the scheduler, the fit workers and the clock."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC

from apscheduler.schedulers.asyncio import AsyncIOScheduler
from msgspec.structs import replace

from tidewheel.daemon.config import Config
from tidewheel.daemon.core.errors import TidewheelError, some
from tidewheel.daemon.core.events import WarmupStart
from tidewheel.daemon.core.feed import PushedFeed
from tidewheel.daemon.core.times import DAY, SECOND
from tidewheel.daemon.engine.fits import FitRequest
from tidewheel.daemon.engine.schedules import CoalescedTrigger, schedules_of
from tidewheel.daemon.engine.status import Status, unpriced_symbols
from tidewheel.daemon.feeds.batches import Batch
from tidewheel.daemon.feeds.health import FeedHealth
from tidewheel.daemon.feeds.manager import FeedManager
from tidewheel.daemon.ledger.status import read_status
from tidewheel.daemon.live.clock_watch import ClockWatch
from tidewheel.daemon.live.driver import LiveDriver
from tidewheel.daemon.live.fit_workers import FitWorkers
from tidewheel.daemon.live.journalled_engine import JournalledEngine
from tidewheel.daemon.live.logs import log
from tidewheel.daemon.live.symbols import LiveSymbols
from tidewheel.daemon.live.tasks import end_tasks, race


class RealTime:
    """Runs a `LiveDriver` on the event loop, with the feeds, the scheduler and the fit workers.

    They are all started afresh, as at a restart, when a symbol is renamed or delisted and when the clock is set back.
    """

    def __init__(
        self, config: Config, journalled: JournalledEngine, workers: FitWorkers, keep_alive: Callable[[], None]
    ) -> None:
        self._config, self._journalled, self._workers, self._keep_alive = config, journalled, workers, keep_alive
        self._engine, self._clock = journalled.engine, ClockWatch(journalled)
        self._stale: set[str] = set()
        self._woken = asyncio.Event()
        self._make_feeds()
        journalled.on_commit.append(lambda: self._feeds.note_orders())

    def time(self) -> int:
        return max(self._journalled.clock.now(), self._engine.current.now)

    def feeds(self) -> Sequence[FeedHealth]:
        return self._feeds.health()

    def review(self, status: Status) -> Status:
        """Add to a status what the engine cannot know, and raise one alert for each time that a symbol goes stale."""
        # Longer bars stand in for shorter ones that have stopped, and the engine then goes by their length.
        coarse = filter(self._is_on_longer_bars, self._symbols.plan.symbols)
        stale = {*status.stale, *filter(self._is_overdue, [*unpriced_symbols(self._engine), *coarse])}
        if newly := stale - self._stale:
            self._journalled.alert(
                "stale", f"no bar for two bar lengths of open market, so no new entries: {some(newly)}"
            )
        self._stale = stale
        return replace(status, stale=sorted(stale), clock=self._clock.trouble())

    def look_around(self) -> None:
        """Check the clock, and take any command and whatever a missed wake-up has left."""
        self._clock.review()
        self._feeds.note_outages()
        self._woken.set()

    async def run(self) -> None:
        pushed = any(isinstance(feed, PushedFeed) for feed in self._config.feeds.values())
        was_down = pushed and any("messages" in each.kinds for each in self._config.subscriptions.values())
        while True:
            if await self._clock.catch_up_with_ledger():
                self._make_feeds()
            await self._trade(was_down)
            self._journalled.step(WarmupStart(self._engine.current.now, tuple(self._engine.runners)), 0)
            self._journalled.seal()
            self._make_feeds()
            was_down = False

    def _make_feeds(self) -> None:
        journalled, engine = self._journalled, self._engine
        self._symbols, self._since = LiveSymbols(self._config, engine), journalled.clock.now()
        self._feeds = FeedManager(
            self._symbols.plan,
            journalled.clock,
            cursors=self._symbols.carry_over(journalled.cursors),
            last_bars={
                (symbol, length): end
                for symbol in engine.securities
                for length, end in engine.last_bars(symbol).items()
            },
            waiting=lambda: {order.symbol for order in engine.account.open_orders()},
            alert=journalled.alert,
            name=journalled.ledger_id,
            last_events=self._last_events(),
        )

    def _last_events(self) -> dict[str, int]:
        """When each feed's newest data was known. The journal does not say which feed brought an input."""
        try:
            feeds = read_status(self._journalled.connection)["feeds"]
        except TidewheelError:  # a new ledger has no status
            return {}
        return {feed["name"]: feed["last_event"] for feed in feeds if feed["last_event"]}

    async def _trade(self, was_down: bool) -> None:
        """Trade until the feeds must be started afresh."""
        fits: set[asyncio.Task[None]] = set()
        wake_at = 0

        async def fit(request: FitRequest) -> None:
            driver.add_result(await self._workers.fit(request))
            self._woken.set()

        def deliver(batch: Batch) -> None:
            if batch.ready and self._symbols.is_outdated():  # a conversion pair may be lacking until the fresh start
                batch.ready = ()
            driver.deliver(batch, self.time())
            if self._symbols.is_outdated() or driver.next_wake(self.time()) < wake_at:
                self._woken.set()

        async def keep_time() -> None:
            nonlocal wake_at
            while not (self._symbols.is_outdated() or self._clock.is_behind_ledger()):
                wake_at = driver.next_wake(self.time())
                with suppress(TimeoutError):
                    async with asyncio.timeout((wake_at - self.time()) / SECOND):
                        await self._woken.wait()
                self._woken.clear()
                driver.wake(self.time())

        def start_fit(request: FitRequest) -> None:
            fits.add(task := asyncio.create_task(fit(request)))
            task.add_done_callback(fits.discard)

        driver = LiveDriver(self._journalled, start_fit, self.time(), self._feeds.set_aside, self._keep_alive)
        if was_down:
            driver.note_downtime(self.time())
        with self._scheduler():
            try:
                await race(self._feeds.run(deliver), keep_time(), self._clock.check_against(self._feeds))
            finally:
                await end_tasks(fits)

    def _is_on_longer_bars(self, symbol: str) -> bool:
        security = self._engine.securities.get(symbol)
        return security is not None and 0 < self._feeds.bar_length(symbol) < security.bar_length

    def _is_overdue(self, symbol: str) -> bool:
        """Whether two bars have been due since the feeds started."""
        calendar = self._engine.plan.instruments[symbol].calendar.liquid
        return self.time() > calendar.after_bars(self._since, self._feeds.bar_length(symbol) or DAY, 2)

    @contextmanager
    def _scheduler(self) -> Iterator[None]:
        """Run a job for each refit and timer. It only wakes the driver, which asks the same triggers what is due."""
        # A late job runs late and once: by default APScheduler would drop it.
        scheduler = AsyncIOScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        for name, runner in self._engine.runners.items():
            for timer, schedule in schedules_of(runner.strategy, runner.history.calendars()).items():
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
