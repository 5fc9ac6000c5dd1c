"""A few dozen of the simulator's seeds. `python -m tests.world --seed N` replays one, and shows its scenario."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.daemons import contents
from tests.world.__main__ import simulate
from tests.world.judge import Judge
from tests.world.run import World
from tests.world.scenario import draw_scenario


@pytest.mark.parametrize("seed", range(36))
def test_the_daemon_keeps_its_promises(seed, tmp_path):
    assert simulate(seed, tmp_path) == []


def test_a_seed_replays_exactly(tmp_path_factory):
    first, second = (World(draw_scenario(9), tmp_path_factory.mktemp("world")).run() for _ in range(2))
    assert contents(first.db) == contents(second.db)
    assert (first.lives, first.probes) == (second.lives, second.probes)


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("fills", "UPDATE fill_log SET time = time - 3600000000 WHERE strategy = 'holder'"),
        ("holdings", "DELETE FROM entry_log WHERE kind = 'split'"),
        ("equity", "UPDATE mark_log SET equity = equity + 20000 WHERE rowid = 20"),
        ("equity", "DELETE FROM mark_log WHERE rowid = 20"),
        ("financing", "DELETE FROM entry_log WHERE kind = 'financing'"),
        ("benchmark", "UPDATE mark_log SET benchmark = benchmark + 0.02"),
        ("limits", "DELETE FROM halt_log"),
        ("orders", "DELETE FROM order_log WHERE type != 'market' AND id NOT IN (SELECT order_id FROM fill_log)"),
        ("financing", "INSERT INTO entry_log SELECT * FROM entry_log WHERE kind = 'financing'"),
    ],
)
def test_the_judge_sees_a_wrong_ledger(tmp_path, check, change):
    scenario = draw_scenario(1)
    evidence = World(scenario, tmp_path).run()
    with closing(sqlite3.connect(evidence.db, isolation_level=None)) as db:
        db.execute(change)
    assert check in dict(Judge(scenario, evidence).faults())
