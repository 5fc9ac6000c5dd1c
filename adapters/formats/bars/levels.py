"""Whether prices are in whole units of their currency, and not in points."""

import re

import numpy as np

from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.arrays import Floats, Ints
from tidewheel.daemon.core.errors import InputError

# Roughly what a US dollar buys. It need only be right to within a few times.
_PER_DOLLAR = {
    **dict.fromkeys(("USD", "EUR", "GBP", "CHF", "AUD", "NZD", "CAD", "SGD", "BMD"), 1),
    **dict.fromkeys(("AED", "BRL", "CNH", "CNY", "DKK", "HKD", "ILS", "MYR", "PEN", "PLN", "RON", "SAR"), 5),
    **dict.fromkeys(("CZK", "MXN", "NOK", "SEK", "THB", "TRY", "TWD", "ZAR"), 20),
    **dict.fromkeys(("INR", "ISK", "JPY", "PHP", "RUB"), 100),
    **dict.fromkeys(("HUF", "KZT", "PKR"), 400),
    **dict.fromkeys(("ARS", "CLP", "KRW"), 1200),
    **{"COP": 4000, "IDR": 15_000, "XAU": 1 / 3000, "XAG": 1 / 50, "XPT": 1 / 1500, "XPD": 1 / 1500},
}
_TOO_MANY_TIMES = 20
_FEWEST_POINTS = 1000  # made-up pairs often start at 100
_DEAREST_SHARE = 1e8
_SAMPLE = 10_000
_SMALL_UNIT = re.compile(r"[(\[].*\b(?:cents|pips)\b", re.IGNORECASE)
_CENTS_IN_TITLE = re.compile(r"\bin (?:\S+ )?cents\b", re.IGNORECASE)


def check_levels(table: FileTable, symbols: tuple[str, ...], codes: Ints, close: Floats, heading: str) -> None:
    """Refuse prices that are far too large for their symbol, and note a heading or title that says they are."""
    if _SMALL_UNIT.search(heading) or _CENTS_IN_TITLE.search(table.layout.title):
        table.note(f"the prices under {heading} are traded as they stand; to convert cents, set price_scale = 0.01")
    rows = np.flatnonzero(table.good)
    rows = rows[:: len(rows) // _SAMPLE * 2 + 1]
    for code in np.unique(codes[rows][close[rows] > _FEWEST_POINTS]).tolist():
        symbol, prices = symbols[code], close[rows[codes[rows] == code]]
        middle, asset_class = float(np.median(prices)), table.settings.instruments[symbol].asset_class
        if asset_class == "fx" and {symbol[:3], symbol[3:]} <= _PER_DOLLAR.keys():
            usual = _PER_DOLLAR[symbol[3:]] / _PER_DOLLAR[symbol[:3]]
            if middle > max(_TOO_MANY_TIMES * usual, _FEWEST_POINTS):
                raise _refusal(table, symbol, middle, -round(np.log10(middle / usual)))
        elif asset_class == "stock" and prices.min() > _DEAREST_SHARE and not (prices % 1).any():
            raise _refusal(table, symbol, middle, -9 if middle > 1e9 else -6)


def _refusal(table: FileTable, symbol: str, price: float, power: int) -> InputError:
    return InputError(
        f"{table.name}: {symbol} is priced at about {price:,.0f}, which looks like points. If that stands for "
        f"{price * 10**power:g}, set price_scale = {10**power:.{-power}f}; if it is right, set price_scale = 1"
    )
