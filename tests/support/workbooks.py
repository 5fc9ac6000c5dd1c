"""The smallest .xlsx, .xlsm and .xlsb files that a spreadsheet would open."""

import io
import struct
import zipfile
from datetime import datetime
from xml.sax.saxutils import escape

_MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
_RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
_PACKAGE = "http://schemas.openxmlformats.org/package/2006/relationships"


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED, 1)
    return content.getvalue()


def workbook(macros=b"", **sheets):
    """Each sheet is a list of rows, or else the XML of its rows. With macros, it is an .xlsm file."""
    numbers = dict(enumerate(sheets, 1))
    listed = "".join(f'<sheet name="{name}" sheetId="{at}" r:id="s{at}"/>' for at, name in numbers.items())
    links = "".join(_link(f"s{at}", "worksheet", f"worksheets/sheet{at}.xml") for at in numbers)
    files = {
        "_rels/.rels": _links(_link("book", "officeDocument", "xl/workbook.xml")),
        "xl/workbook.xml": f'<workbook xmlns="{_MAIN}" xmlns:r="{_RELATIONS}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": _links(links),
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>',
    }
    for at, rows in enumerate(sheets.values(), 1):
        xml = rows if isinstance(rows, str) else "".join(f"<row>{''.join(map(_cell, row))}</row>" for row in rows)
        files[f"xl/worksheets/sheet{at}.xml"] = f'<worksheet xmlns="{_MAIN}"><sheetData>{xml}</sheetData></worksheet>'
    return zipped(files | ({"xl/vbaProject.bin": macros} if macros else {}))


def binary_workbook(rows):
    """An .xlsb file of one sheet. Its parts are runs of numbered records."""
    listed = _record(156, struct.pack("<II", 0, 1) + _wide("s1") + _wide("Sheet1"))
    styles = [_record(47, struct.pack("<HH12x", 0, number_format)) for number_format in (0, 22)]
    extent = _record(148, struct.pack("<4I", 0, len(rows) - 1, 0, max(map(len, rows)) - 1))
    cells = b"".join(
        _record(0, struct.pack("<I13x", at)) + b"".join(_binary_cell(*each) for each in enumerate(row))
        for at, row in enumerate(rows)
    )
    files = {
        "_rels/.rels": _links(_link("book", "officeDocument", "xl/workbook.bin")),
        "xl/workbook.bin": _record(131) + _record(143) + listed + _record(144) + _record(132),
        "xl/_rels/workbook.bin.rels": _links(_link("s1", "worksheet", "worksheets/sheet1.bin")),
        "xl/styles.bin": _record(617, struct.pack("<I", len(styles))) + b"".join(styles) + _record(618),
        "xl/worksheets/sheet1.bin": _record(129) + extent + _record(145) + cells + _record(146) + _record(130),
    }
    return zipped(files)


def _record(number, body=b""):
    return b"".join(bytes([n] if n < 128 else [n % 128 + 128, n // 128]) for n in (number, len(body))) + body


def _wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def _binary_cell(column, value):
    if isinstance(value, str):
        return _record(6, struct.pack("<II", column, 0) + _wide(value))
    is_moment = isinstance(value, datetime)
    return _record(5, struct.pack("<IId", column, is_moment, _serial(value) if is_moment else value))


def _serial(moment):
    return (moment - datetime(1899, 12, 30)).total_seconds() / 86400


def _link(name, kind, target):
    return f'<Relationship Id="{name}" Type="{_RELATIONS}/{kind}" Target="{target}"/>'


def _links(links):
    return f'<Relationships xmlns="{_PACKAGE}">{links}</Relationships>'


def _cell(value):
    if isinstance(value, datetime):
        return f'<c s="1"><v>{_serial(value)}</v></c>'
    if isinstance(value, str):
        return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f"<c><v>{value}</v></c>"
