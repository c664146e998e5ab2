"""Reading a large CSV file, against DuckDB's own time; and the memory of reading in blocks.

The seeded files have 11 numeric and 2 text columns. Each reader runs in a process of its own, and
the large file is read once.
"""

import argparse
import tempfile
from pathlib import Path

import duckdb

from benchmarks import tables
from benchmarks.timing import best_time, isolated, peak_megabytes, time_limit
from svmith.data.reading import read_blocks, read_table

ROW_BYTES = 100
READERS = {
    "DuckDB, `read_csv(path).df()`": lambda path: len(duckdb.read_csv(path).df()),
    "`read_table`": lambda path: len(read_table(path)),
    "`read_blocks`": lambda path: sum(map(len, read_blocks(path))),
}


def write_sample(path: str, n_rows: int) -> None:
    """Write seeded rows of ten measurements (one with gaps), a count and two categories."""

    def uniform(column):
        return f"(hash(range * 16 + {column}) % 10000000 / 1e7)"

    columns = [f"round({uniform(j)} * 100 - 50, 5) AS x{j}" for j in range(9)] + [
        f"if({uniform(9)} < 0.05, NULL, round({uniform(10)}, 3)) AS gappy",
        f"({uniform(11)} * 1000)::INT AS count",
        f"['red', 'green', 'blue'][1 + floor({uniform(12)} * 3)::INT] AS color",
        f"if({uniform(13)} < 0.5, 'good', 'bad') AS label",
    ]
    duckdb.execute("SET enable_progress_bar = false")
    duckdb.sql(f"SELECT {', '.join(columns)} FROM range({n_rows})").write_csv(path)


def measure(reader: str, path: str) -> tuple[float, int, float]:
    """Return the seconds, the rows read and the process's peak megabytes."""
    duckdb.execute("SET enable_progress_bar = false")
    with time_limit(300):
        seconds, n_rows = best_time(lambda: READERS[reader](path), repeats=3, budget=3)
    return seconds, n_rows, peak_megabytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    sizes = parser.parse_args().megabytes
    print(tables.table(["File", "Rows", "Reader", "Seconds", "Over DuckDB", "Peak MB"]))
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "sample.csv")
            isolated(write_sample, str(path), size * 10**6 // ROW_BYTES)
            results = {reader: isolated(measure, reader, str(path)) for reader in READERS}
            base = next(iter(results.values()))[0]
            for reader, (seconds, n_rows, peak) in results.items():
                file = f"{path.stat().st_size / 1e6:,.0f} MB"
                figures = [tables.figure(seconds), tables.ratio(seconds / base), f"{peak:,.0f}"]
                print(tables.row([file, f"{n_rows:,}", reader, *figures]), flush=True)


if __name__ == "__main__":
    main()
