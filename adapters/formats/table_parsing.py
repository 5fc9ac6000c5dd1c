"""The one reader of tables: CSV with any separator, Parquet and workbooks, as vendors and spreadsheets save them.

COLUMNS = {"symbol": SYMBOL, "filed": ("filing date", "date"), "shares": ("qty", "quantity")}

for source in sources(settings.paths):
    table = parse_table(source.read(), source.name, settings, COLUMNS)
    table.require("filed")
    symbols, codes = table.symbols()
    known_at, shares = table.times("filed", required=True), table.numbers("shares")
    table.reject(shares < 0, "negative shares")
    for row in np.flatnonzero(table.good): ...
    notes += table.notes()
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from tidewheel.adapters.formats import grid, workbooks
from tidewheel.adapters.formats.cells import labels, stamps
from tidewheel.adapters.formats.layout import Columns, Layout, Unnamed, find_layout, key, locate, positions
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.table import OTHER, FileTable, mark_at_top
from tidewheel.daemon.core.errors import InputError, some, unknown

_NO_HEADING = re.compile(r"|(unnamed|indexlevel)\d+")  # what pandas writes above its row numbers
_NUMBER = re.compile(r"(?!(?:19|20)\d{6}$)\d+[.,]?\d*")  # other than 20240131


def parse_table(
    data: bytes,
    name: str,
    settings: FileSettings,
    wanted: Columns,
    *,
    numeric: Collection[str] = (),
    unnamed: Unnamed | None = None,
    others: Callable[[str], bool] = lambda heading: False,
    dated: Collection[str] = (),
) -> FileTable:
    """The `wanted` columns of a file's bytes; `FileSettings()` will do if there are no settings.

    Naming the `numeric` columns makes a clean file quicker to read, and `unnamed` lets it do without a header.
    Of the columns that are not wanted, those whose headings `others` accepts are read too.
    If no heading names any of the `dated` columns, the only column that holds dates is taken for "date".
    """
    if workbooks.is_workbook(data):
        text, remark = best_sheet(data, name, settings, wanted)
        try:
            table = parse_table(
                text, name, settings, wanted, numeric=numeric, unnamed=unnamed, others=others, dated=dated
            )
        except InputError as error:
            raise InputError(f"{error}. Note that {remark}" if remark else str(error)) from None
        table.is_sheet = True
        if remark:
            table.note(remark)
        return table
    if data.startswith(b"PAR1"):
        header, kinds = grid.parquet_columns(data, name)
        layout = Layout("", header, [], 1, 0)
    else:
        layout, kinds = find_layout(data, name, wanted, settings.columns, unnamed), []
    places = locate(name, layout, wanted, settings.columns)
    found = _dates_by_content(layout, kinds, places) if dated and _is_undated(layout, places, dated) else []
    if len(found) == 1:
        places["date"] = found[0]
    filters = positions(layout.header, dict.fromkeys(settings.where, ()), {})
    for column in settings.where.keys() - filters.keys():
        raise InputError(f"{name}: where: {unknown('column', column, layout.header)}")

    taken = {*places.values(), *filters.values(), *(place for place, kind in enumerate(kinds) if grid.is_odd(kind))}
    for place, heading in enumerate(layout.header):
        if place not in taken and not _NO_HEADING.fullmatch(key(heading)) and others(heading):
            places[f"{OTHER}{place}"] = place

    used = sorted({*places.values(), *filters.values(), *range(len(layout.tickers))}) or [0]
    if layout.separator:
        figures = [places[column] for column in numeric if column in places]
        cells = grid.read_csv(data, name, layout, used, figures, mark_at_top(settings, layout))
    else:
        cells = grid.read_parquet(data, name, used)
    for column, value in settings.where.items():
        texts, codes = labels(cells.cells[str(filters[column])])
        if not (matching := [code for code, text in enumerate(texts) if text.lower() == value.strip().lower()]):
            raise InputError(f"{name}: where.{column}: {unknown('value', value, texts[:1000])}")
        cells = cells.filter(np.isin(codes, matching))
    table = FileTable(name, settings, layout, places, cells)
    if len(found) == 1:
        table.note(f"its rows are dated by {table.heading('date')}, the only column that holds dates")
    return table


def best_sheet(data: bytes, name: str, settings: FileSettings, wanted: Columns) -> tuple[bytes, str]:
    """The text of a workbook's first sheet that has a table of such columns, and a remark on any other sheets."""

    def fit(text: bytes) -> int:
        with suppress(InputError):
            layout = find_layout(text, name, wanted, settings.columns, None)
            return min(len(positions(layout.header, wanted, settings.columns)), 2) if layout.sample else 0
        return 0

    sheets = workbooks.read_sheets(data, name, settings.sheet, settings.decimal or ".")
    best = max(sheets, key=lambda sheet: fit(sheets[sheet]))
    remark = f'only its sheet {best} is read, and not {some(sheets.keys() - {best})}; choose with sheet = "..."'
    return sheets[best], remark if len(sheets) > 1 else ""


def _is_undated(layout: Layout, places: Mapping[str, int], dated: Collection[str]) -> bool:
    """Whether none of these columns is there, other than one that holds only times of day."""
    if places.keys() & dated == {"time"} and layout.sample:
        return all(map(stamps.is_clock, layout.sample[0][places["time"] :][:1]))
    return places.keys().isdisjoint(dated)


def _dates_by_content(layout: Layout, kinds: Sequence[pa.DataType], taken: Mapping[str, int]) -> list[int]:
    """The places of the unknown columns that hold dates. A mere number, which could be a volume, is not one."""
    if layout.separator:
        rows = [row for row in layout.sample[:20] if len(row) == len(layout.header)]
        found = [
            place
            for place, cells in enumerate(zip(*rows, strict=True))
            if sum(not _NUMBER.fullmatch(cell) and stamps.is_date(cell) for cell in cells) * 2 > len(cells)
        ]
    else:
        found = [place for place, kind in enumerate(kinds) if grid.is_moment(kind)]
    return [place for place in found if place not in taken.values()]
