"""Virtual time: an event loop that jumps to its next timer, and the machine's clocks."""

import asyncio
import selectors

from tests.world.market import SECOND
from tidewheel.daemon.core.times import Clock


class VirtualClock(Clock):
    """The machine's clocks. `true` is the true time, and the wall clock is off by what the scenario says."""

    def __init__(self, scenario):
        self.true = self._booted = scenario.start
        self._steps = scenario.of_kind("clock")

    def now(self):
        return self.true + sum(step.value for step in self._steps if step.start <= self.true < step.end)

    def monotonic(self):
        return (self.true - self._booted) / SECOND

    uptime = monotonic

    async def sleep_until(self, time):  # TEMPORARY
        while (left := time - self.now()) > 0:
            edges = [e - self.true for s in self._steps for e in (s.start, s.end) if e > self.true]
            await asyncio.sleep(min([left, *edges]) / SECOND)


class _Selector(selectors.SelectSelector):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout):
        self._clock.true += round(timeout * SECOND) or bool(timeout)
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """Never waits, and has no threads, so that a run depends on its seed alone."""

    def __init__(self, clock):
        super().__init__(_Selector(clock))
        self.time = clock.monotonic

    def run_in_executor(self, executor, function, *arguments):
        outcome = self.create_future()

        def run():
            try:
                if not outcome.cancelled():
                    outcome.set_result(function(*arguments))
            except Exception as error:
                outcome.set_exception(error)

        self.call_soon(run)
        return outcome
