"""A few dozen of the simulator's seeds. `python -m tests.world --seed N` replays one, and shows its scenario."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import pytest

from tests.support.daemons import contents
from tests.world.__main__ import faults_of, simulate
from tests.world.judge import Judge
from tests.world.run import World
from tests.world.scenario import draw_scenario
from tidewheel.daemon.core.rates import PolicyRates
from tidewheel.daemon.engine.expiries import Expiries
from tidewheel.daemon.portfolio.securities import Security

ONCE_FAILED = (
    *(-386, -744, -964, -1027, -1139, -1152, -1155, -1416, -1534, -1771),
    *(141, 158, 316, 323, 948, 1418, 1458, 20180, 20276, 20569, 20583, 30113, 30398, 40059),
    *(30493, 30562, 40141, 40758),
)
EVENTFUL = -17  # a seed with a currency pair, a split, a restart and a true loss
MIXED = 37  # one with every class, a stock in yen that splits, interest, and three restarts


@pytest.fixture(scope="module")
def evidence_of(tmp_path_factory):
    return cache(lambda seed: World(draw_scenario(seed), tmp_path_factory.mktemp("world")).run())


@pytest.mark.parametrize("seed", [*range(15), *ONCE_FAILED])
def test_the_daemon_keeps_its_promises(seed):
    assert faults_of(seed) == []


def test_one_book_holds_every_class_at_once(evidence_of):
    evidence = evidence_of(MIXED)
    assert Judge(draw_scenario(MIXED), evidence).faults() == []
    with closing(sqlite3.connect(evidence.db)) as db:
        query = "SELECT class FROM fill_log JOIN instruments USING (symbol) WHERE strategy = 'holder'"
        assert {kind for (kind,) in db.execute(query)} == {"fx", "stock", "crypto", "future"}


def test_a_seed_replays_exactly(evidence_of, tmp_path):
    evidence, again = evidence_of(MIXED), World(draw_scenario(MIXED), tmp_path).run()
    assert contents(again.db) == contents(evidence.db)
    assert (again.lives, again.probes) == (evidence.lives, evidence.probes)


def failed_checks(evidence_of, seed, change, folder):
    evidence = evidence_of(seed)
    altered = replace(evidence, db=shutil.copy(evidence.db, folder / "altered.db"))
    with closing(sqlite3.connect(altered.db, isolation_level=None)) as db:
        assert db.execute(change).rowcount
    return dict(Judge(draw_scenario(seed), altered).faults())


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("fills", "UPDATE fill_log SET time = time - 3600000000 WHERE strategy = 'holder'"),
        ("orders", "DELETE FROM order_log WHERE type != 'market'"),
        ("holdings", "DELETE FROM entry_log WHERE kind = 'split'"),
        ("limits", "DELETE FROM halt_log"),
        ("equity", "UPDATE mark_log SET equity = equity + 20000 WHERE rowid = 20"),
        ("equity", "DELETE FROM mark_log WHERE rowid = 20"),
        ("benchmark", "UPDATE mark_log SET benchmark = benchmark + 0.02"),
        ("nights", "DELETE FROM entry_log WHERE kind = 'financing'"),
        ("nights", "INSERT INTO entry_log SELECT * FROM entry_log WHERE kind = 'financing'"),
    ],
)
def test_the_judge_sees_a_wrong_ledger(evidence_of, tmp_path, check, change):
    assert check in failed_checks(evidence_of, EVENTFUL, change, tmp_path)


EXPIRED = "order_id IN (SELECT id FROM order_log WHERE origin = 'broker' AND reason = 'expired')"
LAST_NIGHT = "time = (SELECT max(time) FROM cash_log)"


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("fills", "UPDATE fill_log SET time = time + 43200000000 WHERE symbol LIKE 'DDD%' AND strategy = 'holder'"),
        ("fills", "UPDATE fill_log SET price = price + 1 WHERE symbol = 'BTC-USD' AND strategy = 'holder'"),
        ("fills", f"UPDATE fill_log SET price = price + 0.01 WHERE {EXPIRED}"),
        ("lots", "UPDATE fill_log SET fixed_units = fixed_units + 500000 WHERE symbol = 'FUT'"),
        ("expiry", f"DELETE FROM fill_log WHERE {EXPIRED}"),
        ("expiry", f"INSERT INTO fill_log SELECT * FROM fill_log WHERE {EXPIRED}"),
        ("expiry", f"UPDATE fill_log SET time = time + 86400000000 WHERE {EXPIRED}"),
        ("holdings", "DELETE FROM entry_log WHERE kind = 'split' AND symbol LIKE 'DDD%'"),
        ("equity", "DELETE FROM mark_log WHERE strftime('%w', time / 1e6, 'unixepoch') = '6'"),
        ("nights", f"DELETE FROM entry_log WHERE kind = 'interest' AND {LAST_NIGHT}"),
        ("nights", f"INSERT INTO entry_log SELECT * FROM entry_log WHERE kind = 'carry' AND {LAST_NIGHT}"),
        ("nights", "UPDATE entry_log SET cash = -cash WHERE kind = 'carry' AND symbol LIKE 'DDD%'"),
        ("nights", "UPDATE entry_log SET cash = cash * 365 / 360 WHERE kind = 'interest' AND strategy = 'cautious'"),
        ("nights", f"DELETE FROM cash_log WHERE {LAST_NIGHT}"),
        ("rates", "DELETE FROM journal WHERE seq = (SELECT max(seq) FROM journal WHERE kind = 'Rate')"),
    ],
)
def test_the_judge_sees_a_wrong_ledger_of_many_markets(evidence_of, tmp_path, check, change):
    assert check in failed_checks(evidence_of, MIXED, change, tmp_path)


def test_the_judge_sees_a_daemon_that_is_wrong_about_rates_currencies_and_expiries(monkeypatch, tmp_path):
    add, rate = PolicyRates.add, Security.rate
    monkeypatch.setattr(
        PolicyRates, "add", lambda self, event: add(self, type(event)(event.known_at, event.currency, event.rate / 2))
    )
    monkeypatch.setattr(Security, "rate", lambda self: rate(self) * (1.01 if self.foreign else 1))
    monkeypatch.setattr(Expiries, "close_due", lambda *_: None)
    assert {"nights", "equity", "expiry"} <= dict(simulate(MIXED, tmp_path)).keys()
