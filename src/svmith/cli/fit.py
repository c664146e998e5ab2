"""svmith fit: from a table to a saved model."""

import os
import re
from pathlib import Path
from time import monotonic
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from svmith.cli.messages import announce_compiling, progress, say_doubts, write_report
from svmith.cli.options import FROM_CONTENT, File, Jobs, Reading, Roles, Threshold, in_flags
from svmith.data.output import check_outputs

Positive = Annotated[float | None, Parameter(validator=validators.Number(gt=0))]
Contamination = Annotated[float | None, Parameter(validator=validators.Number(gt=0, lte=0.5))]
Scale = Literal["auto", "learned", "standard", "symmetric", "unit", "meanabs", "none"]


def fit(
    data: File,
    /,
    *,
    target: str | None = None,
    output: Annotated[str | None, Parameter(alias="-o")] = None,
    report: str | None = None,
    json: bool = False,
    task: Literal["classification", "regression", "outliers"] | None = None,
    contamination: Contamination = None,
    ignore: list[str] | None = None,
    roles: Roles = None,
    weight: str | None = None,
    group: str | None = None,
    time: str | None = None,
    scoring: str | None = None,
    folds: Annotated[int | None, Parameter(validator=validators.Number(gte=2))] = None,
    max_time: Positive = None,
    max_centers: Annotated[int | None, Parameter(validator=validators.Number(gt=0))] = None,
    kernel: Literal["auto", "laplacian", "matern", "rbf", "linear"] = "auto",
    scale: Scale = "auto",
    C: Annotated[Positive, Parameter(name=("--C", "-C"))] = None,
    gamma: Positive = None,
    epsilon: Annotated[float | None, Parameter(validator=validators.Number(gte=0))] = None,
    class_weight: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    positive: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    threshold: Threshold = None,
    loss: str = "auto",
    target_transform: Literal["auto", "log", "clip", "none"] | None = None,
    denoise: Annotated[bool | None, Parameter(negative="--no-denoise")] = None,
    independent: bool = False,
    seed: Annotated[int | None, Parameter(validator=validators.Number(gte=0, lt=2**32))] = None,
    jobs: Jobs = None,
    scheduler: str | None = None,
    reading: Reading = FROM_CONTENT,
) -> None:
    """Read a table, check it, tune an SVM on it, and save the model.

    Parameters
    ----------
    data
        The table, or - for standard input.
    target
        The column to predict, by name or by number from 1. Default: the last.
    output
        The model file. Default: the table's name with .svmith, in the current folder.
    report
        Also write this HTML page.
    json
        Print the result as JSON.
    task
        Default: text or a few whole numbers mean classes. outliers finds unusual rows without a
        target; --target then names labels to leave out, for 'svmith evaluate'.
    contamination
        The share of the rows to flag as outliers. Default: 0.05.
    ignore
        Columns to leave out, with commas between them or the option repeated.
    roles
        Overrule a column's role, as COL=ROLE; repeat it for more. The roles are number, category,
        date, date:FORMAT (such as date:%d/%m/%Y), id, text and ignore.
    weight
        A column of row weights. A weight of k counts as k copies of the row.
    group
        A column such as a subject or site, whose rows stay together in a fold.
    time
        A column of dates or numbers: no fold is trained on rows later than those it is scored on.
    scoring
        A scikit-learn score to tune for, such as balanced_accuracy, f1 or roc_auc. Default:
        accuracy, or r2.
    folds
        The folds of the held-out score. Default: as many of five as give a precise score.
    max_time
        Seconds to end within. The result then depends on the machine's speed.
    max_centers
        Fit a small model with at most this many centers, and say what that costs.
    kernel
        Default: auto, which tries all four. LIBSVM's format holds only rbf and linear.
    scale
        The scaling of the columns. Default: auto, which learns it from the labels.
    C
        Fix the cost of an error, on the scaled columns.
    gamma
        Fix gamma, on the scaled columns. Without --kernel, it is the RBF kernel's.
    epsilon
        Fix the error that a regression ignores, in the units of the target or its logarithm.
    class_weight
        auto (default), balanced, none, or LABEL=WEIGHT pairs with commas between them.
    positive
        The one of two classes that --threshold and scores such as f1 refer to. Default: 1, true
        or yes, and otherwise the rarer class.
    threshold
        The probability from which the positive class is predicted. Default: one that suits
        --scoring.
    loss
        Fix the loss: hinge or squared_hinge, epsilon_insensitive or squared_epsilon_insensitive.
    target_transform
        Fit a regression to the target's logarithm, or clip its predictions at 0. Default: both
        are tried for a long-tailed target that is never negative.
    denoise
        Leave out the rows whose targets look wrong. Default: if that scores better.
    independent
        Score on a random split, even if it parts copies, repeated ids or neighbors in time.
    seed
        For the folds and samples. Default: a fixed one, so that a run repeats exactly.
    jobs
        Threads. Default: all cores.
    scheduler
        The address of a running Dask scheduler, such as tcp://127.0.0.1:8786. Its workers take
        the folds and the class pairs.
    """
    start, output = monotonic(), _default_output(data) if output is None else output
    check_outputs([output, report], [data], standard_output=False)

    from svmith.cli.jobs.learning import fit_model
    from svmith.cli.jobs.training import read_training
    from svmith.cli.precompile import warm_up
    from svmith.formats.model_file.archive import save
    from svmith.report import terminal
    from svmith.runtime.cluster import use_scheduler
    from svmith.tuning.summary import fit_summary

    announce_compiling()
    with use_scheduler(scheduler):
        with progress("Reading"):
            columns = target, task, ignore or [], weight, group, time, roles or []
            training = read_training(data, reading.keywords(), *columns)
        if not json:
            print(terminal.training_text(training.record), flush=True)
        spent = monotonic() - start
        warm_up(training.record["rows"])
        settings = {
            "max_time": max_time and max(max_time - spent, max_time / 4),
            "max_centers": max_centers,
            "contamination": contamination,
            "scoring": scoring,
            "cv": folds,
            "kernel": kernel,
            "scale": scale,
            "C": C,
            "gamma": gamma,
            "epsilon": epsilon,
            "class_weight": class_weight,
            "positive": positive,
            "threshold": threshold,
            "loss": loss,
            "target_transform": target_transform,
            "denoise": denoise,
            "independent": independent,
            "random_state": seed,
            "n_jobs": jobs,
        }
        with progress("Fitting") as update:
            if task == "outliers":
                from svmith.cli.jobs.outliers import detector_summary, fit_detector

                others = {"group": group, "time": time, "report": report}
                model = fit_detector(training, settings | others)
                summary = detector_summary(model)
            else:
                model = fit_model(training, settings, update)
                summary = fit_summary(model)
    save(model, output)
    record = in_flags(training.record | summary) | {
        **training.column_record(model.plan_.roles),
        "model": output,
        "model_bytes": os.path.getsize(output),
    }
    say_doubts(record)
    try:
        print(terminal.as_json(record) if json else terminal.fit_text(record), flush=True)
    finally:  # a reader that has gone, such as `head`, must not cost the report
        if report is not None:
            from svmith.cli.jobs.reports import fit_page

            with progress("Drawing the report"):
                write_report(fit_page(record, model, training), report)


def _default_output(data: str) -> str:
    name = re.sub(r"\.(gz|bz2|xz)$", "", Path(data).absolute().name, flags=re.IGNORECASE)
    return f"{'model' if data == '-' else Path(name).stem}.svmith"
