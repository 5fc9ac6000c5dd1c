"""The daemon as a process: the signals that stop it, and what it tells systemd."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from tidewheel.daemon.core.times import SECOND, Clock

_IDLE_SECONDS = 0.25  # how soon a command, a step of the clock or a missed wake-up is noticed


class Stopping(Exception):
    """Ends work that holds the event loop, such as recovery, once a stop has been asked for."""


class Service:
    """Handles stop signals, and tells systemd that the daemon is alive."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.stopping = False
        self.on_stop: Callable[[], object] = lambda: None
        # Taken out of the environment, so that no child process speaks for the service.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        self._watchdog_seconds = int(os.environ.pop("WATCHDOG_USEC", 0)) / SECOND
        self._fed = 0.0
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)

    def notify(self, message: str) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(OSError):
                channel.setblocking(False)
                channel.sendto(message.encode(), self._address.replace("@", "\0", self._address.startswith("@")))

    def feed_watchdog(self) -> None:
        if self._watchdog_seconds and self._clock.monotonic() - self._fed > self._watchdog_seconds / 4:
            self._fed = self._clock.monotonic()
            self.notify("WATCHDOG=1")

    def heartbeat(self) -> None:
        """Feed the watchdog, or raise `Stopping`. Long work that holds the event loop calls this as it goes."""
        if self.stopping:
            raise Stopping
        self.feed_watchdog()

    async def idle(self) -> None:
        """Wait for the next round of housekeeping. Nothing else in the daemon wakes without a cause."""
        await asyncio.sleep(_IDLE_SECONDS)

    def _stop(self, number: int, frame: FrameType | None) -> None:
        self.stopping = True
        self.on_stop()
