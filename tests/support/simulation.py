"""The live path on a clock of the test's own: the real sequencer, engine and ledger, with no event loop."""

from contextlib import ExitStack

from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.events import Bar
from tidewheel.daemon.core.times import Clock, to_time
from tidewheel.daemon.engine.fits import run_fit
from tidewheel.daemon.engine.paper import PaperEngine
from tidewheel.daemon.engine.status import status_of
from tidewheel.daemon.feeds.manager import Batch
from tidewheel.daemon.ledger.setups import read_starts
from tidewheel.daemon.ledger.writing import paper_ledger
from tidewheel.daemon.live.driver import LiveDriver
from tidewheel.daemon.live.guard import time_limit
from tidewheel.daemon.live.journalled_engine import JournalledEngine


class Simulated:
    def __init__(self, config, db, now, checkpoint_every=None, clock=None):
        self.config, self.db, self.checkpoint_every = config, db, checkpoint_every
        self.now = to_time(now) if isinstance(now, str) else now
        self.clock = clock or Clock()  # for intervals; inputs are dated by `now`
        self.set_aside = []  # why, for each input that could not be true
        self.on_keep_alive = lambda: None
        self._open = ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._open.close()

    def start(self, backlog=()):
        """Drop the running daemon with no goodbye, and start another, which catches up on the backlog."""
        self._open.close()
        config = load_config(self.config)
        self.ledger = self._open.enter_context(paper_ledger(self.db, lambda: None))
        self.ledger.connection.execute("PRAGMA synchronous = OFF")
        config.keep_versions([each.setup for each in read_starts(self.ledger.connection)])
        self.engine, self.requests = PaperEngine(config.plan, time_limit(60)), []
        setup = config.setup("live")
        self.session = JournalledEngine(self.engine, self.ledger, setup, self.clock, self.checkpoint_every)
        self.session.start(lambda: None)
        self.driver = LiveDriver(
            self.session,
            self.requests.append,
            self.now,
            lambda _, problem: self.set_aside.append(problem),
            self.on_keep_alive,
        )
        self.status()
        self.bring(*backlog, old=True)
        self.driver.deliver(Batch(ready=tuple(self.engine.runners)), self.now)

    def bring(self, *events, old=False):
        """Feeds never deliver a bar that the journal has."""
        new = [
            each
            for each in events
            if not isinstance(each, Bar) or each.known_at > self.engine.securities[each.symbol].last_bar_end
        ]
        self.driver.deliver(Batch(new, is_history=old, strategies=tuple(self.engine.runners)), self.now)

    def at(self, now):
        self.now = to_time(now) if isinstance(now, str) else now
        self.driver.wake(self.now)
        return self

    def finish_fits(self):
        while self.requests:
            self.driver.add_result(run_fit(self.requests.pop(0)))
        self.driver.wake(self.now)

    def status(self):
        self.session.commit(status := status_of(self.engine, "live", self.now, self.now, False))
        return status
