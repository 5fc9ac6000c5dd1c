"""A restart from a checkpoint equals a full recovery, or else it does not use the checkpoint, and says why."""

import random
import sqlite3
import stat
import sys
from contextlib import closing
from itertools import count

import pytest
from structlog.testing import capture_logs

from tests.support.daemons import REMEMBERS_FILLS
from tests.support.judge import LOGS
from tests.support.markets import hourly, query
from tests.support.mosquitto import wait_for
from tests.support.random_markets import scenario, with_quotes
from tests.support.simulation import Simulated
from tidewheel.daemon.core.times import HOUR, SECOND
from tidewheel.daemon.engine.fits import run_fit
from tidewheel.daemon.live import checkpoints
from tidewheel.daemon.live.guard import time_limit
from tidewheel.daemon.live.verification import verify

PRICES = [round(1.1 + random.Random(n).gauss(0, 0.002), 5) for n in range(60)]
BARS = hourly("EURUSD", "2024-01-08T00:00", *[(price, price + 0.001, price - 0.001, price) for price in PRICES])
CONFIG = '[account]\ncash = 100_000\n[strategies.mine]\nuse = "mine.py:Mine"\n'
PLAIN = REMEMBERS_FILLS + "\nclass Mine(Remember):\n    size: int = 1\n"


def strategy(top="", init="pass", count="0"):
    """One whose target follows `count`, an expression that is worked out once for each bar."""
    return f"""
import collections, dataclasses, enum, functools, itertools, logging, random, threading
import numpy as np
from tidewheel.strategies import Strategy
{top}

class Mine(Strategy):
    calls = 0

    def __init__(self):
        {init}

    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 1000 + 10 * int({count}))
"""


class Desk(Simulated):
    def __init__(self, folder, code, every):
        folder.mkdir(exist_ok=True)
        super().__init__(folder / "config.toml", folder / "paper.db", BARS[0].start, every)
        self.code, self.checkpoint = folder / "mine.py", folder / "paper.db.checkpoint"
        self.code.write_text(code)
        self.config.write_text(CONFIG)

    def restart(self):
        """Return the row that it started from, and what it said of the checkpoint."""
        with capture_logs() as lines:
            self.start()
        said = [line["why"] for line in lines if line["event"].startswith("recovering from the start")]
        return next(line["from_checkpoint"] for line in lines if line["event"] == "recovered"), "\n".join(said)

    def trade(self, bars):
        for bar in bars:
            self.at(bar.known_at + SECOND).bring(bar)

    def fills(self):
        return query(self.db, "SELECT time, units, price FROM fills")


@pytest.fixture
def desk(tmp_path):
    opened, numbers = [], count()

    def started(code=PLAIN, every=7):
        opened.append(each := Desk(tmp_path / str(next(numbers)), code, every))
        each.start()
        return each

    yield started
    for each in opened:
        each.__exit__()


def random_outcome(seed, db, every):
    """The ledger and what the strategies heard after four kills, and how many of the restarts used a checkpoint."""
    case = scenario(seed)
    events = with_quotes(seed, case.events) if seed % 2 else case.events
    kills = random.Random(seed).sample(range(len(events)), 4)
    with Simulated(case.config, db, events[0].known_at - HOUR, every) as daemon, capture_logs() as lines:
        daemon.start()
        for number, event in enumerate(events):
            daemon.now = event.known_at
            daemon.session.step(event, daemon.now)
            daemon.session.seal()
            daemon.session.commit()
            if number in kills:
                daemon.start()
        connection = daemon.ledger.connection
        heard = {name: (each.strategy.fills, each.strategy.changes) for name, each in daemon.engine.runners.items()}
        tables = {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in LOGS}
    return tables | heard, sum(bool(line.get("from_checkpoint")) for line in lines)


@pytest.mark.parametrize("seed", range(8))
def test_random_orders_end_the_same_with_checkpoints_as_without(tmp_path, seed):
    expected, unused = random_outcome(seed, tmp_path / "full.db", 10**9)
    found, used = random_outcome(seed, tmp_path / "quick.db", 5 + seed)
    assert (used > 0, unused) == (True, 0)
    assert found == expected


def test_a_margin_call_is_not_missed_for_what_the_broker_knew_at_the_checkpoint(desk):
    code = strategy().replace("1000 + 10 * int(0)", "1_900_000 if ctx.now.hour > 2 else 0")
    bars = hourly("EURUSD", "2024-01-08T00:00", 1.0, 1.0, 1.05, 1.05, 1.05, 1.0, 1.0)

    def orders(saves):
        daemon = desk(code, every=10**9)
        daemon.trade(bars[:2])
        if saves:
            daemon.session.save_checkpoint()
        daemon.trade(bars[2:5])
        assert bool(daemon.restart()[0]) == saves
        daemon.trade(bars[5:])
        return query(daemon.db, "SELECT * FROM orders"), query(daemon.db, "SELECT * FROM alerts")

    expected = orders(saves=False)
    assert "margin" in str(expected)
    assert orders(saves=True) == expected


LEARNER = """
from tidewheel.strategies import Strategy

class Mine(Strategy):
    refit, training, min_training, fit_delay = "hourly", "1d", "1h", "0s"

    def fit(self, past):
        return {"mean": past.history("close").mean()}

    def on_bar(self, bar, ctx):
        if ctx.model and not ctx.open_orders(bar.symbol):
            ctx.order(bar.symbol, 1000 if bar.close < ctx.model["mean"] else -1000, limit=ctx.model["mean"])
"""


@pytest.mark.parametrize("every", [1, 4, 10**9])
def test_a_fit_under_way_is_asked_for_again_on_the_same_past_and_no_other_is(desk, every):
    daemon = desk(LEARNER, every)
    for bar in BARS[:10]:
        daemon.trade([bar])
        daemon.finish_fits()
    daemon.trade(BARS[10:13])
    under_way = [run_fit(request) for request in daemon.requests]
    assert len(under_way) == 3

    assert bool(daemon.restart()[0]) == (every < 10**9)

    assert [run_fit(request) for request in daemon.requests] == under_way
    daemon.finish_fits()
    daemon.trade(BARS[13:20])
    daemon.status()
    assert daemon.fills()
    assert verify(daemon.ledger.connection).ok


def test_a_recovery_copies_no_history_for_a_fit_whose_result_it_has(desk, monkeypatch):
    daemon = desk(LEARNER, every=10**9)
    for bar in BARS[:20]:
        daemon.trade([bar])
        daemon.finish_fits()
    daemon.status()
    monkeypatch.delattr("tidewheel.daemon.engine.fits.TrainingWindow")
    daemon.restart()
    assert verify(daemon.ledger.connection).ok


COUNTER = """
def counter():
    calls = 0
    def add():
        nonlocal calls
        calls += STEP
    return add, lambda: calls
STEP = 2
"""
ORDINARY = """
log = logging.getLogger(__name__)
PAIRS = {"EURUSD", "GBPUSD", "USDJPY"}
class Side(enum.Enum):
    LONG = 1
@dataclasses.dataclass
class Note:
    seen: list = dataclasses.field(default_factory=list)
    @property
    def size(self):
        return len(self.seen)
"""
KEPT = {
    "closures": strategy(COUNTER, "self.add, self.read = counter()", "self.add() or self.read()"),
    "a lambda": strategy(
        "",
        "self.seen = collections.defaultdict(lambda: [1])",
        "self.seen[bar.close].append(1) or sum(map(len, self.seen.values()))",
    ),
    "a view": strategy("", "self.all = np.zeros(9); self.end = self.all[5:]", "self.end.__iadd__(1)[0] + self.all[6]"),
    "a constant": strategy("MODES = [object()]", "self.mode = MODES[0]", "bar.close * 1e4 * (self.mode is MODES[0])"),
    "global generators": strategy("", "random.seed(1); np.random.seed(1)", "99 * random.random() * np.random.rand()"),
    "frames": strategy(
        "import pandas as pd",
        "first = pd.DataFrame({'n': [1.0], 'name': ['a']}); self.second, self.third = first[:], first[:]",
        "ctx.now.hour > 12 and self.second.iloc.__setitem__((0, 0), 9.0) or bar.close * 1e4 * self.third.n[0]",
    ),
    "ordinary classes": strategy(ORDINARY, "self.note = Note()", "self.note.seen.append(Side.LONG) or self.note.size"),
}


@pytest.mark.parametrize("kept", KEPT)
def test_what_a_strategy_keeps_comes_back_as_it_was(desk, kept):
    undisturbed = desk(KEPT[kept], every=10**9)
    undisturbed.trade(BARS[:20])
    daemon = desk(KEPT[kept])
    daemon.trade(BARS[:10])
    assert daemon.restart()[0]
    daemon.trade(BARS[10:20])
    assert len(daemon.fills()) > 15
    assert daemon.fills() == undisturbed.fills()


NOT_KEPT = {
    "`SEEN` in": strategy("SEEN = []", count="SEEN.append(1) or 1"),
    "`Mine.calls` in": strategy(count="setattr(Mine, 'calls', Mine.calls + 1) or 1"),
    "`add` in": strategy(COUNTER + "add, _ = counter(); del _", count="add() or 1"),
    "`note` in": strategy("def note(seen=[]): seen.append(1)", count="note() or 1"),
    "`state` in": strategy("@functools.cache\ndef state(): return []", count="state().append(1) or 1"),
    "whether `LOCK` in": strategy("LOCK = threading.Lock()"),
    "generator": strategy(count="setattr(self, 'numbers', (n for n in [1])) or 1"),
    "attributes": strategy("class Tally(collections.Counter): pass", "self.tally = Tally(); self.tally.since = 1"),
    "holds a secret": strategy(
        "from tidewheel.daemon.core.secrets import secret", "self.keys = {'mine': b'key ' + secret('MY_KEY').encode()}"
    ),
}


@pytest.mark.parametrize("why", NOT_KEPT)
def test_state_that_cannot_be_kept_means_no_checkpoint_and_one_line_that_says_why(desk, why, monkeypatch):
    monkeypatch.setenv("MY_KEY", "a-key-of-the-checkpoint-test")
    with capture_logs() as lines:
        daemon = desk(NOT_KEPT[why])
        daemon.trade(BARS[:20])
    (warning,) = [line["why"] for line in lines if line["log_level"] == "warning"]
    assert why in warning
    assert not list(daemon.db.parent.glob("*checkpoint*"))
    assert not daemon.restart()[0]


def test_a_failed_strategy_is_given_the_calls_that_it_missed(desk):
    code = strategy(count="setattr(self, 'calls', self.calls + 1) or self.calls + 0 / (ctx.now.hour - 10)")
    outcomes = []
    for every in (3, 10**9):
        daemon = desk(code, every)
        daemon.trade(BARS[:20])
        assert daemon.status().books[0].state == "failed"
        assert bool(daemon.restart()[0]) == (every == 3)
        daemon.trade(BARS[20:25])
        outcomes.append(daemon.fills())
    assert outcomes[0] == outcomes[1]


def test_the_time_limit_still_holds_after_a_checkpoint(desk, monkeypatch):
    monkeypatch.setattr("tests.support.simulation.time_limit", lambda seconds: time_limit(0.5))
    daemon = desk(strategy("import time", count="ctx.now.hour == 12 and time.sleep(60)"))
    daemon.trade(BARS[:10])
    assert daemon.restart()[0]
    daemon.trade(BARS[10:13])
    assert "took more than its limit" in daemon.status().books[0].why


def edit(file, old, new):
    file.write_bytes(file.read_bytes().replace(old.encode(), new.encode()))


def alter_the_journal(daemon):
    daemon.ledger.connection.execute("UPDATE journal SET time = time + 1")


CHANGES = [
    ("there is none", lambda daemon: daemon.checkpoint.unlink()),
    ("is damaged", lambda daemon: edit(daemon.checkpoint, "ticks", "tocks")),
    ("is damaged", lambda daemon: daemon.checkpoint.write_bytes(daemon.checkpoint.read_bytes()[:-9])),
    ("this user alone", lambda daemon: daemon.checkpoint.chmod(0o660)),
    ("code or parameters", lambda daemon: edit(daemon.code, "% 7", "% 5")),
    ("code or parameters", lambda daemon: daemon.config.write_text(CONFIG + "size = 2")),
    ("the config", lambda daemon: daemon.config.write_text(CONFIG + "[risk]\nmax_leverage = 2")),
    ("the ledger", alter_the_journal),
]


@pytest.mark.parametrize(("why", "change"), CHANGES)
def test_a_checkpoint_that_does_not_match_is_not_used(desk, why, change):
    daemon = desk()
    daemon.trade(BARS[:10])
    change(daemon)
    row, said = daemon.restart()
    assert (row, why in said) == (0, True), said
    assert daemon.restart()[0], "the next one matches again"


def test_another_python_does_not_use_it(desk, monkeypatch):
    daemon = desk()
    daemon.trade(BARS[:10])
    monkeypatch.setattr("platform.python_version", lambda: "3.99.0")
    assert "the version of Tidewheel, Python" in daemon.restart()[1]


@pytest.mark.parametrize("code", [strategy("SIZE = int(READ)", count="SIZE"), strategy("", "self.size = int(READ)")])
def test_a_file_that_a_strategy_reads_as_it_starts_must_be_the_same(desk, tmp_path, code, monkeypatch):
    (size := tmp_path / "size.txt").write_text("1")
    daemon = desk(code.replace("READ", f"__import__('pathlib').Path('{size}').read_text()"))
    daemon.trade(BARS[:10])
    size.write_text("2")
    monkeypatch.delitem(sys.modules, daemon.engine.plan.strategies[0].kind.__module__)  # a new process
    assert "starts with differs" in daemon.restart()[1]


def test_a_change_that_the_engine_does_not_see_keeps_it(desk):
    daemon = desk()
    daemon.trade(BARS[:10])
    daemon.config.write_text(CONFIG + "[dashboard]\nenabled = false")
    assert daemon.restart()[0]
    assert stat.S_IMODE(daemon.checkpoint.stat().st_mode) == 0o600


def test_a_restored_backup_does_not_match_even_once_it_has_as_many_rows(desk, tmp_path):
    daemon = desk(every=10**9)
    daemon.trade(BARS[:5])
    with closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        daemon.ledger.connection.backup(backup)
        daemon.restart()
        daemon.trade(BARS[5:10])
        daemon.session.save_checkpoint()
        backup.backup(daemon.ledger.connection)
    daemon.now = BARS[4].known_at + SECOND
    assert "the ledger differs" in daemon.restart()[1]
    daemon.trade(BARS[5:12])
    assert "the ledger differs" in daemon.restart()[1]


def test_one_that_cannot_be_written_stops_nothing(desk):
    daemon = desk()
    daemon.checkpoint.mkdir()
    with capture_logs() as lines:
        daemon.trade(BARS[:10])
    assert "Is a directory" in next(line["why"] for line in lines if "why" in line)
    assert not daemon.restart()[0]


def test_as_work_adds_up_another_process_saves_one_or_says_why_not(desk, monkeypatch):
    monkeypatch.setattr(checkpoints, "WORK_SECONDS", 0)
    daemon = desk(every=None)
    wait_for(daemon.checkpoint.exists)
    daemon.trade(BARS[:5])
    assert daemon.restart()[0]

    with capture_logs() as lines:
        daemon = desk(strategy("", "self.number = 1", "setattr(self, 'number', threading.Lock()) or 1"), every=None)
        daemon.trade(BARS[:1])
        wait_for(lambda: daemon.status() and any("lock" in line.get("why", "") for line in lines))
