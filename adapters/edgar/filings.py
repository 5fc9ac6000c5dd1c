"""Forms 4 from EDGAR: past quarters from the data sets, past days from the daily index, and today from the feed.

The cursor passes a day only once that day's index has been read. So whatever the feed missed, by downtime or by
listing it late, is found the next morning.
"""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from datetime import date, timedelta
from functools import partial
from hashlib import sha256
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace
from tqdm import tqdm

from tidewheel.adapters.edgar.client import BLOCK_SECONDS, LIMIT, Sec
from tidewheel.adapters.edgar.listings import ListedFiling, data_set_paths, read_feed, read_index
from tidewheel.adapters.formats import form4
from tidewheel.adapters.formats.archives import files_in_download
from tidewheel.adapters.formats.filings import Issuers, Reader
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.daemon.core.errors import InputError, Refused, Unavailable, some
from tidewheel.daemon.core.events import Filing, in_order
from tidewheel.daemon.core.feed import DataRequest, Member, Page, Web
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, after_day, in_new_york, new_york_time

T = TypeVar("T")
DATA_SETS = "/data-research/sec-markets-data/insider-transactions-data-sets"
FEED = "/cgi-bin/browse-edgar"

_FORMS = ("4", "4/A")
_FIRST_DATA_SET = date(2006, 1, 1)
_OPEN_HOURS = range(6, 23)  # in New York: EDGAR's, and one more for the last filings to appear
_OVERLAP = 15 * MINUTE
_PAGE = 100
_FEED_DEPTH = 5100  # entries, past which the feed answers 503; the day's index has the rest
_END = attrgetter("end")
_TRIES = 3  # after which one filing no longer holds up the rest


class FilingPoller:
    def __init__(self, sec: Sec, served: Callable[[DataRequest], list[str]], whole_market: bool, every: int) -> None:
        self._sec, self._served, self._whole_market, self._every = sec, served, whole_market, every
        self._progress: dict[str, _Progress] = {}

    def streams(self, wanted: DataRequest) -> Sequence[str]:
        if self._whole_market:
            return ["form4-all"]
        stocks = self._stocks(wanted)
        ciks = sorted({(each.symbol, each.cik) for each in wanted.universe if each.cik and each.symbol in stocks})
        if not stocks:
            raise InputError(
                "the edgar feed has no stocks; give a `universe` or `symbols`, or set `whole_market = true`"
            )
        return [f"form4-{sha256(repr((stocks, ciks)).encode()).hexdigest()[:12]}"]

    def _stocks(self, wanted: DataRequest) -> list[str]:
        """The stocks served, past members included, so that a stream is the same whatever span is asked of it."""
        return self._served(replace(wanted, since=0))

    def next_poll(self, now: int) -> int:
        clock = in_new_york(now)
        busy = clock.weekday() < 5 and clock.hour in _OPEN_HOURS
        return now + self._every if busy else (now // HOUR + 1) * HOUR

    async def fetch(self, stream: str, wanted: DataRequest, web: Web) -> AsyncIterator[Page]:
        if stream not in self.streams(wanted):  # the universe has gained a stock, and so a new stream
            return
        progress = self._progress.get(stream) or _Progress()
        self._progress = {stream: progress}
        stocks = self._stocks(wanted)
        members = await self._sec.companies(web, stocks, wanted)
        fetch = _Fetch(self._sec, web, wanted, members, self._whole_market, progress)
        unknown = sorted(set(stocks) - {member.symbol for member in members})
        if unknown and unknown != progress.unknown and not self._whole_market:
            progress.notes.append(
                f"No CIK is known for {some(unknown, 20)}, so none of their filings are fetched (a fund has none)"
            )
        progress.unknown = unknown
        days = (wanted.until - fetch.cursor) // DAY
        with tqdm(
            desc="Form 4 history", total=days, unit=" days", delay=2, leave=False, disable=days < 2 or None
        ) as bar:
            async for page in fetch.pages():
                bar.update(days - (wanted.until - page.cursor) // DAY - bar.n)
                yield page


class _Progress:
    """What has been fetched, so that the SEC is not asked twice. Losing it in a restart loses no filing."""

    def __init__(self) -> None:
        self.listed_until = 0
        self.fetched: dict[str, Filing | None] = {}  # None once handed over, or if it is of no use
        self.failures: Counter[str] = Counter()
        self.unknown: list[str] = []
        self.notes: list[str] = []  # for the next page


class _Fetch:
    def __init__(
        self, sec: Sec, web: Web, wanted: DataRequest, members: list[Member], whole_market: bool, progress: _Progress
    ) -> None:
        self._sec, self._web, self._progress = sec, web, progress
        self.cursor, self._until = max(wanted.since, new_york_time(_FIRST_DATA_SET)), wanted.until
        self._members_until = None if whole_market else {each.cik: each.end for each in sorted(members, key=_END)}
        self._issuers = Issuers(members)

    async def pages(self) -> AsyncIterator[Page]:
        day, today = in_new_york(self.cursor).date(), in_new_york(self._until).date()
        data_sets = await self._data_sets() if today - day > timedelta(days=7) else {}
        while day < today:
            quarter = date(day.year, day.month - (day.month - 1) % 3, 1)
            if quarter in data_sets:
                filings = await self._quarter(data_sets[quarter], day)
                day = (quarter + timedelta(days=95)).replace(day=1)
                yield self._page(filings, new_york_time(day))
                continue
            # A day with no index is a holiday, or its index is not built yet. Only a later day's can tell.
            if (listings := await self._index(day)) is not None:
                yield self._page(await self._filings(listings), after_day(day))
                self._progress.fetched.clear()
                self._progress.failures.clear()
            day += timedelta(days=1)
        if self.cursor >= self._until:
            return

        current, is_whole = await self._current()
        listings = current if current is not None else await self._index(today) or []
        page = self._page(await self._filings(listings), self.cursor if current is not None else self._until)
        yield page
        self._progress.fetched.update((event.accession, None) for event in page.events if isinstance(event, Filing))
        if is_whole:
            self._progress.listed_until = self._until

    def _page(self, filings: Iterable[Filing], cursor: int) -> Page:
        self.cursor = min(cursor, self._until)
        events = (self._issuers.tie(filing) for filing in filings if filing.known_at <= self._until)
        notes, self._progress.notes = list(dict.fromkeys(self._progress.notes)), []
        return Page(sorted(events, key=in_order), self.cursor, notes)

    def _wants(self, form: str, cik: int | None) -> bool:
        return form in _FORMS and (self._members_until is None or self._members_until.get(cik, 0) > self.cursor)

    async def _data_sets(self) -> dict[date, str]:
        if not (paths := data_set_paths(await self._sec.www(self._web, DATA_SETS) or b"")):
            raise Unavailable(f"the SEC's page {DATA_SETS} is missing, or lists no data sets")
        return paths

    async def _archived(self, path: str, read: Callable[[bytes], T]) -> T | None:
        """Fetch an archived file. It is kept if there is a universe, whose new members would need it again."""
        return await self._sec.archived(self._web, path, read, keep=self._members_until is not None)

    async def _quarter(self, path: str, first: date) -> list[Filing]:
        if (found := await self._archived(path, partial(self._read_quarter, path, first))) is None:
            raise Unavailable(f"the SEC lists the data set {path}, but does not serve it")
        return found

    def _read_quarter(self, path: str, first: date, content: bytes) -> list[Filing]:
        reader, since = Reader(FileSettings(kind="filings")), new_york_time(first)
        filings = reader.filings(files_in_download(path.rpartition("/")[2], content))
        try:
            found = [each for each in filings if self._wants(each.form, each.issuer_cik) and each.known_at > since]
        except InputError as error:
            raise Unavailable(str(error)) from None
        if not reader.count:
            raise Unavailable(f"the SEC's data set {path} holds no filings")
        self._progress.notes += reader.notes()
        return found

    async def _index(self, day: date) -> list[ListedFiling] | None:
        path = f"/Archives/edgar/daily-index/{day.year}/QTR{(day.month + 2) // 3}/form.{day:%Y%m%d}.idx"
        try:
            return await self._archived(path, read_index) if day.weekday() < 5 else None
        except InputError as error:
            raise Unavailable(f"{path}: {error}") from None

    async def _current(self) -> tuple[list[ListedFiling] | None, bool]:
        """The feed's entries back to the last poll, or None if the time asked for is long past; and if all came."""
        floor = max(self.cursor, self._progress.listed_until - _OVERLAP)
        listings: list[ListedFiling] = []
        for start in range(0, _FEED_DEPTH, _PAGE):
            query = {"action": "getcurrent", "type": "4", "owner": "include", "output": "atom"}
            try:
                page = read_feed(await self._sec.www(self._web, FEED, {**query, "count": _PAGE, "start": start}) or b"")
            except (InputError, Unavailable) as error:
                pause = error.retry_after if isinstance(error, Unavailable) else None
                if start and not pause:  # what has come is of use, and the next poll tries for the rest
                    return listings, False
                raise Unavailable(f"the SEC's feed of current filings: {error}", pause) from None
            if page.updated > self._until + DAY:
                return None, True
            listings += [each for each in page.listings if floor <= each.known_at <= self._until]
            if page.entries < _PAGE or any(each.known_at < floor for each in page.listings[-1:]):
                break
        return listings, True

    async def _filings(self, listings: Iterable[ListedFiling]) -> list[Filing]:
        fetched = self._progress.fetched
        wanted = {each.accession: each for each in listings if each.may_be_issuer and self._wants(each.form, each.cik)}
        for accession, listing in wanted.items():
            if accession not in fetched:
                await self._download(listing)
        # A company is also listed for the forms that it files as another's owner.
        return [each for each in map(fetched.get, wanted) if each and self._wants(each.form, each.issuer_cik)]

    async def _download(self, listing: ListedFiling) -> None:
        accession = listing.accession
        try:
            filing = await self._archived(listing.path, partial(form4.parse, name=accession))
        except (Unavailable, Refused) as error:
            blocked = isinstance(error, Unavailable) and error.retry_after
            self._progress.failures[accession] += not blocked
            if blocked or self._progress.failures[accession] < _TRIES:
                raise Unavailable(str(error), blocked or None) from None
            self._progress.notes.append(f"Filing {accession} was passed over: {error}")
        except form4.RateLimited:
            self._web.pause(LIMIT, BLOCK_SECONDS)
            raise Unavailable("the SEC sent its rate-limit page in place of a filing", BLOCK_SECONDS) from None
        except InputError as error:
            self._progress.fetched[accession] = None
            self._progress.notes.append(f"Filing {accession} was rejected, as {error}")
        else:
            if filing:
                self._progress.fetched[accession] = filing
            else:
                self._progress.notes.append(f"Filing {accession} is listed, but the SEC does not serve it")
