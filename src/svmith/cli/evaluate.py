"""svmith evaluate: a saved model's scores on a table."""

from svmith.cli.messages import announce_compiling, progress, say, write_report
from svmith.cli.options import FROM_CONTENT, File, Jobs, Reading
from svmith.data.output import check_outputs


def evaluate(
    model: str,
    data: File,
    /,
    *,
    target: str | None = None,
    report: str | None = None,
    json: bool = False,
    force: bool = False,
    jobs: Jobs = None,
    reading: Reading = FROM_CONTENT,
) -> None:
    """Score a saved model on a table that holds the true answers.

    Parameters
    ----------
    model
        A file from 'svmith fit' or svmith.save.
    data
        The table, or - for standard input. Rows that the model was fitted on flatter it.
    target
        The column of true answers, by name or by number from 1. Default: the model's target.
    report
        Also write this HTML page.
    json
        Print the scores as JSON.
    force
        Go on even if a whole column is unlike that of the training rows.
    jobs
        Threads. Default: all cores.
    """
    check_outputs([report], [model, data], standard_output=False)

    from svmith.cli.jobs.evaluation import evaluate_file
    from svmith.cli.jobs.predictor import Predictor
    from svmith.report import terminal

    announce_compiling()
    predictor = Predictor(model, jobs, force)
    with progress("Scoring") as update:

        def count(n_rows: int) -> None:
            update(stage=f"Scored {n_rows:,} rows")

        job = evaluate_file
        if hasattr(predictor.model, "decide_scaled"):
            from svmith.cli.jobs.outliers import evaluate_detector, refuse_flags

            refuse_flags({"report": report})
            job = evaluate_detector
        evaluation = job(predictor, data, reading.keywords(), target, count)
        if report is not None:
            from svmith.cli.jobs.reports import evaluation_page

            update(stage="Drawing the report")
            write_report(evaluation_page(evaluation, predictor), report)
    remarks = list(predictor.remarks())
    for remark in remarks:
        say(remark)
    record = evaluation.record | {"remarks": remarks}
    print(terminal.as_json(record) if json else terminal.evaluation_text(record))
