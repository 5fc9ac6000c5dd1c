"""Checkpoints: disposable copies of the engine, so that a restart need only go through the end of the journal."""

from functools import partial

from tidewheel.daemon.core.secrets import redact
from tidewheel.daemon.core.times import Clock
from tidewheel.daemon.engine.engine import Engine
from tidewheel.daemon.ledger.setups import Setup
from tidewheel.daemon.ledger.writing import Ledger
from tidewheel.daemon.live.checkpoints.background import Fork
from tidewheel.daemon.live.checkpoints.file import Header, Unusable
from tidewheel.daemon.live.checkpoints.state import EngineState
from tidewheel.daemon.live.logs import log

WORK_SECONDS = 1.0  # of recovery, that a restart may be left with before another checkpoint is due
_READING_SECONDS = 5e-6  # for a row of the journal
_REST = 3  # times as long as the last one took, so that a fast playback does not write them without a break


class Checkpoints:
    """Loads a new engine from a ledger's checkpoint, and saves one when that is due. Its failures are only logged.

    With `every`, one is saved after that many inputs, in this process, so that a test is repeatable.
    """

    def __init__(self, engine: Engine, ledger: Ledger, setup: Setup, clock: Clock, every: int | None = None) -> None:
        self._engine, self._clock, self._every = engine, clock, every
        self._seq, self._work = 0, 0.0  # the row of the last one that was tried, and the engine's seconds since
        self._writer: Fork | None = None
        self._began = self._rest_until = 0.0
        self._logged = ""
        self._state: EngineState | None = None
        self._why_off = "the ledger is not a file"
        try:
            if ledger.path:
                path = ledger.path.resolve()
                self._state = EngineState(engine, setup, ledger.connection, path.with_name(f"{path.name}.checkpoint"))
        except Exception as error:
            self._why_off = _reason(error)

    def load(self) -> int:
        """Bring the engine up to the checkpoint, and return its row; or 0, if none can be used."""
        try:
            if not self._state:
                raise Unusable(self._why_off)
            self._seq = self._state.load()
        except Exception as error:
            log.info("recovering from the start of the journal, with no checkpoint", why=_reason(error))
        return self._seq

    def turn_off(self, why: str) -> None:
        self._state, self._why_off = None, why

    def add_work(self, seconds: float) -> None:
        """Count time that the engine has spent, and that a recovery would spend again."""
        self._work += seconds

    def save_if_due(self, seq: int) -> None:
        """Start on a checkpoint if it is time for one. The engine must be at row `seq`, which must be committed."""
        if self._every:
            if seq >= self._seq + self._every:
                self.save(seq)
            return
        now = self._clock.monotonic()
        if self._writer:
            if (problem := self._writer.poll()) is None:
                return
            self._writer, self._rest_until = None, now + _REST * (now - self._began)
            self._report(problem)
        if self._work + (seq - self._seq) * _READING_SECONDS > WORK_SECONDS and now >= self._rest_until:
            self._seq, self._work, self._began = seq, 0.0, now
            try:
                state = self._checked_state()
                self._writer = Fork(partial(_try_to_save, state, state.header(seq)))
            except Exception as error:
                self._report(_reason(error))

    def save(self, seq: int) -> None:
        """Save a checkpoint before returning. The engine must be at row `seq`, which must be committed."""
        if self._writer:
            self._writer.kill()
        self._writer, self._seq, self._work = None, seq, 0.0
        try:
            state = self._checked_state()
            self._report(_try_to_save(state, state.header(seq)))
        except Exception as error:
            self._report(_reason(error))

    def _checked_state(self) -> EngineState:
        if not self._state:
            raise Unusable(self._why_off)
        for name, runner in self._engine.runners.items():
            if runner.failure:
                raise Unusable(f"{name} has failed, and a restart must make the calls that it has missed")
        return self._state

    def _report(self, problem: str) -> None:
        if problem and problem != self._logged:
            log.warning("no checkpoint was saved, so a restart will take longer", why=problem)
        self._logged = problem


def _try_to_save(state: EngineState, header: Header) -> str:
    try:
        state.save(header)
    except Exception as error:
        return _reason(error)
    return ""


def _reason(error: Exception) -> str:
    return redact(str(error) if isinstance(error, Unusable) else f"{type(error).__name__}: {error}")
