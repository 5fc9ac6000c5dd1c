"""Opening a ledger to write to it."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlite_utils import Database

from tidewheel.daemon.core.errors import InputError
from tidewheel.daemon.ledger.damage import check_length, explaining_damage
from tidewheel.daemon.ledger.lock import sole_writer
from tidewheel.daemon.ledger.reading import check_format, plain_error, reading
from tidewheel.daemon.ledger.schema import migrations

_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR_WRITE")  # a commit that fails so leaves the earlier ones whole


class Ledger:
    """A ledger that is open for writing. `on_wait` is called each second that someone else has it locked."""

    def __init__(self, path: Path | None, durable: bool, on_wait: Callable[[], None] = lambda: None) -> None:
        self.path, self._durable, self._on_wait = path, durable, on_wait
        with self._plain_errors():
            self.connection = sqlite3.connect(path or ":memory:", isolation_level=None, timeout=1)
            self._db = Database(self.connection, execute_plugins=False)
            with explaining_damage(self.connection, path):
                self._retry_while_busy(self._prepare)

    def _prepare(self) -> None:
        self.connection.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
        if self.path and set(self._db.table_names()) - {migrations.migrations_table}:
            check_format(self.connection, self.path)
        elif self.path:
            check_length(self.connection, self.path)
        if self._durable:
            self._db.enable_wal()
        else:
            self.connection.execute("PRAGMA page_size = 16384")  # a replay writes in bulk, and never a row at a time
        if not self._db["starts"].exists():
            migrations.apply(self._db)

    def migrate(self) -> None:
        """Bring a ledger of an earlier format up to date, after which the release that wrote it refuses it."""
        with self._plain_errors():
            self._retry_while_busy(lambda: migrations.apply(self._db))

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._plain_errors():
            # Taking the write lock first means that only this statement can find the ledger busy.
            self._retry_while_busy(lambda: self.connection.execute("BEGIN IMMEDIATE"))
            try:
                yield self.connection
                self._db.commit()
            finally:
                self._db.rollback()

    def close(self) -> None:
        self.connection.close()

    def _retry_while_busy(self, action: Callable[[], object]) -> None:
        while True:
            try:
                action()
                return
            except sqlite3.OperationalError as error:
                if not getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                    raise
                self._on_wait()

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            comfort = ". All that it held is safe" * (getattr(error, "sqlite_errorname", "") in _NO_ROOM)
            raise plain_error(error, self.path, f"cannot write the ledger {self.path}: {error}{comfort}") from None


@contextmanager
def paper_ledger(path: Path, on_wait: Callable[[], None]) -> Iterator[Ledger]:
    """A daemon's ledger, made if need be. Each commit is on the disk before it returns."""
    with sole_writer(path), closing(Ledger(path, durable=True, on_wait=on_wait)) as ledger:
        try:
            with explaining_damage(ledger.connection, path):
                yield ledger
        except sqlite3.Error as error:
            raise plain_error(error, path, f"{path} cannot be read: {error}") from None


def refuse_to_overwrite(path: Path, overwrite: bool) -> None:
    if not path.exists() or not path.stat().st_size:
        return
    if not overwrite:
        raise InputError(f"{path} already exists; name another ledger, or give --overwrite to replace it")
    with reading(path) as connection:  # whatever is replaced must be a ledger, and one that can be made again
        if connection.execute("SELECT 1 FROM starts WHERE mode = 'live'").fetchone():
            raise InputError(f"{path} is the record of live paper trading, which no replay replaces; name another")


@contextmanager
def replay_ledger(path: Path, overwrite: bool) -> Iterator[Ledger]:
    """A new ledger that appears at `path` only once it is whole, so that a failed replay costs nothing."""
    draft = path.with_name(f".{path.name}.draft")
    with sole_writer(path):
        refuse_to_overwrite(path, overwrite)
        try:
            _remove(draft, "", "-journal", "-wal", "-shm")
            with closing(Ledger(draft, durable=False)) as ledger:
                yield ledger
                ledger.connection.execute("PRAGMA journal_mode = WAL")  # only now, as a WAL writes everything twice
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            _remove(path, "-wal", "-shm")
            draft.replace(path)
        finally:
            _remove(draft, "", "-journal", "-wal", "-shm")


def _remove(path: Path, *suffixes: str) -> None:
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink(missing_ok=True)
