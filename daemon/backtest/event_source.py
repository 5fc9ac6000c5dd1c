"""The order of a run over recorded data. Replay and playback take the same inputs from here."""

from collections.abc import Callable, Iterator
from itertools import chain, dropwhile

from tidewheel.daemon.core.events import RANK, End, Event, Fitted, Refit, WarmupEnd
from tidewheel.daemon.core.money import fixed
from tidewheel.daemon.core.times import FOREVER
from tidewheel.daemon.engine.engine import Engine
from tidewheel.daemon.engine.fits import FitRequest
from tidewheel.daemon.engine.schedules import TimerQueue
from tidewheel.daemon.feeds.recorded import MarketData
from tidewheel.daemon.support.blanking import blanked


class EventSource:
    """Recorded events, with the timers, the fits and the end of the warm-up in their places between them.

    Data from before `start` only warms up. `fit` is asked for each fit's result when that is due.
    """

    def __init__(
        self, engine: Engine, data: MarketData, start: int, end: int, fit: Callable[[FitRequest], Event]
    ) -> None:
        self._engine, self._data, self._start, self._end, self._fit = engine, data, start, end, fit
        self._timers = TimerQueue()
        self._requests: dict[tuple[str, int], FitRequest] = {}  # those in the queue, by strategy and scheduled time

    def inputs(self, after: int | None = None) -> Iterator[Event]:
        """The inputs later than `after`. Step the engine with each before drawing the next, which may depend on it."""
        done, events = -FOREVER if after is None else after, self._data.timeline.events(self._end, openings=True)
        for name, runner in self._engine.runners.items():
            calendars = runner.history.calendars(self._data.symbols)
            self._timers.add_schedules(name, runner.strategy, calendars, max(self._data.timeline.span[0], done))
        if names := self._to_start():
            self._timers.add([WarmupEnd(max(self._start, done), names)])
        self._queue_fits()
        if after is None:
            return chain(self._data.coverage, self._with_timers(events))
        return self._with_timers(dropwhile(lambda event: event.known_at <= done, events), self._end > done)

    def _with_timers(self, events: Iterator[Event], then_end: bool = True) -> Iterator[Event]:
        return chain(self._while_timed(events), events, self._ending() if then_end else ())

    def _while_timed(self, events: Iterator[Event]) -> Iterator[Event]:
        """Events and timers, until no timer is left. Only a timer sets another, so the rest need no look."""
        timers = self._timers
        for event in events:
            if event.known_at >= timers.next_time:
                yield from self._due(event.known_at, RANK[type(event)])
            yield event
            if timers.next_time == FOREVER:
                return

    def _ending(self) -> Iterator[Event]:
        yield from self._due(self._end, RANK[End])
        yield End(self._end)

    def _to_start(self) -> tuple[str, ...]:
        """The strategies in warm-up; or all, if cash is now shared otherwise, since a warm-up's end settles that."""
        runners, books = self._engine.runners, self._engine.account
        shares = {name: fixed(runner.plan.cash) for name, runner in runners.items()}
        is_settled = all(book.funded == shares.get(name, 0) for name, book in books.items())
        return self._engine.warming_up() if is_settled else tuple(runners)

    def _due(self, time: int, rank: int) -> Iterator[Event]:
        for event in self._timers.due(time, rank):
            if type(event) is Fitted:  # a strategy gets its model as it is stored, as it does in the daemon
                event = blanked(self._fit(self._requests.pop((event.strategy, event.scheduled))))
            yield event
            if type(event) in (Refit, WarmupEnd):
                self._queue_fits()

    def _queue_fits(self) -> None:
        for request in self._engine.pending_fits():
            if (key := (request.plan.name, request.past.until)) not in self._requests:
                self._requests[key] = request
                self._timers.add([request.placeholder()])
