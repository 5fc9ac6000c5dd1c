"""When markets are open. Calendars drive timers and staleness; the data decides whether there was a price."""

from abc import ABC, abstractmethod
from datetime import date, datetime, timedelta
from functools import cached_property
from zoneinfo import ZoneInfo

from tidewheel.daemon.core.times import DAY, HOUR, in_new_york, new_york_time, to_time

ROLLOVER_HOUR = 17  # in New York: where one FX day ends, financing is charged and equity is recorded
_ONE_DAY = timedelta(days=1)
_LONDON = ZoneInfo("Europe/London")
_FX_HOLIDAYS = {(12, 25), (1, 1)}  # month and day


class Calendar(ABC):
    """A market's sessions, each named by the New York date on which it closes."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __reduce__(self) -> str:
        return self.name  # another process has its own copy, so the sessions need not be sent

    @property
    def liquid(self) -> "Calendar":
        """The part of its hours in which every source has prices, so that silence is a fault."""
        return self

    @abstractmethod
    def is_session(self, day: date) -> bool: ...

    @abstractmethod
    def hours(self, day: date) -> tuple[int, int]:
        """The open and close of a day's session. A day with none gets the usual hours, since data may have it."""

    def sessions(self, first: date, last: date) -> list[date]:
        days = (first + timedelta(days=offset) for offset in range((last - first).days + 1))
        return [day for day in days if self.is_session(day)]

    def session_at(self, time: int) -> tuple[int, int]:
        """The hours of the session in progress, or else of the next one."""
        day = in_new_york(time).date()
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
            if time + span <= closes:
                return time + span
            span -= closes - time
            time = closes

    def next_bar_end(self, time: int, length: int) -> int:
        """When the bar ends that follows one that ended at `time`. A session's last bar is cut short at its close."""
        end = self.after_bars(time, length, 1)
        return min(end, self.next_close(time)) if length < DAY else end

    def after_bars(self, time: int, length: int, count: int) -> int:
        """When `count` more bars will have ended, after one that ended at `time`."""
        if length < DAY:
            return self.after_open_time(time, count * length)
        sessions_per_bar = max(1, length // DAY * 5 // 7)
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


class NyseCalendar(Calendar):
    """The New York Stock Exchange, with its holidays and half days."""

    # The library's default bounds follow today's date, which would break old replays and long-lived daemons.
    _FIRST, _LAST = date(1970, 1, 2), date(2060, 12, 31)

    @cached_property
    def _hours(self) -> dict[date, tuple[int, int]]:
        import exchange_calendars

        schedule = exchange_calendars.get_calendar("XNYS", start=str(self._FIRST), end=str(self._LAST)).schedule
        opens, closes = (schedule[edge].dt.as_unit("us").astype("int64").tolist() for edge in ("open", "close"))
        return dict(zip(schedule.index.date, zip(opens, closes, strict=True), strict=True))

    def is_session(self, day: date) -> bool:
        return day in self._hours if self._FIRST <= day <= self._LAST else day.weekday() < 5

    def hours(self, day: date) -> tuple[int, int]:
        return self._hours.get(day) or (new_york_time(day, 9, 30), new_york_time(day, 16))


FX = FxCalendar("FX")
LIQUID_FX = LiquidFxCalendar("LIQUID_FX")
NYSE = NyseCalendar("NYSE")


def next_rollover(time: int) -> int:
    """The first 17:00 in New York at or after `time`, on any day of the week."""
    evening = time // DAY * DAY + 21 * HOUR  # in UTC; in New York it is 16:00 or 17:00 of the same date
    rollover = evening + (ROLLOVER_HOUR - in_new_york(evening).hour) * HOUR
    return rollover if rollover >= time else next_rollover(evening + 3 * HOUR)
