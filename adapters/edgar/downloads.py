"""The SEC's archived files, kept on disk because a new member of the universe needs them again."""

import sqlite3
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from tidewheel.daemon.core.feed import cache_folder
from tidewheel.daemon.core.times import DAY

_KEPT_UNUSED = 180 * DAY
_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (url TEXT PRIMARY KEY, content BLOB);
-- Apart from the files, so that noting a use does not write the file again.
CREATE TABLE IF NOT EXISTS last_used (url TEXT PRIMARY KEY, time INTEGER);
"""


class Downloads:
    """Files by address. One that has not been used for half a year is dropped.

    Its calls block. They never fail: a file that is not kept costs one more request, and must not cost the filing.
    """

    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        self._next_pruning = 0

    def get(self, url: str) -> bytes | None:
        with suppress(sqlite3.Error, zlib.error), _open() as db:
            if row := db.execute("SELECT content FROM files WHERE url = ?", [url]).fetchone():
                db.execute("REPLACE INTO last_used VALUES (?, ?)", [url, self._now()])
                return zlib.decompress(row[0])
        return None

    def add(self, url: str, content: bytes) -> None:
        now, packed = self._now(), zlib.compress(content, 1)
        with suppress(sqlite3.Error), _open() as db:
            if now >= self._next_pruning:
                self._next_pruning = now + DAY
                db.execute("DELETE FROM last_used WHERE time < ?", [now - _KEPT_UNUSED])
                db.execute("DELETE FROM files WHERE url NOT IN (SELECT url FROM last_used)")
            db.execute("REPLACE INTO files VALUES (?, ?)", [url, packed])
            db.execute("REPLACE INTO last_used VALUES (?, ?)", [url, now])


@contextmanager
def _open() -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(cache_folder() / "edgar-downloads.db", timeout=60)) as db, db:
        db.executescript(_SCHEMA)
        yield db
