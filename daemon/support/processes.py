"""Child processes, for work that must not hold up this one.

Each is a fresh interpreter. `multiprocessing` would fork a threaded process, or else run the user's script again.
"""

import os
import pickle
import signal
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from select import select
from subprocess import PIPE, Popen
from typing import IO, Any, TypeVar, cast

from tidewheel.daemon.core.errors import TidewheelError
from tidewheel.daemon.core.secrets import add_secrets, known_secrets, redact

T = TypeVar("T")
Serve = Callable[..., Iterable[object]]  # from the stream of requests, and any further arguments, to the replies

ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class ChildDied(TidewheelError):
    """A child process ended without replying."""


class Child:
    """A process that runs `serve(requests, *args)` until it is closed or its parent dies. `options` go to `Popen`.

    It has a process group of its own, so whatever it starts ends with it.
    """

    def __init__(self, serve: Serve, *args: object, environment: Mapping[str, str] = {}, **options: Any) -> None:
        command = [sys.executable, "-P", "-m", __name__]
        variables = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), **environment}
        # The group's leader kills it all once its input closes, as that does however this process ends. A thread in
        # the child could not, while compiled code held the interpreter's lock.
        self._leader = Popen(["/bin/sh", "-c", "read -r line; kill -s KILL 0"], stdin=PIPE, process_group=0)
        self._process = Popen(
            command, stdin=PIPE, stdout=PIPE, env=variables, process_group=self._leader.pid, **options
        )
        self.send((args, serve))  # in this order, large arguments are read without waiting for the imports of `serve`

    def send(self, request: object) -> None:
        """Send a request. It waits only while the pipe is full."""
        try:
            _write(cast(IO[bytes], self._process.stdin), request)
        except BrokenPipeError:
            self.receive()  # raises whatever ended it

    def receive(self) -> Any:
        """Wait for the next reply, or raise what `serve` raised."""
        for reply in _read(cast(IO[bytes], self._process.stdout)):
            if isinstance(reply, Exception):
                raise reply
            return reply
        status = self._process.wait()
        raise ChildDied(f"a worker process died with status {status}, perhaps for lack of memory; run it again")

    def fileno(self) -> int:
        """The descriptor that becomes readable when a reply is on its way."""
        return cast(IO[bytes], self._process.stdout).fileno()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        with suppress(BrokenPipeError), self._leader, self._process:
            if self._leader.returncode is None:  # once it has been waited for, its number may be another's
                os.killpg(self._leader.pid, signal.SIGKILL)
            self._process.kill()  # in case it has left the group


class ProcessPool:
    """Up to `size` children that reply once to each request. Each is started when it is first needed."""

    def __init__(self, size: int, serve: Serve, *args: object) -> None:
        self._size, self._serve, self._args = size, serve, args
        self._idle: list[Child] = []
        self._busy: dict[Child, Any] = {}  # each with its request, oldest first

    def map(self, requests: Iterable[T], *, ordered: bool = False) -> Iterator[tuple[T, Any]]:
        """Each request with its reply, in order or as they finish. A child has only one request at a time."""
        for request in requests:
            finished = [self._collect(ordered)] if len(self._busy) == self._size else []
            child = self._idle.pop() if self._idle else Child(self._serve, *self._args, environment=ONE_THREAD)
            self._busy[child] = request
            child.send(request)
            yield from finished  # only now, so that the child works while the caller does
        while self._busy:
            yield self._collect(ordered)

    def close(self) -> None:
        for child in (*self._idle, *self._busy):
            child.close()

    def _collect(self, ordered: bool) -> tuple[Any, Any]:
        busy: list[Any] = list(self._busy)
        child = cast(Child, busy[0] if ordered else select(busy, [], [])[0][0])
        self._idle.append(child)
        return self._busy.pop(child), child.receive()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _write(pipe: IO[bytes], message: object) -> None:
    """Send a message. With it go the secrets that this end has read, for the other end to blank too."""
    pickle.dump((known_secrets(), message), pipe)
    pipe.flush()


def _read(pipe: IO[bytes]) -> Iterator[Any]:
    """The messages on a pipe, until its other end is gone."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            secrets, message = pickle.load(pipe)
            add_secrets(secrets)
            yield message
            del message  # it may be large


def _let_go(pipes: Iterable[int]) -> None:
    """Point these descriptors at nothing. A fork that kept the pipes open would hide this process's death."""
    with open(os.devnull, "r+b") as nothing:  # noqa: PTH123
        for pipe in pipes:
            os.dup2(nothing.fileno(), pipe, inheritable=False)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then closes this
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # its group is in the background, and may still print
    # The pipes move off the standard streams, so that what a strategy prints goes to stderr and it can read nothing.
    pipes = os.dup(0), os.dup(1)
    requests, replies = _read(os.fdopen(pipes[0], "rb")), os.fdopen(pipes[1], "wb")
    os.register_at_fork(after_in_child=lambda: _let_go(pipes))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    try:
        args, serve = next(requests)
        answers = serve(requests, *args)
        del args  # they may be a sweep's whole data, which `serve` has unpacked by now
        for reply in answers:
            _write(replies, reply)
    except (StopIteration, BrokenPipeError):
        os._exit(0)  # the parent is gone
    except Exception as error:
        if not isinstance(error, TidewheelError):
            sys.stderr.write(redact(traceback.format_exc()))
        _write(replies, error)


if __name__ == "__main__":
    _main()
