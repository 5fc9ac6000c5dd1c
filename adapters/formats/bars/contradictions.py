"""Whether bars fit their instrument's calendar and currency. A plain ticker is a US stock only if they do."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from msgspec.structs import replace

from tidewheel.adapters.formats import sessions
from tidewheel.adapters.formats.bars.prices import PriceHistory
from tidewheel.adapters.formats.cells.units import UNIT
from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.arrays import Flags, Ints
from tidewheel.daemon.core.calendars import Calendar
from tidewheel.daemon.core.errors import InputError, some
from tidewheel.daemon.core.instruments import Instruments
from tidewheel.daemon.core.symbols import CURRENCIES, DOLLAR_COINS
from tidewheel.daemon.core.tables import BarTable
from tidewheel.daemon.core.terms import HUNDREDTHS, Terms, lines_to_add
from tidewheel.daemon.core.times import DAY, HOUR, MINUTE, iso

_BEFORE_OPEN, _AFTER_CLOSE = 5 * HOUR + 30 * MINUTE, 4 * HOUR  # extended hours: 04:00 to 20:00 in New York
_SEVERAL = 3  # so many can be strays
_MANY = 20
_LONGEST_HOLIDAY = 7  # sessions; a longer gap is a suspension
_UNITS = {code: code for code in CURRENCIES} | dict.fromkeys(DOLLAR_COINS, "USD")
_UNITS |= {code: f"hundredths of {currency}" for code, currency in HUNDREDTHS.items()}
_UNIT_WORDS = {"£": "GBP", "€": "EUR", "pounds": "GBP", "pence": "GBX", "p": "GBX", "gbx": "GBX", "agorot": "ILA"}
_IN_TITLE = re.compile(r"\b(?:currency|prices?|quoted)\b(?: are)?(?: in|:) ?(\w+|[£€])", re.IGNORECASE)


def check_calendars(prices: PriceHistory, instruments: Instruments) -> None:
    """Refuse a stock whose bars plainly follow another calendar than its own, and note any lesser contradiction."""
    bars = prices.bars
    for calendar, rows in sessions.by_calendar(instruments, bars.symbols, bars.codes) if bars.length <= DAY else ():
        if not sessions.weekend(calendar):
            continue
        days, odd = _days_and_oddities(bars, rows, calendar)
        strays = []
        found: dict[object, str] = {}  # made-up stocks share their days, and 5,000 load twice as fast for this
        for code in np.unique(bars.codes[odd]).tolist():
            if (instrument := instruments[symbol := bars.symbols[code]]).doubt:
                continue  # it will be refused for that, with the lines to add
            own, is_assumed = prices.rows[symbol], instruments.is_assumed(symbol)
            if (key := (days[own].tobytes(), odd[own].tobytes(), is_assumed)) not in found:
                found[key] = "; ".join(_evidence(days[own], odd[own], calendar, bars.length, is_assumed))
            evidence = found[key]
            if evidence and instrument.asset_class == "stock":
                raise _refusal(prices.name, symbol, instruments, evidence, calendar=None)
            if evidence or not sessions.opens_on_the_eve(calendar):
                first = own[odd[own].argmax()]
                strays.append(
                    f"{symbol} {iso(bars.start[first]) if bars.length < DAY else sessions.as_date(days[first])}"
                )
        if strays:
            prices.note(f"there are bars from when the calendar {calendar} is shut, such as {some(strays)}")


def _days_and_oddities(bars: BarTable, rows: Flags, calendar: Calendar) -> tuple[Ints, Flags]:
    """Each bar's date, and which of these rows show trading while the market is shut."""
    traded = rows & (bars.field("volume") != 0)
    if sessions.opens_on_the_eve(calendar):  # it trades on most holidays, and for part of Sunday
        days = sessions.local_days(bars.start + bars.length // 2, calendar)
        return days, traded & (sessions.weekday(days) == sessions.weekend(calendar)[0])
    codes, starts = pd.factorize(bars.start)
    days = sessions.local_days(starts, calendar)
    opens, closes = sessions.hours(days, calendar)
    off_hours = (starts + bars.length <= opens - _BEFORE_OPEN) | (starts >= closes + _AFTER_CLOSE)
    return days[codes], traded & (off_hours | sessions.are_shut(days, calendar))[codes]


def _evidence(days: Ints, odd: Flags, calendar: Calendar, length: int, is_assumed: bool) -> Iterator[str]:
    """Whatever in one symbol's bars is too much to be strays."""
    span, weekend = np.arange(days[0], days[-1] + 1), sessions.weekend(calendar)
    span_weekend, on_weekend = (np.isin(sessions.weekday(each), weekend) for each in (span, days))
    traded, possible = len(np.unique(days[odd & on_weekend])), span_weekend.sum()
    # Over some weeks, one day of each weekend is enough.
    if (odd & on_weekend).sum() > _SEVERAL and traded > possible * (0.4 if traded > _SEVERAL else 0.5):
        example = sessions.as_date(days[odd & on_weekend][0])
        yield f"it trades on {traded:,} of {possible:,} weekend days, such as {example}"
    if sessions.opens_on_the_eve(calendar):
        return
    if length < DAY:
        count, total = (odd & ~sessions.are_shut(days, calendar)).sum(), (~on_weekend).sum()
        if count > _SEVERAL and count > total * (0.1 if count >= _MANY else 0.5):
            yield f"{count:,} of its {total:,} weekday bars lie outside even extended hours (is the timezone right?)"
    elif is_assumed:  # the holidays that are on record for other exchanges are less sure
        shut, holidays = sessions.are_shut(span, calendar), days[odd & ~on_weekend]
        missed = np.diff(np.cumsum(~shut)[days - days[0]]) - ~shut[days[1:] - days[0]]
        gaps = ((missed > 0) & (missed <= _LONGEST_HOLIDAY)).sum()
        # Made-up prices trade on holidays too, but miss no session.
        if min(len(holidays), gaps) >= _SEVERAL and len(holidays) * 3 >= (shut & ~span_weekend).sum():
            yield (
                f"it trades on {len(holidays):,} US holidays, such as {sessions.as_date(holidays[0])}, and skips "
                f"{missed[missed <= _LONGEST_HOLIDAY].sum():,} of New York's sessions"
            )


def check_currencies(table: FileTable, symbols: tuple[str, ...], codes: Ints) -> None:
    """Refuse a symbol if most of its rows name another currency than its own. If only some do, give a note."""
    texts, labels = table.labels("currency")
    instruments, totals, strays = table.settings.instruments, np.bincount(codes[table.good]), []
    pairs, counts = np.unique((codes * len(texts) + labels)[table.good], return_counts=True)
    for (code, label), count in zip((divmod(pair, len(texts)) for pair in pairs.tolist()), counts, strict=True):
        symbol, named = symbols[code], texts[label] if texts[label] in _UNITS else texts[label].upper()
        own = instruments.terms(symbol).currency
        # Under this heading some files name the coin or the currency that is bought.
        is_bought = instruments[symbol].asset_class in ("fx", "crypto") and symbol.startswith(named)
        if named in _UNITS and own and _UNITS[named] != _UNITS[own] and not is_bought and not instruments[symbol].doubt:
            if count * 2 > totals[code]:
                evidence = f"its {table.heading('currency')} column says {named}"
                raise _refusal(table.name, symbol, instruments, evidence, currency=named)
            strays.append(f"{symbol} in {named}")
    if strays:
        table.note(f"a few rows name another currency than their symbol's: {some(strays)}")


def note_named_currency(table: FileTable, symbols: tuple[str, ...], codes: Ints, close: str) -> None:
    """Note the stocks whose currency is not the one in the close's heading, in its cells or in the file's title.

    None is sure enough for a refusal: some vendors write GBP over prices in pence.
    """
    unit = UNIT.search(table.heading(close))
    signs = re.findall("[£€]", "".join(table.top(close))) if table.is_text(close) else []
    words = [*re.findall(r"\w+|[£€]", unit[0] if unit else ""), *signs, *_IN_TITLE.findall(table.layout.title)]
    spelled = (word if word in _UNITS else _UNIT_WORDS.get(word.lower()) for word in words)
    if not (named := next(filter(None, spelled), None)):
        return
    instruments = table.settings.instruments
    stocks = (
        symbols[code] for code in np.unique(codes[table.good]) if instruments[symbols[code]].asset_class == "stock"
    )
    own = {symbol: instruments.terms(symbol).currency or "" for symbol in stocks}
    if others := [f"{symbol} in {each}" for symbol, each in own.items() if _UNITS.get(each) != _UNITS[named]]:
        table.note(
            f"it says that its prices are in {named}, but they are traded as {some(others)}; "
            f'if it is right, set currency = "{named}" under [instruments]'
        )


def _refusal(name: str, symbol: str, instruments: Instruments, evidence: str, **changes: str | None) -> InputError:
    terms = instruments.terms(symbol)
    if instruments.is_assumed(symbol):
        taken, terms = "is taken for a US stock, since nothing says otherwise", Terms()
    else:
        taken = f"is priced in {terms.currency} on the calendar {instruments[symbol].calendar}"
    return InputError(
        f"{name}: {symbol} {taken}, but {evidence}. If the prices are made up, set check_hours = false on the feed, "
        "or for a DataFrame pass check_hours=False to replay. "
        f"Otherwise give its terms in the config:\n{lines_to_add(symbol, replace(terms, **changes))}"
    )
