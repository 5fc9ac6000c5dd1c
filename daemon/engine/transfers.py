"""Moving cash between a book and the rest of the account."""

from tidewheel.daemon.broker.base import Broker
from tidewheel.daemon.core.money import natural
from tidewheel.daemon.core.records import Alert, LedgerEntry
from tidewheel.daemon.portfolio.books import Book


def transfer(broker: Broker, book: Book, cash: int, currency: str, now: int) -> None:
    """Move cash into a book, or out of it if negative, and tell the operator."""
    amount, before, after = (f"{natural(each):,.2f}" for each in (abs(cash), book.funded, book.funded + cash))
    message = (
        f"{amount} {currency} moves {'into' if cash > 0 else 'out of'} {book.name}, "
        f"because the config changes its share of the cash from {before} to {after}"
    )
    broker.post(LedgerEntry(now, book.name, "transfer", cash))
    broker.post(Alert(now, book.name, "transfer", message))
