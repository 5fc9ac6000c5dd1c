"""How far a recovery has got. It is kept in a file beside the ledger, which a recovery only reads."""

import json
from contextlib import suppress
from pathlib import Path


def write_progress(ledger: Path, done: int, total: int) -> None:
    path = _progress_file(ledger)
    with suppress(OSError):  # a full disk is for the first commit to report
        (draft := path.with_name(f".{path.name}.draft")).write_text(json.dumps({"done": done, "total": total}))
        draft.replace(path)


def clear_progress(ledger: Path) -> None:
    with suppress(OSError):
        _progress_file(ledger).unlink()


def read_progress(ledger: Path) -> dict[str, int] | None:
    """The inputs that are `done`, and their `total`. A killed daemon leaves these behind, so check that one runs."""
    try:
        found = json.loads(_progress_file(ledger).read_bytes())
        return {"done": int(found["done"]), "total": int(found["total"])}
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _progress_file(ledger: Path) -> Path:
    return Path(f"{ledger.resolve()}.recovery")
