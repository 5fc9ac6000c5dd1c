"""Tables in workbooks and archives read as they do alone, and none can take the machine's memory."""

from datetime import datetime

import pytest

from tests.support.files import closes, load, rows, told, write
from tests.support.workbooks import binary_workbook, workbook, zipped
from tidewheel.daemon.core.errors import InputError

DAYS = "date,close\n2024-03-13,50.125\n2024-03-14,51\n"


def test_a_workbook_reads_as_its_csv_does_and_names_rows_and_other_sheets(tmp_path):
    cells = [["Acme"], ["date", "close"], [datetime(2024, 3, 13), 50.125], ["14 March 2024", 51], ["soon", 52]]
    recording = load(
        write(tmp_path, workbook(Empty=[], Notes=[["Date", "Monday"], ["By", "me"]], Prices=cells), "ACME.xlsx")
    )

    assert rows(recording) == rows(load(write(tmp_path, DAYS, "ACME.csv")))
    assert "line 5" in told(recording)
    assert "only its sheet Prices is read, and not Notes" in told(recording)


@pytest.mark.parametrize("suffix", ["xlsm", "xlsb"])
def test_a_workbook_with_macros_or_in_binary_reads_alike_and_not_if_it_is_cut_short(tmp_path, suffix):
    cells = [["date", "close"], [datetime(2024, 3, 13), 50.125], ["14 March 2024", 51]]
    content = binary_workbook(cells) if suffix == "xlsb" else workbook(macros=b"never run", Prices=cells)

    assert rows(load(write(tmp_path, content, f"ACME.{suffix}"))) == rows(load(write(tmp_path, DAYS, "ACME.csv")))
    with pytest.raises(InputError, match="cannot be read as a workbook"):
        load(write(tmp_path, content[:-40], f"ACME.{suffix}"))


def test_the_sheet_setting_chooses_one(tmp_path):
    path = write(tmp_path, workbook(Old=[["ZZZ"]], New=[["My picks"], ["ACME"], ["BOLT"]]), "list.xlsx")

    assert [member.symbol for member in load(path, kind="membership", sheet="new").universe] == ["ACME", "BOLT"]


def test_a_sheet_with_a_cell_in_its_far_corner_is_refused(tmp_path):
    corners = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="CL1048576"><v>1</v></c></row>'

    with pytest.raises(InputError, match="over 10,000,000 cells"):
        load(write(tmp_path, workbook(Far=corners), "ACME.xlsx"))


@pytest.mark.parametrize("name", ["ACME.xlsx", "ACME.zip"])
def test_a_zip_that_swells_is_refused_unopened(tmp_path, name):
    content = bytearray(zipped({"ACME.csv": DAYS}))
    size = content.rindex(b"PK\x01\x02") + 24
    content[size : size + 4] = (10**9).to_bytes(4, "little")

    with pytest.raises(InputError, match="times its size"):
        load(write(tmp_path, bytes(content), name))


def test_an_archive_is_read_as_a_folder(tmp_path):
    files = {"us/acme.csv": DAYS, "us/acme.txt": "A report", "us/bolt.csv": DAYS, "README": "Prices"}

    assert [row[2] for row in rows(load(write(tmp_path, zipped(files), "all.zip")))] == ["ACME", "BOLT"] * 2


def test_a_lone_zipped_table_may_take_its_symbol_from_the_archive(tmp_path):
    recording = load(write(tmp_path, zipped({"data.csv": DAYS}), "ACME.zip"))

    assert (recording.bars[0].symbols, closes(recording)) == (("ACME",), [50.125, 51])
