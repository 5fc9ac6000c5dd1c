"""A few dozen of the simulator's seeds. `python -m tests.world --seed N` replays one, and shows its scenario."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.support.daemons import contents
from tests.world.__main__ import faults_of
from tests.world.judge import Judge
from tests.world.run import World
from tests.world.scenario import draw_scenario

ONCE_FAILED = (386, 744, 964, 1027, 1139, 1152, 1155, 1416, 1534, 1771)
EVENTFUL = 17  # a seed with a currency pair, a split, a restart and a true loss


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    return World(draw_scenario(EVENTFUL), tmp_path_factory.mktemp("world")).run()


@pytest.mark.parametrize("seed", [*range(26), *ONCE_FAILED])
def test_the_daemon_keeps_its_promises(seed):
    assert faults_of(seed) == []


def test_a_seed_replays_exactly(evidence, tmp_path):
    again = World(draw_scenario(EVENTFUL), tmp_path).run()
    assert contents(again.db) == contents(evidence.db)
    assert (again.lives, again.probes) == (evidence.lives, evidence.probes)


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
        ("financing", "DELETE FROM entry_log WHERE kind = 'financing'"),
        ("financing", "INSERT INTO entry_log SELECT * FROM entry_log WHERE kind = 'financing'"),
    ],
)
def test_the_judge_sees_a_wrong_ledger(evidence, tmp_path, check, change):
    altered = replace(evidence, db=shutil.copy(evidence.db, tmp_path / "altered.db"))
    with closing(sqlite3.connect(altered.db, isolation_level=None)) as db:
        db.execute(change)
    assert check in dict(Judge(draw_scenario(EVENTFUL), altered).faults())
