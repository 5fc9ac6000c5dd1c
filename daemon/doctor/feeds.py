"""Trying each kind of feed through the `Feed` contract."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import suppress
from typing import Any, TypeVar
from uuid import uuid4

from msgspec.structs import replace

from tidewheel.daemon.core.errors import InputError, Unavailable
from tidewheel.daemon.core.events import Action, Bar, Event
from tidewheel.daemon.core.feed import Feed, Member, Page, PolledFeed, PushedFeed, RecordedFeed, Web
from tidewheel.daemon.core.times import DAY, FOREVER, HOUR, Clock, iso
from tidewheel.daemon.doctor.findings import Examination, PartFinding, examine
from tidewheel.daemon.doctor.web import ReadOnlyWeb
from tidewheel.daemon.feeds.plan import FeedPlan
from tidewheel.daemon.feeds.supervision import bar_length
from tidewheel.daemon.feeds.web import in_background
from tidewheel.daemon.live.tasks import end_tasks
from tidewheel.daemon.report.text import counted

T = TypeVar("T")

_SPAN, _INTRADAY_SPAN = 10 * DAY, 5 * DAY  # each holds a session, whatever the holidays
_READ_FIRST = ("membership", "actions")  # the kinds of file with whose help the others are read


class FeedChecks:
    """The checks of a config's feeds. As in a run, some need the universe and the actions that others bring."""

    def __init__(self, plan: FeedPlan, web: Web, clock: Clock) -> None:
        self._plan, self._web, self._clock = plan, web, clock
        self._members: list[Member] = []
        self._actions: list[Action] = []
        self._finished = {name: asyncio.Event() for name in plan.feeds}

    async def examine(self, name: str, timeout: float) -> PartFinding:
        """Check a feed. Its time starts once those that it needs are done, so that it is not blamed for their delay."""
        feed = self._plan.feeds[name]
        for other in self._plan.feeds:
            if self._needs(name, self._plan.feeds[other]):
                await self._finished[other].wait()
        finding = await examine(f"feeds.{name}", type(feed).__name__, self._check(name, feed), timeout)
        self._finished[name].set()
        return finding

    def _needs(self, name: str, other: Feed) -> bool:
        feed = self._plan.feeds[name]
        if isinstance(feed, RecordedFeed):
            return feed.kind not in _READ_FIRST and isinstance(other, RecordedFeed) and other.kind in _READ_FIRST
        if isinstance(feed, PolledFeed) and "membership" in other.kinds - feed.kinds:
            with suppress(Exception):  # its own check meets the same failure, and reports it
                return self._first_stream(name, feed) is None
        return False

    async def _check(self, name: str, feed: Feed) -> Examination:
        feed.check_access()
        if isinstance(feed, RecordedFeed):
            return await self._load(feed)
        if isinstance(feed, PolledFeed):
            return await self._poll(name, feed)
        if isinstance(feed, PushedFeed):
            return await self._connect(feed)
        raise InputError(f"{type(feed).__name__} must extend RecordedFeed, PolledFeed or PushedFeed")

    async def _load(self, feed: RecordedFeed) -> Examination:
        wanted = replace(self._plan.request(self._members), actions=tuple(self._actions))
        recording = await in_background(lambda: feed.load(wanted))
        events = await in_background(lambda: sum(1 for _ in recording.events))
        self._members += recording.universe
        if feed.kind == "actions":
            self._actions += [event for event in recording.events if isinstance(event, Action)]
        tables = [table for table in recording.bars if len(table)]
        last = max((int(table.end.max()) for table in tables), default=0)
        found = _contents(sum(map(len, tables)), last, events, len(recording.universe))
        return Examination(_with_notes(f"holds {found}", recording.notes))

    async def _poll(self, name: str, feed: PolledFeed) -> Examination:
        if (stream := self._first_stream(name, feed)) is None:
            return Examination("there is nothing to ask it for", "partly", "name its symbols, or mend the universe")

        now, length = self._clock.now(), bar_length(feed, stream)
        span = _INTRADAY_SPAN if 0 < length < HOUR else max(_SPAN, 3 * length)
        wanted, web = replace(self._plan.request(self._members, now - span), until=now), ReadOnlyWeb(self._web)
        page = await _unless(web.spent, _first(feed.fetch(stream, wanted, web), Page((), 0)))
        if page is None:
            return Examination(
                f"{stream}: it answers", "partly", "a whole page takes more requests; try `tidewheel fetch`"
            )
        self._members += page.universe
        bars = [event for event in page.events if isinstance(event, Bar)]
        if length and not bars:
            detail = _with_notes(f"{stream}: no bars in the last {span // DAY} days", page.notes)
            raise InputError(f"{detail}\nCheck the symbol's spelling, and this machine's clock")
        found = _contents(len(bars), _newest(bars), len(page.events) - len(bars), len(page.universe))
        return Examination(_with_notes(f"{stream}: sent {found}".removeprefix(": "), page.notes))

    async def _connect(self, feed: PushedFeed) -> Examination:
        """Listen only until it is connected. Nothing is acknowledged, and a listener of our own takes no session."""
        wanted = replace(self._plan.request(), listener=f"doctor {uuid4()}", is_trial=True)
        if await _first(feed.listen(wanted), None) is None:
            raise Unavailable("the connection ended at once")
        return Examination("connected; no message was waited for")

    def _first_stream(self, name: str, feed: PolledFeed) -> str | None:
        """A stream that a run would ask this feed for, or else any that it offers."""
        wanted = self._plan.request([member for member in self._members if member.end == FOREVER])
        offered, planned = feed.streams(wanted), set[tuple[str, str]]()
        with suppress(InputError):  # another feed's fault, which its own check reports
            planned.update(self._plan.servers.streams(wanted))
        return min(offered, key=lambda stream: (name, stream) not in planned, default=None)


async def _first(items: AsyncIterator[T], default: T) -> T:
    """The first item. The rest are never asked for, and a generator's connection is closed."""
    try:
        return await anext(aiter(items), default)
    finally:
        if close := getattr(items, "aclose", None):
            await close()


async def _unless(event: asyncio.Event, work: Coroutine[Any, Any, T]) -> T | None:
    """The result of some work, or None if the event is set first."""
    working, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        await end_tasks({working, waiting})


def _newest(events: Iterable[Event]) -> int:
    return max((event.known_at for event in events), default=0)


def _contents(bars: int, last_bar: int, events: int, members: int) -> str:
    parts = [f"{counted(bars, 'bar')} up to {iso(last_bar)}"] if bars else []
    parts += [counted(count, what) for count, what in ((events, "event"), (members, "member")) if count]
    return ", ".join(parts) or "nothing recent"


def _with_notes(detail: str, notes: Iterable[str]) -> str:
    return "\n".join([detail, *(f"note: {note}" for note in list(notes)[:3])])
