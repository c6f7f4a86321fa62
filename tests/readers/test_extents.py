"""A stray cell far from the table is refused in each kind of workbook, since the library would abort on it."""

import struct
import zipfile

import pytest

import ctsdask as cts
from ctsdask.readers.tables import read_cells

TABLE = {(0, 0): "id", (0, 1): "tissue", (1, 0): "A", (1, 1): "blood"}


def ods(cells, filling=0):
    """As LibreOffice writes it, with empty cells to the end of each row, and empty rows to the end of the sheet."""

    def empty(count):
        return f'<table:table-cell table:number-columns-repeated="{count}"/>' * (count > 0)

    def rows(content, count=1):
        return f'<table:table-row table:number-rows-repeated="{count}">{content}</table:table-row>' * (count > 0)

    def filled(text, count=1):
        cell = f'table:table-cell office:value-type="string" table:number-columns-repeated="{count}"'
        return f"<{cell}><text:p>{text}</text:p></table:table-cell>"

    table, height = "", 0
    for row in sorted({row for row, _ in cells}):
        content, width = "", 0
        for column in sorted(column for at, column in cells if at == row):
            content, width = content + empty(column - width) + filled(cells[row, column]), column + 1
        table, height = table + rows(empty(16384), row - height) + rows(content + empty(16384 - width)), row + 1
    table += rows(filled("0", filling) if filling else empty(16384), 2**20 - height)
    body = f'<office:spreadsheet><table:table table:name="Data">{table}</table:table></office:spreadsheet>'
    return {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content><office:body>{body}</office:body></office:document-content>",
    }


def xlsb(cells):
    def record(kind, content=b""):
        numbers = ([number] if number < 128 else [number % 128 + 128, number // 128] for number in (kind, len(content)))
        return b"".join(map(bytes, numbers)) + content

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(148, bytes(16)) + record(145)
    for (row, column), value in sorted(cells.items()):
        sheet += record(0, struct.pack("<I13x", row)) + record(6, struct.pack("<I4x", column) + text(value))
    # A cell that is only formatted.
    sheet += record(0, struct.pack("<I13x", 2**20 - 1)) + record(1, struct.pack("<I4x", 16383))
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'.format
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    return {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": link(f"{kinds}/officeDocument", "xl/workbook.bin"),
        "xl/_rels/workbook.bin.rels": link(f"{kinds}/worksheet", "worksheets/sheet1.bin"),
        "xl/workbook.bin": record(156, bytes(8) + text("rId1") + text("Data")) + record(144) + record(132),
        "xl/worksheets/sheet1.bin": sheet + record(146),
    }


@pytest.fixture
def cells_of(tmp_path):
    def read(parts):
        with zipfile.ZipFile(tmp_path / "book", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in parts.items():
                archive.writestr(name, content)
        return read_cells(tmp_path / "book")

    return read


@pytest.mark.parametrize("kind", [ods, xlsb])
def test_empty_cells_to_the_end_of_the_sheet_do_not_count(kind, cells_of):
    table = cells_of(kind(TABLE | {(900, 0): "B", (900, 1): "brain" * 30}))
    assert table.to_dict("list") == {"id": ["A", "B"], "tissue": ["blood", "brain" * 30]}


@pytest.mark.parametrize("kind", [ods, xlsb])
@pytest.mark.parametrize(("place", "name"), [((2**20 - 2, 16383), "XFD1048575"), ((999_999, 93), "CP1000000")])
def test_a_far_cell_is_refused(kind, place, name, cells_of):
    with pytest.raises(cts.InputError, match=f"reaches to {name},"):
        cells_of(kind(TABLE | {place: "x"}))


def test_one_value_repeated_to_the_last_row_is_refused(cells_of):
    with pytest.raises(cts.InputError, match="reaches to CL1048576,"):
        cells_of(ods(TABLE, filling=90))


@pytest.mark.parametrize(("parts", "name"), [(ods(TABLE), "content.xml"), (xlsb(TABLE), "xl/worksheets/sheet1.bin")])
def test_a_worksheet_that_is_cut_short_is_an_error(parts, name, cells_of):
    with pytest.raises(cts.InputError, match="truncated or corrupt"):
        cells_of(parts | {name: parts[name][:-1]})
