"""Rows of a table as reports: whose they are, their figures, what they cover, and when they can have been known."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby
from math import isfinite
from typing import NamedTuple

import numpy as np
import pandas as pd

from tidewheel.adapters.formats.cells.stamps import NO_TIME
from tidewheel.adapters.formats.cells.zones import NEW_YORK_ZONE
from tidewheel.adapters.formats.layout import Columns, key
from tidewheel.adapters.formats.statements import BALANCES, FLOWS, LEAST_EPS, Fact, from_filings, statement
from tidewheel.adapters.formats.table import SYMBOL, FileTable
from tidewheel.daemon.core.arrays import Flags, Floats, Ints
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import Statement
from tidewheel.daemon.core.times import DAY, to_datetime, to_time

_ALL_FLOWS = (*FLOWS, "cost_of_revenue")
_FIGURES = (*_ALL_FLOWS, *(f"{flow}_ttm" for flow in FLOWS), *BALANCES, "shares", "dilution", "market_cap")

_SYNONYMS: Columns = {
    "symbol": SYMBOL,
    "period_end": ("quarter end", "end date", "report period", "period ending", "fiscal date ending", "end"),
    "filed": ("known at", "date key", "filing date", "date filed", "filed on", "archive date", "published"),
    "revenue": ("revenues", "total revenue", "sales", "net sales"),
    "net_income": ("earnings", "netinc", "net income avl to common", "net profit"),
    "date": (),
    "last_updated": (),
    "period": ("dimension", "period focus", "months", "fiscal period"),
    "form": ("doc type",),
    "amended": ("amend",),
    "cost_of_revenue": ("cor", "cost of goods sold", "cogs"),
    "gross_profit": ("gp",),
    "ebit": ("op income", "operating income"),
    "pretax_income": ("ebt", "income before tax"),
    "operating_cash_flow": ("cash from operating activities", "cash flow op", "ncfo"),
    "dividends": ("ncfdiv", "dividends paid"),
    "assets": ("total assets",),
    "current_assets": ("cur assets", "assetsc", "total current assets"),
    "liabilities": ("total liabilities",),
    "current_liabilities": ("cur liab", "liabilitiesc", "total current liabilities"),
    "equity": ("shareholders equity", "stockholders equity", "total equity"),
    "cash": ("cash at end of period", "cashneq", "total cash", "cash and cash equivalents"),
    "debt": ("total debt", "long-term debt"),
    "intangibles": ("goodwill & intangibles", "goodwill"),
    "shares": ("shares outstanding",),
    "eps": ("eps basic", "basic eps"),
    "diluted_eps": ("eps diluted", "epsdil"),
    "dividend_per_share": ("dividend",),
    "basic_shares": ("shareswa",),
    "diluted_shares": ("shareswadil",),
    "per_dollar": ("fxusd",),
    "book_value_per_share": (),
    "operating_margin": (),
    "trailing_pe": (),
}
COLUMNS: Columns = {name: _SYNONYMS.get(name, ()) for name in (*_SYNONYMS, *_FIGURES)}

# The SEC's deadlines for the slowest class of filer, with the extension that any may ask for.
QUARTERLY_LAG, ANNUAL_LAG = 45 + 5, 90 + 15

_PERIOD = re.compile(r"(?P<year>fy|cy|y|annual|year|yearly|ttm|12|[am]r[ty])|q[1-4]?|quarter|quarterly|3|[am]rq|")
_FIRST_DAY, _LAST_DAY = to_time("1900-01-01"), to_time("2200-01-01")


class PeriodReport(NamedTuple):
    symbol: str
    known_at: int
    period_end: int
    quarters: int  # that its flows cover
    cash_flow_quarters: int
    figures: dict[str, float]


def read_reports(
    table: FileTable, notes: list[str], default_symbol: str | None = None, only: Collection[str] | None = None
) -> list[PeriodReport]:
    """A table's reports, of all its symbols or `only` some. What the user should know is added to `notes`."""
    figures = _figures_of(table)
    if not figures.keys() & {"revenue", "net_income", "revenue_ttm", "net_income_ttm", "operating_cash_flow", "assets"}:
        table.require("revenue")
    symbols, codes = table.symbols(default=default_symbol)
    ends, filed = _dates(table, notes)
    quarters, cash_flow_quarters, quarterly_form = _periods(table, codes, ends)
    dated = filed > ends + DAY + DAY // 2  # a filing date that is the period's last day is only a placeholder
    wanted = np.array([only is None or symbol in only for symbol in symbols], bool)[codes]

    not_before = np.full(len(ends), NO_TIME)
    if _is_sharadar(table):
        if "period" not in table:
            raise InputError(
                f"{table.name} has no dimension column, so quarters cannot be told from years; export it too"
            )
        restated = table.matches("period", "mr.")
        if restated[table.good].all():
            not_before = table.times("last_updated")
            wanted &= not_before != NO_TIME
            notes.append(
                f"{table.name} holds only restated figures (dimension MR), which nobody knew at the time, so a row "
                "counts only from the day in its lastupdated column. Export dimensions ARQ and ART for a backtest."
            )
        else:
            wanted &= ~restated
        dated &= ~restated
    if "market_cap" in figures:  # it tells a count of shares only beside the price of the same day
        figures["market_cap"][~dated] = np.nan
    amendments = ~dated & (table.matches("amended", "true|yes|y|1") | table.matches("form", r"10[qk]t?a"))
    if count := int((amendments & wanted & table.good).sum()):
        notes.append(f"{table.name}: {count:,} amendments are left out, as they may have been filed at any time.")
    wanted &= ~amendments & table.good
    notes += table.notes()
    if (wanted & ~dated).any():
        notes.append(
            f"Reports with no filing date are taken as known {ANNUAL_LAG} days after their period's end, "
            f"or {QUARTERLY_LAG} if marked as a 10-Q."
        )

    deadlines = ends + np.where(quarterly_form, QUARTERLY_LAG, ANNUAL_LAG) * DAY
    known_at = np.where(dated, filed, np.maximum(NEW_YORK_ZONE.to_utc(deadlines + DAY), not_before))
    stated = (
        {name: value for name, value in zip(figures, row, strict=True) if isfinite(value)}
        for row in np.column_stack(list(figures.values()))[wanted].tolist()
    )
    columns = np.array(symbols, object)[codes], known_at, ends, quarters, cash_flow_quarters
    return list(map(PeriodReport, *(column[wanted].tolist() for column in columns), stated))


def to_statements(reports: Iterable[PeriodReport]) -> list[Statement]:
    by_symbol = defaultdict(list)
    for report in sorted(reports, key=lambda report: (report.known_at, report.period_end, report.quarters)):
        by_symbol[report.symbol].append(report)
    statements: list[Statement] = []
    for symbol, own in by_symbol.items():
        stated = {report.period_end for report in own if report.cash_flow_quarters == 1}
        # Where every quarter is stated, or none is, there is nothing to subtract.
        if all(report.quarters == 4 for report in own) or all(report.period_end in stated for report in own):
            statements += _as_stated(symbol, own)
        else:
            by_time = groupby(own, key=lambda report: report.known_at)
            statements += from_filings(symbol, ((time, _facts(filed)) for time, filed in by_time))
    return statements


def _as_stated(symbol: str, reports: list[PeriodReport]) -> Iterator[Statement]:
    told: dict[int, dict[str, float]] = {}
    for (known_at, end), same in groupby(reports, key=lambda report: (report.known_at, report.period_end)):
        figures: dict[str, float] = {}
        for report in same:
            stated = report.figures
            if report.cash_flow_quarters > 1:
                stated = {
                    name + "_ttm" * (quarters == 4): value
                    for name, value in stated.items()
                    if (quarters := _covered(report, name)) in (0, 1, 4)
                }
            figures = stated | figures
        figures = told.get(end, {}) | figures
        if figures != told.get(end, {}):
            told[end] = figures
            yield statement(symbol, known_at, end, figures)


def _facts(reports: Iterable[PeriodReport]) -> Iterator[Fact]:
    for report in reports:
        end = to_datetime(report.period_end).toordinal()
        for name, value in report.figures.items():
            yield Fact(name, end, _covered(report, name), value)


def _covered(report: PeriodReport, figure: str) -> int:
    if figure == "operating_cash_flow":
        return report.cash_flow_quarters
    return report.quarters if figure in _ALL_FLOWS else 0


def _dates(table: FileTable, notes: list[str]) -> tuple[Ints, Ints]:
    """Each period's end, and when it was filed or `NO_TIME`."""
    if _is_key_statistics(table):
        notes.append(
            "Key statistics name no period, so each page is filed under the last quarter's end a month before."
        )
        shown = table.days("date", required=True)
        shown[~table.good] = 0
        quarters = pd.to_datetime(shown - 30 * DAY, unit="us").to_period("Q")
        ends = quarters.start_time.as_unit("us").to_numpy(np.int64) - DAY
        filed = shown + 2 * DAY  # when that day is over in every zone, as theirs is unknown
    else:
        # Beside a period's end, a plain "date" is the filing's; alone, it is safer taken as the period's.
        end_column = "period_end" if "period_end" in table or "date" not in table else "date"
        table.require(end_column)
        ends = table.days(end_column, required=True)
        filed = table.times("filed" if end_column == "date" else table.preferred("filed", "date") or "filed")
    table.reject((ends < _FIRST_DAY) | (ends > _LAST_DAY) | (filed > _LAST_DAY), "an impossible date")
    table.reject((filed != NO_TIME) & (filed < ends), "filed before its period ended")
    return np.where(table.good, ends, 0), filed


def _periods(table: FileTable, codes: Ints, ends: Ints) -> tuple[Ints, Ints, Flags]:
    """The quarters that each row's income and its cash flow cover, and whether it is known to be from a 10-Q."""
    labels, which = table.labels("period")
    matches = [_PERIOD.fullmatch(key(label.removesuffix(".0"))) for label in labels]
    table.reject(np.array([not match for match in matches], bool)[which], "a period other than a quarter or a year")
    annual = np.array([bool(match and match["year"]) for match in matches], bool)[which]
    if "period" not in table:
        gaps = table.intervals(ends, codes)
        annual |= _is_key_statistics(table) or (len(gaps) > 0 and gaps.min() > 300 * DAY)
        if "form" in table and table.matches("form", "10k.*").any():
            raise InputError(
                f"{table.name} does not say whether its 10-K rows cover the year or its last quarter; "
                "add a column `period` that holds Q1 to Q4, or FY"
            )
    quarters = cash_flow_quarters = np.where(annual, 4, 1)
    if "period" in table and key(table.heading("period")) == "periodfocus":  # as in XBRL: cash flows are year to date
        number = np.array([int(label[1]) if re.fullmatch("[Qq][1-4]", label) else 1 for label in labels], np.int64)
        cash_flow_quarters = np.where(annual, 4, number[which])
    return quarters, cash_flow_quarters, table.matches("form", "10q") & ~annual


def _is_sharadar(table: FileTable) -> bool:
    return not {"dimension", "datekey"}.isdisjoint(map(key, table.layout.header))


def _is_key_statistics(table: FileTable) -> bool:
    """Whether the rows are pages of Yahoo's Key Statistics: twelve-month figures on a date, for no named period."""
    return "trailing_pe" in table and "date" in table and "period_end" not in table


def _figures_of(table: FileTable) -> dict[str, Floats]:
    """Each figure that the table gives or implies, NaN where a row lacks it."""
    numbers = table.amounts
    with np.errstate(all="ignore"):
        figures = {name: numbers(name) for name in _FIGURES if name in table}
        if _is_sharadar(table):
            return _sharadar(table, figures)
        eps = numbers("eps")
        # One count and one ratio stand for all that is per share, so that only the count has to follow a split.
        implied = np.where(np.abs(eps) >= LEAST_EPS, numbers("net_income") / eps, np.nan)
        if "market_cap" not in figures:
            figures.setdefault("shares", implied)
        elif "shares" in figures:
            del figures["market_cap"]
        shares = figures.get("shares", implied)
        by_eps = np.where(np.abs(eps) >= 2 * LEAST_EPS, eps / numbers("diluted_eps"), np.nan)
        by_counts = numbers("diluted_shares") / numbers("basic_shares")
        figures.setdefault("dilution", np.where(np.isfinite(by_counts), by_counts, by_eps))
        figures["dividends"] = np.abs(figures.get("dividends", numbers("dividend_per_share") * shares))
        if _is_key_statistics(table):
            figures["equity"] = numbers("book_value_per_share") * shares
            figures["ebit"] = numbers("operating_margin") / 100 * numbers("revenue")
    return figures


def _sharadar(table: FileTable, figures: dict[str, Floats]) -> dict[str, Floats]:
    """Sharadar's figures in dollars. Its counts of shares would give away later splits; its market cap does not."""
    per_dollar = np.nan_to_num(table.numbers("per_dollar"), nan=1)
    dollars = {name: values if name == "market_cap" else values / per_dollar for name, values in figures.items()}
    dollars["dilution"] = table.numbers("diluted_shares") / table.numbers("basic_shares")
    dollars["dividends"] = np.abs(dollars.get("dividends", per_dollar * np.nan))
    # It writes 0 for what a company does not report, which would give a bank a gross margin of 100%.
    if "cost_of_revenue" in dollars:
        dollars["gross_profit"] = np.where(
            dollars["cost_of_revenue"] == 0, np.nan, table.numbers("gross_profit") / per_dollar
        )
    for name in dollars.keys() & {"cost_of_revenue", "current_assets", "current_liabilities"}:
        dollars[name][dollars[name] == 0] = np.nan
    return dollars
