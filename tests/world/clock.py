"""Virtual time: an event loop that jumps to its next timer, and the machine's clocks."""

import asyncio
import selectors
from contextlib import suppress

from tests.world.hours import SECOND
from tidewheel.daemon.core.times import Clock


class VirtualClock(Clock):
    """The machine's clocks. `true` is the true time, and the wall clock is off during each of the `steps`."""

    def __init__(self, start, steps=()):
        self.true = self._booted = start
        self._suspended = 0
        self._steps = steps

    def now(self):
        return self.true + sum(step.value for step in self._steps if step.start <= self.true < step.end)

    def monotonic(self):
        return (self.true - self._booted) / SECOND

    def uptime(self):
        return self.monotonic() + self._suspended / SECOND

    def pause(self, time, is_noticed):
        """Let time pass while the machine stands still: suspended, which it notices, or paused by its host."""
        self.true += time
        self._booted += time
        self._suspended += time * is_noticed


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
        self.time, self._clock_resolution = clock.monotonic, 1e-7

    def close(self):
        """End the tasks that are left: a kill that is raised a second time cuts short `asyncio.run`'s own clean-up."""
        while tasks := asyncio.all_tasks(self):
            for task in tasks:
                task.cancel()
            with suppress(KeyboardInterrupt):
                self.run_until_complete(asyncio.wait(tasks))
        super().close()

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
