"""The one way to the SEC: it says who is asking, keeps to one rate limit, and tells a block from a missing file."""

import asyncio
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

import msgspec

from tidewheel.adapters.edgar.downloads import Downloads
from tidewheel.adapters.formats.companyfacts import ciks_by_symbol
from tidewheel.daemon.core.errors import InputError, Refused, Unavailable
from tidewheel.daemon.core.feed import DataRequest, Member, RateLimit, Web
from tidewheel.daemon.core.times import DAY, FOREVER

T = TypeVar("T")
WWW_URL, DATA_URL = "https://www.sec.gov", "https://data.sec.gov"
LIMIT = RateLimit("sec", calls=5)  # half of what the SEC allows one user, over both hosts
BLOCK_SECONDS = 600.0  # asking again during a block extends it

_EMAIL = re.compile(r"[^\s@]+@[^\s@]+\.\w+")


class Sec:
    """`www` and `data` fetch a path from the SEC's two hosts. Both return None if there is no such file."""

    def __init__(self, contact: str, www_url: str, data_url: str, downloads: Downloads) -> None:
        self._agent = " ".join(unicodedata.normalize("NFKD", contact).encode("ascii", "ignore").decode().split())
        self._www_url, self._data_url = www_url.rstrip("/"), data_url.rstrip("/")
        self._downloads = downloads
        self._ciks: dict[str, int] = {}
        self._ciks_at = -FOREVER
        self._asking_for_ciks = asyncio.Lock()

    def check_contact(self) -> None:
        if len(self._agent) > 200 or not self._agent.isprintable() or not _EMAIL.search(self._agent):
            raise InputError(
                "the SEC requires your name and e-mail address with every request; "
                'give the edgar feed `contact = "Your Name you@your.domain"`, or set SEC_CONTACT'
            )

    async def www(self, web: Web, path: str, params: Mapping[str, str | int] | None = None) -> bytes | None:
        return await self._get(web, self._www_url + path, params)

    async def data(self, web: Web, path: str) -> bytes | None:
        return await self._get(web, self._data_url + path, None)

    async def archived(self, web: Web, path: str, read: Callable[[bytes], T], keep: bool) -> T | None:
        """Read a file that never changes. Only a file that could be read is kept, so as not to ask for it again."""
        url = self._www_url + path
        if (content := await asyncio.to_thread(self._downloads.get, url)) is not None:
            return await asyncio.to_thread(read, content)
        if (content := await self._get(web, url, None)) is None:
            return None
        found = await asyncio.to_thread(read, content)
        if keep:
            await asyncio.to_thread(self._downloads.add, url, content)
        return found

    async def companies(self, web: Web, symbols: Iterable[str], wanted: DataRequest) -> list[Member]:
        """The spells of these symbols that have a CIK: the universe's own, or else the SEC's for today's holder.

        A symbol that has left the universe is not looked up, as its ticker may since have gone to another company.
        """
        found = []
        for symbol in symbols:
            spells = [member for member in wanted.universe if member.symbol == symbol] or [Member(symbol)]
            for spell in spells:
                if spell.cik is None and spell.end == FOREVER:
                    spell = msgspec.structs.replace(spell, cik=(await self._todays_ciks(web, wanted.until)).get(symbol))
                if spell.cik is not None:
                    found.append(spell)
        return found

    async def _todays_ciks(self, web: Web, now: int) -> dict[str, int]:
        async with self._asking_for_ciks:
            if now - self._ciks_at > DAY:
                content = await self.www(web, "/files/company_tickers.json")
                try:
                    self._ciks = ciks_by_symbol(content or b"")
                except InputError as error:
                    raise Unavailable(str(error)) from None
                self._ciks_at = now
        return self._ciks

    async def _get(self, web: Web, url: str, params: Mapping[str, str | int] | None) -> bytes | None:
        self.check_contact()
        reply = await web.get(
            url, limit=LIMIT, params=params, headers={"User-Agent": self._agent}, accept=(403, 404, 429)
        )
        if reply.status_code == 200:
            return reply.content
        page = reply.content[:20_000].lower()
        if b"undeclared automated tool" in page:
            web.pause(LIMIT, BLOCK_SECONDS)
            raise Refused("the SEC does not accept this `contact`; give your real name and e-mail address")
        # A missing file can be a 403 too, but that comes from the SEC's storage as XML, not as a page for people.
        if reply.status_code == 429 or (reply.status_code == 403 and b"<html" in page):
            web.pause(LIMIT, BLOCK_SECONDS)
            raise Unavailable("the SEC has blocked this address for ten minutes for asking too fast", BLOCK_SECONDS)
        return None
