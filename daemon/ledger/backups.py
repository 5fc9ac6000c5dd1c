"""Dated copies of a ledger."""

import glob
import sqlite3
from contextlib import closing
from pathlib import Path

from tidewheel.daemon.core.errors import TidewheelError
from tidewheel.daemon.core.times import to_datetime
from tidewheel.daemon.ledger.damage import damaged, is_corruption
from tidewheel.daemon.ledger.reading import reading


def back_up(db: Path, folder: Path, keep: int | None, now: int) -> Path:
    """Copy a ledger into a folder. All but `keep` copies are deleted, once the new one is whole and sound."""
    copy = folder / f"{db.stem}-{to_datetime(now):%Y%m%dT%H%M%S}Z.db"
    draft = copy.with_suffix(".draft")
    with reading(db) as source:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(draft)) as target:
                source.backup(target)
                target.execute("PRAGMA journal_mode = DELETE")  # so that reading it leaves no files beside it
                if (damage := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise damaged(db, damage)
            draft.replace(copy)
        except (OSError, sqlite3.Error) as error:
            if is_corruption(error):
                raise damaged(db, error) from None
            raise TidewheelError(f"cannot write {copy}: {error}") from None
        finally:
            if draft.exists():
                draft.unlink()
    copies = sorted(folder.glob(f"{glob.escape(db.stem)}-{'[0-9]' * 8}T{'[0-9]' * 6}Z.db"))
    for old in copies[:-keep] if keep else ():
        old.unlink()
    return copy
