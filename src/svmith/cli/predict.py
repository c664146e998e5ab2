"""svmith predict: one row out for each row in."""

import sys
from collections.abc import Iterator
from typing import Annotated, Any

from cyclopts import Parameter

from svmith.cli.messages import announce_compiling, progress, say
from svmith.cli.options import FROM_CONTENT, File, Jobs, Reading, Threshold
from svmith.data.output import check_outputs, write_csv


def predict(
    model: str,
    data: File,
    /,
    *,
    output: Annotated[File, Parameter(alias="-o")] = "-",
    proba: bool = False,
    interval: Threshold = None,
    explain: bool = False,
    keep: Annotated[list[str] | None, Parameter(alias="--id")] = None,
    threshold: Threshold = None,
    force: bool = False,
    jobs: Jobs = None,
    reading: Reading = FROM_CONTENT,
) -> None:
    """Write a saved model's prediction for each row of a table, in order, as CSV.

    Parameters
    ----------
    model
        A file from 'svmith fit' or svmith.save.
    data
        The table, or - for standard input. Columns match by name, in any order.
    output
        The CSV file. Default: standard output.
    proba
        Add a column with the probability of each class.
    interval
        Add the columns lower and upper, between which this share of a regression's targets lie,
        such as 0.9.
    explain
        Add the three columns that count most for each row, and their shares of its answer.
    keep
        Columns to copy to the output, such as ids, with commas between them or the option
        repeated.
    threshold
        The probability from which the positive class is predicted. Default: that of the fit.
    force
        Go on even if a whole column is unlike that of the training rows.
    jobs
        Threads. Default: all cores.
    """
    check_outputs([output], [model, data])

    from svmith.cli.jobs.extra_columns import ExtraColumns
    from svmith.cli.jobs.predictor import Predictor

    announce_compiling()
    predictor = Predictor(model, jobs, force)
    if threshold is not None:
        predictor.set_threshold(threshold)
    extras = ExtraColumns(predictor.model, interval, explain)
    with progress("Predicting", show=output != "-" or not sys.stdout.isatty()) as update:

        def blocks() -> Iterator[dict[str, Any]]:
            done = 0
            for block in predictor.predictions(data, reading.keywords(), keep or [], proba, extras):
                done += len(block["prediction"])
                update(stage=f"Predicted {done:,} rows")
                yield block

        n_rows = write_csv(blocks(), output)
    for remark in predictor.remarks():
        say(remark)
    if output != "-":
        say(f"Wrote {n_rows:,} prediction{'s' * (n_rows != 1)} to {output}.")
