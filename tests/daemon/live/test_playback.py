"""One engine, and a crash that changes nothing, shown on the daemon as a process."""

import json
import os
import random
import resource
import shutil
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.commands import spawn, tidewheel
from tests.support.daemons import QUIET, REMEMBERS_FILLS, contents, count, play, play_with_kills, running, status
from tests.support.markets import query
from tests.support.mosquitto import wait_for
from tests.support.outside import shared

SYNTHETIC = f"""
[account]
currency = "CAD"
[feeds.market]
use = "synthetic"
end = 2020-03-01
[strategies.mine]
use = "mine.py:Remember"
{QUIET}"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.py").write_text(REMEMBERS_FILLS)
    (tmp_path / "config.toml").write_text(SYNTHETIC)
    return tmp_path / "config.toml"


@pytest.fixture
def db(tmp_path):
    return tmp_path / "paper.db"


def replayed(config, *args):
    tidewheel("replay", config, "--db", config.with_name("replay.db"), *args)
    return contents(config.with_name("replay.db"))


def test_a_playback_of_real_bars_equals_the_replay_however_it_is_killed(config, db):
    path = shared("data/fx/AUDCAD_H1_oanda_bidask_2016-2021.csv.gz")
    real = SYNTHETIC.replace('use = "synthetic"\nend = 2020-03-01', f'use = "file"\npath = "{path}"\nsymbol = "AUDCAD"')
    config.write_text(real + '[strategies.fx]\nuse = "ar-garch"\nsymbol = "AUDCAD"\ncost_aware = false\npaths = 50\n')
    period = "--to", "2017-06-30"

    assert play_with_kills(config, db, 4, 9000, random.Random(3), *period) >= 3

    expected = replayed(config, *period)
    assert len(expected["fits"]) == 5
    assert len(expected["fills"]) > 3000
    assert contents(db) == expected
    assert "identical" in tidewheel("verify", db).stdout  # which also runs SQLite's integrity check


def test_the_service_tells_systemd_how_it_is_and_stops_cleanly(config, db, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0tidewheel-test-{os.getpid()}")
        manager.settimeout(30)
        environment = os.environ | {"NOTIFY_SOCKET": f"@tidewheel-test-{os.getpid()}", "WATCHDOG_USEC": "400000"}
        with running(config, db, "--playback", "3600", env=environment):
            heard = [manager.recv(100)]
            while heard.count(b"WATCHDOG=1") < 3:
                heard.append(manager.recv(100))
            assert status(db)["healthy"]
            second = spawn("run", config, "--db", db, "--playback", "max", stderr=subprocess.PIPE)
            assert "another Tidewheel is writing" in second.communicate()[1]
            assert second.returncode == 2
            while manager.recv(100) != b"WATCHDOG=1":
                pass
        while heard[-1] != b"STOPPING=1":
            heard.append(manager.recv(100))
    assert heard[0].startswith(b"READY=1")
    assert status(db)["health"].startswith("stopped")
    assert [json.loads(line)["event"] for line in db.with_suffix(".log").read_text().splitlines()][-1] == "stopped"


def test_flatten_closes_and_halts_and_the_halt_survives_a_restart(config, db):
    with running(config, db, "--playback", "72000"):
        wait_for(lambda: count(db, "positions"))
        assert "within a second" in tidewheel("flatten", db).stdout
        wait_for(lambda: count(db, "halts") and not count(db, "positions"))
    fills, inputs = count(db, "fills"), count(db, "journal")

    with running(config, db, "--playback", "72000"):
        wait_for(lambda: count(db, "journal") > inputs + 20)
        assert (count(db, "fills"), status(db)["books"][0]["state"]) == (fills, "halted")
        tidewheel("resume", db)
        wait_for(lambda: count(db, "fills") > fills)
    assert "identical" in tidewheel("verify", db).stdout
    assert "did you mean 'mine'" in tidewheel("halt", db, "--strategy", "mien", status=2).stderr


def test_a_locked_ledger_is_waited_for_and_a_full_disk_loses_nothing(config, db):
    with running(config, db, "--playback", "360000") as daemon:
        with closing(sqlite3.connect(db, timeout=30, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            inputs = count(db, "journal")
            time.sleep(2.5)
            assert daemon.poll() is None
        wait_for(lambda: count(db, "journal") > inputs)
        resource.prlimit(daemon.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))  # writes now fail, as on a full disk
        assert daemon.wait(30) == 1
    log = db.with_suffix(".log").read_text()
    assert "cannot write the ledger" in log
    assert "Traceback" not in log

    play(config, db)
    assert contents(db) == replayed(config)


def test_a_strategy_that_raises_or_hangs_is_stopped_alone(config, db):
    troubles = """
class Raise(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 1000)
        raise KeyError("oops")

class Hang(Strategy):
    def on_bar(self, bar, ctx):
        ctx.target(bar.symbol, 1000)
        while True:
            try:
                sum(range(1000))
            except Exception:
                pass
"""
    config.with_name("mine.py").write_text(REMEMBERS_FILLS + troubles)
    books = '[strategies.raises]\nuse = "mine.py:Raise"\n[strategies.hangs]\nuse = "mine.py:Hang"\n'
    config.write_text(SYNTHETIC + books + '[daemon]\ncall_limit = "1s"\n')
    play(config, db)

    assert query(db, "SELECT DISTINCT strategy FROM orders") == [("mine",)]
    why = {book["name"]: book["why"] for book in status(db)["books"] if book["state"] == "failed"}
    assert 'raise KeyError("oops")' in why["raises"]
    assert "more than its limit of 1 s" in why["hangs"]
    assert "identical" in tidewheel("verify", db).stdout


FITS = """
import os, pathlib, time

class Fit(Strategy):
    refit, training = "weekly", "1d"
    folder: pathlib.Path
    forever: bool = False

    def fit(self, past):
        (self.folder / "worker").write_text(str(os.getpid()))
        week = past.until // (7 * 86_400_000_000) - 2609
        if week == 1:
            os._exit(9)
        if week == 2 or self.forever:
            time.sleep(600)
        return {}
"""


def test_a_fit_that_dies_or_overruns_is_a_failure_and_the_next_one_runs(config, db):
    config.with_name("mine.py").write_text(REMEMBERS_FILLS + FITS)
    config.write_text(SYNTHETIC.replace(':Remember"', ':Fit"\nfolder = "."') + '[daemon]\nfit_limit = "5s"\n')
    play(config, db, "--to", "2020-01-28")
    assert query(db, "SELECT status, error FROM fits") == [
        ("ok", None),
        ("failed", "its worker process died, perhaps for lack of memory"),
        ("failed", "it took more than daemon.fit_limit, 5 s"),
        ("ok", None),
    ]


def test_a_worker_exits_with_its_killed_parent(config, db):
    config.with_name("mine.py").write_text(REMEMBERS_FILLS + FITS)
    config.write_text(SYNTHETIC.replace(':Remember"', ':Fit"\nfolder = "."\nforever = true'))
    with running(config, db, "--playback", "max") as daemon:
        worker = wait_for(lambda: (note := config.with_name("worker")).exists() and note.read_text())
        assert int(worker) != daemon.pid
        daemon.kill()
        daemon.wait()

    def gone():
        try:
            return Path(f"/proc/{worker}/stat").read_text().split()[2] == "Z"
        except OSError:
            return True

    assert wait_for(gone)


def test_someone_who_can_only_read_a_stopped_ledger_gets_its_status_but_cannot_halt(config, db, tmp_path_factory):
    play(config, db, "--to", "2020-01-05")
    copy = Path(tidewheel("backup", db, config.with_name("backups")).stdout.strip())
    assert contents(copy) == contents(db)
    shutil.copy(db, (folder := tmp_path_factory.mktemp("shelf")) / "paper.db")
    (folder / "paper.db").chmod(0o444)
    folder.chmod(0o555)
    # Root ignores file modes unless it gives up the capability to.
    plain_user = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def command(name):
        line = [*plain_user, sys.executable, "-m", "tidewheel.daemon.cli", name, folder / "paper.db"]
        return subprocess.run(line, capture_output=True, text=True)

    assert "mine" in command("status").stdout
    assert "cannot halt" in command("halt").stderr


def write_four_hour_bars(folder, prices):
    """Bars from midnight UTC, so that each day's end at 17:00 in New York falls inside one."""
    rows = [
        f"2024-03-{4 + row // 6:02}T{row % 6 * 4:02}:00Z,{price},{price},{price},{price}"
        for row, price in enumerate(prices)
    ]
    (folder / "EURUSD.csv").write_text("\n".join(["time,open,high,low,close", *rows]))
    (folder / "flip.py").write_text(
        "from tidewheel.strategies import Strategy\n"
        "class Flip(Strategy):\n"
        "    def on_bar(self, bar, ctx):\n"
        "        ctx.target(bar.symbol, 0 if ctx.position(bar.symbol) else 100_000)\n"
    )
    tables = '[feeds.fx]\nuse = "file"\npath = "EURUSD.csv"\n[strategies.flip]\nuse = "flip.py:Flip"\n'
    (folder / "flip.toml").write_text(QUIET + tables)
    return folder / "flip.toml"


def test_playback_equals_replay_when_a_bar_straddles_the_days_end(tmp_path):
    config = write_four_hour_bars(tmp_path, [1.1 + row % 5 / 1000 for row in range(28)])
    tidewheel("replay", config, "--db", tmp_path / "replay.db")
    play(config, tmp_path / "played.db")
    assert contents(tmp_path / "played.db") == contents(tmp_path / "replay.db")


@pytest.mark.parametrize("command", [["replay"], ["run", "--playback", "max"]])
def test_a_price_that_overflows_the_ledger_is_named(tmp_path, command):
    config = write_four_hour_bars(tmp_path, [1.1] * 5 + [1796137200] * 2 + [1.1] * 20)
    result = tidewheel(*command, config, "--db", tmp_path / "run.db", status=2)
    assert "the bar of EURUSD at 2024-03-04T20:00:00Z has a price of 1796137200" in result.stderr
    assert "Traceback" not in result.stderr
