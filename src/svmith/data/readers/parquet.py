"""A Parquet file, or a folder of them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
from numpy.typing import NDArray

from svmith.data.cells import typed
from svmith.data.names import unique_names
from svmith.data.readers import duck
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table, as_frame, require_room

_KEPT = re.compile(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|BOOLEAN|VARCHAR")
_CASTS = {"DECIMAL": "DOUBLE", "HUGEINT": "DOUBLE", "DATE": "TIMESTAMP", "TIMESTAMP": "TIMESTAMP"}
_METADATA = "SELECT value FROM parquet_kv_metadata(?) WHERE key = 'pandas'"
_NAMELESS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_FILE = "the file of the row"
# DuckDB's own Hive partitioning would take keys from the folders above the given one too.
_SETTINGS = f"hive_partitioning = false, filename = '{_FILE}'"


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows, those of a folder in the order of its files' names."""
    import duckdb

    folder = source.path.is_dir()
    files = _files_in(source) if folder else [source.path]
    notes = [f"a folder of {len(files):,} Parquet files" if folder else "Parquet"]
    rows = f"read_parquet($files, union_by_name = {folder}, {_SETTINGS})"
    arguments = {"files": [duck.literal(file) for file in files]}
    try:
        with duck.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            schema = connection.execute(f"DESCRIBE FROM {rows}", arguments).fetchall()[:-1]
            stored = [column[0] for column in schema]
            keys = _hive_keys(files, source.path, stored) if folder else {}
            names = unique_names([*stored, *keys])
            if not block_rows:  # the files' footers hold the count
                (n_rows,) = connection.execute(f"SELECT count(*) FROM {rows}", arguments).fetchone()
                require_room(source.name, n_rows * len(names))
            found = connection.execute(_METADATA, [duck.literal(files[0])]).fetchone()
            metadata = json.loads(found[0]) if found else {}
            indices = [x for x in metadata.get("index_columns", ()) if x in stored]
            # An index is no data. One with a name comes first, where it can be asked for.
            named = [x for x in indices if not _NAMELESS_INDEX.fullmatch(x)]
            order = [stored.index(x) for x in named]
            order += [j for j, name in enumerate([*stored, *keys]) if name not in indices]
            text = {order[j] for j in options.text_positions([names[j] for j in order])}
            picks = [_pick(j, column[1], j in text) for j, column in enumerate(schema)]
            if keys:
                picks.append(f'list_position($paths, "{_FILE}") - 1')
                arguments["paths"] = list(map(str, files))
            declared = {x.get("field_name"): x for x in metadata.get("columns", ())}
            result = connection.execute(f"SELECT {', '.join(picks)} FROM {rows}", arguments)
            for block in duck.fetch(result, block_rows):
                columns = [
                    _as_declared(x, declared.get(name, {}), schema[j][1])
                    for j, (name, x) in enumerate(zip(stored, block, strict=False))
                ]
                for values in keys.values():
                    columns.append(
                        typed(values, None if len(columns) in text else ".", [""])[0][block[-1]]
                    )
                frame = as_frame([names[j] for j in order], (columns[j] for j in order))
                yield Table(frame, notes, roles={names[stored.index(x)]: "index" for x in named})
    except duckdb.Error as error:
        raise ValueError(
            f"'{source.name}' cannot be read as Parquet ({str(error).splitlines()[0]}). Write or "
            "copy it again, or name its real kind with --format."
        ) from None


def _as_declared(column: NDArray[Any], declared: dict[str, Any], kind: str) -> Any:
    """Restore what DuckDB drops: a time zone, and that the values are categories."""
    zone = (declared.get("metadata") or {}).get("timezone")
    if zone and column.dtype.kind == "M":
        return pd.to_datetime(column, utc=True).tz_convert(zone)
    # Other writers leave no note of categories, but a few strings of digits are no numbers.
    codes = kind == "VARCHAR" and all(x is None or x.isdigit() for x in column[:100])
    if declared.get("pandas_type") == "categorical" or (
        codes and len(pd.unique(column)) <= min(20, len(column) / 5)
    ):
        return pd.Categorical(column)
    return column


def _hive_keys(files: list[Path], folder: Path, stored: list[str]) -> dict[str, list[str]]:
    """Return the value in each file of each key that names a folder, as in ``year=2024``."""
    keys: dict[str, list[str]] = {}
    for number, file in enumerate(files):
        for part in file.relative_to(folder).parent.parts:
            key, sign, value = map(unquote, part.partition("="))
            if sign and key not in stored and value != "__HIVE_DEFAULT_PARTITION__":
                keys.setdefault(key, [""] * len(files))[number] = value
    return keys


def _pick(position: int, kind: str, as_text: bool) -> str:
    """Select a column as a number, a time or text."""
    if not _KEPT.fullmatch(kind):
        kind = "VARCHAR" if "[" in kind else _CASTS.get(re.split(r"[ (_]", kind)[0], "VARCHAR")
    if as_text and kind not in ("FLOAT", "DOUBLE", "TIMESTAMP"):  # these have no spelling to keep
        kind = "VARCHAR"
    return f"CAST(#{position + 1} AS {kind}) AS c{position}"


def _files_in(source: Source) -> list[Path]:
    files = [
        file
        for file in source.path.rglob("*")
        if file.suffix.lower() in (".parquet", ".pq")
        and file.is_file()
        and not any(part[0] in "._" for part in file.relative_to(source.path).parts)
    ]
    if not files:
        raise IsADirectoryError(
            f"'{source.name}' is a folder without Parquet files. Name a file in it."
        )
    # part.10 comes after part.9.
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda x: x[0].zfill(20), str(file)))
