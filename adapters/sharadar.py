"""Sharadar's fundamentals as reported, from Sharadar itself or through Nasdaq Data Link."""

import csv
import io
from collections.abc import AsyncIterator, Sequence
from typing import Any, Literal

import msgspec

from tidewheel.adapters.formats.fundamentals.reports import COLUMNS, read_reports, to_statements
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.table_parsing import parse_table
from tidewheel.adapters.polling import next_morning, wanted_stocks
from tidewheel.adapters.replies import decoded
from tidewheel.daemon.core.errors import InputError, Refused, Unavailable
from tidewheel.daemon.core.events import Statement, in_order
from tidewheel.daemon.core.feed import DataRequest, Page, PolledFeed, RateLimit, Web
from tidewheel.daemon.core.secrets import redact, secret
from tidewheel.daemon.core.times import DAY, to_datetime

_URLS = {"sharadar": "https://api.sharadar.com", "nasdaq": "https://data.nasdaq.com"}
_LIMIT = RateLimit("sharadar", calls=5)
_DIMENSIONS = ("ARQ", "ART")  # the MR dimensions are overwritten by restatements
_OVERLAP = 14 * DAY  # a row can be added days after its filing
_MOST_PAGES = 20  # one stock's whole history fits in one


class _Column(msgspec.Struct):
    name: str


class _Datatable(msgspec.Struct):
    columns: list[_Column]
    data: list[list[Any]]


class _NasdaqReply(msgspec.Struct):
    datatable: _Datatable | None = None
    meta: dict[str, Any] = {}
    quandl_error: dict[str, str] = {}


class SharadarFeed(PolledFeed):
    """Sharadar's as-reported fundamentals. It needs a subscription's key in SHARADAR_API_KEY."""

    kind: Literal["fundamentals"] = "fundamentals"
    api: Literal["sharadar", "nasdaq"] = "sharadar"  # who issued the key
    key_from: str = "SHARADAR_API_KEY"  # the name of an environment variable or a systemd credential
    symbols: tuple[str, ...] = ()  # the universe and the strategies' stocks if empty
    url: str = ""  # that of the `api` if empty

    def check_access(self) -> None:
        self._key()

    def identity(self) -> object:
        return self.api, self.url

    def streams(self, wanted: DataRequest) -> Sequence[str]:
        return wanted_stocks(self.symbols, wanted, self.instruments)

    def next_poll(self, stream: str, now: int) -> int:
        return next_morning(now)

    async def fetch(self, stream: str, wanted: DataRequest, web: Web) -> AsyncIterator[Page]:
        first_day = to_datetime(max(wanted.since - _OVERLAP, 0)).date().isoformat()
        download = self._from_nasdaq if self.api == "nasdaq" else self._from_sharadar
        notes: list[str] = []
        statements = _statements([table async for table in download(stream, first_day, web)], stream, notes)
        if not statements and wanted.until - wanted.since > 365 * DAY:
            notes.append(f"Sharadar has no as-reported statements of {stream} for this key")
        yield Page(
            sorted((each for each in statements if each.known_at <= wanted.until), key=in_order), wanted.until, notes
        )

    async def _from_sharadar(self, symbol: str, first_day: str, web: Web) -> AsyncIterator[bytes]:
        for dimension in _DIMENSIONS:
            params = {"ticker": symbol, "dimension": dimension, "from": first_day, "format": "csv"}
            reply = await web.get(
                f"{self._base}/v1.0/data/fundamentals",
                limit=_LIMIT,
                params={**params, "limit": 10_000},
                headers={"x-api-key": self._key()},
                accept=(401, 403),
            )
            if reply.status_code != 200:
                raise Refused(f'Sharadar refused {self.key_from} for {symbol}; a Nasdaq key needs api = "nasdaq"')
            yield reply.content

    async def _from_nasdaq(self, symbol: str, first_day: str, web: Web) -> AsyncIterator[bytes]:
        params = {"ticker": symbol, "dimension": ",".join(_DIMENSIONS), "datekey.gte": first_day}
        for _ in range(_MOST_PAGES):
            reply = await web.get(
                f"{self._base}/api/v3/datatables/SHARADAR/SF1.json",
                limit=_LIMIT,
                params=params,
                headers={"x-api-token": self._key()},
                accept=(400, 401, 403),
            )
            page = decoded(reply.content, _NasdaqReply, "Nasdaq Data Link sent something other than a table")
            if page.datatable is None:
                said = redact(page.quandl_error.get("message", "no table came"))[:300]
                raise Refused(f"Nasdaq Data Link: {said} (check {self.key_from} and its subscription to SF1)")
            # As CSV, it takes the same way as the other API's replies and a user's export.
            text = io.StringIO()
            csv.writer(text).writerows([[column.name for column in page.datatable.columns], *page.datatable.data])
            yield text.getvalue().encode()
            if not (cursor := page.meta.get("next_cursor_id")):
                return
            params["qopts.cursor_id"] = str(cursor)
        raise Unavailable(f"Nasdaq Data Link sent over {_MOST_PAGES} pages for {symbol} alone")

    @property
    def _base(self) -> str:
        return (self.url or _URLS[self.api]).rstrip("/")

    def _key(self) -> str:
        if not (key := secret(self.key_from)):
            raise InputError(f"the sharadar feed needs your API key; set {self.key_from}, or use edgar, which is free")
        return key


def _statements(tables: list[bytes], symbol: str, notes: list[str]) -> list[Statement]:
    settings, reports = FileSettings(kind="fundamentals", decimal="."), []
    try:
        for content in filter(bytes.strip, tables):
            table = parse_table(content, f"Sharadar's reply for {symbol}", settings, COLUMNS)
            table.require("period")
            if {label.upper() for label in table.labels("period")[0]} - {*_DIMENSIONS, ""}:
                raise Refused(f"Sharadar sent restated sample rows for {symbol}; check that the key has a subscription")
            reports += read_reports(table, notes, only=[symbol]) if len(table) else []
    except InputError as error:
        raise Unavailable(redact(str(error))) from None
    return to_statements(reports)
