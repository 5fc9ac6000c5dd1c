"""When markets are open. Calendars drive timers and staleness; the data decides whether there was a price."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from typing import Any
from zoneinfo import ZoneInfo

from tidewheel.daemon.core.errors import InputError, unknown
from tidewheel.daemon.core.times import DAY, HOUR, NEW_YORK, SECOND, in_new_york, new_york_time, to_time

ROLLOVER_HOUR = 17  # in New York: where one FX day ends, financing is charged and equity is recorded
_FIRST_SUNDAY = 3  # in days from the start of 1970
_ONE_DAY = timedelta(days=1)
_LONDON = ZoneInfo("Europe/London")
_FX_HOLIDAYS = {(12, 25), (1, 1)}  # month and day


class Calendar(ABC):
    """A market's sessions, each named by the local date on which it closes."""

    zone = NEW_YORK
    sessions_a_week = 5
    open_share = 5 / 7  # of all time, for which it is open

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Callable[[str], "Calendar"], tuple[str]]:
        return calendar_named, (self.name,)  # another process has its own copy, so the sessions need not be sent

    @property
    def liquid(self) -> "Calendar":
        """The part of its hours in which every source has prices, so that silence is a fault."""
        return self

    @abstractmethod
    def is_session(self, day: date) -> bool: ...

    @abstractmethod
    def hours(self, day: date) -> tuple[int, int]:
        """The open and close of a day's session. A day with none gets the usual hours, since data may have it."""

    def lunch(self, opens: int) -> tuple[int, int] | None:
        """The break in the session that opens at this time, if it has one."""
        return None

    def day_of(self, time: int) -> date:
        """The date on the market's own clock."""
        return datetime.fromtimestamp(time // SECOND, self.zone).date()

    def midnight(self, day: date) -> int:
        """When a date starts on the market's own clock. That is when the day's splits and dividends take effect."""
        return to_time(datetime(day.year, day.month, day.day, tzinfo=self.zone))

    def last_session(self, day: date) -> date:
        """This day, or else the last session before it."""
        while not self.is_session(day):
            day -= _ONE_DAY
        return day

    def sessions(self, first: date, last: date) -> list[date]:
        days = (first + timedelta(days=offset) for offset in range((last - first).days + 1))
        return [day for day in days if self.is_session(day)]

    def session_at(self, time: int) -> tuple[int, int]:
        """The hours of the session in progress, or else of the next one."""
        day = self.day_of(time)
        while not self.is_session(day) or self.hours(day)[1] <= time:
            day += _ONE_DAY
        return self.hours(day)

    def is_open(self, time: int) -> bool:
        return self.session_at(time)[0] <= time

    def next_open(self, time: int) -> int:
        """The first session open at or after `time`."""
        opens, closes = self.session_at(time)
        return opens if opens >= time else self.session_at(closes)[0]

    def next_close(self, time: int) -> int:
        """The first session close after `time`."""
        return self.session_at(time)[1]

    def after_open_time(self, time: int, span: int) -> int:
        """The moment at which the market has been open for `span` since `time`."""
        while True:
            opens, closes = self.session_at(time)
            time = max(time, opens)
            if (lunch := self.lunch(opens)) and time < lunch[1] and time + span > lunch[0]:
                time, span = lunch[1], span - max(lunch[0] - time, 0)
            if time + span <= closes:
                return time + span
            span -= closes - time
            time = closes

    def next_bar_end(self, time: int, length: int) -> int:
        """When the bar ends that follows one that ended at `time`. A close or a lunch break cuts it short."""
        end = self.after_bars(time, length, 1)
        if length >= DAY:
            return end
        opens, closes = self.session_at(time)
        if (lunch := self.lunch(opens)) and time <= lunch[1]:
            # Some sources count the afternoon's bars from the morning's open, so the first of them may be short.
            end = min(end, lunch[0] if time < lunch[0] else lunch[1] + length - (lunch[1] - opens) % length)
        return min(end, closes)

    def after_bars(self, time: int, length: int, count: int) -> int:
        """When `count` more bars will have ended, after one that ended at `time`."""
        if length < DAY:
            return self.after_open_time(time, count * length)
        sessions_per_bar = max(1, length // DAY * self.sessions_a_week // 7)
        for _ in range(count * sessions_per_bar):
            time = self.next_close(time)
        return time


class FxCalendar(Calendar):
    """Five days of 24 hours, from Sunday 17:00 to Friday 17:00 in New York."""

    @property
    def liquid(self) -> Calendar:
        return LIQUID_FX

    def is_session(self, day: date) -> bool:
        return day.weekday() < 5

    def hours(self, day: date) -> tuple[int, int]:
        return new_york_time(day - _ONE_DAY, ROLLOVER_HOUR), new_york_time(day, ROLLOVER_HOUR)


class LiquidFxCalendar(FxCalendar):
    """FX without Christmas and New Year, and opening at midnight in London after those and after a weekend."""

    def is_session(self, day: date) -> bool:
        holiday = day - _ONE_DAY if day.weekday() == 0 else day  # one on a Sunday is kept on the Monday
        return super().is_session(day) and {(day.month, day.day), (holiday.month, holiday.day)}.isdisjoint(_FX_HOLIDAYS)

    def hours(self, day: date) -> tuple[int, int]:
        opens, closes = super().hours(day)
        if not self.is_session(day - _ONE_DAY):
            opens = to_time(datetime(day.year, day.month, day.day, tzinfo=_LONDON))
        return opens, closes


class ContinuousCalendar(Calendar):
    """Every day of the week, from midnight to midnight in UTC."""

    zone, sessions_a_week, open_share = ZoneInfo("UTC"), 7, 1.0

    def is_session(self, day: date) -> bool:
        return True

    def hours(self, day: date) -> tuple[int, int]:
        return to_time(day), to_time(day) + DAY


class ExchangeCalendar(Calendar):
    """An exchange's holidays, half days and lunch breaks. Outside the years that are known, each week is usual."""

    # The library's default bounds follow today's date, which would break old replays and long-lived daemons.
    _FIRST, _LAST = date(1970, 1, 2), date(2060, 12, 31)

    @cached_property
    def _source(self) -> Any:
        import exchange_calendars

        # Only a calendar itself can tell how far back and ahead it reaches.
        kind = type(exchange_calendars.get_calendar(self.name)) if self is not NYSE else None
        first = max(self._FIRST, kind.bound_min().date()) if kind and kind.bound_min() else self._FIRST
        last = min(self._LAST, kind.bound_max().date()) if kind and kind.bound_max() else self._LAST
        return exchange_calendars.get_calendar(self.name, start=str(first), end=str(last))

    @cached_property
    def zone(self) -> ZoneInfo:  # type: ignore[override]
        return NEW_YORK if self is NYSE else ZoneInfo(str(self._source.tz))  # most runs then need not load the library

    @cached_property
    def open_share(self) -> float:  # type: ignore[override]
        if self is NYSE:
            return 0.18
        opens, closes = self.hours(self._bounds[1] + _ONE_DAY)
        lunch = max((end - start for start, end in self._breaks.values()), default=0)
        return (closes - opens - lunch) / DAY * 0.65

    @cached_property
    def _hours(self) -> dict[date, tuple[int, int]]:
        return dict(zip(self._source.schedule.index.date, _spans(self._source.schedule, "open", "close"), strict=True))

    @cached_property
    def _bounds(self) -> tuple[date, date]:
        return min(self._hours), max(self._hours)

    @cached_property
    def _breaks(self) -> dict[int, tuple[int, int]]:
        days = self._source.schedule.dropna()
        opens = (hours[0] for hours in _spans(days, "open", "close"))
        return dict(zip(opens, _spans(days, "break_start", "break_end"), strict=True))

    def is_session(self, day: date) -> bool:
        if self._bounds[0] <= day <= self._bounds[1]:
            return day in self._hours
        return bool(self._source.weekmask[day.weekday()] == "1")

    def hours(self, day: date) -> tuple[int, int]:
        if known := self._hours.get(day):
            return known
        source = self._source

        def usual(times: Sequence[tuple[Any, Any]], days_on: int) -> int:
            clock = [clock for since, clock in times if since is None or since.date() <= day][-1]
            return to_time(datetime.combine(day + timedelta(days_on), clock, self.zone))

        return usual(source.open_times, source.open_offset), usual(source.close_times, source.close_offset)

    def lunch(self, opens: int) -> tuple[int, int] | None:
        return self._breaks.get(opens)


def _spans(schedule: Any, start: str, end: str) -> Iterator[tuple[int, int]]:
    starts, ends = (schedule[edge].dt.as_unit("us").astype("int64").tolist() for edge in (start, end))
    return zip(starts, ends, strict=True)


FX = FxCalendar("FX")
LIQUID_FX = LiquidFxCalendar("LIQUID_FX")
ALWAYS = ContinuousCalendar("24/7")
NYSE = ExchangeCalendar("XNYS")
_BY_NAME: dict[str, Calendar] = {each.name: each for each in (FX, LIQUID_FX, ALWAYS, NYSE)}


def calendar_named(name: str) -> Calendar:
    """The calendar of "FX", of "24/7", or of any name or alias that exchange-calendars knows, in any letter case."""
    if (key := name.strip().upper()) not in _BY_NAME:
        import exchange_calendars

        known = {each: each for each in _BY_NAME if each != LIQUID_FX.name}
        known |= {
            each.upper(): exchange_calendars.resolve_alias(each) for each in exchange_calendars.get_calendar_names()
        }
        known |= {"NSE": "XBOM", "XNSE": "XBOM"}  # which keeps Bombay's hours and holidays
        if not (own := known.get(key)):
            raise InputError(unknown("calendar", name, known))
        _BY_NAME[key] = _BY_NAME.setdefault(own, ExchangeCalendar(own))
    return _BY_NAME[key]


def market_precedence(calendar: Calendar) -> tuple[bool, bool, str]:
    """The key by which one of several markets is chosen: New York, then another exchange, then FX, then coins."""
    return (
        calendar is not NYSE,
        not isinstance(calendar, ExchangeCalendar),
        "~" if calendar is ALWAYS else calendar.name,
    )


def next_rollover(time: int) -> int:
    """The first 17:00 in New York at or after `time`, on any day of the week."""
    day = time // DAY
    rollover = day * DAY + _rollover_in_utc((day - _FIRST_SUNDAY) // 7)
    return rollover if rollover >= time else next_rollover((day + 1) * DAY)


@cache
def _rollover_in_utc(week: int) -> int:
    """Its time of day in a week that starts on a Sunday, which is when New York changes its clocks."""
    evening = (_FIRST_SUNDAY + 7 * week) * DAY + 21 * HOUR  # in New York it is 16:00 or 17:00 of the same date
    return (21 + ROLLOVER_HOUR - in_new_york(evening).hour) * HOUR
