"""Alpaca's market data API. Callers ask about one symbol each, and share requests."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from datetime import date, timedelta
from typing import Generic, TypeVar

import msgspec

from tidewheel.adapters.alpaca.actions import TYPES, Record
from tidewheel.adapters.alpaca.batching import Batcher
from tidewheel.adapters.alpaca.rows import Row, Snapshot
from tidewheel.adapters.replies import decoded, rate_limit_wait
from tidewheel.daemon.core.errors import Refused, Unavailable
from tidewheel.daemon.core.feed import RateLimit, Reply, Web
from tidewheel.daemon.core.secrets import redact
from tidewheel.daemon.core.times import MINUTE, SECOND, Clock, in_new_york, iso

T = TypeVar("T")

_LIMIT = RateLimit("alpaca data", 180, 60)  # the free plan allows 200, and `fetch` may run beside the daemon
_PAUSES = (0.25, 1.0)  # seconds between tries of a request, whose failure would be that of hundreds of streams
_PROCESSED_WITHIN = timedelta(days=120)  # actions are listed by that date, which for a dividend is when it is paid
_ACTIONS_STAY_FRESH = 5 * MINUTE
_TICKER = re.compile(r"[A-Z][A-Z0-9.]*")
_INVALID_SYMBOL = re.compile(rb'invalid symbol: ([^\s",]+)')


class _BarsPage(msgspec.Struct):
    bars: dict[str, msgspec.Raw] | None  # read symbol by symbol, so that an odd row fails only its own
    next_page_token: str | None = None


class _ActionsPage(msgspec.Struct):
    corporate_actions: dict[str, list[Record]]
    next_page_token: str | None = None


class _InvalidSymbol(Refused):
    def __init__(self, symbol: str) -> None:
        super().__init__(f"Alpaca does not know the symbol {symbol}")
        self.symbol = symbol


class _Answer(Generic[T]):
    """What a shared request has brought for each symbol."""

    def __init__(self) -> None:
        self.found: defaultdict[str, list[T]] = defaultdict(list)
        self.invalid: set[str] = set()

    def of(self, symbol: str) -> list[T]:
        if symbol in self.invalid:
            raise _InvalidSymbol(symbol)
        return self.found[symbol]


class Client:
    def __init__(self, url: str, headers: Mapping[str, str], clock: Clock) -> None:
        self._url, self._headers, self._clock = url.rstrip("/"), headers, clock
        self._bars = Batcher[tuple[str, int, int], _Answer[msgspec.Raw]]()
        self._actions = Batcher[tuple[str, date], _Answer[Record]]()
        # Each waiting order keeps its own rhythm. The spacing keeps them from using up the rate limit.
        self._snapshots = Batcher[str, _Answer[msgspec.Raw]](spacing=1.0)
        self._recent_actions: dict[str, tuple[int, date, list[Record]]] = {}  # when asked for, and from which day

    async def bars(self, web: Web, symbol: str, start: int, end: int, query: Mapping[str, str]) -> list[Row]:
        """A symbol's raw rows that are stamped in this span, and perhaps some around it."""

        async def send(asks: list[tuple[str, int, int]]) -> _Answer[msgspec.Raw]:
            symbols, starts, ends = zip(*asks, strict=True)
            span = {"start": iso(min(starts) // SECOND * SECOND), "end": iso(max(ends) // SECOND * SECOND)}
            params = {**query, **span, "adjustment": "raw", "limit": "10000"}
            answer = _Answer[msgspec.Raw]()
            async for page in self._pages(web, "/v2/stocks/bars", symbols, params, _BarsPage, answer.invalid):
                for each, rows in (page.bars or {}).items():
                    answer.found[each].append(rows)
            return answer

        # Only like spans share a request, or one new stock would have years fetched again for all the others.
        size = (end - start).bit_length()
        key = web, *query.items(), size, start >> size
        parts = (await self._bars.join(key, (_checked(symbol), start, end), send)).of(symbol)
        odd = f"Alpaca sent something other than bars of {symbol}"
        return [row for part in parts for row in decoded(part, list[Row] | None, odd) or ()]  # type: ignore[arg-type]

    async def actions(self, web: Web, symbol: str, since: date) -> list[Record]:
        """Every action that names a symbol and was processed since a day, or is yet to be."""
        now = self._clock.now()
        today = in_new_york(now).date()

        async def send(asks: list[tuple[str, date]]) -> _Answer[Record]:
            symbols, days = zip(*asks, strict=True)
            params = {"start": str(min(days)), "end": str(today + _PROCESSED_WITHIN), "types": TYPES, "limit": "1000"}
            answer = _Answer[Record]()
            async for page in self._pages(web, "/v1/corporate-actions", symbols, params, _ActionsPage, answer.invalid):
                for kind, listed in page.corporate_actions.items():
                    for record in listed:
                        record.kind = kind.removesuffix("s")
                        for each in record.symbols:
                            answer.found[each].append(record)
            return answer

        asked, first, records = self._recent_actions.get(symbol, (0, today, []))
        if since < first or not 0 <= now - asked < _ACTIONS_STAY_FRESH:
            key = web, abs(today - since).days.bit_length()
            records = (await self._actions.join(key, (_checked(symbol), since), send)).of(symbol)
            self._recent_actions[symbol] = now, since, records
        return [each for each in records if (each.process_date or today) >= since]

    async def snapshot(self, web: Web, symbol: str, feed: str) -> Snapshot:
        """A symbol's latest quote and daily bar."""

        async def send(symbols: list[str]) -> _Answer[msgspec.Raw]:
            answer, path = _Answer[msgspec.Raw](), "/v2/stocks/snapshots"
            async for page in self._pages(web, path, symbols, {"feed": feed}, dict[str, msgspec.Raw], answer.invalid):
                answer.found.update({each: [snapshot] for each, snapshot in page.items()})
            return answer

        found = (await self._snapshots.join((web, feed), _checked(symbol), send)).of(symbol)
        odd = f"Alpaca sent something other than a snapshot of {symbol}"
        return (found and decoded(found[0], Snapshot | None, odd)) or Snapshot()  # type: ignore[arg-type]

    async def _pages(
        self, web: Web, path: str, symbols: Iterable[str], params: Mapping[str, str], kind: type[T], invalid: set[str]
    ) -> AsyncIterator[T]:
        """Each page of an answer. One bad symbol fails a whole request, so it is put in `invalid` and left out."""
        tokens: list[str] = []
        while valid := sorted(set(symbols) - invalid):
            resume = {"page_token": tokens[-1]} if tokens else {}
            try:
                reply = await self._get(web, path, {"symbols": ",".join(valid), **params, **resume})
            except _InvalidSymbol as error:
                if tokens or error.symbol not in valid:
                    raise
                invalid.add(error.symbol)
                continue
            yield (page := decoded(reply.content, kind, "Alpaca sent something other than market data"))
            if not (token := getattr(page, "next_page_token", None)):  # a short page need not be the last
                return
            if token in tokens:
                raise Unavailable("Alpaca's pages go round in a circle")
            tokens.append(token)

    async def _get(self, web: Web, path: str, params: Mapping[str, str]) -> Reply:
        for pause in _PAUSES:
            try:
                return await self._get_once(web, path, params)
            except Unavailable:
                await asyncio.sleep(pause)
        return await self._get_once(web, path, params)

    async def _get_once(self, web: Web, path: str, params: Mapping[str, str]) -> Reply:
        reply = await web.get(
            self._url + path, limit=_LIMIT, params=params, headers=self._headers, accept=(400, 401, 403, 429)
        )
        if wait := rate_limit_wait(reply, self._clock.now(), MINUTE):
            web.pause(_LIMIT, wait)
        if reply.status_code != 200:
            raise _failure(reply)
        return reply


def _failure(reply: Reply) -> Refused | Unavailable:
    if reply.status_code == 429:
        return Unavailable("Alpaca answered 429: its rate limit is used up, perhaps by another program with this key")
    if b"recent SIP" in reply.content:
        return Unavailable("Alpaca's free plan holds back the last 15 minutes; this machine's clock may be fast")
    if reply.status_code != 400:
        return Refused(
            f"Alpaca refused the key ({reply.status_code}). Make a new one on the dashboard of your paper account, "
            "and set both its id and its secret; resetting the account voids the old key"
        )
    if named := _INVALID_SYMBOL.search(reply.content):
        return _InvalidSymbol(named[1].decode(errors="replace"))
    return Refused(f"Alpaca answered 400: {redact(reply.content[:20_000].decode(errors='replace'))[:200]}")


def _checked(symbol: str) -> str:
    """A symbol that can stand in a list of them."""
    if not _TICKER.fullmatch(symbol):
        raise _InvalidSymbol(symbol)
    return symbol
