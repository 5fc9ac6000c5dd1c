"""The commands that commands.py leaves out, on a small input and on one ten times as large.

    python benchmarks/other_commands.py [study|sweep|insiders|fetch|doctor|notify]...

All data is synthetic, and every service is a local stand-in with no rate limit.
"""

import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import TIDEWHEEL, Measured, compile_package

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent))

from tests.support import filings, markets  # noqa: E402
from tests.support.http import Server  # noqa: E402
from tests.support.yahoo import Yahoo  # noqa: E402

Cases = Iterator[tuple[str, str, list[object]]]  # a row's name, the input's size, and the command's arguments
# Secrets of its own, so that no message goes to the user's real channels.
ALERTS = 'alerts = {notify_from = "BENCHMARK_NOTIFY", webhook_from = "BENCHMARK_WEBHOOK"}'
SINCE = date.today() - timedelta(days=3652)


class SameChart(Yahoo):
    """Gives every symbol the same ten years of days, written once, so that the stand-in's own work is not timed."""

    def __init__(self) -> None:
        super().__init__(markets.daily("ANY", str(SINCE), *(50 + day % 97 / 4 for day in range(2530))))
        self.null_until.clear()
        self.crumb_refusals.clear()
        self._written: dict[tuple[int, ...], str] = {}

    def answer(self, request):
        path, _, symbol = request.path.rpartition("/")
        days = tuple(int(request.query[name]) // 86_400 for name in ("period1", "period2"))
        if days not in self._written:
            request.path = f"{path}/ANY"
            self._written[days] = json.dumps(super().answer(request))
        return self._written[days].replace('"ANY"', f'"{symbol}"')


def write_config(folder: Path, feed: str, strategy: str) -> Path:
    (path := folder / "desk.toml").write_text(f"{ALERTS}\nfeeds.prices = {{{feed}}}\nstrategies.s = {{{strategy}}}\n")
    return path


def yahoo_config(folder: Path, yahoo: Yahoo, stocks: int) -> Path:
    symbols = json.dumps([f"S{number:04}" for number in range(stocks)])
    feed = f'use = "yahoo", url = "{yahoo.url}", requests_per_second = 1000'
    return write_config(folder, feed, f'use = "{HERE}/user_strategies.py:EachStock", symbols = {symbols}')


@contextmanager
def channels(count: int) -> Iterator[None]:
    with Server(lambda request: "") as chat:
        urls = (f"{chat.url.replace('http', 'json')}/topic{number}" for number in range(count))
        os.environ["BENCHMARK_NOTIFY"] = " ".join(urls)
        yield


def study(folder: Path, scale: int) -> Cases:
    market = f'use = "synthetic", start = 2017-01-01, pairs = [], stocks = {10 * scale}, news.filings = 1'
    config = write_config(folder, market, 'use = "insider", min_events = 10')
    yield "study, insider", f"{10 * scale} stocks", ["study", config, "--out", folder / "study.html"]
    market = f'use = "synthetic", pairs = ["EURUSD"], end = {date(2020, 1, 1) + timedelta(days=90 + 60 * scale)}'
    config = write_config(folder, market, 'use = "ar-garch", training = "90d"')
    yield "study, ar-garch", f"{2 * scale} months", ["study", config, "--out", folder / "study.html"]


def sweep(folder: Path, scale: int) -> Cases:
    strategy = f'use = "{HERE}/user_strategies.py:Pullback", symbol = "EURUSD"'
    config = write_config(folder, 'use = "synthetic", pairs = ["EURUSD"], end = 2020-12-31', strategy)
    grid = f"trend=10:{9 + 6 * scale}:1"
    yield "sweep", f"{6 * scale} settings", ["sweep", config, "-p", grid, "--db", folder / "sweep.db"]


def insiders(folder: Path, scale: int) -> Cases:
    with tarfile.open(archive := folder / "forms.tar", "w") as tar:
        for number in range(count := 3000 * scale):
            who = {"symbol": f"S{number % 500:04}", "cik": 1 + number % 500, "owners": (number,)}
            day = date(2024, 1, 2) + timedelta(days=number // 500)  # about the whole market's pace
            rows = (filings.row("PSMFS"[number % 5], 100 + number + row, day=day) for row in range(2))
            form = filings.submission(*rows, number=number, accepted=f"{day} 18:05:00", signed=day, **who)
            (member := tarfile.TarInfo(f"{number}.txt")).size = len(form)
            tar.addfile(member, BytesIO(form))
    database = ["--db", folder / "insiders.db"]
    yield "insiders, filling", f"{count:,} forms", ["insiders", archive, *database]
    yield "insiders, listing", f"{count:,} forms", ["insiders", "--role", "director", *database]


def fetch(folder: Path, scale: int) -> Cases:
    with SameChart() as yahoo:
        line = ["fetch", yahoo_config(folder, yahoo, 20 * scale), "--from", SINCE]
        yield "fetch, ten years", f"{20 * scale} stocks", line
        yield "fetch, again", f"{20 * scale} stocks", line


def doctor(folder: Path, scale: int) -> Cases:
    with SameChart() as yahoo, channels(1):
        yield "doctor", f"{20 * scale} stocks", ["doctor", yahoo_config(folder, yahoo, 20 * scale)]


def notify(folder: Path, scale: int) -> Cases:
    (config := folder / "desk.toml").write_text(ALERTS)
    with channels(scale):
        yield "notify", f"{scale} URL{'s' * (scale > 1)}", ["notify", config]


def measure_apart(command: list[object]) -> Measured:
    """Measure from a small process, since a command's peak memory starts at that of the process that launches it."""
    code = "import json, sys, measuring; print(json.dumps(measuring.measure(sys.argv[1:], quiet=True)))"
    printed = subprocess.check_output([sys.executable, "-c", code, *map(str, command)], cwd=HERE)
    return Measured(*json.loads(printed))


def main(chosen: list[str]) -> None:
    compile_package()
    print(f"{'':20}" + f"{'input':>14}{'seconds':>9}{'peak MB':>9}" * 2)
    for cases in (study, sweep, insiders, fetch, doctor, notify):
        rows: dict[str, str] = {}
        for scale in (1, 10) if cases.__name__ in chosen or not chosen else ():
            with TemporaryDirectory() as folder:
                os.environ["CACHE_DIRECTORY"] = folder
                for name, size, line in cases(Path(folder), scale):
                    run = measure_apart([*TIDEWHEEL, *line])
                    rows[name] = rows.get(name, f"{name:20}") + f"{size:>14}{run.seconds:9.2f}{run.peak_mb:9.0f}"
        for row in rows.values():
            print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
