"""The insider database: an ordinary SQLite file of filings, their owners and every transaction row."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, Self

from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.core.events import Filing, Owner, Transaction
from tidewheel.daemon.core.times import DAY, FOREVER, iso, to_time
from tidewheel.daemon.insiders.purchases import REPEAT_WINDOW, Cleaner, Rule, broken_rules, precedence, roles

_APPLICATION_ID = 0x54574634
_BATCH = 2000
_BUYS = "known_at, filed_on, symbol, issuer_name, insiders, roles, traded_on, shares, price, value, accession"
_SCHEMA = f"""
begin;
create table filings (
    accession text primary key, known_at text not null, filed_on text not null, form text not null,
    symbol text not null, issuer_cik integer, issuer_name text not null, planned integer, roles text not null
) without rowid;
create table owners (
    accession text not null references filings on delete cascade, position integer not null,
    cik integer, name text not null, director integer not null, officer integer not null,
    ten_percent integer not null, other integer not null, title text not null,
    primary key (accession, position)
) without rowid;
create table transactions (
    accession text not null references filings on delete cascade, position integer not null,
    derivative integer not null, security text not null, traded_on text, code text not null, acquired integer,
    shares real, price real, shares_after real, direct integer, set_aside text,
    primary key (accession, position)
) without rowid;
create index filings_by_time on filings (known_at);
create index filings_by_symbol on filings (symbol, known_at);
create index owners_by_cik on owners (cik);
create index transactions_set_aside on transactions (set_aside);
create view buys as
    select known_at, filed_on, symbol, issuer_name,
        (select group_concat(coalesce(nullif(name, ''), 'CIK ' || cik), '; ') from owners o
            where o.accession = f.accession) as insiders,
        roles, max(traded_on) as traded_on, sum(shares) as shares,
        round(sum(shares * price) / sum(shares), 4) as price, round(sum(shares * price), 2) as value, f.accession
    from filings f join transactions t on t.accession = f.accession
    where set_aside is null
    group by known_at, f.accession;
pragma application_id = {_APPLICATION_ID};
commit;
"""


class FilingsDatabase:
    """Stores filings, marks the rows that are no purchase, and lists the buys."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._db = connection

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Iterator[Self]:
        """Open the database, or create it if there is none. Any other kind of file is left alone."""
        try:
            with closing(sqlite3.connect(path, timeout=30)) as db:
                if db.execute("pragma application_id").fetchone()[0] != _APPLICATION_ID:
                    if db.execute("select count(*) from sqlite_master").fetchone()[0]:
                        raise InputError(f"{path} is some other database; name a new file with --db")
                    db.execute("pragma journal_mode = wal")
                    db.executescript(_SCHEMA)
                db.executescript("pragma foreign_keys = on; pragma synchronous = normal")
                yield cls(db)
        except sqlite3.DatabaseError as error:
            raise InputError(f"{path} cannot be used as the insider database: {error}") from None

    def add(self, filings: Iterable[Filing]) -> int:
        """Store those that are new, or better than the copy held, and say how many. Each batch commits whole."""
        added, filings = 0, iter(filings)
        while batch := list(islice(filings, _BATCH)):
            with self._db:
                self._db.execute("begin immediate")
                stored = [filing for filing in batch if self._store(filing)]
                self._mark_repeats([each.known_at for each in stored if any(r.code == "P" for r in each.transactions)])
            added += len(stored)
        return added

    def buys(
        self, symbols: Sequence[str], wanted_roles: Sequence[str], min_value: float, since: int, until: int, limit: int
    ) -> list[dict[str, Any]]:
        """List the buys, one for each filing dated from the day of `since` to that of `until`; newest first."""
        where = ["value >= ?", "filed_on >= ?", "filed_on <= ?"]
        values: list[object] = [min_value, _day(since), _day(until) if until < FOREVER else "9999"]
        if symbols:
            where.append(f"symbol in ({', '.join('?' * len(symbols))})")
            values += symbols
        if wanted_roles:
            where.append(f"({' or '.join(['instr(roles, ?)'] * len(wanted_roles))})")
            values += wanted_roles
        query = f"select {_BUYS} from buys where {' and '.join(where)} order by known_at desc, accession limit ?"
        return list(self._named_rows(query, *values, limit))

    def counts(self) -> dict[str, Any]:
        verdicts = dict(self._db.execute("select set_aside, count(*) from transactions group by 1"))
        return {
            "filings": self._db.execute("select count(*) from filings").fetchone()[0],
            "transactions": sum(verdicts.values()),
            "purchases": verdicts.get(None, 0),
            "set_aside": {rule.value: verdicts.get(rule, 0) for rule in Rule},
        }

    def _store(self, filing: Filing) -> bool:
        db, key = self._db, filing.accession
        held = db.execute(
            "select known_at, filed_on, (select count(*) from transactions t where t.accession = f.accession)"
            " from filings f where accession = ?",
            [key],
        ).fetchone()
        if held:
            offered = precedence(filing.known_at, filing.filed_on, len(filing.transactions))
            if precedence(to_time(held[0]), to_time(held[1]), held[2]) <= offered:
                return False
            db.execute("delete from filings where accession = ?", [key])
        self._insert(filing)
        return True

    def _insert(self, filing: Filing) -> None:
        key = filing.accession
        heading = key, iso(filing.known_at), _day(filing.filed_on), filing.form, filing.symbol
        self._db.execute(
            "insert into filings (accession, known_at, filed_on, form, symbol, issuer_cik, issuer_name, planned, roles)"
            " values (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*heading, filing.issuer_cik, filing.issuer_name, filing.planned, ", ".join(roles(filing.owners))),
        )
        for position, who in enumerate(filing.owners):
            self._db.execute(
                "insert into owners (accession, position, cik, name, director, officer, ten_percent, other, title)"
                " values (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (key, position, who.cik, who.name, who.director, who.officer, who.ten_percent, who.other, who.title),
            )
        for position, (row, rule) in enumerate(zip(filing.transactions, broken_rules(filing), strict=True)):
            trade = row.derivative, row.security, _day(row.traded_at), row.code, row.acquired, row.shares, row.price
            self._db.execute(
                "insert into transactions (accession, position, derivative, security, traded_on, code, acquired,"
                " shares, price, shares_after, direct, set_aside) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (key, position, *trade, row.shares_after, row.direct, rule),
            )

    def _mark_repeats(self, times: list[int]) -> None:
        """Judge again every purchase that those filed at these times bear on, so that load order changes nothing."""
        if not times:
            return
        first, cleaner, changes = min(times), Cleaner(), []
        for filing in self._purchases(first - REPEAT_WINDOW, max(times) + REPEAT_WINDOW + DAY):
            verdicts = cleaner.verdicts(filing)
            if filing.known_at >= first:
                changes += [(verdict, filing.accession, position) for position, verdict in enumerate(verdicts)]
        self._db.executemany(
            "update transactions set set_aside = ?1 where accession = ?2 and position = ?3 and set_aside is not ?1",
            changes,
        )

    def _purchases(self, since: int, until: int) -> Iterator[Filing]:
        """Read back the filings that have a row coded P."""
        for row in self._named_rows(
            "select known_at, symbol, accession, form, issuer_cik, issuer_name, filed_on from filings f"
            " where known_at between ? and ?"
            " and exists (select 1 from transactions t where t.accession = f.accession and code = 'P') order by 1, 3",
            iso(since),
            iso(until),
        ):
            row.update(known_at=to_time(row["known_at"]), filed_on=to_time(row["filed_on"]))
            key = row["accession"]
            yield Filing(**row, owners=tuple(self._owners(key)), transactions=tuple(self._transactions(key)))

    def _owners(self, accession: str) -> Iterator[Owner]:
        columns = "cik, name, director, officer, ten_percent, other, title"
        for row in self._named_rows(f"select {columns} from owners where accession = ? order by position", accession):
            yield Owner(**row)

    def _transactions(self, accession: str) -> Iterator[Transaction]:
        columns = "derivative, security, traded_on, code, acquired, shares, price, shares_after, direct"
        query = f"select {columns} from transactions where accession = ? order by position"
        for row in self._named_rows(query, accession):
            day = row.pop("traded_on")
            row.update(acquired=_flag(row["acquired"]), direct=_flag(row["direct"]))
            yield Transaction(**row, traded_at=day and to_time(day))

    def _named_rows(self, query: str, *values: object) -> Iterator[dict[str, Any]]:
        cursor = self._db.execute(query, values)
        names = [column[0] for column in cursor.description]
        return (dict(zip(names, row, strict=True)) for row in cursor)


def _day(time: int | None) -> str | None:
    return None if time is None else iso(time)[:10]


def _flag(stored: int | None) -> bool | None:
    return None if stored is None else bool(stored)
