"""A year of Yahoo's real hourly rows through the live path, with the config that `tidewheel init` writes.

    python benchmarks/yahoo_year.py [FROM TO]

A local server gives the rows as they stood at each moment of a fake clock. It needs ../shared. The exit status is 1 if
there was an alert, an order or a fill while the market was shut, or a difference between paper and replay.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.outside import SHARED
from tests.support.yahoo_desk import ROWS, trade_real_rows


def main(start="2023-09-27T12:00", end="2024-09-27T12:00"):
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CACHE_DIRECTORY"] = f"{folder}/cache"
        outcome = trade_real_rows(SHARED / ROWS, Path(folder) / "desk", start, end)

    print(f"GBPUSD from {start} to {end}, in {time.perf_counter() - began:.0f} s")
    for name, value in outcome._asdict().items():
        shown = "  ".join([str(len(value)), *value[:5]]) if isinstance(value, list) else value
        print(f"{name.replace('_', ' '):24} {'none' if shown == '' else shown}")
    faults = outcome.alerts, outcome.orders_while_shut, outcome.fills_while_shut, outcome.difference
    return any(faults) or not (outcome.fills and outcome.inputs_replayed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
