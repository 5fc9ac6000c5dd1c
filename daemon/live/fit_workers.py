"""Fits run in other processes, so that a slow or crashing one costs the daemon nothing."""

import asyncio
import os
import pickle
from collections.abc import Iterator

import cloudpickle
import msgspec

from tidewheel.daemon.core.events import Fitted
from tidewheel.daemon.engine.fits import FitRequest, run_fit
from tidewheel.daemon.support.pools import let_pools_take_user_code
from tidewheel.daemon.support.processes import Child, ChildDied


class FitWorkers:
    """Runs up to `count` fits at once. A worker is started when it is first needed, and kept for the next fit."""

    def __init__(self, count: int, limit_seconds: float) -> None:
        self._slots = asyncio.Semaphore(count)
        self._limit = limit_seconds
        self._idle: list[Child] = []

    async def fit(self, request: FitRequest) -> Fitted:
        """Run one fit. A failure of any kind is a result too."""
        async with self._slots:
            worker = None
            try:
                message = await asyncio.to_thread(cloudpickle.dumps, request)
                worker = self._free_worker()
                async with asyncio.timeout(self._limit):
                    result = await _ask(worker, message)
            except TimeoutError:
                return request.failed(f"it took more than daemon.fit_limit, {self._limit:g} s")
            except ChildDied:
                return request.failed("its worker process died, perhaps for lack of memory")
            except Exception as error:
                return request.failed(f"it could not be sent to a worker: {type(error).__name__}: {error}")
            else:
                self._idle.append(worker)
                return result
            finally:
                if worker and worker not in self._idle:
                    await asyncio.to_thread(worker.close)

    async def close(self) -> None:
        while self._idle:
            await asyncio.to_thread(self._idle.pop().close)

    def _free_worker(self) -> Child:
        while self._idle:
            if (worker := self._idle.pop()).is_alive():
                return worker
            worker.close()
        return Child(_serve)


async def _ask(worker: Child, message: bytes) -> Fitted:
    """Send a request and await its result. No thread is tied up while the fit runs."""
    await asyncio.to_thread(worker.send, message)
    loop, replied = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(worker, replied.set)
    try:
        await replied.wait()
    finally:
        loop.remove_reader(worker)
    return msgspec.msgpack.decode(await asyncio.to_thread(worker.receive), type=Fitted)


def _serve(requests: Iterator[bytes]) -> Iterator[bytes]:
    os.nice(10)  # the daemon's next bar matters more than any fit
    let_pools_take_user_code()
    for request in requests:
        yield msgspec.msgpack.encode(run_fit(pickle.loads(request)))
