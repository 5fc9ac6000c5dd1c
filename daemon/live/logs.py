"""Logs go to stderr: coloured on a terminal, and otherwise as JSON lines."""

import logging
import sys
from collections.abc import Iterable

import msgspec
import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from tidewheel.daemon.core.money import natural
from tidewheel.daemon.core.records import Alert, Fill, Fit, Halt, LedgerEntry, Order, Record
from tidewheel.daemon.core.times import iso
from tidewheel.daemon.support.blanking import blanked_throughout

log = structlog.get_logger()


def configure_logs() -> None:
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()

    def render_without_secrets(logger: WrappedLogger, method: str, event: EventDict) -> str:
        plain = msgspec.to_builtins(event, enc_hook=repr)
        return str(render(logger, method, {key: blanked_throughout(value) for key, value in plain.items()}))

    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        [*stamps, render_without_secrets],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    libraries = logging.StreamHandler()
    steps: list[Processor] = [structlog.stdlib.ProcessorFormatter.remove_processors_meta, render_without_secrets]
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(processors=steps, foreign_pre_chain=stamps))
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
    logging.captureWarnings(True)
    # It warns of each job that a busy moment delays, which is harmless.
    logging.getLogger("apscheduler").setLevel(logging.ERROR)


def log_records(records: Iterable[Record], trades: bool) -> None:
    for record in records:
        match record:
            case Order() if trades:
                details = {"symbol": record.symbol, "units": record.units, "reason": record.reason}
                log.info(f"order {record.status}", strategy=record.strategy, id=record.id, **details)
            case Fill() if trades:
                details = {"symbol": record.symbol, "units": record.units, "price": round(record.price, 8)}
                log.info("fill", strategy=record.strategy, time=iso(record.time), **details)
            case Fit():
                log.info("fit", strategy=record.strategy, scheduled=iso(record.scheduled), status=record.status)
            case LedgerEntry(kind="deposit"):
                log.info(f"{record.strategy} opens with {natural(record.cash):,.2f} of the account's cash")
            case Halt() if not record.halted:
                log.info("resumed", strategy=record.strategy or None)
            case Alert():
                log.warning(record.message, kind=record.kind)
