"""Renders a page as one self-contained HTML file, which is not allowed to fetch anything from elsewhere."""

import gzip
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined

from tidewheel.daemon.report.blocks import HtmlPage, PageSection, Part, table_text, wordy_columns

_SCRIPTS = ("charts", "tables", "trade_chart", "explorer", "page")  # joined into one module, in this order
_environment = Environment(
    loader=PackageLoader("tidewheel.daemon.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters |= {"cells": table_text, "wordy": wordy_columns, "kind": lambda part: type(part).__name__}


def render(page: HtmlPage) -> str:
    body, figures = _sections(page.sections)
    script = "".join(files(__package__).joinpath(f"templates/{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return _environment.get_template("page.html").render(
        page=page,
        body=body,
        figures=_packed(msgspec.json.encode(figures)),
        plotly=_plotly(),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _sections(sections: Sequence[PageSection]) -> tuple[str, list[Part]]:
    """The HTML, and the figures and data tables that its empty places refer to by position."""
    figures: list[Part] = []

    def place(figure: Part) -> int:
        figures.append(figure)
        return len(figures) - 1

    return _environment.get_template("sections.html").render(sections=sections, place=place), figures


@cache
def _plotly() -> str:
    return _packed(files("plotly").joinpath("package_data/plotly.min.js").read_bytes())


def _packed(data: bytes) -> str:
    return b64encode(gzip.compress(data, compresslevel=4, mtime=0)).decode()
