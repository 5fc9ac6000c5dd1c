"""Runs the real daemon through a scenario, life after life, and keeps the evidence for the judge."""

import asyncio
import io
import os
import signal
import traceback
from collections import defaultdict, deque
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from unittest.mock import patch

from tests.world import witness
from tests.world.clock import VirtualClock
from tests.world.desk.settings import config, write_actions_file
from tests.world.hours import HOUR, MINUTE, SECOND
from tests.world.machine import NO_CHECKPOINTS, virtual_machine
from tests.world.services import SECRET, Broker, Client, PriceService, RateService
from tidewheel.daemon.config import Config
from tidewheel.daemon.core.secrets import secret
from tidewheel.daemon.feeds.manager import FeedManager
from tidewheel.daemon.feeds.supervision import Timing
from tidewheel.daemon.ledger.commands import add_command
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.ledger.status import health, read_status
from tidewheel.daemon.ledger.writing import paper_ledger
from tidewheel.daemon.live import daemon
from tidewheel.daemon.live.verification import verify

# Slower than the defaults, since every retry and quote of a month must be played.
TIMING = Timing(first_retry=10, slowest_retry=1800, slowest_reconnect=120, quote=240)
_PROBE_EVERY = 7 * HOUR
_MOST_CRASHES = 2
_BLIND_PAYOUT = "SELECT 1 FROM alert_log WHERE message LIKE ? || ' is delisted, and has had no bar%'"


class Killed(KeyboardInterrupt):
    """Unwinds the daemon, which by then can write and acknowledge nothing."""


@dataclass
class Evidence:
    db: Path
    decided: dict = field(default_factory=dict)  # by strategy and reason: the earliest time that its order may use
    orders: dict = field(default_factory=dict)  # by id: the time of the bar or message that led to each limit or stop
    lives: list = field(default_factory=list)  # when each started and ended
    crashes: list = field(default_factory=list)
    failed_hooks: list = field(default_factory=list)
    probes: list = field(default_factory=list)  # the time, whether health was good, and its words
    served: set = field(default_factory=set)  # the polled bars that were fetched
    served_rates: dict = field(default_factory=dict)  # when each policy rate was first fetched
    longest_silence: int = 0  # between two pings of the watchdog
    log: str = ""
    verify_problem: str = ""


class World:
    """The machine, the services and the operator around the daemon."""

    def __init__(self, scenario, folder):
        self.scenario, self.folder = scenario, folder
        self.clock, self.evidence = (
            VirtualClock(scenario.start, scenario.of_kind("clock")),
            Evidence(folder / "paper.db"),
        )
        self.prices, self.broker = PriceService(scenario, self.clock), Broker(scenario, self.clock)
        self.rates = RateService(scenario, self.clock)
        self.is_running = self.is_recovering = False
        self.asked_too_soon = set()
        self._downs = deque(scenario.of_kind("down"))
        self._commands = deque(
            command
            for each in scenario.of_kind("halt", "flatten")
            for command in ((each.start, each.kind), (each.end, "resume"))
        )
        edges = [time for each in scenario.troubles for time in (each.start + SECOND, each.end - SECOND)]
        self._probes = deque(sorted([*range(scenario.start + HOUR, scenario.end, _PROBE_EVERY), *edges]))
        self._clock_steps = [time for each in scenario.of_kind("clock", "pause") for time in (each.start, each.end)]

    def run(self):
        witness.world, log = self, io.StringIO()
        write_actions_file(self.scenario, self.folder)
        with self._patched(), redirect_stderr(log):
            while self.clock.true < self.scenario.end and len(self.evidence.crashes) < _MOST_CRASHES:
                self._live()
            assert self.evidence.db.exists(), self.evidence.crashes[0]
            with reading(self.evidence.db) as connection:
                self.evidence.verify_problem = verify(connection).problem
        self.evidence.log, self.evidence.served = log.getvalue(), self.prices.served
        self.evidence.served_rates = self.rates.served
        return self.evidence

    def spend(self, time):
        """Let time pass with the event loop held."""
        self.clock.true += time
        self.blocked += time
        self._silence += time
        self.evidence.longest_silence = max(self.evidence.longest_silence, self._silence)
        self._end_nap()

    def _live(self):
        """Run one process, and then wait as long as the daemon is to be down."""
        self._started, self._restart_at = self.clock.true, 0
        self.heard, self.blocked, self._silence = defaultdict(int), 0, 0
        self._kill_in, self._nap, self._loop = 0, None, None
        self.is_running = self.is_recovering = True
        self.broker.restart()
        self._give_commands()
        try:
            daemon.run(Config(self._config(), self.folder), self.evidence.db, self.clock)
        except Killed:
            pass
        except Exception:
            self.evidence.crashes.append(traceback.format_exc())
        self.is_running = False
        self.evidence.lives.append((self._started, self.clock.true))
        self.clock.true = max(self.clock.true + SECOND, self._restart_at)

    async def _idle(self):
        """Stand in for the daemon's idle wait, and skip the rounds in which nothing can have changed."""
        self._probe()
        now, self.blocked = self.clock.true, 0
        times = [self.scenario.end, *self._clock_steps, *(each[0] for each in self._commands)]
        times += [*list(self._probes)[:1], *(each.start for each in list(self._downs)[:1])]
        # After an outage the service may refuse a symbol that has ended, and only a round notices that.
        times += [
            each.end + wait
            for each in self.scenario.of_kind("feed down")
            for wait in (HOUR + MINUTE, HOUR + 2 * MINUTE)
        ]
        if self._clock_steps and any(now - HOUR < each <= now for each in (self._started, *self._clock_steps)):
            times.append(now + MINUTE)
        loop, self._nap = asyncio.get_running_loop(), asyncio.Event()
        wait = min((time - now for time in times if time > now), default=SECOND)
        timer = loop.call_later(wait / SECOND, self._end_nap)
        try:
            await self._nap.wait()
        finally:
            timer.cancel()
        self._pause_if_due()
        self._give_commands()
        self._go_down()

    def _pause_if_due(self):
        if (pause := self.scenario.during("pause", self.clock.true)) and pause.start == self.clock.true:
            self.clock.pause(pause.end - pause.start, is_noticed=pause.value == "suspended")
            self.broker.wake()

    def _end_nap(self):
        if self._nap:
            self._nap.set()

    def _probe(self):
        """Look at the health, as a monitor would."""
        if self._probes and self._probes[0] <= self.clock.true:
            while self._probes and self._probes[0] <= self.clock.true:
                self._probes.popleft()
            self.evidence.probes.append((self.clock.true, *health(self._status(), True, self.clock.now())))

    def _status(self):
        return read_status(self._connection)

    def _config(self):
        return config(self.scenario, self.clock.true)

    def _give_commands(self):
        while self._commands and self._commands[0][0] <= self.clock.true:
            add_command(self.evidence.db, self._commands.popleft()[1], "trader", "", self.clock.now())

    def _go_down(self):
        if self.clock.true >= self.scenario.end or self._take_down() == "stop" or self._report_lost_actions():
            signal.raise_signal(signal.SIGTERM)

    def _report_lost_actions(self):
        """Heed an alert of a blind payout: list in the file what the price service has dropped. That needs a start."""
        lost = [
            (asset, action)
            for asset, action in self.prices.lost_actions()
            if self._connection.execute(_BLIND_PAYOUT, [asset.symbol_at(self.clock.true)]).fetchone()
        ]
        for asset, action in lost:
            self.scenario.action_source[asset.symbol, action] = "file", self.clock.true
            write_actions_file(self.scenario, self.folder)
        return bool(lost)

    def _take_down(self):
        """Begin any downtime that is due, and return how."""
        if self._restart_at or not self._downs or self._downs[0].start > self.clock.true:
            return None
        down = self._downs.popleft()
        (self._how, commits), self._restart_at = down.value, down.end
        if self._how == "kill":
            self.kill()
        self._kill_in = commits if "commit" in self._how else 0
        return self._how

    def kill(self):
        self.broker.is_cut_off = True
        raise Killed

    @contextmanager
    def _ledger(self, path, on_wait):
        """The real ledger, at whose commits the daemon may be killed."""

        @contextmanager
        def transaction():
            if self.broker.is_cut_off:
                raise asyncio.CancelledError
            if self._downs and "commit" in self._downs[0].value[0]:
                self._take_down()
            self._kill_in -= 1
            with real() as connection:
                yield connection
                if not self._kill_in and self._how == "before commit":
                    self.kill()
            if not self._kill_in:
                self.kill()

        with paper_ledger(path, on_wait) as ledger:
            real, ledger.transaction, self._connection = ledger.transaction, transaction, ledger.connection
            yield ledger

    def _notify(self, message):
        self.is_recovering &= "STATUS=running" not in message
        if "WATCHDOG=1" in message:
            self._silence = 0

    def _fit_seconds(self):
        slow = self.scenario.during("slow fit", self.clock.true)
        return slow.value * 3000 if slow else 5

    @contextmanager
    def _patched(self):
        checkpoint_every = NO_CHECKPOINTS if self.scenario.seed % 2 else 150
        environment = {"PRICES_KEY": SECRET, "MQTT_PASSWORD": SECRET, "CACHE_DIRECTORY": str(self.folder / "cache")}
        with (
            virtual_machine(self.clock, self._idle, self._notify, self._fit_seconds, checkpoint_every),
            patch.dict(os.environ, environment),
            patch("tidewheel.adapters.mqtt.make_client", lambda *_: Client(self.broker, secret("MQTT_PASSWORD"))),
            patch("tidewheel.daemon.live.daemon.paper_ledger", self._ledger),
            patch("tidewheel.daemon.live.realtime.FeedManager", partial(FeedManager, timing=TIMING)),
        ):
            yield
