"""The cells of a CSV or Parquet file, as columns, with the line that each row came from."""

import codecs
import csv
import io
import re
import shutil
import time
import weakref
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from tidewheel.adapters.formats.archives import check_size
from tidewheel.adapters.formats.cells import Column
from tidewheel.adapters.formats.cells.stamps import is_date, iso_type
from tidewheel.adapters.formats.layout import Layout, split
from tidewheel.adapters.formats.settings import DecimalMark
from tidewheel.daemon.core.arrays import Flags, Ints
from tidewheel.daemon.core.errors import InputError

MAX_ROW_BYTES = 2**20

_SPARE_CELLS = 10**7  # empty lines cost a byte each, but are parsed into a whole row of cells
_STRIDE = 101  # of the bytes that are sampled for line ends; odd, so that it cannot keep step with CRLF
_LONG_RUN = 1000  # rows
_LONGEST_WAIT = 2  # seconds
_LINE_END = re.compile(r"\r\n?|\n")
_TEXT = pa.dictionary(pa.int32(), pa.string())


class Grid(msgspec.Struct, frozen=True):
    cells: pa.Table  # each column is named by its position in the file
    lines: NDArray[np.integer] | range
    faults: dict[str, list[int]] = {}  # the lines of rows that are not sound, by reason
    cut_short: bool = False  # the last row alone lacks cells, as if its writer had been interrupted

    def filter(self, kept: Flags) -> "Grid":
        return Grid(self.cells.filter(kept), np.asarray(self.lines)[kept], self.faults)


def parquet_columns(data: bytes, name: str) -> tuple[list[str], list[pa.DataType]]:
    """The heading and the type of each."""
    import pyarrow.parquet as pq  # 13 MB that reading a CSV does without

    with _reading_parquet(name):
        schema = pq.read_schema(pa.BufferReader(data))
        return schema.names, schema.types


def is_odd(kind: pa.DataType) -> bool:
    """Whether a column of this type holds neither numbers, moments nor text."""
    odd = (pa.types.is_nested, pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary)
    return any(test(getattr(kind, "storage_type", kind)) for test in odd)


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def read_parquet(data: bytes, name: str, places: Collection[int]) -> Grid:
    import pyarrow.parquet as pq

    with _reading_parquet(name):
        file = pq.ParquetFile(pa.BufferReader(data))
        fields = [file.schema_arrow.field(place) for place in places]
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        size = sum(max(group.total_byte_size, group.num_rows * len(fields) * 8) for group in groups)
        check_size(size, len(data), name)
        texts = [field.name for field in fields if field.type in (pa.string(), pa.large_string())]
        file = pq.ParquetFile(pa.BufferReader(data), read_dictionary=texts)
        read = file.read([field.name for field in fields], use_threads=False)
        read.validate(full=True)
        cells = {str(place): _usable(read[field.name]) for place, field in zip(places, fields, strict=True)}
    return Grid(pa.table(cells), range(1, read.num_rows + 1))


@contextmanager
def _reading_parquet(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, KeyError) as error:
        raise InputError(f"{name} cannot be read as Parquet ({str(error)[:200].strip()}); write it again") from None


def _usable(column: Column) -> Column:
    """The column as numbers, moments or text."""
    kind = column.type
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pc.binary_join(column.cast(pa.list_(pa.string())), " ")
    kept = (pa.types.is_integer, pa.types.is_floating, is_moment)
    return column if kind == _TEXT or any(test(kind) for test in kept) else column.cast(pa.string())


def read_csv(
    data: bytes, name: str, layout: Layout, places: Collection[int], numeric: Collection[int], mark: DecimalMark | None
) -> Grid:
    """The columns at `places`, as text. If the file is clean, `numeric` ones and ISO dates come ready converted."""
    end = len(data) - (len(data[-4096:]) - len(data[-4096:].rstrip(b"\r\n")))
    if not layout.sample or end <= layout.offset:
        return Grid(_text_table(places, []), range(0))
    sample = data[::_STRIDE]
    if (sample.count(b"\n") + sample.count(b"\r")) * _STRIDE * len(layout.header) > 2 * len(data) + _SPARE_CELLS:
        raise InputError(f"{name} is almost all empty lines")
    body = pa.py_buffer(data)[layout.offset : end]
    quoted = data.find(b'"', layout.offset) >= 0
    # Only within quotation marks can a row take several lines.
    height = 1 + max(data.count(mark, layout.offset, end) for mark in b"\r\n") if quoted else None
    # Converting a clean file while it is parsed is far quicker and leaner than the general way below.
    if numeric and mark and len(first := layout.sample[0]) == len(layout.header):
        types = {place: pa.float64() if place in numeric else iso_type(first[place]) or _TEXT for place in places}
        with suppress(pa.ArrowInvalid):
            cells = _parse(body, layout, types, mark=mark)
            no_empty_row = any(column.type != _TEXT and not column.null_count for column in cells.columns)
            if no_empty_row and height in (None, len(cells)):
                return Grid(cells, range(layout.first_line, layout.first_line + len(cells)))
    try:
        return _read_untidy(body if data.isascii() else _as_utf8(body), name, layout, places, height)
    except (pa.ArrowInvalid, csv.Error):
        raise InputError(
            f"{name} has a row of over {MAX_ROW_BYTES:,} bytes, the limit for one; is a quotation mark left open?"
        ) from None


def _as_utf8(body: pa.Buffer) -> pa.Buffer:
    """Replace the bytes that are not UTF-8, since they seldom stand in a column that matters."""
    text, utf8 = io.TextIOWrapper(pa.BufferReader(body), "utf-8", "replace", newline=""), io.BytesIO()
    shutil.copyfileobj(text, codecs.getwriter("utf-8")(utf8))
    return pa.py_buffer(utf8.getbuffer())


def _text_table(places: Collection[int], rows: Collection[list[str]]) -> pa.Table:
    """The cells at `places` in rows of any length."""
    columns = {str(place): [row[place] if place < len(row) else "" for row in rows] for place in places}
    return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))


def _parse(
    body: pa.Buffer,
    layout: Layout,
    types: dict[int, pa.DataType],
    ragged: dict[int, str] | None = None,
    mark: str = ".",
) -> pa.Table:
    """Parse the columns in `types`. A row of the wrong width is an error, or goes to `ragged` under its position."""
    names = list(map(str, range(len(layout.header))))
    with _loans() as lend:
        reader = pyarrow.csv.open_csv(
            pa.BufferReader(pa.py_buffer(lend(np.frombuffer(body, np.uint8)))),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=MAX_ROW_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=ragged is not None,
                ignore_empty_lines=False,
                invalid_row_handler=None if ragged is None else lend(partial(_keep, ragged)),
            ),
            pyarrow.csv.ConvertOptions(
                column_types={str(place): kind for place, kind in types.items()},
                include_columns=list(map(str, types)),
                decimal_point=mark,
            ),
        )
        try:
            # Text is parsed into buffers of generous size, so a copy takes less memory.
            has_text = pa.string() in types.values()
            batches = [pa.concat_batches([batch]) if has_text else batch for batch in reader]
            return pa.Table.from_batches(batches, reader.schema)
        finally:
            del reader


def _keep(ragged: dict[int, str], row: pyarrow.csv.InvalidRow) -> str:
    ragged[row.number - 1] = row.text
    return "skip"


@contextmanager
def _loans() -> Iterator[Callable[[object], object]]:
    """Track the objects that are lent to Arrow, and at the end wait until it has let go of them.

    Its reading thread does so a moment late, and aborts the process if Python is shutting down by then.
    """
    lent: list[weakref.ref[object]] = []

    def lend(thing: object) -> object:
        lent.append(weakref.ref(thing))
        return thing

    try:
        yield lend
    finally:
        deadline = time.monotonic() + _LONGEST_WAIT
        while any(each() is not None for each in lent) and time.monotonic() < deadline:
            time.sleep(1e-4)


def _read_untidy(body: pa.Buffer, name: str, layout: Layout, places: Collection[int], height: int | None) -> Grid:
    """Pad short rows, drop empty ones and repeats of the header, and keep count of lines."""
    width = len(layout.header)
    ragged: dict[int, str] = {}
    cells = _parse(body, layout, dict.fromkeys(range(width) if height else places, pa.string()), ragged)
    pa.default_memory_pool().release_unused()  # the parser's spare buffers, as memory is now at its peak
    pieces = {row: _LINE_END.split(text) for row, text in ragged.items()}

    steps = np.ones(len(cells) + len(ragged) + 1, np.int32)  # small, and summed in place: the raw bytes are still held
    steps[0], heights = layout.first_line, steps[1:]
    heights[list(pieces)] = list(map(len, pieces.values()))
    regular = np.ones(len(heights), bool)
    regular[list(ragged)] = False
    swallowing = np.zeros(len(cells), bool)
    for column in cells.columns if height and height != len(heights) else ():
        if (breaks := pc.count_substring_regex(column, _LINE_END.pattern).to_numpy()).any():
            heights[regular] += breaks
            swallowing |= _holds_rows(column, layout)
    starts = np.cumsum(steps, dtype=np.int32, out=steps)[:-1]
    if regular[-1] and body[-1] != ord('"') and _LINE_END.search(cells.columns[-1][-1].as_py()):
        raise InputError(f"{name}, line {starts[-1]}: a quotation mark is never closed")
    cells, lines = cells.select(list(map(str, places))), starts[regular] if ragged else starts
    faults = {"a stray quotation mark takes in the rows after it": lines[swallowing].tolist()}

    # A ragged row of several lines comes from a stray quotation mark, so each of its lines is a row.
    rows = {
        line: split(text, layout.separator)
        for row, texts in pieces.items()
        for line, text in enumerate(texts, int(starts[row]))
    }
    if rows:
        cells, lines = pa.concat_tables([cells, _text_table(places, rows.values())]), np.append(lines, list(rows))
    kept = ~_blank_or_header(cells, layout)
    if rows or not kept.all():
        order = np.flatnonzero(kept)[np.argsort(lines[kept], kind="stable")]
        cells, lines = _take(cells, order), lines[order]
    short = [line for line, row in rows.items() if len(row) < width and any(row)]
    faults["more cells than the header"] = [line for line, row in rows.items() if any(row[width:])]
    return Grid(cells, lines, faults, short == lines[-1:].tolist() != [])


def _take(cells: pa.Table, rows: Ints) -> pa.Table:
    """Those rows. A few long runs are sliced out, so that one bad row does not cost a copy of a large table."""
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    if len(rows) > _LONG_RUN * (len(breaks) + 1):
        return pa.concat_tables(cells.slice(run[0], len(run)) for run in np.split(rows, breaks))
    return cells.take(rows)


def _blank_or_header(cells: pa.Table, layout: Layout) -> Flags:
    """Which rows hold nothing but blanks and their columns' own headings."""
    idle = np.ones(len(cells), bool)
    for place in cells.column_names:
        if idle.any():
            heading = layout.header[int(place)].replace("\\", "")
            idle &= pc.match_substring_regex(cells[place], rf"^[\s\x{{feff}}]*(\Q{heading}\E)?\s*$").to_numpy()
    return idle


def _holds_rows(column: Column, layout: Layout) -> Flags:
    """Which cells have a line like the table's own rows, with a date of the same form in the same place."""
    mark = rf"\x{ord(layout.separator):02x}"
    for place, cell in enumerate(layout.sample[0][:100]):
        if is_date(cell) and not cell.isdecimal():
            form = re.sub(r"\d+", r"\\d+", re.sub(r"[^\d]", ".", cell))
            row = rf'[\r\n]([^{mark}\r\n]*{mark}){{{place}}}"?{form}"?{mark}'
            return np.array(pc.match_substring_regex(column, row), bool)
    return np.zeros(len(column), bool)
