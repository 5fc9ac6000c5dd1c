"""A local stand-in for Yahoo's chart service, with the faults that its users have reported."""

import csv
import gzip
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from datetime import datetime, timedelta
from itertools import groupby
from math import prod
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
from msgspec.structs import replace

from tests.support.http import Response, Server
from tidewheel.daemon.core.events import Bar, Dividend, Split
from tidewheel.daemon.core.instruments import canonical
from tidewheel.daemon.core.symbols import is_pair
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, SECOND, in_new_york, new_york_time, to_datetime, to_time

CRUMB = "a-crumb"
TOO_MANY = Response("Too Many Requests", 429)
UNAUTHORIZED = Response({"finance": {"result": None, "error": {"code": "Unauthorized", "description": "Crumb"}}}, 401)

_LENGTHS = {"1m": MINUTE, "5m": 5 * MINUTE, "15m": 15 * MINUTE, "1h": HOUR, "1d": DAY}
_REACH_IN_DAYS = {"1m": 8, "5m": 60, "15m": 60, "1h": 730}
_COLUMNS = ("open", "high", "low", "close", "volume")
_TO_THE_OPEN = 9 * HOUR + 30 * MINUTE
_LONDON = ZoneInfo("Europe/London")
_START = attrgetter("start")


class Listing(NamedTuple):
    """What a chart's `meta` says of its ticker."""

    instrumentType: str = "EQUITY"
    exchangeName: str = "NYQ"
    exchangeTimezoneName: str = "America/New_York"
    currency: str = "USD"


class Yahoo(Server):
    """Serves true `Bar`s, `Split`s and `Dividend`s as Yahoo would at the time that `clock` gives, in microseconds.

    - Prices are adjusted for splits. The bar in progress is there with a false close, and its open is the latest price.
    - For five minutes after the open, a stock's row for today has yesterday's open. Its 1m rows have the true one.
    - A stock's row for the 12th of a month is null for three days from its close. `null_until` adds others.
    - A dividend is listed `dividend_delay` after its day begins.
    - The FX week starts on Monday at 00:00 in London, and ends with a flat bar after Friday's close, whose time the
      quote keeps all weekend. A daily FX row covers London's day, and its close is that day's first price.
    - A future's daily row is stamped at midnight in New York. On the evening before, it has that evening's date.
    - The first request for a crumb gets a 429, and a chart asked for with a wrong crumb gets a 401 with no `chart`.

    `table` is the feed's part of a config.
    """

    def __init__(self, events=(), clock=lambda: int(time.time() * SECOND)):
        super().__init__()
        self.clock = clock
        self.listings = {}  # by symbol, for whatever is neither a pair nor a stock on the NYSE
        self.bars, self.actions = defaultdict(list), defaultdict(list)
        self.broken = {}  # an answer to give instead, by symbol
        self.null_until = {}  # when a row is filled in, by symbol and start
        self.dividend_delay = 2 * DAY
        self.dividend_fields = {}  # any more that each dividend has
        self.capital_gain = 0  # listed beside each dividend
        self.crumb_refusals = [TOO_MANY]
        self.add(events)

    def add(self, events):
        for event in events:
            if not isinstance(event, Bar):
                self.actions[event.symbol].append(event)
            elif self._is_fx(event.symbol):
                self.bars[event.symbol] += _in_yahoos_week(event)
            else:
                self.bars[event.symbol].append(event)
                if event.length == DAY and in_new_york(event.start).day == 12:
                    self.null_until[event.symbol, event.start] = event.known_at + 3 * DAY
        for bars in self.bars.values():
            bars.sort(key=_START)

    def add_recorded(self, symbol, path):
        """Serve Yahoo's own hourly rows just as they are, from a gzipped CSV file that yfinance saved."""
        with gzip.open(path, "rt") as file:
            for row in csv.DictReader(file):
                start, prices = to_time(row["Datetime"]), (float(row[name.title()]) for name in _COLUMNS[:4])
                self.bars[symbol].append(Bar(start + HOUR, symbol, start, HOUR, *prices))

    @property
    def table(self):
        return {"use": "yahoo", "url": self.url, "requests_per_second": 1000}

    @property
    def charts(self):
        return [request for request in self.requests if "/chart/" in request.path]

    def _respond(self, request):
        """`fail_next` is for charts alone."""
        if "/chart/" in request.path:
            return super()._respond(request)
        self.requests.append(request)
        if request.path != "/v1/test/getcrumb":
            return Response("", 404)
        return self.crumb_refusals.pop(0) if self.crumb_refusals else Response(CRUMB)

    def answer(self, request):
        symbol, interval, now = canonical(request.path.rpartition("/")[2]), request.query["interval"], self.clock()
        first, last = (int(request.query[name]) * SECOND for name in ("period1", "period2"))
        if symbol in self.broken:
            return self.broken[symbol]
        if request.query.get("crumb", CRUMB) != CRUMB:
            return UNAUTHORIZED
        if symbol not in self.bars:
            return _error(404, "No data found, symbol may be delisted")
        if (days := _REACH_IN_DAYS.get(interval)) and first < now - days * DAY:
            return _error(422, f"{interval} data not available. The range must be within the last {days} days.")

        actions = [each for each in self.actions[symbol] if each.known_at <= now]
        splits = [each for each in actions if isinstance(each, Split)]
        rows = self._rows(symbol, _LENGTHS[interval], first, last, now, splits)
        result = {"meta": self._meta(symbol, now, splits), "indicators": {"quote": [{}]}}
        if rows:
            result["timestamp"], *columns = zip(*rows, strict=True)
            result["indicators"]["quote"] = [dict(zip(_COLUMNS, columns, strict=True))]
            result["events"] = self._events(actions, first, last, now, splits)
        return {"chart": {"error": None, "result": [result]}}

    def _is_fx(self, symbol):
        return is_pair(symbol)

    def _rows(self, symbol, length, first, last, now, splits):
        bars, fx = self.bars[symbol], self._is_fx(symbol)
        begun = bisect_right(bars, now, key=_START)
        asked = bars[bisect_left(bars, first, key=_START) : min(begun, bisect_left(bars, last, key=_START))]
        shown = [bar for bar in asked if bar.length == length]
        if not shown and fx and length == DAY:
            shown = _londons_days([_so_far(bar, now) for bar in asked])
        elif not shown and not fx and length == MINUTE:
            shown = [minute for bar in asked if bar.length == DAY for minute in _minutes(bar, min(now, last - 1))]

        rows = [_row(_so_far(bar, now), splits) for bar in shown]
        for row, bar in zip(rows, shown, strict=True):
            if bar.known_at <= now < self.null_until.get((symbol, bar.start), 0):
                row[1:] = [None] * len(_COLUMNS)
            if length == DAY and self.listings.get(symbol, Listing()).instrumentType == "FUTURE":
                row[0] = min(now, new_york_time(in_new_york(bar.known_at).date())) // SECOND
        if shown and shown[-1].known_at > now:
            if length < DAY and now // SECOND > rows[-1][0]:  # the last trade comes as a row of its own
                rows.append([now // SECOND, *rows[-1][1:5], 0])
            elif length == DAY and not fx and begun > 1 and now < shown[-1].start + 5 * MINUTE:
                rows[-1][1] = _row(bars[begun - 2], splits)[1]
        return rows

    def _meta(self, symbol, now, splits):
        usual = Listing("CURRENCY", "CCY", "Europe/London", symbol[3:]) if self._is_fx(symbol) else Listing()
        bars, listing = self.bars[symbol], self.listings.get(symbol, usual)
        meta = {**listing._asdict(), "symbol": symbol, "priceHint": 4, "validRanges": ["1d", "5d", "max"]}
        if begun := bisect_right(bars, now, key=_START):
            newest = bars[begun - 1]
            meta["regularMarketPrice"] = _row(_so_far(newest, now), splits)[4]
            meta["regularMarketTime"] = min(now, newest.known_at - SECOND) // SECOND
        return meta

    def _events(self, actions, first, last, now, splits):
        events = defaultdict(dict)
        for action in actions:
            if not first <= (stamp := action.known_at + _TO_THE_OPEN) < last:
                continue
            entry = {"date": stamp // SECOND}
            if not isinstance(action, Dividend):
                ratio = {"numerator": action.ratio, "denominator": 1, "splitRatio": f"{action.ratio}:1"}
                events["splits"][stamp // SECOND] = entry | ratio
            elif action.known_at + self.dividend_delay <= now:
                amount = action.amount / _scale(action, splits)
                events["dividends"][stamp // SECOND] = entry | {"amount": amount} | self.dividend_fields
                if self.capital_gain:
                    events["capitalGains"][stamp // SECOND] = entry | {"amount": self.capital_gain}
        return events


def _scale(event, splits):
    return prod(split.ratio for split in splits if split.known_at > event.known_at)


def _row(bar, splits):
    scale = _scale(bar, splits) if splits else 1
    prices = np.array([bar.open / scale, bar.high / scale, bar.low / scale, bar.close / scale], np.float32)
    return [bar.start // SECOND, *prices.tolist(), round(bar.volume * scale) if bar.volume > 0 else 0]


def _so_far(bar, now):
    return bar if bar.known_at <= now else replace(bar, high=bar.open, low=bar.open, close=bar.open)


def _minutes(day, until):
    starts = range(day.start, min(day.known_at, until + 1), MINUTE)
    return [Bar(start + MINUTE, day.symbol, start, MINUTE, *[day.open] * 4) for start in starts]


def _london_midnight(day):
    return to_time(datetime(day.year, day.month, day.day, tzinfo=_LONDON))


def _london_date(bar):
    return to_datetime(bar.start).astimezone(_LONDON).date()


def _in_yahoos_week(bar):
    """What Yahoo makes of a true FX bar: nothing, the bar, or on Friday evening the bar and a stray one."""
    day = _london_date(bar)
    closes = new_york_time(day + timedelta(days=4 - day.weekday()), 17)
    if bar.start >= closes:
        return []
    stray = Bar(closes + bar.length, bar.symbol, closes, bar.length, *[bar.close] * 4)
    return [bar, stray] if bar.known_at == closes and bar.length < DAY else [bar]


def _londons_days(bars):
    days = []
    for day, (first, *rest) in groupby(bars, _london_date):
        start, high, low = _london_midnight(day), first.high, first.low
        for bar in rest:
            high, low = max(high, bar.high), min(low, bar.low)
        days.append(Bar(start + DAY, first.symbol, start, DAY, first.open, high, low, first.open))
    return days


def _error(status, description):
    return Response({"chart": {"result": None, "error": {"code": "Error", "description": description}}}, status)
