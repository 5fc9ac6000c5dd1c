"""What a check has found, and running one within a time limit."""

import asyncio
import re
from collections.abc import Awaitable
from typing import Literal

import msgspec

from tidewheel.daemon.core.errors import InputError, Refused, TidewheelError, Unavailable, first_failure
from tidewheel.daemon.core.secrets import BLANK, redact

Status = Literal["ok", "partly", "unset", "failed"]

# What a failure may say, and how to mend it. The first match counts.
_ADVICE = {
    r"CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted; check this machine's clock and its CA certificates",
    r"Name or service not known|name resolution|nodename": "check the host's name, and this machine's DNS",
    r"Connection refused|attempts failed|cannot be reached": "check its address and port, and that the service is up",
    r"answered 429|rate limit|too fast": "wait, and try again; a running daemon may be using up the same rate limit",
    r"answered 30\d": "it has moved, and redirects are not followed; check its url",
    r"answered 40[13]": "check its key; if it takes none, the service is turning this machine away",
    r"(?i)not authorized|bad user name": "check its username and password",
    r"answered 404": "check its url, and the symbol or account that it was asked for",
    r"answered 5\d\d": "the service is in trouble; try again later",
    r"in time|no answer": "allow longer with --timeout, or check its address and any firewall or proxy",
}
_LOGIN = re.compile(r"(?<=://)(?!USER:PASSWORD@)[^/\s]+(?=@)")  # in a config's address, and so not a known secret


class PartFinding(msgspec.Struct, frozen=True):
    """One part of a config. It is "partly" checked if the rest cannot be tried without changing something."""

    part: str
    adapter: str
    status: Status
    detail: str
    advice: str = ""
    seconds: float = 0.0


class Examination(msgspec.Struct, frozen=True):
    """What a check has seen, and what is left for the user to do."""

    detail: str
    status: Status = "ok"
    advice: str = ""


async def examine(part: str, adapter: str, check: Awaitable[Examination], timeout: float) -> PartFinding:
    """Run a check. Whatever it raises becomes a finding, with no secret in it."""
    loop = asyncio.get_running_loop()
    began, limit = loop.time(), asyncio.timeout(timeout)
    try:
        async with limit:
            seen = await check
    except Exception as failure:
        error = Unavailable(f"no answer in {timeout:g} s") if limit.expired() else first_failure(failure)
        detail = str(error) if isinstance(error, TidewheelError) else f"{type(error).__name__}: {error}"
        seen = Examination(detail, "failed", _advice(error))
    seconds = round(loop.time() - began, 2)
    return PartFinding(part, shown(adapter), seen.status, shown(seen.detail), seen.advice, seconds)


def shown(text: str) -> str:
    """Text that is safe to print and to publish: no secrets, no control characters, and not too long."""
    text = _LOGIN.sub(BLANK, redact(text))
    return "".join(each if each.isprintable() or each == "\n" else " " for each in text[:1000])


def _advice(error: BaseException) -> str:
    if isinstance(error, InputError):  # it says what to do
        return ""
    if known := next((advice for sign, advice in _ADVICE.items() if re.search(sign, str(error))), ""):
        return known
    if isinstance(error, Refused):  # so does this, if it is none of the above
        return ""
    if isinstance(error, Unavailable):
        return "check its url, and try again later; if it goes on, the service may have changed, so please report it"
    return "this is a fault in the adapter; please report it"
