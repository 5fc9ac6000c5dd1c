"""Tables of series and of facts, whose columns are named by their own headings or by the user."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tidewheel.adapters.formats.cells import zones
from tidewheel.adapters.formats.layout import Columns
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.symbols import chosen_symbols
from tidewheel.adapters.formats.table import FileTable
from tidewheel.adapters.formats.table_parsing import parse_table
from tidewheel.daemon.core.arrays import Ints
from tidewheel.daemon.core.errors import InputError


def parse_named(
    data: bytes, name: str, settings: FileSettings, fixed: Columns, dated: Collection[str] = ()
) -> tuple[FileTable, dict[str, str]]:
    """A table with these `fixed` columns, and its others by name: those that `columns` names, or else them all."""
    chosen = [ours for ours in settings.columns if ours not in fixed]
    wanted = {**fixed, **dict.fromkeys(chosen, ())}
    table = parse_table(data, name, settings, wanted, others=lambda heading: not chosen, dated=dated)
    if table.cut_short:
        table.reject(np.array([len(table) - 1]), "cut short")
    named = dict(zip(chosen, chosen, strict=True)) or table.others()
    return table, {settings.prefix + name: column for name, column in named.items()}


def symbols_of(table: FileTable) -> tuple[tuple[str, ...], Ints]:
    """The symbols and each row's position among them. There is one, and it is empty, if the table is about none."""
    if "symbol" in table or table.settings.symbol:
        return chosen_symbols(table, None)
    return ("",), np.zeros(len(table), np.int64)


def first_of_each(table: FileTable, values: NDArray[Any], keys: Sequence[Ints], clash: str, advice: str) -> Ints:
    """The rows that have a value, in the order of their keys. Of two with the same keys, the first counts.

    Where they differ, that is noted as a `clash`; or if many do, the table is refused with `advice`.
    """
    rows = np.flatnonzero(table.good & (values == values))
    rows = rows[np.lexsort([key[rows] for key in reversed(keys)])]
    repeated = np.logical_and.reduce([np.diff(key[rows]) == 0 for key in keys])
    if len(clashes := np.sort(rows[1:][repeated & (values[rows[1:]] != values[rows[:-1]])])):
        problem = f"{clash}: {table.where(clashes)}"
        if len(clashes) * 4 > len(rows):
            raise InputError(f"{table.name}: {problem}. {advice}")
        table.note(f"the first counts where {problem}")
    return np.delete(rows, np.flatnonzero(repeated) + 1)


def midnights_in_utc(table: FileTable, midnights: Ints) -> Ints:
    """When days turn: in New York, unless the user names a zone."""
    return zones.zone(table.settings.timezone or "New York").to_utc(midnights)
