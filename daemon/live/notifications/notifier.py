"""Decides when a channel gets a message. Its place in the ledger and its pace are cursors, so a restart keeps both."""

from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tidewheel.daemon.config.sections import AlertsSection
from tidewheel.daemon.core.errors import Unavailable
from tidewheel.daemon.core.times import DAY, MINUTE
from tidewheel.daemon.live.day_profits import last_rollover
from tidewheel.daemon.live.journalled_engine import JournalledEngine
from tidewheel.daemon.live.logs import log
from tidewheel.daemon.live.notifications.channels import Channel, Notice
from tidewheel.daemon.live.notifications.digest import digest_message
from tidewheel.daemon.live.notifications.messages import alerts_message, fills_message

_BURST, _SPACING = 5, 5 * MINUTE  # of each topic: this many messages at once, and then one in each such span
_DIGEST_DELAY = 15 * MINUTE  # after a day's end, for its last bars to come
_WARMUP_SECONDS = 60  # for a start's warm-up to end, so that all its news is one message
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 5, 900
_FAILURES_TO_ALERT = 5
_OFF = -1  # the cursor of a topic that is turned off


class _Topic(NamedTuple):
    latest: Callable[[], int]  # how far the ledger has got: a row's number, or a day's end
    compose: Callable[[Path, str, int, int], Notice | None]


class Notifier:
    """Sends one channel all that is new of each topic as one message. A new channel or topic starts at the present."""

    def __init__(
        self,
        channel: Channel,
        section: AlertsSection,
        journalled: JournalledEngine,
        ledger: Path,
        idle: Callable[[], Awaitable[None]],
    ) -> None:
        self._channel, self._journalled, self._ledger, self._idle = channel, journalled, ledger.resolve(), idle
        self._clock, self._feed = journalled.clock, f"(notify {channel.name})"
        self._began, self._retry_at, self._failures = self._clock.monotonic(), 0.0, 0
        self._topics: dict[str, _Topic] = {}
        present = self._clock.now() if journalled.setup.mode == "live" else journalled.engine.current.now
        self._ended = max(0, last_rollover(present))
        self._follow("alerts", _Topic(partial(self._last_row, "alert_log"), alerts_message), True)
        self._follow("digest", _Topic(lambda: self._ended, digest_message), section.digest)
        self._follow("fills", _Topic(partial(self._last_row, "fill_log"), fills_message), section.fills)
        self._ended = 0  # a catch-up has yet to end the days that were missed

    async def run(self) -> None:
        while True:
            for name in self._due():
                await self._send(name)
                if self._failures:
                    break
            await self._idle()

    def has_unsent(self) -> bool:
        """Whether a message is on its way, or could go now."""
        return bool(self._due())

    def _follow(self, name: str, topic: _Topic, wanted: bool) -> None:
        if not wanted:
            self._journalled.move_cursor(self._feed, name, _OFF)
            return
        self._topics[name] = topic
        if self._cursor(name) == _OFF:
            self._journalled.move_cursor(self._feed, name, topic.latest())

    def _due(self) -> list[str]:
        seconds = self._clock.monotonic()
        if seconds < self._retry_at or (seconds < self._began + _WARMUP_SECONDS and self._is_warming_up()):
            return []
        self._note_day_end()
        return [
            name
            for name, topic in self._topics.items()
            if topic.latest() > self._cursor(name) and self._used(name) <= (_BURST - 1) * _SPACING
        ]

    async def _send(self, name: str) -> None:
        journalled, topic = self._journalled, self._topics[name]
        labels = ["playback"] * (journalled.setup.mode == "playback") + ["synthetic data"] * journalled.synthetic
        ledger_name = self._ledger.stem + (f" ({', '.join(labels)})" if labels else "")
        until = topic.latest()
        try:
            await self._channel.send(partial(topic.compose, self._ledger, ledger_name, self._cursor(name), until))
        except Unavailable as error:
            self._note_failure(str(error))
            return
        if self._failures:
            log.info(f"notifications reach {self._channel.name} again")
        self._failures = 0
        journalled.move_cursor(self._feed, name, until)
        journalled.move_cursor(self._feed, f"{name} pace", self._clock.now() + self._used(name) + _SPACING)

    def _note_failure(self, why: str) -> None:
        pause = min(_FIRST_RETRY_SECONDS * 2**self._failures, _LAST_RETRY_SECONDS)
        self._retry_at, self._failures = self._clock.monotonic() + pause, self._failures + 1
        words = f"cannot notify {self._channel.name}: {why}; its messages wait"
        if self._failures == _FAILURES_TO_ALERT:  # for the other channels and the dashboard to tell
            self._journalled.alert("notification", words)
        elif self._failures % 20 == 1:
            log.warning(words)

    def _note_day_end(self) -> None:
        """Find the last day that has ended in the ledger, by the time of its status."""
        unended = self._journalled.engine.next_rollover
        if not 0 < unended - self._ended < DAY + DAY // 2:  # a day has ended, or the clock was set back
            row = self._journalled.connection.execute("SELECT json_extract(status, '$.time') FROM status").fetchone()
            if row and (ended := last_rollover(row[0] - _DIGEST_DELAY)) < unended:
                self._ended = ended

    def _used(self, name: str) -> int:
        """How much of a topic's allowance its recent messages have used, as the time that it takes to come back."""
        return max(0, self._cursor(f"{name} pace") - self._clock.now())

    def _is_warming_up(self) -> bool:
        return bool(self._journalled.engine.warming_up())

    def _cursor(self, name: str) -> int:
        return self._journalled.cursors.get((self._feed, name), _OFF)

    def _last_row(self, table: str) -> int:
        return int(self._journalled.connection.execute(f"SELECT max(rowid) FROM {table}").fetchone()[0] or 0)
