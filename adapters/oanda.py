"""Candles and quotes of FX and metals, with bid and ask, from an OANDA practice account."""

from collections.abc import AsyncIterator, Sequence
from datetime import datetime
from math import nan
from typing import ClassVar, Literal
from urllib.parse import urlsplit

import msgspec

from tidewheel.adapters.replies import decoded
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import Bar, Event, Quote
from tidewheel.daemon.core.feed import BarFeed, DataRequest, Page, RateLimit, Web
from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.core.secrets import secret
from tidewheel.daemon.core.terms import AssetClass
from tidewheel.daemon.core.times import duration, iso, to_time

_LIMIT = RateLimit("oanda", 20)
_PAGE = 5000  # candles: the most that OANDA gives
_REVISION = 2  # of how candles become bars; a new one starts a new cache
_GRANULARITIES = {"5s": "S5", "1m": "M1", "5m": "M5", "15m": "M15", "30m": "M30", "1h": "H1", "4h": "H4", "1d": "D"}


class _Side(msgspec.Struct, rename={"open": "o", "high": "h", "low": "l", "close": "c"}):
    open: float
    high: float
    low: float
    close: float


class _Candle(msgspec.Struct):
    time: datetime
    complete: bool
    bid: _Side
    ask: _Side

    def bar(self, symbol: str, length: int) -> Bar:
        """The candle at mid, with its spreads. OANDA's volume counts price updates, not units, so it is left out."""
        start, bid, ask = to_time(self.time), self.bid, self.ask
        mid = (bid.open + ask.open) / 2, (bid.high + ask.high) / 2, (bid.low + ask.low) / 2, (bid.close + ask.close) / 2
        spreads = ask.open - bid.open, ask.close - bid.close, ask.high - bid.high, ask.low - bid.low
        return Bar(start + length, symbol, start, length, *mid, nan, *spreads)


class _Reply(msgspec.Struct):
    candles: list[_Candle]


class OandaFeed(BarFeed):
    """Bars and quotes of FX and metals from an OANDA practice account."""

    kind: Literal["bars"] = "bars"
    interval: Literal["5s", "1m", "5m", "15m", "30m", "1h", "4h", "1d"] = "1h"
    token_from: str = "OANDA_TOKEN"  # the name of an environment variable or a systemd credential
    url: str = "https://api-fxpractice.oanda.com"

    asset_classes: ClassVar[frozenset[AssetClass]] = frozenset({"fx"})

    def check_access(self) -> None:
        if "fxtrade" in (urlsplit(self.url).hostname or ""):
            raise InputError("oanda takes only a practice account, since a live token can trade real money; remove url")
        if others := [symbol for symbol in self.symbols if self.instruments[canonical(symbol)].asset_class != "fx"]:
            raise InputError(f"oanda serves only pairs such as AUDCAD and XAUUSD, and not {', '.join(others)}")
        if not secret(self.token_from):
            raise InputError(
                "oanda needs a practice account's token in the environment variable or systemd credential that "
                'token_from names (OANDA_TOKEN by default); for prices with no key, write use = "yahoo"'
            )

    def identity(self) -> object:
        return self.url, self.interval, _REVISION

    def bar_length(self, symbol: str) -> int:
        return duration(self.interval)

    async def fetch(self, stream: str, wanted: DataRequest, web: Web) -> AsyncIterator[Page]:
        since, length, calendar = wanted.since, self.bar_length(stream), self.instruments[stream].calendar
        while since < wanted.until:
            query = {"granularity": _GRANULARITIES[self.interval], "from": iso(since), "count": str(_PAGE)}
            candles = await self._candles(stream, query, web)
            bars = [candle.bar(stream, length) for candle in candles if candle.complete]
            bars = [bar for bar in bars if since < bar.known_at <= wanted.until]
            since = bars[-1].known_at if bars else since
            # A late tick can make a candle after Friday's close.
            yield Page([bar for bar in bars if calendar.is_open(bar.start)], since)
            if len(candles) < _PAGE or not bars:
                return

    async def latest(self, symbol: str, now: int, web: Web) -> Sequence[Event]:
        # The newest five-second candle needs no account number. Its start is the earliest that its close can be from.
        candles = await self._candles(symbol, {"granularity": "S5", "count": "1"}, web)
        bars = [candle.bar(symbol, 0) for candle in candles[-1:]]
        opens, _ = self.instruments[symbol].calendar.session_at(now)
        return [Quote(now, symbol, bar.start, bar.close, bar.close_spread) for bar in bars if bar.start >= opens]

    async def _candles(self, symbol: str, query: dict[str, str], web: Web) -> list[_Candle]:
        reply = await web.get(
            f"{self.url.rstrip('/')}/v3/instruments/{symbol[:3]}_{symbol[3:]}/candles",
            limit=_LIMIT,
            params={**query, "price": "BA"},
            headers={"Authorization": f"Bearer {secret(self.token_from)}"},
        )
        return decoded(reply.content, _Reply, "OANDA sent something other than candles", strict=False).candles
