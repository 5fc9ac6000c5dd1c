"""Clocks that a test moves: one to hand to the daemon's parts, and one for a whole process."""

import os
import time

from tests.support.commands import faketime_library
from tidewheel.daemon.core.times import SECOND, Clock, to_time


class Machine(Clock):
    """A machine's clocks, which stand still until they are moved. Spans are in microseconds."""

    def __init__(self, start):
        self._wall, self._awake, self._suspended = to_time(start), 1000 * SECOND, 0

    def now(self):
        return self._wall

    def monotonic(self):
        return self._awake / SECOND

    def uptime(self):
        return (self._awake + self._suspended) / SECOND

    def run(self, span):
        self._wall += span
        self._awake += span

    def suspend(self, span):
        self._wall += span
        self._suspended += span

    def step(self, span):
        self._wall += span


class ProcessClock:
    """The clocks of each process that is started with `env`. They run at the usual speed, and can skip ahead.

    The monotonic clock skips with the wall clock, so a process sees time pass, and not a clock being set.
    """

    def __init__(self, folder, start):
        self._file = folder / "faketime"
        faked = {"LD_PRELOAD": faketime_library(), "FAKETIME_TIMESTAMP_FILE": str(self._file), "FAKETIME_NO_CACHE": "1"}
        self.env = os.environ | faked
        self.skip_to(start)

    def now(self):
        return int((time.time() + self._offset) * SECOND)

    def skip_to(self, moment):
        self._offset = (to_time(moment) if isinstance(moment, str) else moment) // SECOND - int(time.time())
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self._offset:+d}\n")
        draft.replace(self._file)
