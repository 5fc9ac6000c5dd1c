"""Reading the parts of an HTTP reply that every client needs."""

from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_LONGEST_PAUSE = 3600.0


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that `Retry-After` asks for, as a number or as a date, up to an hour. None if it does not say."""
    asked = headers.get("Retry-After", "")
    try:
        if asked.replace(".", "", 1).isdecimal():
            seconds = float(asked)
        else:
            sent = parsedate_to_datetime(headers["Date"]) if "Date" in headers else datetime.now(UTC)
            seconds = (parsedate_to_datetime(asked) - sent).total_seconds()
    except (ValueError, TypeError, OverflowError):
        return None
    return min(max(seconds, 0.0), _LONGEST_PAUSE)
