"""Filings from tables: one with a row for each trade, such as OpenInsider's, or the SEC's quarterly data sets."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from unicodedata import normalize

import msgspec
import numpy as np

from tidewheel.adapters.formats import form4
from tidewheel.adapters.formats.cells.stamps import NO_TIME
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.table import SYMBOL, FileTable
from tidewheel.adapters.formats.table_parsing import parse_table
from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import Filing, Owner, Transaction
from tidewheel.daemon.core.times import after_day, in_new_york, to_datetime, to_time

COLUMNS = {
    "symbol": (*SYMBOL, "issuer trading symbol"),
    "filed": ("accepted", "acceptance datetime", "filing date", "date filed", "filed on", "known at"),
    "traded": ("trade date", "trans date", "transaction date", "traded on"),
    "accession": ("accession number", "accession no"),
    "form": ("form type", "document type"),
    "issuer_cik": ("cik",),
    "issuer": ("company name", "company", "issuer name"),
    "owner_cik": ("rpt owner cik", "insider cik"),
    "owner": ("insider name", "insider", "owner name", "rpt owner name"),
    "role": ("relationship", "rpt owner relationship"),
    "title": ("officer title", "rpt owner title"),
    "security": ("security title",),
    "code": ("trade type", "trans code", "transaction code", "transaction type"),
    "shares": ("qty", "quantity", "trans shares"),
    "price": ("price per share", "trans pricepershare"),
    "value": ("total value", "amount"),
    "owned": ("shares owned", "shares after", "shrs ownd folwng trans"),
}

_CODE_WORDS = {"PURCHASE": "P", "BUY": "P", "SALE": "S", "SELL": "S"}
_CODE = re.compile(r"([A-Z])\b")  # as in "P - Purchase"
_RELATIONSHIP = re.compile(
    r"((?:independent |lead |non-executive )*dir(?:ector)?)|(officer)|((?:10 ?%|ten ?percent) ?(?:owner)?)|(other)"
)

# The SEC's quarterly Insider Transactions Data Sets: tables that are joined by accession.
_ROW = "security_title trans_date trans_code trans_acquired_disp_cd trans_shares trans_pricepershare"
_ROW += " shrs_ownd_folwng_trans direct_indirect_ownership"
_DATA_SET_COLUMNS = {
    "SUBMISSION": "filing_date document_type issuercik issuername issuertradingsymbol aff10b5one",
    "REPORTINGOWNER": "rptownercik rptownername rptowner_relationship rptowner_title",
    "NONDERIV_TRANS": f"nonderiv_trans_sk {_ROW}",
    "DERIV_TRANS": f"deriv_trans_sk {_ROW}",
}


class NotTrades(InputError):
    """Raised for a table about something else, which may just lie in the same folder."""


def read_trades(data: bytes, name: str, settings: FileSettings, notes: list[str]) -> Iterator[Filing]:
    """A table's filings: the rows that share an accession, or with none, an insider's rows of one filing time."""
    table = parse_table(data, name, settings, COLUMNS)
    if "traded" not in table and "shares" not in table:
        raise NotTrades("it has no trade date and no shares column")
    if not len(table):
        notes.append(f"{name} has a header but no rows")
        return
    table.require("filed", "traded", "shares", "value" if "value" in table else "price")
    symbols = table.text("symbol") if "symbol" in table else [table.symbols()[0][0]] * len(table)
    known_at = table.times("filed", zone="America/New_York", required=True)
    issuers, owner_ciks = (_whole_numbers(table, column) for column in ("issuer_cik", "owner_cik"))
    texts = ("accession", "form", "issuer", "owner", "role", "title")
    accessions, forms, companies, names, roles, titles = (table.map(column, form4.tidy) for column in texts)
    rows = _transactions(table, notes)
    symbols = [form4.traded_symbol(text, [row]) for text, row in zip(symbols, rows, strict=True)]
    if unnamed := [row for row, symbol in enumerate(symbols) if not symbol and not issuers[row]]:
        table.note(f"rows with neither a symbol nor a CIK cannot be traded on: {table.where(unnamed)}")
    owners = [_owner(*each) for each in zip(owner_ciks, names, roles, titles, strict=True)]

    groups: dict[str, list[int]] = {}
    for row in np.flatnonzero(table.good).tolist():
        identity = symbols[row], int(known_at[row]), owner_ciks[row] or names[row].casefold()
        accession = form4.accession_in(accessions[row]) or accessions[row] or form4.stand_in(*identity)
        if symbols[row] and accession in groups and symbols[row] != symbols[groups[accession][0]]:
            accession = form4.stand_in(accession, symbols[row])  # another class, and a filing has one symbol
        groups.setdefault(accession, []).append(row)
    notes += table.notes()

    repeats = 0
    for accession, group in groups.items():
        first = group[0]
        # A joint filing's trades may be listed under each of its owners.
        trades = [rows[row] for row in group if owners[row] == owners[first]]
        listed = set(trades)
        trades += [rows[row] for row in group if rows[row] not in listed]
        if all(trade.shares_after is not None for trade in trades):  # two real lots never leave the same holding
            trades = list(dict.fromkeys(trades))
        repeats += len(group) - len(trades)
        yield Filing(
            int(known_at[first]),
            symbols[first],
            accession,
            forms[first].upper().removeprefix("FORM").strip() or "4",
            issuers[first],
            companies[first],
            to_time(in_new_york(int(known_at[first]) - 1).date()),
            tuple(dict.fromkeys(owners[row] for row in group)),
            tuple(trades),
        )
    if repeats:
        notes.append(f"{name}: {repeats:,} repeated rows counted once")


@lru_cache(4096)
def _owner(cik: int | None, name: str, relationship: str, title: str) -> Owner:
    """An owner from words such as "Director,Officer" or "CEO, 10%". What is no relationship is a title."""
    flags, words = [False] * 4, []
    for part in filter(None, map(str.strip, re.split("[,;|+]", relationship or title))):
        if (found := _RELATIONSHIP.fullmatch(normalize("NFKC", part).lower().rstrip("."))) and found.lastindex:
            flags[found.lastindex - 1] = True
        else:
            words.append(part)
    director, officer, ten_percent, other = flags
    title = title if relationship and title else ", ".join(words)
    return Owner(cik, name, director, officer or bool(words), ten_percent, other, title)


def _optional(values: Floats) -> list[float | None]:
    return [value if value == value else None for value in values.tolist()]


def _optional_days(table: FileTable, column: str) -> list[int | None]:
    return [None if day == NO_TIME else day for day in table.days(column).tolist()]


def _whole_numbers(table: FileTable, column: str) -> list[int | None]:
    return [
        int(value) if value and 0 < value < 1e10 else None for value in _optional(table.numbers(column, whole=True))
    ]


def _transactions(table: FileTable, notes: list[str]) -> list[Transaction]:
    shares, price, value = table.amounts("shares", whole=True), table.numbers("price"), np.abs(table.amounts("value"))
    size = np.abs(shares)
    # Scraped tables often hold a later market price. A value is rounded to a dollar, and a price to a cent.
    wrong = (size > 1e-9) & np.isfinite(value) & ~(np.abs(size * price - value) <= 1 + 0.005 * size)
    if overruled := int((wrong & np.isfinite(price)).sum()):
        notes.append(f"{table.name}: in {overruled:,} rows the price is not value / shares, which was used instead")
    price = np.divide(value, size, out=price.copy(), where=wrong)
    if "code" in table:
        codes = [_code(text.upper()) for text in table.text("code")]
    else:
        codes = ["S" if each < 0 else "P" for each in shares.tolist()]
        notes.append(
            f"{table.name} has no transaction codes, so each row is taken as a purchase, or if negative a sale"
        )
    acquired = [
        False if each < 0 else {"P": True, "S": False}.get(code) for code, each in zip(codes, shares, strict=True)
    ]
    columns = (
        table.text("security"),
        _optional_days(table, "traded"),
        codes,
        acquired,
        _optional(size),
        _optional(price),
    )
    return [
        Transaction(False, *row) for row in zip(*columns, _optional(table.amounts("owned", whole=True)), strict=True)
    ]


def _code(text: str) -> str:
    return letter[1] if (letter := _CODE.match(text)) else _CODE_WORDS.get(text, text)


def read_data_set(files: Mapping[str, bytes], name: str, settings: FileSettings, notes: list[str]) -> Iterator[Filing]:
    """One quarter's filings, from its tables by name. With no time of day, each is known after its filing date."""
    if "SUBMISSION" not in files:
        raise InputError(f"{name}: {min(files)}.tsv needs SUBMISSION.tsv beside it; give the whole zip or folder")
    if lacking := sorted(_DATA_SET_COLUMNS.keys() - files.keys() - {"DERIV_TRANS"}):
        notes.append(f"{name} has no {' or '.join(lacking)} table, so its filings lack those rows")
    tables = {}
    for kind, data in files.items():
        columns = ["accession_number", *_DATA_SET_COLUMNS[kind].split()]
        tables[kind] = parse_table(data, f"{name}/{kind}.tsv", settings, dict.fromkeys(columns, ()))
        tables[kind].require(*(column for column in columns if column != "aff10b5one"))

    owners: dict[str, list[Owner]] = defaultdict(list)
    rows: dict[str, list[Transaction]] = defaultdict(list)
    if "REPORTINGOWNER" in tables:
        for accession, each in _data_set_owners(tables["REPORTINGOWNER"]):
            owners[accession].append(each)
    for kind in ("NONDERIV_TRANS", "DERIV_TRANS"):
        for accession, row in _data_set_rows(tables[kind], kind) if kind in tables else ():
            rows[accession].append(row)

    table = tables["SUBMISSION"]
    days, ciks = table.days("filing_date", required=True).tolist(), _whole_numbers(table, "issuercik")
    accessions, symbols, forms, names, plans = map(
        table.text, ("accession_number", "issuertradingsymbol", "document_type", "issuername", "aff10b5one")
    )
    notes += [note for each_table in tables.values() for note in each_table.notes()]
    for line in np.flatnonzero(table.good).tolist():
        accession = accessions[line]
        trades = tuple(rows.pop(accession, ()))
        yield Filing(
            after_day(to_datetime(days[line]).date()),
            form4.traded_symbol(symbols[line], trades),
            accession,
            forms[line],
            ciks[line],
            form4.tidy(names[line]),
            days[line],
            tuple(owners.pop(accession, ())),
            trades,
            form4.FLAGS.get(plans[line].lower()),
        )
    if rows:
        notes.append(f"{name}: the trades of {len(rows):,} filings are set aside, as SUBMISSION.tsv does not list them")


def _data_set_owners(table: FileTable) -> Iterator[tuple[str, Owner]]:
    texts = map(table.text, ("accession_number", "rptownername", "rptowner_relationship", "rptowner_title"))
    for cik, accession, name, relationship, title in zip(_whole_numbers(table, "rptownercik"), *texts, strict=True):
        # The SEC runs the last two together, as in "TenPercentOwnerOther".
        each = _owner(cik, form4.tidy(name), relationship.replace("Other", ",Other"), "")
        yield accession, msgspec.structs.replace(each, title=form4.tidy(title))


def _data_set_rows(table: FileTable, kind: str) -> Iterator[tuple[str, Transaction]]:
    accessions = table.text("accession_number")
    columns = zip(
        map(form4.tidy, table.text("security_title")),
        _optional_days(table, "trans_date"),
        table.text("trans_code"),
        map(form4.ACQUIRED.get, table.text("trans_acquired_disp_cd")),
        *(_optional(table.numbers(each)) for each in ("trans_shares", "trans_pricepershare", "shrs_ownd_folwng_trans")),
        map(form4.DIRECT.get, table.text("direct_indirect_ownership")),
        strict=True,
    )
    rows = [Transaction(kind == "DERIV_TRANS", *row) for row in columns]
    in_filed_order = np.argsort(table.numbers(f"{kind.lower()}_sk"), kind="stable")
    return ((accessions[line], rows[line]) for line in in_filed_order[table.good[in_filed_order]].tolist())
