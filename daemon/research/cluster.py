"""Workers on a Dask cluster."""

import pickle
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, CancelledError, Executor, Future, wait
from contextlib import contextmanager, redirect_stdout, suppress
from itertools import islice
from threading import Lock
from typing import Any, TypeVar
from uuid import uuid4

from distributed import Client, KilledWorker, Worker, WorkerPlugin
from distributed.comm.addressing import get_address_host_port

from tidewheel.daemon.config.fingerprints import engine_fingerprint
from tidewheel.daemon.core.errors import InputError, TidewheelError
from tidewheel.daemon.core.secrets import watch_secrets

C = TypeVar("C")

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
_QUEUED_PER_WORKER = 4

_SHARED: dict[str, Any] = {}  # in a worker: each job's shared value, as a pickle until its first task
_ONE_AT_A_TIME = Lock()  # threads of one Dask worker would share a strategy's globals


class Cluster:
    """The workers of one scheduler, which all hold a job's shared value."""

    def __init__(self, executor: Executor, size: int, job: str) -> None:
        self._executor, self.size, self._job = executor, size, job

    def map(self, calls: Iterable[C]) -> Iterator[tuple[C, Any]]:
        """Each call with its result, as they finish. Only a few for each worker are submitted at a time."""
        waiting, running = iter(calls), dict[Future[Any], C]()
        while True:
            for call in islice(waiting, self.size * _QUEUED_PER_WORKER - len(running)):
                running[self._executor.submit(_run, self._job, pickle.dumps(call))] = call
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


class _SharedValue(WorkerPlugin):
    """Gives a job's shared value to every worker once, including one that joins or restarts later."""

    def __init__(self, job: str, shared: bytes) -> None:
        self._job, self._shared, self._engine = job, shared, engine_fingerprint({})

    def setup(self, worker: Worker) -> None:
        if engine_fingerprint({}) != self._engine:
            raise ImportError("it has another version of the engine")
        watch_secrets()
        _SHARED[self._job], self._shared = self._shared, b""

    def teardown(self, worker: Worker) -> None:
        _SHARED.pop(self._job, None)


@contextmanager
def open_cluster(address: str, shared: bytes) -> Iterator[Cluster]:
    """Connect to a scheduler, and send the pickled shared value to its workers."""
    job = uuid4().hex
    with _connect(address) as client:
        try:
            _hand_out(client, _SharedValue(job, shared), job)
            yield Cluster(client.get_executor(pure=False), len(client.nthreads()), job)
        except KilledWorker:
            raise TidewheelError("a task killed several Dask workers in turn, perhaps for lack of memory") from None
        except CancelledError:
            raise TidewheelError(f"the Dask scheduler at {address} went away; run it again to resume") from None
        finally:
            if client.status == "running":
                with suppress(OSError, ValueError):
                    client.unregister_worker_plugin(job)


def _run(job: str, call: bytes) -> Any:
    with _ONE_AT_A_TIME, redirect_stdout(sys.stderr):
        if type(_SHARED[job]) is bytes:
            _SHARED[job] = pickle.loads(_SHARED[job])
        work, task = pickle.loads(call)
        return work(_SHARED[job], task)


def _connect(address: str) -> Client:
    if not _is_address(address):  # a client that fails on one takes long to close, and then prints a traceback
        raise InputError(f"--scheduler {address} is not an address; write it as tcp://HOST:8786")
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}); give its address, as in tcp://HOST:8786"
        ) from None


def _is_address(address: str) -> bool:
    try:
        return 0 < get_address_host_port(address)[1] < 2**16
    except (ValueError, NotImplementedError):
        return False


def _hand_out(client: Client, plugin: _SharedValue, job: str) -> None:
    try:
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        client.register_plugin(plugin, name=job)
    except TimeoutError:
        raise InputError("the Dask scheduler has no worker; start some with `dask worker`") from None
    except ImportError as error:
        raise InputError(f"a Dask worker cannot run the sweep ({error}); install this Tidewheel on each") from None
