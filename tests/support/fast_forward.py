"""The real daemon with its real adapters, on a clock that skips every wait, so that months pass in minutes."""

import asyncio
import io
import signal
from contextlib import redirect_stderr
from unittest.mock import patch

from yfinance.data import YfData

from tests.support.markets import query
from tests.world.clock import VirtualClock
from tests.world.machine import virtual_machine
from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.times import MINUTE, SECOND, iso, to_time
from tidewheel.daemon.live import daemon


class SkippingClock(VirtualClock):
    """Calling it gives the time, as the stand-ins for services expect."""

    def __init__(self, start):
        super().__init__(to_time(start))

    __call__ = VirtualClock.now


def run_live(config, db, clock, until):
    """Paper-trade a config up to a time, and return the ledger's alerts, each after its time.

    Its feeds must use blocking clients, as `yahoo` does, or be in the cache: the clock does not wait for a socket.
    """

    async def idle():
        """Look around every five minutes, and just after each hour, when a bar is overdue but has not yet come."""
        await asyncio.sleep((5 * MINUTE - (clock.now() - SECOND // 2) % (5 * MINUTE)) / SECOND)
        if clock.now() >= to_time(until):
            signal.raise_signal(signal.SIGTERM)

    with (
        virtual_machine(clock, idle),
        patch("tidewheel.daemon.live.dashboard.serving"),
        patch.object(YfData, "cache_get", YfData.get),  # by its own clock these days are over, so it would keep replies
        redirect_stderr(io.StringIO()),
    ):
        daemon.run(load_config(config), db, clock)
    return [f"{iso(time)[:16]} {message}" for time, message in query(db, "SELECT time, message FROM alert_log")]
