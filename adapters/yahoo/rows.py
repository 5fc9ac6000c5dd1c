"""Yahoo's rows as the bars, splits and dividends that traded."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.calendars import Calendar
from tidewheel.daemon.core.events import Action, Bar, Dividend, Split
from tidewheel.daemon.core.instruments import Instrument
from tidewheel.daemon.core.times import DAY, FOREVER, to_time


def as_traded(rows: pd.DataFrame, instrument: Instrument, length: int) -> tuple[list[Action], list[Bar]]:
    """Splits and dividends, and the bars of the open market, the last of which may still be forming.

    Yahoo divides old prices and dividends by every later split, even when asked not to.
    """
    if rows.empty:
        return [], []
    symbol, calendar = instrument.symbol, instrument.calendar
    index = pd.DatetimeIndex(rows.index)
    splits = rows["Stock Splits"].to_numpy(float)
    ratios = np.where(splits > 0, splits, 1.0)
    later_splits = np.cumprod(ratios[::-1])[::-1] / ratios
    prices = rows[["Open", "High", "Low", "Close"]].to_numpy(float) * later_splits[:, None]
    paid = _distributions(rows) * later_splits
    volumes = _units_traded(rows["Volume"].to_numpy(float) / later_splits, prices[:, 3], instrument)
    starts = index.as_unit("us").to_numpy("int64")

    actions, bars, opens, closes = list[Action](), list[Bar](), 0, 0
    columns = starts.tolist(), prices.tolist(), volumes.tolist(), ratios.tolist(), paid.tolist()
    for day, start, row, volume, ratio, dividend in zip(index.date, *columns, strict=True):
        if ratio != 1:
            actions.append(Split(calendar.midnight(day), symbol, ratio))
        if dividend > 0:
            actions.append(Dividend(calendar.midnight(day), symbol, _tidy(dividend)))
        if length == DAY:
            start = calendar.hours(day)[0]
        if start >= closes:
            opens, closes = calendar.session_at(start)
        if start >= opens and all(price > 0 for price in row):
            open_, high, low, close = map(_tidy, row)
            high, low = max(open_, high, close), min(open_, low, close)
            bars.append(Bar(min(start + length, closes), symbol, start, length, open_, high, low, close, volume))
    return actions, bars


def daily_bars(hours: Iterable[Bar], calendar: Calendar, since: int) -> Iterator[Bar]:
    """A bar for each session that opened at `since` or later, and whose last hour is among these."""
    for (opens, closes), group in groupby(hours, lambda hour: calendar.session_at(hour.start)):
        own = list(group)
        if opens >= since and own[-1].known_at == closes:
            high, low = max(hour.high for hour in own), min(hour.low for hour in own)
            yield Bar(closes, own[0].symbol, opens, DAY, own[0].open, high, low, own[-1].close)


def overwritten_from(last_trade: pd.Timestamp | None, calendar: Calendar) -> int:
    """The close of the day whose row may hold the next session's prices; `FOREVER` if there is none.

    A future's session opens on the evening before its date, and until midnight its prices carry the old date.
    """
    if last_trade is None:
        return FOREVER
    closes = calendar.hours(last_trade.date())[1]
    return closes if to_time(last_trade.to_pydatetime()) >= calendar.next_open(closes) else FOREVER


def _distributions(rows: pd.DataFrame) -> Floats:
    """The cash for each share. A fund's dividend already includes its capital gain, unless it is too small to."""
    dividends, gains = rows.reindex(columns=["Dividends", "Capital Gains"], fill_value=0).to_numpy(float).T
    paid: Floats = np.where(dividends < gains, dividends + gains, dividends)
    return paid


def _units_traded(volumes: Floats, closes: Floats, instrument: Instrument) -> Floats:
    """Volume in units. Yahoo has none for FX, and counts a coin's in money, with zero where it has no figure."""
    units = np.full(len(volumes), np.nan)
    if instrument.asset_class == "crypto":
        np.divide(volumes, closes, out=units, where=(volumes > 0) & (closes > 0))
    elif instrument.asset_class != "fx":
        np.round(volumes, out=units)
    return units


def _tidy(price: float) -> float:
    """Round to seven digits. Yahoo's numbers have single precision, so 150.12 arrives as 150.1199951."""
    return float(f"{price:.7g}")
