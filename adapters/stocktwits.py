"""StockTwits' keyless symbol streams: the latest 30 posts a call, and 200 calls an hour."""

from collections import deque
from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote

import msgspec

from tidewheel.adapters.formats.social.fields import plain_text
from tidewheel.adapters.polling import is_us_stock
from tidewheel.adapters.replies import decoded, rate_limit_wait
from tidewheel.daemon.core.errors import InputError, Refused, Unavailable
from tidewheel.daemon.core.events import Event, Gap, Message
from tidewheel.daemon.core.feed import DataRequest, Page, PolledFeed, RateLimit, Web
from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, SECOND, WEEK, describe, to_time

_ROUTINE_SHARE = 0.8  # of the calls; the rest page back through busy streams
_MOST_PAGES = 10
_CALLS_FOR_A_SYMBOL = 8  # an hour, to follow it well
_LATE_LISTING = 2 * MINUTE  # a post may be this old before the stream shows it
_BRIEF_FAILURE = 30 * MINUTE  # paging back usually makes up for it


class _Symbol(msgspec.Struct):
    symbol: str


class _Tag(msgspec.Struct):
    basic: str | None = None


class _Entities(msgspec.Struct):
    sentiment: _Tag | None = None


class _Post(msgspec.Struct):
    """A post as StockTwits sends it. Nothing about its author is read."""

    id: int
    created_at: Annotated[datetime, msgspec.Meta(tz=True)]
    body: str | None = None
    symbols: list[_Symbol] | None = None
    entities: _Entities | None = None

    @classmethod
    def read(cls, json: msgspec.Raw) -> Self | None:
        try:
            return msgspec.json.decode(json, type=cls)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None

    @property
    def posted_at(self) -> int:
        return to_time(self.created_at)

    def message(self, known_at: int, stream: str) -> Message:
        symbols = tuple(dict.fromkeys([*(canonical(each.symbol) for each in self.symbols or ()), stream]))
        said = self.entities.sentiment.basic if self.entities and self.entities.sentiment else None
        tag = {"Bullish": 1, "Bearish": -1}.get(said or "", 0)
        return Message(known_at, str(self.id), min(self.posted_at, known_at), symbols, tag, plain_text(self.body or ""))


class _Cursor(msgspec.Struct):
    more: bool = True


class _Reply(msgspec.Struct):
    messages: list[msgspec.Raw]
    cursor: _Cursor = msgspec.field(default_factory=_Cursor)


class StockTwitsFeed(PolledFeed):
    """Posts from StockTwits, from now on. It has no history to give."""

    kind: Literal["messages"] = "messages"
    symbols: tuple[str, ...] = ()  # if empty, the stocks that strategies name
    calls_per_hour: Annotated[int, msgspec.Meta(ge=10, le=100_000)] = 200
    url: str = "https://api.stocktwits.com/api/2"

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self._limit = RateLimit("stocktwits", self.calls_per_hour, 3600)
        self._followed = 1
        self._newest: dict[str, int] = {}  # the highest id delivered, by stream
        self._extra_calls: deque[int] = deque()

    def identity(self) -> object:
        return self.url

    def streams(self, wanted: DataRequest) -> Sequence[str]:
        named = dict.fromkeys(map(canonical, self.symbols or wanted.symbols))
        stocks = [symbol for symbol in named if is_us_stock(self.instruments[symbol])]
        if not 0 < len(stocks) <= self.calls_per_hour // 2:
            raise InputError(
                f"stocktwits is asked for {len(stocks)} stocks; at {self.calls_per_hour} calls an hour it can follow "
                f"about {self.calls_per_hour // _CALLS_FOR_A_SYMBOL}, so list those in its symbols = [...]"
            )
        self._followed = len(stocks)
        return stocks

    def next_poll(self, stream: str, now: int) -> int:
        return now + self._interval

    async def fetch(self, stream: str, wanted: DataRequest, web: Web) -> AsyncIterator[Page]:
        if wanted.until < self.clock.now() - 3 * HOUR:  # the stream would answer with today's posts, whatever we ask
            return
        fresh_start = wanted.until - wanted.since > WEEK
        since = wanted.until - DAY if fresh_start else wanted.since
        try:
            posts, complete, unreadable = await self._walk_back(stream, since, 1 if fresh_start else _MOST_PAGES, web)
        except (Refused, Unavailable):
            if (now := self.clock.now()) - since > self._interval + _BRIEF_FAILURE and not fresh_start:
                yield Page([Gap(now, stream, since)], wanted.since)
            raise
        now = self.clock.now()
        events: list[Event] = [post.message(now, stream) for post in posts]
        notes = [f"{stream}: some posts could not be read, and were left out"] if unreadable else []
        if not complete:
            events.append(Gap(now, stream, since))
            notes += [] if fresh_start else [f"{stream}: too many posts to keep up with, so gaps are recorded"]
        elif stream not in self._newest:
            events.append(Gap(now, stream, now))  # ends any gap that a file has left open
        yield Page(events, wanted.until, notes)
        self._newest[stream] = max((post.id for post in posts), default=self._newest.get(stream, 0))

    @property
    def _interval(self) -> int:
        return max(MINUTE, round(HOUR * self._followed / (self.calls_per_hour * _ROUTINE_SHARE)))

    async def _walk_back(self, stream: str, since: int, pages: int, web: Web) -> tuple[list[_Post], bool, bool]:
        """The new posts, oldest first; whether they are all of them; and whether any could not be read."""
        newest = self._newest.get(stream)
        found: dict[int, _Post] = {}
        complete = unreadable = False
        for page in range(pages):
            if page and not self._spare_call():
                break
            reply = await self._get(stream, {"max": min(found) - 1} if found else {}, web)
            posts = [post for post in map(_Post.read, reply.messages) if post]
            if reply.messages and not posts:
                raise Unavailable(f"StockTwits sent posts about {stream} in a form that cannot be read")
            unreadable |= len(posts) < len(reply.messages)
            new = [post for post in posts if (post.id > newest if newest else post.posted_at >= since - _LATE_LISTING)]
            count = len(found)
            found |= {post.id: post for post in new}
            complete = len(new) < len(posts) or not posts or not reply.cursor.more
            if complete or len(found) == count:
                break
        return [found[number] for number in sorted(found)], complete, unreadable

    def _spare_call(self) -> bool:
        """Take a call for paging back, if the symbols' routine polls leave one over."""
        now = self.clock.now()
        while self._extra_calls and self._extra_calls[0] <= now - HOUR:
            self._extra_calls.popleft()
        if spare := len(self._extra_calls) < self.calls_per_hour - self._followed * HOUR / self._interval:
            self._extra_calls.append(now)
        return spare

    async def _get(self, stream: str, params: dict[str, str | int], web: Web) -> _Reply:
        url = f"{self.url.rstrip('/')}/streams/symbol/{quote(stream, safe='')}.json"
        reply = await web.get(url, limit=self._limit, params=params, accept=(401, 403, 404, 429))
        if reply.status_code in (401, 403):
            raise Refused(
                f"StockTwits refused access ({reply.status_code}). It does not serve every client, and Tidewheel does "
                "not get around that; send messages by file or MQTT instead"
            )
        if reply.status_code == 404:
            raise Refused(f"StockTwits does not know the symbol {stream}; remove it from the feed's symbols")
        if wait := rate_limit_wait(reply, self.clock.now(), HOUR):
            web.pause(self._limit, wait)
        if reply.status_code == 429:
            raise Unavailable(f"StockTwits' rate limit is used up for {describe(round(wait * SECOND))}", wait)
        return decoded(reply.content, _Reply, f"StockTwits' answer for {stream} is not a stream of posts")
