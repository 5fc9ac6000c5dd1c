"""Paper ledgers, written by the daemon's own parts on a clock that the test moves."""

import html
import re
from contextlib import contextmanager

from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.events import in_order
from tidewheel.daemon.core.times import Clock
from tidewheel.daemon.engine.fits import run_fit
from tidewheel.daemon.engine.paper import PaperEngine
from tidewheel.daemon.engine.status import status_of
from tidewheel.daemon.feeds.manager import Batch
from tidewheel.daemon.ledger.setups import read_starts
from tidewheel.daemon.ledger.writing import paper_ledger
from tidewheel.daemon.live.driver import LiveDriver
from tidewheel.daemon.live.journalled_engine import JournalledEngine


class Daemon:
    def __init__(self, session, time):
        self.session, self.time = session, time
        self.driver = LiveDriver(session, lambda request: self.driver.add_result(run_fit(request)), time)
        self.names = tuple(session.engine.runners)

    def hear(self, events, at, **batch):
        self.time = at
        self.driver.deliver(Batch(events, **batch), at)
        self.driver.wake(at)

    def follow(self, events):
        """Each event arrives as it becomes known."""
        for event in sorted(events, key=in_order):
            self.hear([event], event.known_at)

    def report(self, feeds=()):
        self.session.commit(status_of(self.session.engine, "live", self.time, Clock().now(), False, feeds))


@contextmanager
def live_daemon(db, config, start, history=()):
    """One that has caught up with `history`, and trades from `start` on."""
    config = load_config(config)
    with paper_ledger(db, lambda: None) as ledger:
        config.keep_versions([each.setup for each in read_starts(ledger.connection)])
        session = JournalledEngine(PaperEngine(config.plan), ledger, config.setup("live"), Clock())
        session.start(lambda: None)
        daemon = Daemon(session, start)
        daemon.hear(history, start, is_history=True, strategies=daemon.names, ready=daemon.names)
        daemon.report()
        yield daemon
        daemon.report()


def text_of(page):
    """What a saved page says, with no need of a browser."""
    body = page.read_text().partition("<body>")[2].partition("<script")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
