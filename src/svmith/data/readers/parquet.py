"""A Parquet file, or a folder of them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from svmith.data.names import unique_names
from svmith.data.readers import duck
from svmith.data.readers.source import Source
from svmith.data.table import ReadOptions, Table, as_frame, require_room

_KEPT = re.compile(r"U?(TINY|SMALL|BIG)INT|U?INTEGER|FLOAT|DOUBLE|BOOLEAN|VARCHAR")
_CASTS = {"DECIMAL": "DOUBLE", "HUGEINT": "DOUBLE", "DATE": "TIMESTAMP", "TIMESTAMP": "TIMESTAMP"}


def read(source: Source, options: ReadOptions, block_rows: int | None) -> Iterator[Table]:
    """Yield the rows, those of a folder in the order of its files' names."""
    import duckdb

    folder = source.path.is_dir()
    files = _files_in(source) if folder else [source.path]
    notes = [f"a folder of {len(files):,} Parquet files" if folder else "Parquet"]
    partitioned = folder and "=" in files[0].relative_to(source.path).parent.name
    rows = "read_parquet(?, union_by_name = ?, hive_partitioning = ?)"
    arguments = [[duck.literal(file) for file in files], folder, partitioned]
    try:
        with duck.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            schema = connection.execute(f"DESCRIBE FROM {rows}", arguments).fetchall()
            names = unique_names([column[0] for column in schema])
            if not block_rows:  # the files' footers hold the count
                (n_rows,) = connection.execute(f"SELECT count(*) FROM {rows}", arguments).fetchone()
                require_room(source.name, n_rows * len(names))
            text = options.text_positions(names)
            picks = ", ".join(_pick(j, column[1], j in text) for j, column in enumerate(schema))
            result = connection.execute(f"SELECT {picks} FROM {rows}", arguments)
            for columns in duck.fetch(result, block_rows):
                yield Table(as_frame(names, columns), notes)
    except duckdb.Error as error:
        raise ValueError(
            f"'{source.name}' cannot be read as Parquet ({str(error).splitlines()[0]}). Write or "
            "copy it again, or name its real kind with --format."
        ) from None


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
