"""svmith compare: normalizations x classifiers."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from svmith.cli.messages import announce_compiling, progress, say, write_report
from svmith.cli.options import FROM_CONTENT, File, Jobs, Reading
from svmith.data.output import check_outputs


def compare(
    *data: File,
    target: str | None = None,
    ignore: list[str] | None = None,
    task: str | None = None,
    protocol: str = "nested",
    normalization: list[str] | None = None,
    classifier: list[str] | None = None,
    grid: list[str] | None = None,
    score: str | None = None,
    folds: int = 5,
    neighbors: int = 3,
    distance: str = "squared",
    C: Annotated[float, Parameter(name="--C")] = 1e4,
    max_rows: int = 2500,
    seed: int = 0,
    jobs: Jobs = None,
    scheduler: str | None = None,
    report: str | None = None,
    json: bool = False,
    reading: Reading = FROM_CONTENT,
) -> None:
    """Measure how each way of scaling the columns serves KNN, PNN and an SVM.

    Parameters
    ----------
    data
        One or more tables.
    target
        The column of classes, by name or by number from 1. Default: the last.
    ignore
        Columns to leave out, with commas between them or the option repeated.
    task
        Give "classification" if the classes are numbers that look like a quantity.
    protocol
        nested (default) chooses gamma inside the training rows. paper chooses it on the test
        fold, as the published study seems to have done, which is optimistic.
    normalization
        Any of none,symmetric,unit,meanabs,standard,learned. Default: all; for paper, the first
        two.
    classifier
        Any of knn,pnn,svm. Default: all.
    grid
        The gammas: any of standard (1e-4 to 1), wide (1e-5 to 10) and broad (1e-8 to 1000).
        Default: broad; for paper, wide for PNN and standard for the SVM.
    score
        accuracy, or q: the mean accuracy of each class against the rest (default for paper).
    folds
        The number of stratified folds. Default: 5.
    neighbors
        KNN's voters. Default: 3.
    distance
        PNN's distance: squared (default) or plain.
    C
        The SVM's cost of an error. Default: 10000.
    max_rows
        Study a longer table on a stratified sample of this size; 0 uses every row. Default: 2500.
    seed
        For the folds and the sample. Default: 0.
    jobs
        Threads. Default: all cores.
    scheduler
        The address of a running Dask scheduler, such as tcp://127.0.0.1:8786. Its workers take
        the splits.
    report
        Also write this HTML page.
    json
        Print the results as JSON.
    """
    if not data:
        raise ValueError("No table is given. Run it as: svmith compare DATA...")
    if task not in (None, "classification"):
        raise ValueError(f"--task {task} cannot be compared. The study takes only classification.")
    check_outputs([report], data, standard_output=False)

    from svmith.report.comparison_text import comparison_text
    from svmith.report.terminal import as_json
    from svmith.runtime.cluster import use_scheduler
    from svmith.tuning.study import compare as study

    tables = {
        name: _read(path, target, ignore or [], task, reading)
        for name, path in _names(data).items()
    }
    announce_compiling()
    with use_scheduler(scheduler), progress("Comparing") as update:
        outcome = study.compare(
            tables,
            protocol=protocol,
            normalizations=_words(normalization),
            classifiers=_words(classifier) or study.CLASSIFIERS,
            grid=_words(grid),
            score=score,
            folds=folds,
            n_neighbors=neighbors,
            distance=distance,
            C=C,
            max_rows=max_rows or None,
            random_state=seed,
            n_jobs=jobs,
            progress=update,
        ).to_dict()
    if report is not None:
        from svmith.report.comparison_page import comparison_page

        write_report(comparison_page(outcome), report)
    print(as_json(outcome) if json else comparison_text(outcome))


def _words(values: list[str] | None) -> list[str] | None:
    return None if values is None else [word for value in values for word in value.split(",")]


def _names(paths: tuple[str, ...]) -> dict[str, str]:
    """Each file under its bare name, or under its path if that would not tell them apart."""
    names = {Path(path).stem: path for path in paths}
    return names if len(names) == len(set(paths)) else {path: path for path in paths}


def _read(
    path: str, target: str | None, ignore: list[str], task: str | None, reading: Reading
) -> tuple[Any, Any]:
    from svmith.cli.jobs.training import read_training

    try:
        training = read_training(path, reading.keywords(), target, task, ignore)
    except ValueError as error:
        raise ValueError(str(error) if path in str(error) else f"In '{path}': {error}") from error
    record = training.record
    if record["task"] == "regression":
        raise ValueError(
            f"The target '{record['target']}' of '{path}' looks like a quantity: "
            f"{record['task_reason']}. Choose a column of classes with --target, or give --task "
            "classification if these are classes."
        )
    default = " (the last column)" * record["target_is_default"]
    say(f"{path}: {record['reading']}; target '{record['target']}'{default}")
    return training.X, training.y
