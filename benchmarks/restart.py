"""How long does a restart take after two years of minute bars on 50 stocks, with hourly refits?

python benchmarks/restart.py                  each minute's bars come as one input
python benchmarks/restart.py --lone-bars      each bar is an input of its own
python benchmarks/restart.py --fraction 0.1   a tenth of the sessions
python benchmarks/restart.py --keep FOLDER    build the ledger there, or use the one that is there
"""

import argparse
import gc
import json
import os
import subprocess
import time
from collections.abc import Iterator
from datetime import date, timedelta
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import structlog
from measuring import TIDEWHEEL

from tidewheel.daemon.config import load_config
from tidewheel.daemon.core.calendars import NYSE
from tidewheel.daemon.core.events import Bars, Fitted, Refit, WarmupEnd
from tidewheel.daemon.core.times import HOUR, MINUTE, Clock
from tidewheel.daemon.engine.paper import PaperEngine
from tidewheel.daemon.engine.status import status_of
from tidewheel.daemon.ledger.journal import last_step, read_events
from tidewheel.daemon.ledger.reading import reading
from tidewheel.daemon.ledger.writing import paper_ledger
from tidewheel.daemon.live.checkpoints import WORK_SECONDS, Checkpoints
from tidewheel.daemon.live.guard import time_limit
from tidewheel.daemon.live.journalled_engine import JournalledEngine
from tidewheel.daemon.live.recovery import recover

SESSIONS = 504
SYMBOLS = tuple(f"S{number:02}" for number in range(50))
CODE = """
import asyncio
from tidewheel.daemon.core.feed import Delivery, PushedFeed
from tidewheel.strategies import Strategy

class Silent(PushedFeed):
    async def listen(self, wanted):
        yield Delivery([], lambda: None)
        await asyncio.Event().wait()

class Trend(Strategy):
    refit, min_training = "hourly", "1d"

    def __init__(self):
        self.averages = {}

    def fit(self, past):
        return {"units": 10}

    def on_bar(self, bar, ctx):
        average = self.averages.get(bar.symbol, bar.close)
        self.averages[bar.symbol] = average = average + (bar.close - average) / 200
        if ctx.model and bar.known_at % 3_600_000_000 == 0:
            ctx.target(bar.symbol, ctx.model["units"] if bar.close > average else 0)
"""
CONFIG = f"""
[dashboard]
enabled = false
[feeds.prices]
use = "mine.py:Silent"
symbols = {json.dumps(SYMBOLS)}
[strategies.trend]
use = "mine.py:Trend"
symbols = {json.dumps(SYMBOLS)}
"""


def minutes(sessions: int) -> Iterator[Bars]:
    """A random walk that ends with yesterday."""
    rng, closes, yesterday = np.random.default_rng(0), np.full(len(SYMBOLS), 100.0), date.today() - timedelta(days=1)
    for day in NYSE.sessions(yesterday - timedelta(days=2 * sessions + 9), yesterday)[-sessions:]:
        for start in range(*NYSE.hours(day), MINUTE):
            opens, closes = closes, closes * np.exp(rng.normal(0, 0.0005, len(SYMBOLS)))
            values = np.full((7, len(SYMBOLS)), np.nan)
            values[:4], values[4] = (opens, np.maximum(opens, closes), np.minimum(opens, closes), closes), 1e5
            yield Bars(start + MINUTE, SYMBOLS, start, MINUTE, values.tobytes())


def build(config_file: Path, db: Path, sessions: int, lone_bars: bool) -> None:
    """Write the ledger of a live run. The fits' results are written with no fit run, as a restart runs none of them."""
    config = load_config(config_file)
    engine, version, hour = PaperEngine(config.plan, time_limit(60)), config.plan.strategies[0].version, 0
    with paper_ledger(db, lambda: None) as ledger:
        ledger.connection.execute("PRAGMA synchronous = OFF")
        journalled = JournalledEngine(engine, ledger, config.setup("live"), Clock(), checkpoint_every=2**62)
        journalled.start(lambda: None)
        for number, bars in enumerate(minutes(sessions)):
            if not hour:
                journalled.step(WarmupEnd(bars.start, ("trend",)), bars.start)
                hour = (bars.start // HOUR + 1) * HOUR
            while hour + MINUTE < bars.known_at:
                engine.refitters["trend"].recorded[hour] += 1
                journalled.step(Refit(hour, "trend"), hour)
                journalled.step(Fitted(hour + MINUTE, "trend", version, hour, "ok", {"units": 10}), hour + MINUTE)
                hour += HOUR
            for event in bars if lone_bars else [bars]:
                journalled.step(event, bars.known_at)
            journalled.seal()
            if not number % 390:
                journalled.commit()
        journalled.commit(status_of(engine, "live", engine.current.now, Clock().now(), True))


def recover_in_full(config_file: Path, db: Path) -> None:
    """Time a full recovery, and leave the checkpoint that the worst kill would: one just short of the next."""
    config = load_config(config_file)
    with paper_ledger(db, lambda: None) as ledger:
        engine, total = PaperEngine(config.plan, time_limit(60)), last_step(ledger.connection)[0]
        checkpoints, row, last_row = Checkpoints(engine, ledger, config.setup("live"), Clock()), 0, total // 2
        for half in ("first", "second"):
            began, cpu = time.perf_counter(), time.process_time()
            recover(engine, ledger.connection, before=last_row + 1, after=row)
            seconds, cpu, rows = time.perf_counter() - began, time.process_time() - cpu, last_row - row
            each = cpu / max(rows, 1)
            print(f"Full recovery, {half} half: {seconds:.1f} s, {cpu:.1f} s of CPU, {each * 1e6:.1f} us an input")
            row, last_row = last_row, max(last_row, total - round(WORK_SECONDS / each))
        checkpoints.add_work(inf)
        began = time.perf_counter()
        checkpoints.save_if_due(row)
        print(f"A checkpoint holds up trading for {(time.perf_counter() - began) * 1000:.0f} ms")
        began = time.perf_counter()
        checkpoints.save(row)
        size = Path(f"{db}.checkpoint").stat().st_size / 2**20
        print(f"Writing it takes {time.perf_counter() - began:.1f} s, for {size:.1f} MB")


def restart(label: str, config_file: Path, db: Path) -> None:
    """Time `tidewheel run` from its launch until its warm-up has ended, and then stop it."""

    def is_trading() -> bool:
        with reading(db) as connection:
            return any(read_events(connection, [WarmupEnd], first=total + 1))

    with reading(db) as connection:
        total = last_step(connection)[0]
    began = time.perf_counter()
    with subprocess.Popen([*TIDEWHEEL, "run", config_file, "--db", db], stderr=subprocess.PIPE, text=True) as daemon:
        while daemon.poll() is None and not is_trading():
            time.sleep(0.02)
        seconds, ticks = time.perf_counter() - began, Path(f"/proc/{daemon.pid}/stat").read_text().split()[13:15]
        daemon.terminate()
        log = daemon.communicate()[1]
    assert daemon.returncode == 0, log
    (row,) = [json.loads(line)["from_checkpoint"] for line in log.splitlines() if '"recovered"' in line]
    assert row, log
    cpu = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    print(f"Restart {label}: {seconds:.1f} s, {cpu:.1f} s of CPU, with {total - row:,} inputs after the checkpoint")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lone-bars", action="store_true")
    parser.add_argument("--fraction", type=float, default=1.0)
    parser.add_argument("--training", default="1y", help="how far back a fit sees, which sets the checkpoint's size")
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with TemporaryDirectory() as temporary:
        sessions = max(round(SESSIONS * options.fraction), 2)
        name = f"{sessions}-{options.training}-{'lone' if options.lone_bars else 'together'}"
        (folder := (options.keep or Path(temporary)) / name).mkdir(parents=True, exist_ok=True)
        config, db, built = folder / "config.toml", folder / "paper.db", folder / "built"
        if not built.exists():
            for unfinished in folder.glob("paper.db*"):
                unfinished.unlink()
            (folder / "mine.py").write_text(CODE)
            config.write_text(f'{CONFIG}training = "{options.training}"\n')
            began = time.perf_counter()
            build(config, db, sessions, options.lone_bars)
            built.touch()
            print(f"Built in {time.perf_counter() - began:.0f} s")
        with reading(db) as connection:
            fills, fits = (
                connection.execute(f"SELECT count(*) FROM {view}").fetchone()[0] for view in ("fills", "fits")
            )
            size = db.stat().st_size / 2**20
            print(f"{last_step(connection)[0]:,} inputs, {fits:,} fits and {fills:,} fills, in {size:,.0f} MB")
        gc.collect()  # an engine is full of cycles, and its history is large
        recover_in_full(config, db)
        gc.collect()
        restart("after the worst kill", config, db)
        restart("after a clean stop", config, db)


if __name__ == "__main__":
    main()
