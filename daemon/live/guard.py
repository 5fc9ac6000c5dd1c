"""A time limit on each call to a strategy, so that one endless loop cannot stop the others."""

import signal
from collections.abc import Callable
from types import FrameType
from typing import Any

from tidewheel.daemon.engine.context import StrategyContext
from tidewheel.daemon.engine.failures import Overrun
from tidewheel.daemon.engine.runner import Guard, Hook


def time_limit(seconds: float, before_call: Callable[[], None] = lambda: None) -> Guard:
    """A guard that raises `Overrun` in a hook that takes longer. It uses SIGALRM, so it needs the main thread.

    One input can make hundreds of calls, so `before_call` is the place to feed a watchdog.
    """
    inside = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        if inside:
            raise Overrun(f"the call took more than its limit of {seconds:g} s; slow work belongs in `fit`")

    def guard(hook: Hook) -> Hook:
        def limited(argument: Any, ctx: StrategyContext) -> None:
            nonlocal inside
            before_call()
            signal.setitimer(signal.ITIMER_REAL, seconds, 0.1)  # and again soon, should a bare `except` swallow it
            try:
                inside = True
                hook(argument, ctx)
            finally:
                inside = False
                signal.setitimer(signal.ITIMER_REAL, 0)

        return limited

    signal.signal(signal.SIGALRM, interrupt)
    return guard
