"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from svmith.data.cells import as_text
from svmith.data.names import listing, locate_column
from svmith.data.readers.grid import Grid
from svmith.data.readers.grid_columns import read_tables
from svmith.data.readers.layout import Record
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table, require_room

_STYLES = "xl/styles.xml"
# The formats 9 and 10 are the built-in 0% and 0.00%.
_PERCENT_FORMAT = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the table on the chosen sheet, or on the first that holds one."""
    from python_calamine import CalamineError, CalamineWorkbook

    has_percentages = False
    try:
        if zipfile.is_zipfile(source.path):
            with zipfile.ZipFile(source.path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
                source.check_unpacked(unpacked, source.size)
                require_room(source.name, unpacked / 8)
                if _STYLES in archive.namelist():
                    has_percentages = bool(_PERCENT_FORMAT.search(archive.read(_STYLES)))
        with source.path.open("rb") as stream:
            workbook = CalamineWorkbook.from_filelike(stream)
        sheet = _choose_sheet(workbook, options.sheet, source.name)
        rows = sheet.to_python()
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"'{source.name}' cannot be opened as a workbook ({error}). Save it again as .xlsx "
            "or CSV, without a password; unpack it if it is a zip archive."
        ) from None

    def records() -> Iterator[Record]:
        for number, row in enumerate(rows, (sheet.start or (0, 0))[0] + 1):
            yield number, [_clock(x) if type(x) is timedelta else as_text(x) for x in row]

    others = [name for name in workbook.sheet_names if name != sheet.name]
    note = f"Excel sheet '{sheet.name}'" + f" (--sheet picks {listing(others)})" * bool(others)
    for table in read_tables(source, Grid(records, source.name, options, [note]), block_rows):
        if has_percentages:  # the workbook stores 45% as 0.45
            sizes = table.frame.select_dtypes("float").abs().median()
            table.dialect["fractions"] = sizes.index[sizes <= 1].tolist()
        yield table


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
