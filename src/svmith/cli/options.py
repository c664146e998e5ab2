"""Arguments that several commands share."""

import re
from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, validators

# "-" is standard input or output, so such a value may start with a hyphen.
File = Annotated[str, Parameter(allow_leading_hyphen=True)]
Jobs = Annotated[int | None, Parameter(validator=validators.Number(gt=0))]
Threshold = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lt=1))]
Roles = Annotated[list[str] | None, Parameter(name="--as")]
Task = Literal["classification", "regression"] | None


@Parameter(name="*", group=Group("Reading the file (found from its content unless given)"))
@dataclass(frozen=True)
class Reading:
    """How to read a table.

    Parameters
    ----------
    format
        csv, tsv, excel, parquet, json, arff or libsvm.
    sheet
        A workbook's sheet, by name or by number from 1.
    encoding
        The text encoding, such as cp1252 or utf-16.
    delimiter
        One character, "tab", or "space" for any run of white space.
    decimal
        The decimal mark: "." or ",".
    header
        Whether the first row names the columns.
    date_order
        How to read 01/02/2024: dmy or mdy.
    missing
        A value that stands for a missing one, as VALUE or COL=VALUE; repeat it for more. A number
        such as -200 adds to the usual words. A word replaces them, so "" makes NA a value.
    """

    format: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    date_order: str | None = None
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None

    def keywords(self) -> dict[str, Any]:
        """The options as `read_table` takes them."""
        by_column: dict[str | None, list[str]] = {}
        for entry in self.missing or ():
            column, _, value = entry.rpartition("=")
            by_column.setdefault(column or None, []).append(value)
        return asdict(self) | {"missing": by_column or None}


FROM_CONTENT = Reading()


def _flag(parameter: re.Match[str]) -> str:
    """The flag for a parameter that a message names, as in `groups` or `denoise=False`."""
    name = parameter[1].removesuffix("s") if parameter[1] in ("groups", "times") else parameter[1]
    return f"--no-{name}" if parameter[2] == "=False" else f"--{name}"


def in_flags(record: dict[str, Any]) -> dict[str, Any]:
    """A record whose advice names the command's flags in place of Python's parameters."""

    def reworded(text: str) -> str:
        text = text.replace('class_weight="balanced"', "--class-weight balanced")
        text = re.sub(r'\bscoring="(\w+)"', r"--scoring \1", text)
        text = re.sub(r"`(\w+)(=\w+)?`", _flag, text)
        text = re.sub(r"missing=\[(.+?)\]", r"--missing \1", text)
        return re.sub(r"\bmax_(time|centers)\b", r"--max-\1", text)

    findings = [item | {"advice": reworded(item["advice"])} for item in record["findings"]]
    return record | {"findings": findings, "notes": list(map(reworded, record.get("notes", ())))}
