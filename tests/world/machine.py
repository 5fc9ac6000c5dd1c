"""Running the real daemon on a virtual clock: all that must be replaced for that, and no more."""

import asyncio
import os
import signal
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from functools import partial
from unittest.mock import patch

from tests.world.clock import VirtualLoop
from tests.world.hours import SECOND
from tidewheel.daemon.engine.fits import run_fit
from tidewheel.daemon.feeds.cache import Cache
from tidewheel.daemon.live.journalled_engine import JournalledEngine
from tidewheel.daemon.live.service import Service

NO_CHECKPOINTS = 10**9  # inputs between two, but for the one at a clean stop


@contextmanager
def virtual_machine(clock, idle, notify=lambda message: None, fit_seconds=lambda: 5, checkpoint_every=NO_CHECKPOINTS):
    """Inside this, `daemon.run` has no threads, child processes or real waits.

    `idle` takes the place of its wait between rounds of housekeeping, and `notify` that of systemd.
    """

    class WatchedService(Service):
        def __init__(self, clock):
            os.environ["WATCHDOG_USEC"] = str(120 * SECOND)
            super().__init__(clock)
            self.idle, self.notify = idle, notify

    class Workers:
        def __init__(self, *limits):
            pass

        async def fit(self, request):
            await asyncio.sleep(fit_seconds())
            return run_fit(request)

        async def close(self):
            pass

    class WallClock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.fromtimestamp(clock.now() / SECOND, zone)

    class OpenCache(Cache):
        """While a connection stays open, SQLite does not make and delete its log at each of thousands of polls."""

        def create(self, now):
            super().create(now)
            stack.enter_context(closing(sqlite3.connect(self.path))).execute("PRAGMA schema_version")

    replacements = {
        "asyncio.events.new_event_loop": partial(VirtualLoop, clock),
        "apscheduler.schedulers.base.datetime": WallClock,
        "gc.freeze": lambda: None,
        "tidewheel.daemon.feeds.supervision.Cache": OpenCache,
        "tidewheel.daemon.feeds.supervision.in_background": asyncio.to_thread,
        "tidewheel.daemon.feeds.web.in_background": asyncio.to_thread,
        "tidewheel.daemon.live.daemon.FitWorkers": Workers,
        "tidewheel.daemon.live.daemon.JournalledEngine": partial(JournalledEngine, checkpoint_every=checkpoint_every),
        "tidewheel.daemon.live.daemon.Service": WatchedService,
    }
    with ExitStack() as stack:
        for name, replacement in replacements.items():
            stack.enter_context(patch(name, replacement))
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.getsignal(number))
        yield
