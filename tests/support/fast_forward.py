"""The live path with its real feeds, on a clock that skips every wait, so that months pass in minutes."""

import asyncio
import selectors
from unittest.mock import patch

from yfinance.data import YfData

from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.times import HOUR, MINUTE, SECOND, Clock, to_time
from tidewheel.daemon.engine.fits import run_fit
from tidewheel.daemon.engine.paper import PaperEngine
from tidewheel.daemon.engine.status import status_of
from tidewheel.daemon.feeds import web
from tidewheel.daemon.feeds.manager import FeedManager
from tidewheel.daemon.ledger.writing import paper_ledger
from tidewheel.daemon.live.driver import LiveDriver
from tidewheel.daemon.live.guard import time_limit
from tidewheel.daemon.live.journalled_engine import JournalledEngine


class SkippingClock(Clock):
    """Stands still while there is work to do. Calling it gives the time, as the stand-ins for services expect."""

    def __init__(self, start):
        self._start = self._time = to_time(start)

    def now(self):
        return self._time

    __call__ = now

    def monotonic(self):
        return (self._time - self._start) / SECOND

    def skip(self, seconds):
        """Move on at least this far: by seconds early in each hour, when bars come, and otherwise by five minutes."""
        stride = SECOND if self._time % HOUR < 20 * SECOND else 5 * MINUTE
        self._time += max(round(seconds * SECOND), stride - self._time % stride)


class _Loop(asyncio.SelectorEventLoop):
    """Skips the clock where it would sleep. What is meant for a thread is done at once, and so takes no time."""

    def __init__(self, clock):
        class Selector(selectors.DefaultSelector):
            def select(self, timeout=None):
                if timeout:
                    clock.skip(timeout)
                return super().select(0)

        super().__init__(Selector())
        self.time = clock.monotonic
        self._clock_resolution = 1e-6  # after half a year, a float of seconds has no room for the usual nanosecond

    def run_in_executor(self, executor, function, *args):
        return self.create_task(_at_once(lambda: function(*args)))


async def _at_once(blocking):
    return blocking()


def run_live(config, db, clock, until):
    """Paper-trade a config up to a time, and return when each symbol went stale, as the daemon would alert.

    Its feeds must use blocking clients, as `yahoo` does, or be in the cache: the clock does not wait for a socket.
    """
    config, until, went_stale = load_config(config), to_time(until), []
    engine, fits = PaperEngine(config.plan, time_limit(60)), []

    async def trade():
        feeds = FeedManager(
            config.feed_plan(held={symbol for book in engine.account.values() for symbol in book.active}),
            clock,
            cursors=journalled.cursors,
            last_bars={symbol: each.last_bar_end for symbol, each in engine.securities.items() if each.last_bar_end},
            waiting=lambda: {order.symbol for order in engine.account.open_orders()},
            alert=journalled.alert,
        )
        driver, stale = LiveDriver(journalled, fits.append, clock.now()), set()
        async with asyncio.TaskGroup() as tasks:
            feeding = tasks.create_task(feeds.run(lambda batch: driver.deliver(batch, clock.now())))
            while clock.now() < until:
                await asyncio.sleep(1)
                while fits:
                    driver.add_result(run_fit(fits.pop(0)))
                driver.wake(clock.now())
                status = status_of(engine, "live", clock.now(), clock.now(), False, feeds.health())
                went_stale.extend((clock.now(), symbol) for symbol in status.stale if symbol not in stale)
                stale = set(status.stale)
            feeding.cancel()
        journalled.commit(status)

    with (
        paper_ledger(db, lambda: None) as ledger,
        patch.object(web, "in_background", _at_once),
        patch.object(YfData, "cache_get", YfData.get),  # by its own clock these days are over, so it would keep replies
        asyncio.Runner(loop_factory=lambda: _Loop(clock)) as runner,
    ):
        ledger.connection.execute("PRAGMA synchronous = OFF")
        journalled = JournalledEngine(engine, ledger, config.setup("live"), clock)
        journalled.start(lambda: None)
        runner.run(trade())
    return went_stale
