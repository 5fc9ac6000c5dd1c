"""JSON as a table: StockTwits' replies, lists of objects, or either of those on each line."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from tidewheel.adapters.formats.grid import Grid
from tidewheel.adapters.formats.layout import Columns, Layout, positions
from tidewheel.adapters.formats.settings import FileSettings
from tidewheel.adapters.formats.table import FileTable
from tidewheel.daemon.core.errors import InputError

_OPENING = re.compile(rb'(?:\xef\xbb\xbf)?\s*(\[\s*[{\]]|\{\s*["}])')
_BATCH = 20_000
_LINE = re.compile(rb"\S[^\r\n]*")
_INNER_KEYS = ("sentiment", "basic", "symbol", "id")  # as in entities.sentiment.basic, symbols[0].symbol and user.id
# Not msgspec, which refuses the NaN that pandas writes and the half of an emoji that a shortened post can end in.
_decode = json.JSONDecoder(parse_constant=lambda name: None).decode


def is_json(data: bytes, name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith((".json", ".jsonl")) or _OPENING.match(data) is not None


def json_table(data: bytes, name: str, settings: FileSettings, wanted: Columns) -> FileTable:
    """The wanted fields of each object, as a table. Rows are numbered by their place in the file."""
    wanted = {**wanted, **{f"where {column}": (column,) for column in settings.where}}

    @lru_cache(maxsize=256)
    def fields(keys: tuple[str, ...]) -> dict[str, str]:
        places = positions(keys, wanted, settings.columns)
        if list(places.values()).count(places.get("clock", -1)) > 1:  # "time" is the whole stamp
            del places["clock"]
        return {ours: keys[place] for ours, place in places.items()}

    def flat(record: Any) -> dict[str, str] | None:
        if isinstance(record, dict):
            return {ours: _cell(record[theirs]) for ours, theirs in fields(tuple(record)).items()}
        return None

    def matches(row: dict[str, str] | None) -> bool:
        return row is None or all(row.get(f"where {column}", "").lower() == value.lower() for column, value in where)

    where = settings.where.items()
    rows = ((number, row) for number, row in enumerate(map(flat, _records(data, name)), 1) if matches(row))
    schema = pa.schema(dict.fromkeys(wanted, pa.string()))
    batches, numbers, broken = [], [], []
    while batch := dict(islice(rows, _BATCH)):
        numbers += list(batch)
        broken += [row is None for row in batch.values()]
        batches.append(pa.RecordBatch.from_pylist([row or {} for row in batch.values()], schema))
    found = pa.Table.from_batches(batches, schema)
    header = [column for column in wanted if found[column].null_count < len(found) or not numbers]
    if not header:
        raise InputError(f"{name} has no objects with fields such as {', '.join(list(wanted)[:6])}")
    cells = pa.table({str(place): found[column].fill_null("") for place, column in enumerate(header)})
    places = {column: place for place, column in enumerate(header)}
    table = FileTable(name, settings, Layout("", header, [], 1, 0), places, Grid(cells, np.array(numbers, np.int64)))
    table.reject(np.array(broken, np.bool_), "not a whole JSON object")
    return table


def _records(data: bytes, name: str) -> Iterator[Any]:
    for document in _documents(data.removeprefix(b"\xef\xbb\xbf"), name):
        for item in document if isinstance(document, list) else [document]:
            if isinstance(item, dict) and isinstance(posts := item.get("messages"), list):
                stream = {"stream": item["symbol"]} if "symbol" in item else {}
                yield from (post | stream if isinstance(post, dict) else None for post in posts)
            else:
                yield item


def _documents(data: bytes, name: str) -> Iterator[Any]:
    """Each line, if the first is whole, with None for one that is broken; or else the whole file."""
    lines = (line[0] for line in _LINE.finditer(data))
    if (first := _line(next(lines, b""))) is not None:
        yield first
        yield from map(_line, lines)
        return
    try:
        yield _decode(data.decode(errors="replace"))
    except (ValueError, RecursionError) as error:
        if data.lstrip()[:1] != b"[" and isinstance(second := _line(next(lines, b"")), dict):
            yield from (None, second)  # only the first line is broken
            yield from map(_line, lines)
            return
        raise InputError(f"{name} cannot be read as JSON ({str(error)[:200]}); check that it is whole") from None


def _line(line: bytes) -> Any:
    try:
        return _decode(line.decode(errors="replace").rstrip(", "))
    except (ValueError, RecursionError):
        return None


def _cell(value: Any, depth: int = 4) -> str:
    if value is None or not depth:
        return ""
    if isinstance(value, list):
        return " ".join(_cell(item, depth - 1) for item in value)
    if isinstance(value, dict):
        return _cell(next((value[key] for key in _INNER_KEYS if key in value), None), depth - 1)
    return str(value).encode(errors="replace").decode()
