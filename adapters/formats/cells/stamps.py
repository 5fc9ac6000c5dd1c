"""Dates and times of day, in the spellings of vendors, programs and spreadsheets."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import date
from decimal import Decimal
from unicodedata import normalize

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidewheel.adapters.formats.cells import BLANKS, Column, factorize, labels, text_blocks, zones
from tidewheel.adapters.formats.settings import DateOrder
from tidewheel.daemon.core.arrays import Flags, Ints
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, SECOND, to_time

NO_TIME = -(2**62)
UNREADABLE = NO_TIME - 1
EARLIEST, LATEST = to_time(date(1800, 1, 1)), to_time(date(2200, 1, 1))

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:size]: month for month, name in enumerate(_MONTHS, 1) for size in (3, 4, 9)}
_WEEKDAY = re.compile(r"\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_ALL_NUMBERS = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d\d|\d{4})\.?", re.ASCII)
_YEAR_MONTH = re.compile(r"(?P<y>\d{4})(?:[-/ ]m?|m|\.?(?=\d\d))(?P<m>\d\d?|[a-z]{3,9})", re.ASCII)
_MONTH_YEAR = re.compile(r"(?P<m>[a-z]{3,9}|\d\d?(?=.\d{4}))[-/. ]+(?P<y>\d{4}|\d\d)", re.ASCII)
_NOT_YET = re.compile(r"present|current|9999-?12-?31|(12.31|31.12).9999", re.IGNORECASE)  # the end of an open span
_COUNT = re.compile(r"\d{5,19}(?:[.,]\d+)?", re.ASCII)
_CLOCK = re.compile(r"(\d\d?)[:.]?([0-5]\d)(?:[:.]?([0-5]\d)(?:[.,:](\d+))?)?\s*(?:([ap])\.?m\.?)?\s*(.*)", re.A | re.I)
_NO_DAY = re.compile(r"^(?:1899-12-3[01]|1900-01-01|12/30/1899)[T ]")  # what programs put before a time alone
_SHARE_OF_DAY = re.compile(r"0[.,]\d{3,}", re.ASCII)  # a spreadsheet's time, when it has lost its format
_EXPONENT = re.compile(r"\d[.,]\d{7,18}e\+?[01]\d", re.ASCII | re.I)  # with fewer digits, it has been rounded
_DAY_AND_CLOCK = r"(?s)^\s*(?P<day>.*?)(?:[Tt\s,_]+(?P<clock>\d\d?:\d\d.*?|\d{6}(?:[^\d].*?)?))?\s*$"
_YEAR_LAST = r"^(\w{3} \w{3} +\d\d? )(\d\d:.{1,20}) (\d{4})$"  # Tue Jan 16 10:00:00 +0000 2024
_ISO_MOMENT = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?"
_ISO = {
    pa.date32(): r"^\d{4}-\d\d-\d\d$",
    pa.timestamp("us"): _ISO_MOMENT + "$",
    pa.timestamp("us", "UTC"): _ISO_MOMENT + r"(Z|\+00:00)$",
}
_LONGEST = 60  # characters of a date or time
_SPREADSHEET_EPOCH = to_time(date(1899, 12, 30))


class Ambiguous(Exception):
    """The dates can be read in two ways. The message names the setting that chooses one."""


class Stamps(msgspec.Struct):
    """A column of dates or times, as written."""

    local: Ints  # the clock's reading, counted as if it were UTC; else NO_TIME or UNREADABLE
    offset: Ints  # how far that clock is ahead of UTC; NO_TIME where no zone is given
    timed: Flags  # there is a time of day

    @property
    def present(self) -> Flags:
        return self.local > NO_TIME

    @property
    def zoned(self) -> Flags:
        return self.offset > NO_TIME

    def as_times(self) -> "Stamps":
        """These stamps, with a date alone standing for its midnight, which some programs leave out."""
        return Stamps(self.local, self.offset, np.broadcast_to(True, len(self.local)))

    def midnights_as_dates(self) -> "Stamps":
        """These stamps; or their dates, if every one is a midnight."""
        if (dates := self.midnights()) is None:
            return self
        local = self.local.copy()
        local[self.present] = dates
        return Stamps(local, self.offset, np.zeros(len(local), bool))

    def midnights(self) -> Ints | None:
        """The dates, if every stamp is a midnight: as written, or in UTC or New York before a change of zone."""
        written = self.local[self.present]
        if not (written % DAY).any():
            return written
        if (written % HOUR).any() or not self.zoned[self.present].all() or not np.ptp(written):
            return None
        times = written - self.offset[self.present]
        return next((days for days in (times, zones.NEW_YORK_ZONE.to_local(times)) if not (days % DAY).any()), None)

    def at(self, clocks: Column) -> "Stamps":
        """These dates, at the times of day in another column."""
        texts, codes = labels(clocks)
        if all(text.isdecimal() for text in filter(None, texts)):  # 93000, which has lost its leading zero
            longest = max(map(len, texts), default=0)
            width = next((width for width in (2, 4, 6, 9) if longest <= width), 0)  # from hours to milliseconds
            texts = [text and re.sub(r"^(\d{6})(\d{3})$", r"\1.\2", text.zfill(width).ljust(4, "0")) for text in texts]
        elif any(map(_SHARE_OF_DAY.fullmatch, texts)):
            texts = list(map(_as_clock, texts))
        places = [name if zones.is_place(name := text.rpartition(" ")[2]) else "" for text in texts]
        parts = [_clock(text.removesuffix(place).rstrip()) for text, place in zip(texts, places, strict=True)]
        clock, offset = np.array(parts, np.int64).reshape(-1, 2)[codes].T
        timed = clock > NO_TIME
        local = np.where(self.present & timed, self.local // DAY * DAY + clock, self.local)
        local[clock == UNREADABLE] = UNREADABLE
        for place in set(places) - {""}:
            rows = (np.array(places) == place)[codes] & (local >= EARLIEST) & (local < LATEST)
            offset[rows] = local[rows] - zones.zone(place).to_utc(local[rows])
        return Stamps(local, np.where(offset > NO_TIME, offset, self.offset), self.timed | timed)


def stamps(column: Column, order: Callable[[], DateOrder]) -> Stamps:
    """Read a column. `order` is asked only if some date, such as 01/02/2024, needs it."""
    if pa.types.is_temporal(column.type) and not pa.types.is_time(column.type):
        read = _typed(column)
    elif pa.types.is_dictionary(column.type) and len(column):
        distinct, codes = factorize(column)
        read = stamps(distinct, order)
        return Stamps(read.local[codes], read.offset[codes], read.timed[codes])
    else:
        if pa.types.is_floating(column.type):  # Arrow would write Unix time with an exponent
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())
        parts = (msgspec.structs.astuple(_written(block, order)) for block in text_blocks(column))
        read = Stamps(*map(np.concatenate, zip(*parts, strict=True)))
    read.local[(read.local != NO_TIME) & ((read.local < EARLIEST) | (read.local >= LATEST))] = UNREADABLE
    return read


def date_order(cells: Collection[Column]) -> DateOrder:
    """Whether day or month comes first, by the dates that can be read in only one way."""
    texts = [text for column in cells for text in labels(_split(factorize(column)[0])[0])[0]]
    found = {match[0]: match.groups() for text in texts if (match := _ALL_NUMBERS.fullmatch(_plain(text)))}
    day_first, month_first, year_first = (
        {text: day for text, parts in found.items() if (day := _date(parts, order)) > NO_TIME}
        for order in ("dmy", "mdy", "ymd")
    )
    for_day, for_month = day_first.keys() - month_first.keys(), month_first.keys() - day_first.keys()
    fix = 'set date_order = "dmy" if the day comes first, or "mdy" if the month does'
    if min(len(for_day), len(for_month)) * 20 > max(len(for_day), len(for_month)):
        raise Ambiguous(f"{min(for_day)} has the day first but {min(for_month)} the month; correct the file, or {fix}")
    if len(for_day) == len(for_month) and day_first != month_first:
        example = next(text for text in day_first if day_first[text] != month_first[text])
        raise Ambiguous(f"no date tells whether {example} has the day or the month first; {fix}")
    chosen = day_first if len(for_day) > len(for_month) else month_first
    if len(year_first) >= len(chosen) > 1 and np.ptp([*year_first.values()]) * 10 < np.ptp([*chosen.values()]):
        raise Ambiguous(f'{min(chosen)} may have the year first; if so set date_order = "ymd", or else {fix}')
    return "dmy" if chosen is day_first else "mdy"


def is_date(text: str) -> bool:
    day = re.sub(r"[Tt\s,_]+(\d\d?:\d\d|\d{6}).*", "", text.strip()[:_LONGEST])
    return max(_day(day, lambda: "dmy")[0], _day(day, lambda: "mdy")[0]) > NO_TIME


def is_clock(text: str) -> bool:
    """Whether it is a time of day and no more."""
    word = text.rpartition(" ")[2]
    bare = text.removesuffix(word).rstrip() if zones.is_place(word) else text
    if bare.isdecimal():
        return len(bare) <= 9 and int(bare) < 240_000_000 and not (len(bare) == 8 and is_date(bare))
    return bool(_SHARE_OF_DAY.fullmatch(bare)) or _clock(bare)[0] > NO_TIME


def month_of(text: str) -> int:
    """The first instant of a month that is written with no day, as 2024-01, 2024M01, 1/2024 or Jan-24; or `NO_TIME`."""
    if not (match := _YEAR_MONTH.fullmatch(text.lower()) or _MONTH_YEAR.fullmatch(text.lower())):
        return NO_TIME
    return max(_date((match["y"], str(_MONTH_NUMBERS.get(match["m"], match["m"])), "1"), "ymd"), NO_TIME)


def iso_type(text: str) -> pa.DataType | None:
    """The type as which Arrow can itself read cells like this one."""
    return next((kind for kind, pattern in _ISO.items() if re.match(pattern, text)), None)


def _written(column: Column, order: Callable[[], DateOrder]) -> Stamps:
    kind = iso_type(pc.first(column).as_py() or "")
    if kind and pc.all(pc.match_substring_regex(column, _ISO[kind]), skip_nulls=False).as_py():
        with suppress(pa.ArrowInvalid):
            read = _typed(column.cast(kind))
            return Stamps(read.local, read.offset, np.broadcast_to(kind != pa.date32(), len(column)))
    days, clocks = _split(column)
    texts, codes = labels(days)
    local, offset = np.array([_day(text, order) for text in texts], np.int64).reshape(-1, 2)[codes].T
    return Stamps(local, offset, (offset > NO_TIME) | (local % DAY != 0)).at(clocks)


def _typed(column: Column) -> Stamps:
    """Stamps from a column of Arrow's own dates or timestamps."""
    moments = column.to_numpy().clip(np.datetime64("1700-01-01"), np.datetime64("2250-01-01"))  # so that none overflows
    times = np.where(np.isnat(moments), NO_TIME, moments.astype("datetime64[us]").view(np.int64))
    present = times > NO_TIME
    if zone := getattr(column.type, "tz", None):
        offset = np.zeros_like(times)
        offset[present] = zones.zone(zone).to_local(times[present]) - times[present]
        return Stamps(times + offset, offset, np.broadcast_to(True, len(times)))
    timed = (times[present] % DAY).any()  # a data frame has no other way to hold dates than as midnights
    return Stamps(times, np.broadcast_to(NO_TIME, len(times)), np.broadcast_to(timed, len(times)))


def _split(column: Column) -> tuple[Column, Column]:
    """Dates apart from times of day: each has few distinct values, which can then be read one by one."""
    text = pc.replace_substring_regex(column.cast(pa.string()), _YEAR_LAST, r"\1\3 \2")
    parts = pc.extract_regex(text, _DAY_AND_CLOCK)
    return pc.struct_field(parts, "day"), pc.struct_field(parts, "clock")


def _plain(text: str) -> str:
    return _WEEKDAY.sub("", text[:_LONGEST].lower()).strip(" ,'")


def _day(text: str, order: Callable[[], DateOrder]) -> tuple[int, int]:
    """A date's first instant, or the moment that a count stands for, and its offset from UTC."""
    text = normalize("NFKC", text)
    if _NOT_YET.fullmatch(text):
        return NO_TIME, NO_TIME
    if _EXPONENT.fullmatch(text):
        text = f"{Decimal(text.replace(',', '.')):f}"
    if _COUNT.fullmatch(text):
        return _counted(text)
    text = _plain(text)
    if text in BLANKS:
        return NO_TIME, NO_TIME
    if match := _ALL_NUMBERS.fullmatch(text):
        return _date(match.groups(), order()), NO_TIME
    parts = re.findall(r"[0-9]+|[^\W\d_]+", text)
    if len(parts) != 3 or re.match(r"\d\d?:", text):  # 09:05:00 is no day in May
        return UNREADABLE, NO_TIME
    spelled: DateOrder = "mdy" if parts[0].isalpha() else "ymd" if len(parts[0]) == 4 else "dmy"
    return _date([str(_MONTH_NUMBERS.get(part, part)) for part in parts], spelled), NO_TIME


def _date(parts: Collection[str], order: str) -> int:
    named = dict(zip(order, parts, strict=True))
    try:
        year = int(named["y"]) + {2: 2000 if named["y"] < "50" else 1900, 4: 0}[len(named["y"])]
        return to_time(date(year, int(named["m"]), int(named["d"])))
    except (ValueError, KeyError, OverflowError):
        return UNREADABLE


def _counted(text: str) -> tuple[int, int]:
    """Read digits alone: a spreadsheet's days, 20240131, 20240131143000, or Unix time in any unit."""
    whole, _, decimals = text.replace(",", ".").partition(".")
    fraction = float(f"0.{decimals}")
    if len(whole) == 5:
        return _SPREADSHEET_EPOCH + int(whole) * DAY + round(fraction * DAY / SECOND) * SECOND, NO_TIME
    if len(whole) in (8, 12, 14) and whole[:2] in ("19", "20"):
        day, clock = _date((whole[:4], whole[4:6], whole[6:8]), "ymd"), _clock(whole[8:] or "0000")[0]
        return (day + clock if min(day, clock) > NO_TIME else UNREADABLE), NO_TIME
    if len(whole) in (9, 10, 12, 13, 15, 16, 18, 19):
        per_second = 1000 ** ((len(whole) - 9) // 3)
        return (int(whole) * SECOND + round(fraction * SECOND)) // per_second, 0
    return UNREADABLE, NO_TIME


def _as_clock(share: str) -> str:
    """A share of a day, written as the time that it stands for."""
    if not re.fullmatch(r"0([.,]\d+)?", share, re.ASCII):
        return share
    seconds = round(float(share.replace(",", ".")) * DAY / SECOND)
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _clock(text: str) -> tuple[int, int]:
    """The time since midnight, and the offset from UTC."""
    if text.lower() in BLANKS:
        return NO_TIME, NO_TIME
    match = _CLOCK.fullmatch(_NO_DAY.sub("", text[:_LONGEST]))
    if not match:
        return UNREADABLE, NO_TIME
    hour, minute, second, fraction, half, zone = match.groups("")
    offset = zones.offset(zone) if zone else NO_TIME
    hours = int(hour) % 12 + 12 * (half.lower() == "p") if half else int(hour)
    clock = hours * HOUR + int(minute) * MINUTE + int(second or 0) * SECOND + int(fraction[:6].ljust(6, "0"))
    if offset is None or clock > DAY or (half and int(hour) > 12):
        return UNREADABLE, NO_TIME
    return clock, offset
