"""The daemon's time, which a step of the machine's clock does not move until that proves to be right."""

import asyncio
from contextlib import suppress

from tidewheel.daemon.core.times import DAY, FOREVER, MINUTE, SECOND, Clock, describe

TOLERANCE = 2 * SECOND  # a smaller step is followed at once
PATIENCE = 10 * MINUTE  # how long a larger one must last
_SMALL_STEP = 5 * MINUTE  # a step forward beyond this waits for market data, or a day: days and orders cannot be undone
_MOST_DRIFT = 5e-4  # of a working clock


class SteadyClock(Clock):
    """Follows the machine's wall clock while that runs evenly, and otherwise counts on from where it last did."""

    def __init__(self, machine: Clock) -> None:
        self.machine = machine
        self.step = 0  # how far the machine's clock is ahead of this one, while they disagree
        self._anchor = machine.now(), machine.uptime()
        self._stepped_at = 0.0  # on the monotonic clock; 0 while they agree
        self._proof = FOREVER, 0.0  # the lag of the market data that best bounds how fast this clock is, and when
        self._suspended = machine.uptime() - machine.monotonic()
        self._moved = asyncio.Event()

    def now(self) -> int:
        wall, uptime, (time, anchored) = self.machine.now(), self.machine.uptime(), self._anchor
        own = time + round((uptime - anchored) * SECOND)
        if abs(wall - own) > TOLERANCE:
            self.step = wall - own
            return own
        self.step, self._anchor = 0, (wall, uptime)
        return wall

    def monotonic(self) -> float:
        return self.machine.monotonic()

    async def sleep_until(self, time: int) -> None:
        while (left := time - self.now()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left / SECOND):
                    await self._moved.wait()

    def note_market_time(self, time: int) -> None:
        now = self.now()
        if now + TOLERANCE < time <= now + self.step + SECOND:  # the machine's clock was right to step forward
            self.follow_machine()
        elif -SECOND <= now - time < self._most_ahead():
            self._proof = now - time, self.monotonic()

    def review(self) -> None:
        """Follow a step that has lasted, unless market data refutes it. Call this often."""
        self.now()
        if (suspended := self.machine.uptime() - self.monotonic()) > self._suspended + 1:  # sleeps do not count that
            self._suspended = suspended
            self._wake_sleepers()
        self._stepped_at = self._stepped_at or self.monotonic() if self.step else 0.0
        lasted = (self.monotonic() - self._stepped_at) * SECOND
        if self.step and lasted >= (DAY if self.step > _SMALL_STEP else PATIENCE) and self._most_ahead() >= -self.step:
            self.follow_machine()

    def follow_machine(self) -> None:
        self._anchor, self._proof = (self.machine.now(), self.machine.uptime()), (FOREVER, 0.0)
        self._wake_sleepers()

    def trouble(self) -> str:
        """What is wrong with the machine's clock, if anything."""
        self.now()
        way = "back" if self.step < 0 else "forward"
        return f"the clock has stepped {describe(abs(self.step))} {way}" if self.step else ""

    def _most_ahead(self) -> float:
        """How far ahead of the true time this clock can be. No data arrives before its own time."""
        lag, seen = self._proof
        return lag + (self.monotonic() - seen) * SECOND * _MOST_DRIFT

    def _wake_sleepers(self) -> None:
        self._moved.set()
        self._moved.clear()
