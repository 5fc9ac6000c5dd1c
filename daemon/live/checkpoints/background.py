"""Work in a forked process, which sees this one's memory as it was at the fork while this one goes on."""

import gc
import os
import signal
from collections.abc import Callable

_LIMIT_SECONDS = 600
_LONGEST_REPLY = 2000  # bytes, which a pipe holds with no reader


class Fork:
    """Runs `work`, which returns what went wrong or an empty text. It must use no open file, socket or connection."""

    def __init__(self, work: Callable[[], str]) -> None:
        self._pipe, reply = os.pipe()
        try:
            self._pid = os.fork()
            if not self._pid:
                _run(work, reply)
        except OSError:
            os.close(self._pipe)
            raise
        finally:
            os.close(reply)

    def poll(self) -> str | None:
        """What `work` returned, or None while it runs. Once it has given an answer, do not ask again."""
        ended, status = os.waitpid(self._pid, os.WNOHANG)
        if not ended:
            return None
        with os.fdopen(self._pipe, "rb", buffering=0) as pipe:
            return "the process that writes it died" if status else pipe.read(_LONGEST_REPLY).decode(errors="replace")

    def kill(self) -> None:
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        os.close(self._pipe)


def _run(work: Callable[[], str], reply: int) -> None:
    try:
        gc.disable()  # so that no object of the parent's is finalised here
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGALRM):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(_LIMIT_SECONDS)
        # If the daemon is killed, its lock and its ports must be free for the next one at once.
        os.closerange(3, reply)
        os.closerange(reply + 1, os.sysconf("SC_OPEN_MAX"))
        os.nice(10)
        os.write(reply, work().encode(errors="replace")[:_LONGEST_REPLY])
        os._exit(0)
    finally:
        os._exit(1)
