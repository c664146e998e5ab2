"""svmith check: what is wrong with a table."""

from svmith.cli.messages import announce_compiling, progress, say_doubts, write_report
from svmith.cli.options import FROM_CONTENT, File, Jobs, Reading, Roles, Task, in_flags
from svmith.data.output import check_outputs


def check(
    data: File,
    /,
    *,
    target: str | None = None,
    report: str | None = None,
    json: bool = False,
    task: Task = None,
    ignore: list[str] | None = None,
    roles: Roles = None,
    weight: str | None = None,
    jobs: Jobs = None,
    reading: Reading = FROM_CONTENT,
) -> None:
    """Look for null solutions, suspect rows, leaks, imbalance and other faults in a table.

    Parameters
    ----------
    data
        The table, or - for standard input.
    target
        The column to predict, by name or by number from 1. Default: the last.
    report
        Also write this HTML page.
    json
        Print the findings as JSON, with their details.
    task
        Default: text or a few whole numbers mean classes.
    ignore
        Columns to leave out, with commas between them or the option repeated.
    roles
        Overrule a column's role, as COL=ROLE; repeat it for more. The roles are number, category,
        date, date:FORMAT (such as date:%d/%m/%Y), id, text and ignore.
    weight
        A column of row weights.
    jobs
        Threads. Default: all cores.
    """
    check_outputs([report], [data], standard_output=False)

    from svmith.cli.jobs.learning import check_training
    from svmith.cli.jobs.training import read_training
    from svmith.report import terminal

    announce_compiling()
    with progress("Reading") as update:
        training = read_training(
            data, reading.keywords(), target, task, ignore or [], weight, roles=roles or []
        )
        update(stage="Checking")
        record, plan = check_training(training, jobs)
        record = in_flags(record)
        if report is not None:
            from svmith.cli.jobs.reports import check_page

            update(stage="Drawing the report")
            write_report(check_page(record, plan, training), report)
    say_doubts(record)
    print(terminal.as_json(record) if json else terminal.check_text(record))
