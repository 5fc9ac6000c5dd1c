"""Restarts of the daemon as a process: from a checkpoint, and through a long recovery."""

import json
import os
import socket

from tests.support.commands import spawn, tidewheel
from tests.support.daemons import QUIET, contents, count, play, running, status
from tests.support.mosquitto import wait_for
from tidewheel.daemon.cli.starting import TEMPLATES

CONFIG = f"""
[account]
currency = "CAD"
[feeds.market]
use = "synthetic"
end = 2020-02-01
[strategies.mine]
use = "mine.py:Mine"
{QUIET}"""
STRATEGY = """
import os, time
from tidewheel.strategies import Strategy

WORDS = {"a set", "has another", "order in", "each process"}

class Mine(Strategy):
    def __init__(self):
        self.bars = 0

    def on_bar(self, bar, ctx):
        self.bars += 1
        ctx.target(bar.symbol, 1000 * (self.bars % 5))
        time.sleep(float(os.environ.get("HOOK_SECONDS", 0)))
"""


def configured(folder):
    (folder / "mine.py").write_text(STRATEGY)
    (folder / "config.toml").write_text(CONFIG)
    return folder / "config.toml", folder / "paper.db"


def test_a_clean_stop_leaves_a_checkpoint_from_which_the_next_process_goes_on(tmp_path):
    config, db = configured(tmp_path)
    with running(config, db, "--playback", "72000"):
        wait_for(lambda: count(db, "fills") > 3)
    inputs = count(db, "journal")

    lines = map(json.loads, play(config, db).splitlines())

    assert [line["from_checkpoint"] for line in lines if line["event"] == "recovered"] == [inputs]
    tidewheel("replay", config, "--db", tmp_path / "replay.db")
    assert contents(db) == contents(tmp_path / "replay.db")
    assert "identical" in tidewheel("verify", db).stdout


def test_the_built_in_strategies_restart_from_a_checkpoint_whatever_the_order_of_sets(tmp_path, monkeypatch):
    (config := tmp_path / "config.toml").write_text((TEMPLATES / "demo.toml").read_text() + QUIET)
    for seed in "12":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        log = play(config, tmp_path / "paper.db", "--to", "2019-01-20")
    assert [line["from_checkpoint"] > 0 for line in map(json.loads, log.splitlines()) if "from_checkpoint" in line] == [
        1
    ]


def test_a_long_recovery_feeds_the_watchdog_and_shows_its_progress(tmp_path):
    config, db = configured(tmp_path)
    play(config, db)
    db.with_name("paper.db.checkpoint").unlink()
    inputs, address = count(db, "journal"), tmp_path / "notify"
    environment = os.environ | {"NOTIFY_SOCKET": str(address), "WATCHDOG_USEC": "400000", "HOOK_SECONDS": "0.3"}
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(address))
        manager.settimeout(60)
        daemon = spawn("run", config, "--db", db, "--playback", "max", env=environment)
        try:
            for _ in range(5):
                while manager.recv(100) != b"WATCHDOG=1":
                    pass
            wait_for(lambda: status(db)["recovery"]["done"])
            found = status(db)
            assert found["recovery"]["done"] < 100 < found["recovery"]["total"] == inputs
            assert not found["healthy"]
            assert f"of {inputs:,} inputs (" in tidewheel("status", db).stdout
        finally:
            daemon.kill()
            daemon.wait()
    assert status(db)["recovery"] is None
    assert status(db)["health"].startswith("stopped")
