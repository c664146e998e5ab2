"""Excel and OpenDocument workbooks."""

import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from svmith.data.cells import as_text
from svmith.data.names import listing, locate_column
from svmith.data.readers.grid import Grid
from svmith.data.readers.grid_columns import read_tables
from svmith.data.readers.layout import Record
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table, require_room

_BUILT_IN_PERCENT = ("9", "10")  # the numbers of the formats 0% and 0.00%
_LITERAL = re.compile(r'"[^"]*"|\\.')
_CELL = re.compile(r'<c r="([A-Z]+)\d+"(?: s="(\d+)")?[^>]*><[fv]')


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the table on the chosen sheet, or on the first that holds one."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(source.path):
            with zipfile.ZipFile(source.path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
                source.check_unpacked(unpacked, source.size)
                require_room(source.name, unpacked / 8)
        with source.path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        sheet = _choose_sheet(workbook, options.sheet, source.name)
        rows = sheet.to_python()
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"'{source.name}' cannot be opened as a workbook ({error}). Save it again as .xlsx "
            "or CSV, without a password; unpack it if it is a zip archive."
        ) from None

    top, left = sheet.start or (0, 0)

    def records() -> Iterator[Record]:
        for number, row in enumerate(rows, top + 1):
            yield number, [_clock(x) if type(x) is timedelta else as_text(x) for x in row]

    others = [name for name in workbook.sheet_names if name != sheet.name]
    note = f"Excel sheet '{sheet.name}'" + f" (--sheet picks {listing(others)})" * bool(others)
    grid = Grid(records, source.name, options, [note])
    percent = _percent_columns(source.path, sheet.name)  # the workbook stores 45% as 0.45
    numbered = enumerate(grid.names, left + grid.layout.left + 1)
    grid.dialect["fractions"] = [name for number, name in numbered if number in percent]
    return read_tables(source, grid, block_rows)


def _percent_columns(path: Path, sheet: str) -> set[int]:
    """Return the numbers of the columns whose first cells mostly have a percent format."""
    try:
        with zipfile.ZipFile(path) as archive:
            styles, book, links = (
                ElementTree.fromstring(archive.read(f"xl/{part}"))
                for part in ("styles.xml", "workbook.xml", "_rels/workbook.xml.rels")
            )
            entry = next(x for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            target = {x.get("Id"): x.attrib["Target"] for x in links}[link]
            with archive.open(posixpath.join("/xl", target)[1:]) as stream:
                cells = _CELL.findall(stream.read(1 << 18).decode(errors="replace"))
    except zipfile.BadZipFile, KeyError, ElementTree.ParseError:  # no .xlsx, or it has no styles
        return set()
    codes = {x.get("numFmtId"): x.attrib["formatCode"] for x in styles.iterfind(".//{*}numFmt")}
    codes |= dict.fromkeys(_BUILT_IN_PERCENT, "%")
    formats = [codes.get(x.get("numFmtId"), "") for x in styles.iterfind("{*}cellXfs/{*}xf")]
    percent = {str(at) for at, code in enumerate(formats) if "%" in _LITERAL.sub("", code)}
    votes: Counter[int] = Counter()
    for letters, style in cells:
        number = sum((ord(x) - ord("@")) * 26**power for power, x in enumerate(letters[::-1]))
        votes[number] += 1 if style in percent else -1
    return {number for number, vote in votes.items() if vote >= 0}


def _clock(duration: timedelta) -> str:
    """Spell a duration as the format [h]:mm:ss shows it."""
    minutes, seconds = divmod(round(abs(duration.total_seconds()), 3), 60)
    sign = "-" if duration < timedelta(0) else ""
    return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")


def _choose_sheet(workbook: Any, wanted: str | int | None, name: str) -> Any:
    from python_calamine import SheetVisibleEnum

    names = workbook.sheet_names
    if wanted is not None:
        if (position := locate_column(wanted, names)) is None:
            raise ValueError(
                f"'{name}' has no sheet '{wanted}'. Give --sheet a number from 1 to "
                f"{len(names)}, or one of {listing(names)}."
            )
        return workbook.get_sheet_by_name(names[position], load_merged_cells=False)
    shown = [x.name for x in workbook.sheets_metadata if x.visible == SheetVisibleEnum.Visible]
    sheets = [
        workbook.get_sheet_by_name(sheet, load_merged_cells=False) for sheet in shown or names
    ]
    # A cover or a page of notes is one column wide, or tiny beside the data.
    sizes = [sheet.height * max(sheet.width - 1, 0.01) for sheet in sheets]
    return next(x for x, size in zip(sheets, sizes, strict=True) if size >= max(sizes) / 10)
