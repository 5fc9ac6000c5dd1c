"""Statements from the SEC's companyfacts, which are fetched again only when a company has filed a new report."""

import asyncio
from collections.abc import AsyncIterator
from datetime import date

import msgspec

from tidewheel.adapters.edgar.client import Sec
from tidewheel.adapters.formats import companyfacts
from tidewheel.adapters.replies import decoded
from tidewheel.daemon.core.errors import InputError, Unavailable
from tidewheel.daemon.core.events import Statement, in_order
from tidewheel.daemon.core.feed import DataRequest, Page, Web
from tidewheel.daemon.core.times import DAY, after_day

_SURELY_A_REPORT = 130 * DAY  # over so long, there is no need to ask whether there was one
_PATIENCE = 3 * DAY  # for a listed report's figures to appear; some amendments have none


class _Recent(msgspec.Struct, rename="camel"):
    form: list[str]
    filing_date: list[date]


class _Filings(msgspec.Struct):
    recent: _Recent


class _Submissions(msgspec.Struct):
    filings: _Filings


async def fetch_statements(sec: Sec, stream: str, wanted: DataRequest, web: Web) -> AsyncIterator[Page]:
    holders = companyfacts.tenures(await sec.companies(web, [stream], wanted))
    if not holders:  # the cursor stays, so that the whole history comes once there is a CIK
        note = f"No CIK is known for {stream}, so it has no statements; a universe file can give one"
        yield Page([], wanted.since, [note])
        return
    events, notes, cursor = [], [], wanted.until
    for cik, tenure in holders.items():
        if tenure.stop <= wanted.since:
            continue
        long_gone = wanted.until - wanted.since > _SURELY_A_REPORT
        if not (reports := [wanted.since] if long_gone else await _reports_listed(sec, cik, wanted, web)):
            continue
        content = await sec.data(web, f"/api/xbrl/companyfacts/CIK{cik:010}.json")
        statements = await asyncio.to_thread(_statements, content, stream) if content else []
        if not statements:
            notes.append(f"The SEC has no 10-Q or 10-K figures for {stream}, as with funds and foreign companies")
        events += [
            each for each in statements if wanted.since <= each.known_at <= wanted.until and each.known_at in tenure
        ]
        told = {each.known_at for each in statements}
        cursor = min([cursor, *(time - 1 for time in reports if time not in told and time > wanted.until - _PATIENCE)])
    yield Page(sorted(events, key=in_order), cursor, notes)


async def _reports_listed(sec: Sec, cik: int, wanted: DataRequest, web: Web) -> list[int]:
    """When each 10-Q or 10-K of the wanted span became known."""
    content = await sec.data(web, f"/submissions/CIK{cik:010}.json")
    if content is None:
        return []
    recent = decoded(content, _Submissions, "the SEC sent something other than a list of filings").filings.recent
    days = {day for form, day in zip(recent.form, recent.filing_date, strict=True) if form in companyfacts.REPORTS}
    return [time for time in map(after_day, days) if wanted.since < time <= wanted.until]


def _statements(content: bytes, symbol: str) -> list[Statement]:
    try:
        return companyfacts.parse(content).statements(symbol)
    except InputError as error:
        raise Unavailable(f"the SEC's reply for {symbol}: {error}") from None
