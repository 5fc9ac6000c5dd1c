"""Asking a feed: retries, hangs, bad rows and the cache, written once for every adapter."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from math import gcd, inf
from typing import TypeVar

import msgspec
from msgspec.structs import replace
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential

from tidewheel.daemon.core.calendars import Calendar
from tidewheel.daemon.core.errors import InputError, Refused, Unavailable
from tidewheel.daemon.core.events import Action, Bar, Event, Message, Quote, in_order
from tidewheel.daemon.core.feed import DataRequest, Page, PolledFeed, RecordedFeed, Recording, Web
from tidewheel.daemon.core.times import DAY, MINUTE, SECOND, iso
from tidewheel.daemon.feeds.cache import Cache
from tidewheel.daemon.feeds.health import FeedMonitor
from tidewheel.daemon.feeds.servers import BarSeries
from tidewheel.daemon.feeds.web import in_background

T = TypeVar("T")

CLOCK_SKEW = SECOND  # how far another machine's clock may run ahead of ours


class Timing(msgspec.Struct, frozen=True):
    """How long to wait for feeds, in seconds."""

    first_retry: float = 1.0
    slowest_retry: float = 300.0
    slowest_reconnect: float = 10.0
    after_refusal: float = 3600.0
    reply: float = 30.0
    page: float = 7200.0  # one page can take thousands of requests, and a pause that the service asks for
    catch_up: float = 300.0  # how long a restart waits for the slowest group, to deliver the missed days as one
    outside: float = 10.0  # how long a start waits for rates and series, so that its warm-up can use them
    pushed_bar: float = 2.0  # how long a cross-section waits for one more pushed bar
    quote: float = 2.0  # between requests for a price, while an order is new


def stop_if_cancelled() -> None:
    """Raise `CancelledError` if this task was cancelled. Client libraries can swallow or replace that."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


class Retrier:
    """Tries a feed's streams until they work, backing off, and keeps its monitor informed."""

    def __init__(self, monitor: FeedMonitor, timing: Timing) -> None:
        self._monitor = monitor
        self._timing = timing
        self._back_off = wait_exponential(timing.first_retry, timing.slowest_retry)
        self._recovered = asyncio.Event()

    async def until_done(self, stream: str, attempt: Callable[[], Awaitable[T]]) -> T:
        told_to_wait = False

        def pause(state: RetryCallState) -> float:
            nonlocal told_to_wait
            stop_if_cancelled()
            error = state.outcome.exception() if state.outcome else None
            assert error
            self._monitor.failed(stream, error)
            asked = self._timing.after_refusal if isinstance(error, Refused) else getattr(error, "retry_after", None)
            told_to_wait = bool(asked)
            return max(asked or 0, self._back_off(state))

        async def sleep(seconds: float) -> None:
            # When one stream recovers the others try at once, so that an outage's gap is filled as a whole.
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await (asyncio.Event() if told_to_wait else self._recovered).wait()

        result: T = await AsyncRetrying(sleep, wait=pause, retry=retry_if_exception_type(Exception))(attempt)
        stop_if_cancelled()
        if self._monitor.succeeded(stream):
            self._recovered.set()
            self._recovered.clear()
        return result


class SupervisedFeed:
    """A polled feed, with its retries, its cache and its monitor."""

    def __init__(self, name: str, feed: PolledFeed, monitor: FeedMonitor, web: Web, timing: Timing) -> None:
        self.name = name
        self.feed = feed
        self.monitor = monitor
        self.web = web
        self.timing = timing
        self.cache = Cache(feed)
        self.cache.create(monitor.clock.now())
        self.retrier = Retrier(monitor, timing)
        self.slots = asyncio.Semaphore(feed.streams_at_once)

    async def fill(self, stream: str, wanted: DataRequest) -> int:
        """Fetch whatever the cache lacks of a span, however many tries that takes. Return the cursor after it."""

        async def attempt() -> int:
            cursor = wanted.until
            for since, until in await asyncio.to_thread(self.cache.missing, stream, wanted.since, wanted.until):
                cursor = since
                async for page in self.pages(stream, replace(wanted, since=since, until=until)):
                    cursor = page.cursor
                if until < wanted.until:  # a cursor may lag behind, but nothing more will come from so long ago
                    await asyncio.to_thread(self.cache.add, stream, cursor, Page((), until))
                    cursor = wanted.until
            return cursor

        return await self.retrier.until_done(stream, attempt)

    async def pages(self, stream: str, wanted: DataRequest) -> AsyncIterator[Page]:
        """Fetch a span once, with no retry. Each page is clean, in order, and already in the cache."""
        async with self.slots:
            since = wanted.since
            pages = aiter(self.feed.fetch(stream, wanted, self.web))
            while True:
                try:
                    async with asyncio.timeout(self.timing.page):
                        page = await anext(pages, None)
                except TimeoutError:
                    raise Unavailable("the fetch hung") from None
                if page is None:
                    return
                if page.terms:
                    self.feed.instruments.learn(stream, page.terms)
                page = self._cleaned(page, since, wanted.until)
                page = await asyncio.to_thread(self.cache.add, stream, since, page)
                self.monitor.note(page.notes)
                yield page
                since = page.cursor

    def _cleaned(self, page: Page, since: int, until: int) -> Page:
        events: list[Event] = []
        present = self.monitor.clock.now()
        cursor, last_end = min(page.cursor, present), 0
        for event in sorted(page.events, key=in_order):
            if not isinstance(event, Bar):
                if event.known_at <= present:
                    events.append(event)
                else:
                    cursor = min(cursor, event.known_at - SECOND)
            elif event.known_at > until:  # still forming when we asked, so it must be asked for again
                cursor = min(cursor, event.start, until)
            elif event.start < last_end or not _on_the_grid(event, self.feed.instruments[event.symbol].calendar):
                continue
            elif event.known_at <= since:  # the cache keeps it only if it fills a hole
                events += [event] if _has_possible_prices(event) else []
            elif is_credible(event, self.monitor):
                events.append(event)
                last_end = event.known_at
        return replace(page, events=events, cursor=max(cursor, since))


class Stream(msgspec.Struct, eq=False):
    """A part of a feed that is fetched and resumed by itself, such as one symbol."""

    source: SupervisedFeed
    name: str
    cursor: int  # where the next fetch starts
    essential: bool = False  # a strategy cannot start without it
    new: bool = False  # the ledger has nothing from it yet

    @property
    def key(self) -> tuple[str, str]:
        return self.source.name, self.name

    @property
    def series(self) -> BarSeries:
        """Its symbol and the length of its bars, which is zero if it has none."""
        return self.name, bar_length(self.source.feed, self.name)


async def read_recorded(feed: RecordedFeed, wanted: DataRequest, monitor: FeedMonitor) -> Recording:
    try:
        recording = await in_background(lambda: feed.load(wanted))
    except InputError as error:
        raise InputError(f"feeds.{monitor.health.name}: {error}") from None
    monitor.health.synthetic = recording.synthetic
    monitor.note(recording.notes)
    monitor.succeeded("")
    return recording


def bar_length(feed: PolledFeed, stream: str) -> int:
    """The length of a stream's bars; zero if it is not one of bars."""
    return feed.bar_length(stream) if "bars" in feed.kinds else 0


async def fill_all(
    streams: Sequence[Stream], wanted: DataRequest, insist: Callable[[list[Stream]], bool] = lambda _: False
) -> dict[Stream, int]:
    """Bring streams into the cache, and return the cursors of those that came.

    Streams that are failing are given up, unless `insist`, shown those that may yet recover, says to wait for them.
    """

    async def fill(stream: Stream) -> None:
        cursors[stream] = await stream.source.fill(stream.name, replace(wanted, since=stream.cursor))
        stream.source.monitor.health.backfilled += 1

    cursors: dict[Stream, int] = {}
    for stream in streams:
        stream.source.monitor.health.to_backfill += 1
    async with asyncio.TaskGroup() as group:
        tasks = {group.create_task(fill(stream)): stream for stream in streams}
        while tasks:
            first_retry = streams[0].source.timing.first_retry
            _, running = await asyncio.wait(tasks, timeout=first_retry / 5)
            tasks = {task: tasks[task] for task in running}
            left = [stream for stream in tasks.values() if not stream.source.monitor.is_refused(stream.name)]
            stuck = all(each.source.monitor.down or each.source.monitor.is_failing(each.name) for each in left)
            if stuck and not insist(left):
                break
            if stuck and tasks:  # an outage can last for days, so it is not looked at five times a second
                await asyncio.wait(tasks, timeout=10 * first_retry, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
    return cursors


def _on_the_grid(bar: Bar, calendar: Calendar) -> bool:
    """Whether a bar starts on a round time, by the clock or since the open. Services append the live price as a row."""
    if bar.length >= DAY or bar.start % gcd(bar.length, 30 * MINUTE) == 0:
        return True
    return (bar.start - calendar.session_at(bar.start)[0]) % bar.length == 0


def is_credible(event: Event, monitor: FeedMonitor) -> bool:
    """Whether an event can be true. One that cannot is counted."""
    if time := _market_time(event):
        monitor.clock.note_market_time(time)
    if stamp(event) > monitor.clock.now() + CLOCK_SKEW:
        monitor.rejected("future", f"a {type(event).__name__.lower()} stamped in the future, at {iso(stamp(event))}")
    elif isinstance(event, Bar) and not _has_possible_prices(event):
        monitor.rejected("unreadable", f"a bar of {event.symbol} at {iso(event.start)} with impossible prices")
    elif isinstance(event, Quote) and not _is_possible(event.mid, event.spread):
        monitor.rejected("unreadable", f"a quote of {event.symbol} at {iso(event.time)} with impossible prices")
    else:
        return True
    return False


def stamp(event: Event) -> int:
    """The latest time that an event claims has passed. A corporate action may be announced ahead."""
    return 0 if isinstance(event, Action) else max(_market_time(event), event.known_at)


def _market_time(event: Event) -> int:
    """The time that the source itself gave an event; zero if it may be that of our own clock."""
    if isinstance(event, Bar):
        return event.known_at
    return event.time if isinstance(event, Quote) else event.posted_at if isinstance(event, Message) else 0


def _has_possible_prices(bar: Bar) -> bool:
    ends = _is_possible(bar.open, bar.open_spread) and _is_possible(bar.close, bar.close_spread)
    extremes = _is_possible(bar.high, bar.high_spread) and _is_possible(bar.low, bar.low_spread)
    return ends and extremes and bar.low <= bar.high


def _is_possible(mid: float, spread: float) -> bool:
    """Whether the bid is above zero, and not above the ask. A spread that is not known is NaN."""
    return 0 < mid < inf and not (spread < 0 or spread >= 2 * mid)
