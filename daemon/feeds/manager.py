"""The way in for live data. Every feed's history, and then what is new, leave here as batches, ready for the engine."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tidewheel.daemon.core.calendars import next_rollover
from tidewheel.daemon.core.errors import first_failure
from tidewheel.daemon.core.events import Event, FeedCoverage, Quote, Rename, in_order
from tidewheel.daemon.core.feed import PolledFeed, PushedFeed
from tidewheel.daemon.core.times import FOREVER, HOUR, SECOND, Clock
from tidewheel.daemon.feeds.backfill import Backfill, in_batches
from tidewheel.daemon.feeds.batches import Batch, live_batches
from tidewheel.daemon.feeds.health import FeedHealth, FeedMonitor, RaiseAlert
from tidewheel.daemon.feeds.members import is_former_ticker
from tidewheel.daemon.feeds.plan import OUTSIDE, FeedPlan, Group, is_looked_up
from tidewheel.daemon.feeds.polling import listen, poll, watch_prices
from tidewheel.daemon.feeds.sequencer import Receipt, Sequencer
from tidewheel.daemon.feeds.servers import BarSeries
from tidewheel.daemon.feeds.supervision import Stream, SupervisedFeed, Timing, bar_length
from tidewheel.daemon.feeds.universe import UniverseTracker
from tidewheel.daemon.feeds.web import HttpWeb


class FeedManager:
    """Runs a daemon's feeds: it fetches what the ledger lacks, and then follows them.

    It raises `InputError` at once for a missing key, a symbol that no feed has, or a cache that cannot be written.
    """

    def __init__(
        self,
        plan: FeedPlan,
        clock: Clock,
        *,
        cursors: Mapping[tuple[str, str], int],
        last_bars: Mapping[BarSeries, int],
        waiting: Callable[[], Collection[str]],
        alert: RaiseAlert,
        name: str = "",
        last_events: Mapping[str, int] = {},
        timing: Timing = Timing(),  # noqa: B008 (frozen)
    ) -> None:
        self._plan, self._clock, feeds = plan, clock, plan.feeds
        for feed in feeds.values():
            feed.clock = clock
            feed.check_access()
        self._feeds, self._name, self._timing, self._waiting = feeds, name, timing, waiting
        self._cursors = dict(cursors)
        self._plan.check_served()
        self._web = HttpWeb(timing.reply)
        self._monitors = {name: FeedMonitor(name, alert, clock) for name in feeds}
        for each in last_events.keys() & feeds.keys():
            self._monitors[each].saw(min(last_events[each], clock.now()))
        self._sources = {
            name: SupervisedFeed(name, feed, self._monitors[name], self._web, timing)
            for name, feed in feeds.items()
            if isinstance(feed, PolledFeed)
        }
        self._universe = UniverseTracker(feeds, self._sources, clock)
        self._sequencer = Sequencer(self._plan, dict(last_bars), int(timing.pushed_bar * SECOND))
        self._unready = {strategy: self._plan.awaited_by(strategy) for strategy in plan.subscriptions}
        self._followed: set[tuple[str, str]] = set()
        self._bar_streams: list[Stream] = []
        self._priced: dict[str, Stream] = {}  # by symbol: the stream of its shortest bars, unless those are pushed
        self._unanswered: set[Stream] = set()
        self._caught_up: list[Group] = []
        self._arrived, self._orders_changed = asyncio.Event(), asyncio.Event()
        self._universe_known, self._renamed = asyncio.Event(), asyncio.Event()
        self._failure: Exception | None = None

    def health(self) -> list[FeedHealth]:
        return [monitor.report() for monitor in self._monitors.values()]

    def note_orders(self) -> None:
        """Look again at which symbols have orders waiting."""
        self._orders_changed.set()

    def note_outages(self) -> None:
        """Tell the engine for which symbols a feed has stopped answering, or resumed. An outage is not a delisting."""
        for stream in self._bar_streams:
            symbol, monitor = stream.name, stream.source.monitor
            is_out = monitor.is_failing(symbol) and not monitor.is_refused(symbol)
            if is_out != (stream in self._unanswered):
                self._unanswered ^= {stream}
                self._accept(
                    [FeedCoverage(self._clock.now(), stream.source.name, (symbol,), not is_out)], Receipt(monitor)
                )

    def bar_length(self, symbol: str) -> int:
        """The length of a symbol's shortest bars, as far as any feed can tell before one has come; or else zero."""
        pushed = (feed.bar_length(symbol) for feed in self._feeds.values() if isinstance(feed, PushedFeed))
        return self._sequencer.shortest(symbol) or min(filter(None, pushed), default=0)

    def set_aside(self, symbol: str, problem: str) -> None:
        """Count against a symbol's feed something that it has brought, and that cannot be true."""
        priced = (monitor for name, monitor in self._monitors.items() if "bars" in self._feeds[name].kinds)
        (self._sequencer.monitors.get(symbol) or next(priced)).rejected("unreadable", problem)

    async def ask_the_time(self, supposed: int) -> None:
        """Let the clock hear the time of the latest trade of a polled symbol in each market."""
        markets = {self._plan.instruments[stream.name].calendar: stream for stream in self._bar_streams}
        for stream in markets.values():
            with suppress(Exception):  # a feed that fails is reported by its polls
                async with asyncio.timeout(self._timing.reply):
                    for event in await stream.source.feed.latest(stream.name, supposed, self._web):
                        if isinstance(event, Quote):
                            self._clock.note_market_time(event.time)

    async def run(self, deliver: Callable[[Batch], None]) -> None:
        """Run until cancelled. Nothing is acknowledged before `deliver` has returned, and its failure ends the run."""
        self._commit = deliver
        try:
            async with self._web, asyncio.TaskGroup() as self._tasks:
                self._tasks.create_task(self._follow_universe())
                self._tasks.create_task(self._start_all())
                for name, feed in self._feeds.items():
                    if isinstance(feed, PushedFeed):
                        wanted = replace(self._plan.request(), listener=f"{self._name} {name}")
                        self._tasks.create_task(listen(feed, wanted, self._monitors[name], self._timing, self._accept))
                self._tasks.create_task(
                    watch_prices(self._priced, self._waiting, self._orders_changed, self._accept, self._timing.quote)
                )
                await self._pump()
        except ExceptionGroup as failures:
            error = first_failure(failures)
            raise error from error.__cause__

    def _deliver(self, batch: Batch) -> None:
        if self._failure:  # another task may get its turn before the run has ended
            raise self._failure
        try:
            self._commit(batch)
        except Exception as error:
            self._failure = error
            raise
        if self._universe.feeds and (batch.ready or any(type(event) is Rename for event in batch.events)):
            self._renamed.set()

    def _accept(self, events: Sequence[Event], receipt: Receipt, more: bool = False) -> None:
        self._sequencer.add(events, receipt, self._clock.now())
        if not more:
            self._arrived.set()

    async def _pump(self) -> None:
        while True:
            if self._sequencer.deadline == FOREVER:
                await self._arrived.wait()
            else:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min((self._sequencer.deadline - self._clock.now()) / SECOND, 30)):
                        await self._arrived.wait()
            self._arrived.clear()

            events, receipts = self._sequencer.drain(present := self._clock.now())
            batches = list(live_batches(events, present, self._plan))
            if cursors := {(r.monitor.health.name, r.cursor[0]): r.cursor[1] for r in receipts if r.cursor}:
                batches = batches or [Batch()]
                batches[-1].cursors = cursors
            for index, batch in enumerate(batches):
                if index:
                    await asyncio.sleep(0)
                self._deliver(batch)
            for receipt in receipts:
                if receipt.acknowledge:
                    receipt.acknowledge()

    async def _start_all(self) -> None:
        """Start each group when its history is in; or all at once if days were missed, as those need every price."""
        last_bars = self._sequencer.last_bars
        if last_bars and self._sources:  # until a stream has answered, its silence says nothing
            newest = max(last_bars.values())
            self._deliver(Batch([FeedCoverage(newest, name, (), False) for name in self._sources], is_history=True))
        missed_a_day = bool(last_bars) and next_rollover(max(last_bars.values())) < self._clock.now()
        known = {self._plan.group_of_symbol(symbol) for symbol, _ in last_bars}
        fetching = {group: self._tasks.create_task(self._fetch_history(group)) for group in self._plan.groups}
        if any(feed.kind in OUTSIDE for feed in self._feeds.values()):
            await asyncio.wait([fetching[self._plan.outside_group]], timeout=self._timing.outside)
            if fetching[self._plan.outside_group].done():
                await self._start(fetching.pop(self._plan.outside_group))
        if missed_a_day:
            await asyncio.wait([fetching[group] for group in known], timeout=self._timing.catch_up)
            together = [group for group in self._plan.groups if group in known and fetching[group].done()]
            await self._start(*map(fetching.pop, together))
        for history in fetching.values():
            self._tasks.create_task(self._start(history))

    async def _fetch_history(self, group: Group) -> Backfill:
        if group.stocks and self._universe.feeds:
            await self._universe_known.wait()
        streams = self._new_streams(group)
        for stream in streams:
            stream.source.monitor.backfills += 1
        return await self._backfill(group, streams, files=self._plan.is_used(group))

    async def _backfill(self, group: Group, streams: Sequence[Stream], files: bool) -> Backfill:
        wanted = replace(self._plan.request(self._universe.members), until=self._clock.now())
        backfill = Backfill(self._plan, group, streams, wanted, self._sequencer.last_bars)
        if files:
            await backfill.read_files(self._feeds, self._monitors, self._cursors)
        await backfill.fetch()
        for bars, receipt in backfill.backlog:
            self._accept(bars, receipt)
        if group is self._plan.news_group:
            backfill.add_events(self._universe.changes(wanted.until))
        for stream in streams:
            if stream.series in self._sequencer.last_bars:
                if stream.key in backfill.cursors or stream.source.monitor.is_refused(stream.name):
                    backfill.symbols.setdefault(stream.source.name, set()).add(stream.name)
                else:
                    self._unanswered.add(stream)
        for feed, symbols in backfill.symbols.items():
            backfill.add_events(self._sequencer.new_coverage(feed, sorted(symbols), backfill.first))
        return backfill

    async def _start(self, *histories: Awaitable[Backfill]) -> None:
        """Deliver these groups' history as one timeline, and then let their live events through."""
        backfills = await asyncio.gather(*histories)
        await self._deliver_history(backfills)
        for backfill in backfills:
            self._tasks.create_task(self._deliver_upcoming(backfill.upcoming))
            while backfill.streams and self._clock.now() - backfill.until > HOUR:  # so long that there is more to get
                backfill = await self._backfill(backfill.group, backfill.streams, files=False)
                await self._deliver_history([backfill])
            self._go_live(backfill)

    async def _deliver_history(self, backfills: Sequence[Backfill]) -> None:
        strategies = tuple(name for backfill in backfills for name in backfill.group.subscriptions)
        batches = in_batches(backfills)
        while events := await asyncio.to_thread(next, batches, None):
            self._deliver(Batch(events, is_history=True, strategies=strategies))
        if cursors := {key: cursor for backfill in backfills for key, cursor in backfill.cursors.items()}:
            self._deliver(Batch(cursors=cursors))

    async def _deliver_upcoming(self, events: Sequence[tuple[Event, FeedMonitor]]) -> None:
        """Bring each of the events that files list ahead, such as a split, when its time comes."""
        for event, monitor in sorted(events, key=lambda each: _when_to_bring(each[0])):
            await self._clock.sleep_until(_when_to_bring(event)[0])
            self._accept([event], Receipt(monitor))

    def _go_live(self, backfill: Backfill) -> None:
        group = backfill.group
        self._caught_up.append(group)
        ready = tuple(name for name, groups in self._unready.items() if groups.issubset(self._caught_up))
        self._unready = {name: groups for name, groups in self._unready.items() if name not in ready}
        for stream in backfill.streams:
            stream.source.monitor.backfills -= 1
            self._follow(stream, backfill.until if stream.key in backfill.cursors else 0)
        if ready:
            self._deliver(Batch(ready=ready))
        self._sequencer.open(group, self._clock.now())
        self._arrived.set()
        if len(self._caught_up) == len(self._plan.groups):
            self._note_what_is_unused()
        if group is self._plan.news_group:
            self._universe.note_unserved({symbol for symbol, _ in self._sequencer.last_bars}, self._monitors)

    def _new_streams(self, group: Group) -> list[Stream]:
        present, streams = self._clock.now(), []
        wanted = self._plan.request(self._universe.members, present - self._plan.history_span(group))
        for key in self._plan.streams(group, wanted):
            if key not in self._followed and not is_former_ticker(key[1], wanted.universe):
                self._followed.add(key)
                source, name = self._sources[key[0]], key[1]
                length = bar_length(source.feed, name)
                # The ledger may have its past under an old ticker, and must not get it again.
                since = self._sequencer.carry_over(self._universe.former_ticker(name), (name, length))
                since = since or max(0, present - self._plan.history_span(group, length))
                essential, new = group.names(name) or not group.subscriptions, key not in self._cursors
                streams.append(Stream(source, name, self._cursors.get(key, since), essential, new))
        return streams

    def _follow(self, stream: Stream, asked: int) -> None:
        if length := bar_length(stream.source.feed, stream.name):
            self._bar_streams.append(stream)
            self._sequencer.expect(stream.series)
            if length == self._sequencer.shortest(stream.name):
                self._priced[stream.name] = stream
            self.note_orders()
        self._tasks.create_task(
            poll(
                stream,
                asked,
                lambda: self._plan.request(self._universe.members),
                self._sequencer.last_bars,
                self._accept,
            )
        )

    async def _follow_universe(self) -> None:
        universe = self._universe
        if not universe.feeds:
            return
        await universe.read_files(self._monitors)
        await universe.refresh(insist=True)
        self._universe_known.set()
        self._tasks.create_task(self._follow_renames())
        monitor = self._monitors[next(iter(universe.feeds))]
        while True:
            await self._clock.sleep_until(universe.next_change())
            await universe.refresh()
            if self._plan.news_group in self._caught_up:
                self._accept(universe.changes(self._clock.now()), Receipt(monitor))
            self._follow_new_members()

    async def _follow_renames(self) -> None:
        """Follow a member to the ticker that a feed of prices gives it, since a list may be slow to, or never."""
        while True:
            await self._renamed.wait()
            self._renamed.clear()
            self._universe.read_cache()
            self._follow_new_members()

    def _follow_new_members(self) -> None:
        for group in self._caught_up:
            for stream in self._new_streams(group):
                self._follow(stream, 0)

    def _note_what_is_unused(self) -> None:
        for name, monitor in self._monitors.items():
            idle = monitor.report().state == "starting" and not monitor.health.to_backfill
            if idle and not isinstance(self._feeds[name], PushedFeed):
                monitor.succeeded("")
                monitor.note(["no strategy needs anything from it"])


def _when_to_bring(event: Event) -> tuple[int, int]:
    """Its time and rank. A figure comes a moment before it can be read, so that a timer of that instant has it."""
    time, rank = in_order(event)
    return time - SECOND * is_looked_up(event), rank
