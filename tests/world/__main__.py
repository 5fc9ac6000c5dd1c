"""Run the simulator: `python -m tests.world --seeds 2000`, or `--seed N` to replay one and keep its files."""

import argparse
import gc
import os
import sys
import tempfile
import time
from collections import Counter
from multiprocessing import Pool
from pathlib import Path

from tests.world.judge import Judge
from tests.world.run import World
from tests.world.scenario import draw_scenario

_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None  # a disk would spend the time on syncing


def simulate(seed, folder):
    """Run one seed in an empty folder, and return the promises that were broken."""
    scenario = draw_scenario(seed)
    evidence = World(scenario, folder).run()
    (folder / "log").write_text(evidence.log)
    return Judge(scenario, evidence).faults()


def faults_of(seed):
    with tempfile.TemporaryDirectory(dir=_MEMORY) as folder:
        return simulate(seed, Path(folder))


def replay(seed):
    folder = Path(tempfile.mkdtemp(prefix=f"world-{seed}-"))
    print(draw_scenario(seed))
    faults = simulate(seed, folder)
    print(*(f"{check}: {fault}" for check, fault in faults), f"The ledger and the log are in {folder}", sep="\n")
    return bool(faults)


def survey(seeds, workers):
    began, failed, checks = time.monotonic(), 0, Counter()
    with Pool(workers, maxtasksperchild=25) as pool:  # each killed daemon leaves a little behind
        for seed, faults in zip(seeds, pool.imap(faults_of, seeds), strict=True):
            failed += bool(faults)
            for check, fault in dict(reversed(faults)).items():
                checks[check] += 1
                print(f"seed {seed}: {check}: {fault}", flush=True)
    by_check = "".join(f", {count} on {check}" for check, count in checks.items())
    print(f"{len(seeds):,} seeds in {time.monotonic() - began:.0f} s: {failed} failed{by_check}")
    return bool(failed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the first of them")
    parser.add_argument("--seed", type=int, help="replay this one")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    options = parser.parse_args()
    faults_of(0)  # imports and calendars are then loaded once, for every worker
    gc.collect()
    gc.freeze()
    if options.seed is not None:
        sys.exit(replay(options.seed))
    sys.exit(survey(range(options.first, options.first + options.seeds), options.workers))
