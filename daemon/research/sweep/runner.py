"""Running a sweep's fits and trials on workers. Nothing that the record already has is done again."""

import pickle
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import inf
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from tidewheel.daemon.core.arrays import Floats
from tidewheel.daemon.core.errors import TidewheelError
from tidewheel.daemon.core.events import Fitted
from tidewheel.daemon.engine.fits import FitRequest
from tidewheel.daemon.engine.plan import StrategyPlan
from tidewheel.daemon.research.fits import CachedFit, FitCache, FitInputs, in_answer_to, traced_fit
from tidewheel.daemon.research.lab import StrategyLab, outcome_of
from tidewheel.daemon.research.sweep.grid import as_json
from tidewheel.daemon.research.sweep.record import SweepRecord, Trial
from tidewheel.daemon.research.sweep.simulation import SimulatedMarkets
from tidewheel.daemon.research.sweep.trades import TradeCollector, statistics_until
from tidewheel.daemon.research.workers import WorkerPool, packed
from tidewheel.daemon.support.blanking import blanked
from tidewheel.daemon.support.pools import let_pools_take_user_code

FitTimes = tuple[int, int]  # when a fit is scheduled, and when its result is due
FitJob = tuple[FitTimes, int]  # a fit, and the trial that needs it

T = TypeVar("T")
_BATCHES_PER_WORKER = 3
_MOST_FITS_A_BATCH = 32  # bounds what an interruption loses


class SweepTasks:
    """What a worker does for a sweep, and all that its tasks share. A task names a trial by its place in `plans`."""

    def __init__(
        self, lab: StrategyLab, plans: Sequence[StrategyPlan], markets: SimulatedMarkets | None, needs_trades: bool
    ) -> None:
        self.lab, self.plans, self.markets, self.needs_trades = lab, plans, markets, needs_trades
        self._as_loaded = packed(lab.strategy.kind)

    def fit_slots(self, trial: int) -> list[FitTimes]:
        slots: list[FitTimes] = []
        self.lab.visit_fits(self.plans[trial], lambda request: slots.append((request.past.until, request.due)))
        return slots

    def make_fits(self, jobs: Sequence[FitJob]) -> list[tuple[Fitted, tuple[str, ...]]]:
        """Make fits for trials that have one schedule, in a single pass over the data."""
        made: dict[FitJob, tuple[Fitted, tuple[str, ...]]] = {}

        def make(request: FitRequest) -> None:
            for slot, trial in jobs:
                if slot[0] == request.past.until:
                    made[slot, trial] = traced_fit(replace(request, plan=self._fresh(trial)))

        self.lab.visit_fits(self.plans[jobs[0][1]], make, end=max(due for (_, due), _ in jobs) + 1)
        return [made[job] for job in jobs]

    def run_trial(self, task: tuple[int, Mapping[int, Fitted]]) -> Trial:
        (trial, fits), trades = task, TradeCollector(self.lab)
        self.lab.data.timeline.keep_bars()
        try:
            engine = self.lab.engine(self._fresh(trial))
            records = self.lab.records(engine, lambda asked: in_answer_to(asked, fits[asked.past.until]))
            outcome = outcome_of(trades.watch(records) if self.needs_trades else records, engine.plan)
        except TidewheelError as error:
            return Trial(error=str(error))
        return Trial.of(outcome, trades.packed() if self.needs_trades else b"")

    def run_path(self, task: tuple[int, Sequence[int]]) -> list[float]:
        """Some trials' scores on one simulated path. One that fails there scores minus infinity."""
        assert self.markets
        (path, trials), start = task, self.markets.start
        lab = StrategyLab(self.lab.plan, self.markets.market(path), start, self.markets.end)
        lab.fits = FitCache(self.lab.fits.scheduled_by(start))  # up to there, all paths are the same
        scores = []
        for trial in trials:
            trades = TradeCollector(lab)
            try:
                outcome = lab.run(self._fresh(trial), watch=trades.watch if self.needs_trades else iter)
                scores.append(self.markets.score(outcome.curve, statistics_until(trades.packed())))
            except TidewheelError:
                scores.append(-inf)
        self.lab.fits.add(lab.fits.scheduled_by(start))
        return scores

    def _fresh(self, trial: int) -> StrategyPlan:
        """A trial's plan, with its class's attributes and globals as loaded, so that no earlier trial affects it."""
        let_pools_take_user_code()
        return replace(self.plans[trial], kind=pickle.loads(self._as_loaded))


class SweepRunner:
    """Runs the trials that the record lacks. `keys` are the trials' keys in it, in the order of their plans."""

    def __init__(
        self,
        tasks: SweepTasks,
        workers: WorkerPool[SweepTasks],
        record: SweepRecord,
        keys: Sequence[str],
        progress: bool,
    ) -> None:
        self.resumed = self.fits_made = 0
        self._tasks, self._workers, self._record, self._progress = tasks, workers, record, progress
        self._keys = keys

    def trials(self, labels: Sequence[object]) -> list[Trial]:
        stored = enumerate(map(self._record.trial, self._keys))
        done = {number: trial for number, trial in stored if trial and (trial.trades or not self._tasks.needs_trades)}
        self.resumed = len(done)
        left = [number for number in range(len(self._keys)) if number not in done]
        fits = self._fits([number for number in left if self._tasks.plans[number].create().implements("fit")])
        results = self._workers.map(SweepTasks.run_trial, ((number, fits.get(number, {})) for number in left))
        for (number, _), trial in self._shown(results, len(left), "Trials"):
            done[number] = blanked(trial)
            self._record.add_trial(self._keys[number], as_json(labels[number]), done[number])
        return [done[number] for number in range(len(self._keys))]

    def scores(self, trials: Sequence[int]) -> Floats:
        """Score these trials on every simulated path. Gives trials x paths."""
        markets = self._tasks.markets
        assert markets
        paths = range(markets.simulation.paths)
        known = {number: self._record.scores(self._keys[number], markets.name) for number in trials}
        to_run = [(path, left) for path in paths if (left := [each for each in trials if path not in known[each]])]
        for (path, left), scores in self._shown(self._workers.map(SweepTasks.run_path, to_run), len(to_run), "Paths"):
            self._record.add_scores(markets.name, path, zip(map(self._keys.__getitem__, left), scores, strict=True))
            for number, score in zip(left, scores, strict=True):
                known[number][path] = score
        return np.array([[known[number][path] for path in paths] for number in trials])

    def _fits(self, trials: Sequence[int]) -> dict[int, dict[int, Fitted]]:
        """Each trial's fits, by time. They are made in rounds: what one fit reads tells which others it stands for."""
        inputs = {number: FitInputs(self._tasks.plans[number], self._tasks.lab.costs) for number in trials}
        examples = {each.schedule: number for number, each in inputs.items()}
        slots: Mapping[int, list[FitTimes]] = dict(self._workers.map(SweepTasks.fit_slots, examples.values()))
        wanted = [(slot, number) for number, each in inputs.items() for slot in slots[examples[each.schedule]]]
        cache, found = FitCache(self._record.fits() if trials else ()), defaultdict[int, dict[int, Fitted]](dict)
        while wanted:
            unlike: dict[object, FitJob] = {}
            for job in wanted:
                (time, _), number = job
                if made := cache.find(inputs[number], time):
                    found[number][time] = made.result
                else:
                    unlike.setdefault((time, cache.candidate_keys(inputs[number], time)), job)
            self._make(list(unlike.values()), inputs, cache)
            wanted = [(slot, number) for slot, number in wanted if slot[0] not in found[number]]
        return found

    def _make(self, jobs: list[FitJob], inputs: Mapping[int, FitInputs], cache: FitCache) -> None:
        by_schedule = defaultdict[object, list[FitJob]](list)
        for job in sorted(jobs, reverse=True):
            by_schedule[inputs[job[1]].schedule].append(job)
        size = min(_MOST_FITS_A_BATCH, 1 + len(jobs) // (self._workers.size * _BATCHES_PER_WORKER))
        batches = [
            alike[first : first + size] for alike in by_schedule.values() for first in range(0, len(alike), size)
        ]
        for batch, results in self._shown(self._workers.map(SweepTasks.make_fits, batches), len(batches), "Fitting"):
            made = [
                CachedFit(read, inputs[number].key(read), result)
                for (_, number), (result, read) in zip(batch, results, strict=True)
            ]
            cache.add(made)
            self._record.add_fits(made)
            self.fits_made += len(made)

    def _shown(self, results: Iterator[T], total: int, what: str) -> Iterable[T]:
        if not (self._progress and total and sys.stderr.isatty()):
            return results
        from tqdm import tqdm

        bar: Iterable[T] = tqdm(results, what, total, leave=False, unit="")
        return bar
