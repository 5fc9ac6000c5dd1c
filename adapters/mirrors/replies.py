"""Reading a broker's reply."""

from typing import TypeVar

from tidewheel.adapters import replies
from tidewheel.daemon.core.feed import Reply

T = TypeVar("T")


def decoded(reply: Reply, kind: type[T]) -> T:
    """A reply's JSON as this type. One that cannot be read says nothing of an order, so it counts as no answer."""
    return replies.decoded(
        reply.content, kind, f"the broker's answer ({reply.status_code}) cannot be read", strict=False
    )
