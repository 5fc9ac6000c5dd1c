"""A fit may start processes of its own, and none of them outlives it."""

from pathlib import Path

import pytest

from tests.support.daemons import QUIET, play, running
from tests.support.markets import query
from tests.support.mosquitto import wait_for

POOLED = """
import multiprocessing, os, pathlib, signal, time
from tidewheel.strategies import Strategy

def square(number):
    return number * number

def hang(folder):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    (folder / f"{os.getpid()}.pid").touch()
    time.sleep(120)

class Pooled(Strategy):
    refit, training = "weekly", "1d"
    folder: pathlib.Path

    def fit(self, past):
        week = past.until // (7 * 86_400_000_000) - 2609
        with multiprocessing.Pool(2) as pool:
            if week == 1:
                pool.map(hang, [self.folder] * 2)
            if week == 2:
                os._exit(9)
            return {"sum": sum(pool.map(square, range(4)))}
"""
CONFIG = f"""
[account]
currency = "CAD"
[feeds.market]
use = "synthetic"
end = 2020-01-28
[strategies.pooled]
use = "mine.py:Pooled"
folder = "."
{QUIET}"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "mine.py").write_text(POOLED)
    (tmp_path / "config.toml").write_text(CONFIG)
    return tmp_path / "config.toml"


def hanging(folder):
    return [path.stem for path in folder.glob("*.pid")]


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


def test_a_fit_that_overruns_or_dies_takes_its_pool_along_and_later_fits_go_on(config, tmp_path):
    config.write_text(CONFIG + '[daemon]\nfit_limit = "5s"\nworkers = 1\n')
    play(config, db := tmp_path / "paper.db")  # which waits for every process that shares the daemon's stderr

    assert query(db, "SELECT status, model, error FROM fits") == [
        ("ok", '{"sum":14}', None),
        ("failed", None, "it took more than daemon.fit_limit, 5 s"),
        ("failed", None, "its worker process died, perhaps for lack of memory"),
        ("ok", '{"sum":14}', None),
    ]
    assert [has_ended(pid) for pid in hanging(tmp_path)] == [True, True]


@pytest.mark.parametrize("stop", ["terminate", "kill"])
def test_a_pool_ends_with_the_daemon(config, tmp_path, stop):
    with running(config, tmp_path / "paper.db", "--playback", "max") as daemon:
        wait_for(lambda: len(hanging(tmp_path)) == 2)
        getattr(daemon, stop)()
        daemon.wait(30)

    assert wait_for(lambda: all(map(has_ended, hanging(tmp_path))))
