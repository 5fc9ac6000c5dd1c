"""Reading a service's reply."""

from typing import TypeVar

import msgspec

from tidewheel.daemon.core.errors import Unavailable
from tidewheel.daemon.core.feed import Reply
from tidewheel.daemon.core.times import SECOND

T = TypeVar("T")


def decoded(content: bytes | msgspec.Raw, kind: type[T], otherwise: str, *, strict: bool = True) -> T:
    """JSON as this type, or else `Unavailable` with these words. Unless `strict`, a number may come as text."""
    try:
        return msgspec.json.decode(content, type=kind, strict=strict)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Unavailable(f"{otherwise} ({error})") from None


def rate_limit_wait(reply: Reply, now: int, longest: int) -> float:
    """The seconds until a rate limit that is used up is renewed; zero if it has calls left."""
    if reply.status_code != 429 and reply.headers.get("X-RateLimit-Remaining") != "0":
        return 0
    reset = reply.headers.get("X-RateLimit-Reset", "")
    left = int(reset) * SECOND - now if reset.isdecimal() and len(reset) < 20 else longest
    return min(max(left, SECOND), longest) / SECOND
