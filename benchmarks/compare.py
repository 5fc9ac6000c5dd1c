"""Tidewheel beside its peers on six workloads, checking that the answers agree.

    python benchmarks/compare.py [--repeats 3] [--seed 0] [--all] [--newer-python PYTHON] [W1 ... W6]

Each peer is installed from PyPI into an environment under the cache folder, on this same Python. nautilus_trader needs
3.12 or later, so on 3.11 it runs on `--newer-python`. `--all` adds backtrader, vectorbt and more runs of our own.
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from zlib import crc32

import numpy as np
from measuring import TIDEWHEEL, Measured, compile_package, measure
from workloads import CASH, GRID

HERE = Path(__file__).resolve().parent
PACKAGES = {
    "nautilus": "nautilus_trader==2.0.0rc6",
    "backtesting": "backtesting==0.6.6",
    "backtrader": "backtrader==1.9.78.123",
    "vectorbt": "vectorbt==1.2.2",
}
TALIB = "TA-Lib==0.8.3.post1"
STRATEGIES = {
    "W1": "Crossover",
    "W2": "Reversal",
    "W3": "Momentum",
    "W4": "Pullback",
    "W5": "EachStock",
    "W6": "Pullback",
}
WRITTEN_FOR = {
    "nautilus": "W1 W2 W3 W5",
    "backtesting": "W1 W2 W4 W5 W6",
    "backtrader": "W1 W2 W3",
    "vectorbt": "W1 W2 W3",
}
TARGETS = {"W1": 2, "W2": 3, "W3": 15, "W4": 2, "W5": 2, "W6": 2}  # the least that is wanted; the aim is twice that


def environment(python: str, name: str, *packages: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "tidewheel" / "benchmarks" / f"{name}-{crc32(python.encode()):x}"
    if not (folder / "bin").exists():
        subprocess.run([python, "-m", "venv", folder], check=True)
    pip = [folder / "bin/python", "-E", "-m", "pip"]
    subprocess.run([*pip, "install", "--quiet", "--disable-pip-version-check", *packages], check=True)
    return folder / "bin"


def write_config(folder: Path, workload: str, costs: str = "none", strategy: str = "") -> Path:
    strategy = strategy or STRATEGIES[workload]
    (path := folder / f"{workload}-{strategy}-{costs}.toml").write_text(
        f'[account]\ncash = {CASH[workload]}\n[broker]\ncosts = "{costs}"\n'
        f'[feeds.bars]\nuse = "file"\npath = "{workload}.csv"\ntimezone = "UTC"\n'
        f'[strategies.s]\nuse = "{HERE}/user_strategies.py:{strategy}"\n'
    )
    return path


def commands(workload: str, folder: Path, peers: dict[str, Path], every: bool) -> dict[str, list[object]]:
    def tidewheel(costs: str = "none", strategy: str = "") -> list[object]:
        config = write_config(folder, workload, costs, strategy)
        if workload != "W6":
            return [*TIDEWHEEL, "replay", config, "--json", "--db", folder / "run.db", "--overwrite"]
        grid = [f"--param={name}={','.join(map(str, values))}" for name, values in GRID.items()]
        record = folder / f"sweep-{costs}.db"
        return [*TIDEWHEEL, "sweep", config, *grid, "--objective", "profit", "--json", "--db", record, "--fresh"]

    found = {"tidewheel": tidewheel(), "tidewheel, realistic costs": tidewheel("realistic")}
    if workload == "W1" and every:
        found["tidewheel, history().mean()"] = tidewheel(strategy="CrossoverFromHistory")
    for name, scripts in peers.items():
        if workload in WRITTEN_FOR[name]:
            found[name] = [scripts / "python", "-E", HERE / "peers.py", name, workload, folder]
    return found


def answer_of(output: str) -> dict:
    """What a run printed, in the terms of the answer key."""
    answer = json.loads(output)
    if "trials" not in answer:
        return answer
    returns = {tuple(trial["params"][name] for name in GRID): trial["score"] for trial in answer["trials"]}
    return {"equities": [CASH["W6"] * (1 + returns[point]) for point in product(*GRID.values())]}


def agrees(name: str, answer: dict, key: dict[str, dict]) -> bool:
    expected = key["at the close" if name == "nautilus" else "at the next open"]
    # nautilus rounds each fill's P&L to the cent, which over 74,000 fills adds up to a few.
    tolerance = 0.99 if name == "nautilus" else 0.0051
    return all(np.allclose(answer[each], value, rtol=0, atol=tolerance) for each, value in expected.items())


def report(workload: str, runs: dict[str, list[Measured]], key: dict[str, dict]) -> bool:
    print(f"\n{workload:30}{'engine s':>10}{'whole s':>10}{'peak MB':>10}{'fills':>9}{'equity':>16}")
    best, agreed = {}, True
    for name, measured in runs.items():
        answers, whole = [answer_of(each.output) for each in measured], min(each.seconds for each in measured)
        engine = whole if workload == "W6" else min(each["engine_seconds"] for each in answers)
        best[name] = engine, whole
        verdict = "" if "costs" in name else "agrees" if all(agrees(name, each, key) for each in answers) else "DIFFERS"
        agreed &= verdict != "DIFFERS"
        fills, equity = answers[0].get("fills", 0), answers[0].get("equity") or max(answers[0]["equities"])
        figures = f"{engine:10.3f}{whole:10.2f}{measured[0].peak_mb:10.0f}{f'{fills:,}' if fills else '':>9}"
        print(f"{name:30}{figures}{equity:16,.2f}  {verdict}")
    rivals = [times for name, times in best.items() if name in PACKAGES and name != "vectorbt"]
    in_engine, in_all = np.min(rivals, axis=0) / best["tidewheel"]
    print(
        f"{in_engine:.1f}x the fastest event-driven peer (target {TARGETS[workload]}x); whole command {in_all:.1f}x",
        flush=True,
    )
    return agreed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(STRATEGIES))
    parser.add_argument("--newer-python", default=sys.executable if sys.version_info >= (3, 12) else "python3.12")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()

    compile_package()
    peers = {}
    for name in PACKAGES if options.all else ("nautilus", "backtesting"):
        if any(workload in WRITTEN_FOR[name] for workload in options.workloads):
            python = options.newer_python if name == "nautilus" else sys.executable
            peers[name] = environment(python, name, PACKAGES[name], "pandas", *[TALIB] * (name == "backtesting"))
    agreed = True
    with TemporaryDirectory() as folder:
        for workload in options.workloads:
            key = json.loads(measure([sys.executable, HERE / "answers.py", workload, folder, options.seed]).output)
            contenders = commands(workload, Path(folder), peers, options.all)
            runs: dict[str, list[Measured]] = {name: [] for name in contenders}
            for _ in range(options.repeats):  # in turns, so that a busy moment falls on all alike
                for name, command in contenders.items():
                    runs[name].append(measure(command))
            agreed &= report(workload, runs, key)
    sys.exit(0 if agreed else "The answers differ.")


if __name__ == "__main__":
    main()
